//! `rankfold-report`: exact figures on scripted runs, and loose ones on live jobs.

mod critical_path;
mod diff;
mod findings;
mod live;
mod outputs;
mod page;
mod released;
mod script;
mod serve;
mod stalls;

use std::collections::HashMap;

use rankfold_tests::Run;

const MS: u64 = 1_000_000;

struct Row(HashMap<String, String>);

impl Row {
    #[track_caller]
    fn text(&self, column: &str) -> &str {
        self.0.get(column).unwrap_or_else(|| panic!("no column {column} in {:?}", self.0))
    }

    #[track_caller]
    fn number(&self, column: &str) -> f64 {
        self.text(column).parse().unwrap()
    }

    #[track_caller]
    fn ns(&self, column: &str) -> u64 {
        self.text(column).parse().unwrap()
    }
}

fn rows(csv: &str) -> Vec<Row> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(|row| Row(row.unwrap())).collect()
}

#[track_caller]
fn table(run: &Run, name: &str) -> Vec<Row> {
    rows(&run.report(["--csv", name]).succeeded().stdout)
}

/// The screen as one line, so that a phrase is found wherever it wraps.
#[track_caller]
fn assert_reads(screen: &str, phrases: &[&str]) {
    let line = screen.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(line.contains(phrase), "{phrase:?} is not in:\n{screen}");
    }
}
