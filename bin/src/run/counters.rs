//! `rankfold-run --list-counters`: tries each event that has a name, and says which can be counted.

use std::collections::BTreeMap;
use std::io::{Write, stdout};

use rankfold_counters::{Event, Unavailable, listed};

const WIDTH: usize = 100;

/// Returns the exit status.
pub fn list() -> i32 {
    let mut lines = vec!["Events that --counters can count on this machine:".to_owned()];
    let mut lacking: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for entry in listed() {
        match entry.event.check() {
            Ok(()) => lines.push(format!("  {:<26}{}", entry.name, entry.meaning)),
            Err(reason) => lacking.entry(reason.to_string()).or_default().push(entry.name),
        }
    }
    if lines.len() == 1 {
        lines.push("  none".to_owned());
    }
    for (reason, names) in lacking {
        lines.extend([
            String::new(),
            format!("Each of these is unavailable, since {reason}:"),
            " ".to_owned(),
        ]);
        for name in names {
            match lines.last_mut().filter(|line| line.len() + name.len() < WIDTH) {
                Some(line) => *line += &format!(" {name}"),
                None => lines.push(format!("  {name}")),
            }
        }
    }
    let native = match Event::named("?") {
        Err(Unavailable::UnknownWithoutLibpfm) => {
            "With libpfm installed, so are the processor's native names."
        }
        _ => "So are libpfm's native names, which its showevtinfo lists.",
    };
    lines.extend([String::new(), format!("Raw codes such as r01c2 are taken too. {native}\n")]);
    i32::from(stdout().write_all(lines.join("\n").as_bytes()).is_err())
}
