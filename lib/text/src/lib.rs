//! Figures and users' text as they are shown to people, the same in every output.
//!
//! The preloaded library uses this too, so it must know nothing of profiles.
#![forbid(unsafe_code)]

use std::path::Path;

/// Three significant digits of `value` in the largest of `units` that it fills.
fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut scaled, mut unit) = (value as f64, 0);
    while scaled >= 999.5 && unit + 1 < units.len() {
        scaled /= step;
        unit += 1;
    }
    let decimals = match scaled {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{scaled:.decimals$} {}", units[unit])
}

/// "1.50 ms"
pub fn duration(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// "12.0 MiB"
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

/// "1,234,567"
pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// "1 rank", "4,096 ranks"
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `part` as a share of `whole`: "31%", "0.4%".
pub fn percent(part: u64, whole: u64) -> String {
    let percent = if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 };
    if percent > 0.0 && percent < 9.95 { format!("{percent:.1}%") } else { format!("{percent:.0}%") }
}

/// Spells out the characters that a terminal would act on.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders_text {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A path as one argument of a command that the user may paste into a shell.
pub fn shell_argument(path: &Path) -> String {
    let path = printable(&path.to_string_lossy());
    let path = if path.starts_with('-') { format!("./{path}") } else { path };
    shlex::try_quote(&path).map_or_else(|_| path.clone(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!(
            [999, 1500, 999_600, 94_000_000_000].map(duration),
            ["999 ns", "1.50 µs", "1.00 ms", "94.0 s"]
        );
        assert_eq!(bytes(12 << 20), "12.0 MiB");
        assert_eq!(count(1_002_003), "1,002,003");
        assert_eq!([percent(1, 250), percent(31, 100), percent(0, 0)], ["0.4%", "31%", "0%"]);
    }

    #[test]
    fn users_text_stays_text() {
        assert_eq!(printable("a\x1b[2J\nб"), "a\\u{1b}[2J\\nб");
        assert_eq!(shell_argument(Path::new("my run; $x")), "'my run; $x'");
        assert_eq!(shell_argument(Path::new("-run")), "./-run");
    }
}
