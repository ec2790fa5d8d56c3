//! Turns a profile into answers: findings, tables, a screen of text and an HTML page.
//!
//! Knows nothing of rank files. A new analysis is a module and a line in one of three lists:
//! `findings::DETECTORS`, `tables::ALL` or `html::SECTIONS`.
#![forbid(unsafe_code)]

mod diff;
mod findings;
pub mod html;
mod overview;
mod places;
mod screen;
mod stall;
mod table;
pub mod tables;
mod terminal;

use std::path::Path;

use rankfold_replay::CriticalPath;

use rankfold_profile::{Profile, RankState};

pub use diff::Diff;
pub use findings::Finding;
pub use table::Table;

/// One run, and what follows from it.
pub struct Report<'a> {
    pub profile: &'a Profile,
    critical: Option<&'a CriticalPath>,
    /// As the user named it.
    run: &'a Path,
    /// Ranks that left a record.
    recorded_ranks: u64,
    /// What holds up a job that has not finished.
    pub stalls: Vec<Finding>,
    /// Where time is lost, largest first.
    pub findings: Vec<Finding>,
}

impl<'a> Report<'a> {
    pub fn new(profile: &'a Profile, critical: Option<&'a CriticalPath>, run: &'a Path) -> Self {
        let recorded = profile.ranks.iter().filter(|rank| rank.state != RankState::Missing);
        let recorded_ranks = recorded.count() as u64;
        let mut report =
            Self { profile, critical, run, recorded_ranks, stalls: Vec::new(), findings: Vec::new() };
        report.stalls = stall::diagnose(&report);
        if !stall::fills_the_run(&report) {
            report.findings = findings::find(&report);
        }
        report
    }

    /// The measured time of all recorded ranks: what "a share of the run" is a share of.
    fn whole_ns(&self) -> u64 {
        self.profile.job.measured_ns.saturating_mul(self.recorded_ranks)
    }

    fn share(&self, summed_ns: u64) -> f64 {
        ratio(summed_ns, self.whole_ns())
    }

    fn per_rank(&self, summed: u64) -> u64 {
        summed / self.recorded_ranks.max(1)
    }

    /// How to get from a finding to its roots, as a sentence.
    fn toward_root_causes(&self) -> &'static str {
        match self.critical {
            Some(_) => "The root causes below say where it starts.",
            None => "To see where it starts, add --critical-path.",
        }
    }
}

fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// A fraction as "31%" or "0.4%".
fn percent(fraction: f64) -> String {
    const STEPS: u64 = 1_000_000_000;
    rankfold_profile::text::percent((fraction * STEPS as f64).round() as u64, STEPS)
}

/// A sum that the figures of a damaged profile cannot overflow.
fn total(figures: impl IntoIterator<Item = u64>) -> u64 {
    figures.into_iter().fold(0, u64::saturating_add)
}

fn capitalised(phrase: &str) -> String {
    let mut characters = phrase.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// The verb that agrees with `ranks`.
fn agreeing<'w>(ranks: &rankfold_profile::RankSet, one: &'w str, many: &'w str) -> &'w str {
    if ranks.len() == 1 { one } else { many }
}
