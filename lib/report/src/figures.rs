//! Arithmetic on the figures of a profile, which may be zero or damaged.

pub fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// A fraction as "31%" or "0.4%".
pub fn percent(fraction: f64) -> String {
    const STEPS: u64 = 1_000_000_000;
    rankfold_profile::text::percent((fraction * STEPS as f64).round() as u64, STEPS)
}

/// A sum that the figures of a damaged profile cannot overflow.
pub fn total(figures: impl IntoIterator<Item = u64>) -> u64 {
    figures.into_iter().fold(0, u64::saturating_add)
}
