//! The command line of `rankfold-report`.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use rankfold_report::tables;

/// The table of `--diff`.
pub const CHANGES: &str = "changes";

const EXAMPLES: &str = "\
Examples:
  rankfold-report run                              findings and the main tables
  rankfold-report run --html report.html           one page to keep or send
  rankfold-report run --open                       the timeline, in ui.perfetto.dev
  rankfold-report run --critical-path              root causes of the waiting
  rankfold-report run --csv sites > sites.csv      one table, for a script
  rankfold-report new --diff old --fail-above 5%   a check for CI
  rankfold-report run --export otf2 -o trace       for Vampir; also tau, hatchet, folded, parquet
  rankfold-report run --export chrome --to 2s      the first two seconds, as run/chrome.json

Exit status: 0 done (a killed job is no error), 1 done but some input was damaged,
2 nothing could be done, 3 the check of --fail-above failed.";

/// Says where an MPI job's time went: who waited, because of whom, at which line.
///
/// For a job that died or still runs, it says where each rank is and what holds it up.
#[derive(clap::Parser, Debug)]
#[command(name = "rankfold-report", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Options {
    /// A run's directory, which is folded first if need be, or a profile.json
    pub run: PathBuf,

    /// Print one table in full
    #[arg(long, value_name = "TABLE", group = "output", ignore_case = true, value_parser = table_names())]
    pub table: Option<String>,

    /// Print one of those tables as CSV, with times in nanoseconds
    #[arg(long, value_name = "TABLE", group = "output", ignore_case = true, value_parser = table_names())]
    #[arg(hide_possible_values = true)]
    pub csv: Option<String>,

    /// Write the report as one HTML file that works offline, or - for standard output
    #[arg(long, value_name = "FILE", group = "output")]
    pub html: Option<PathBuf>,

    /// Serve the timeline on this machine's loopback, and print a link to it
    #[arg(long, group = "output", conflicts_with = "diff")]
    pub open: bool,

    /// Also find the critical path and the root causes of waits, and replay the run on an ideal network
    #[arg(long, conflicts_with_all = ["open", "diff"])]
    pub critical_path: bool,

    /// Show what changed from OTHER, a baseline run or its profile.json
    #[arg(long, value_name = "OTHER")]
    pub diff: Option<PathBuf>,

    /// With --diff: exit with 3 if the run takes this much longer than OTHER, or either is incomplete
    #[arg(long, value_name = "PERCENT", requires = "diff", value_parser = fraction)]
    pub fail_above: Option<f64>,

    #[command(flatten)]
    pub export: super::export::ExportOptions,
}

impl Options {
    pub fn needs_critical_path(&self) -> bool {
        let table = self.table.as_ref().or(self.csv.as_ref());
        self.critical_path || table.is_some_and(|name| tables::OF_CRITICAL_PATH.contains(&name.as_str()))
    }
}

fn table_names() -> impl TypedValueParser<Value = String> {
    let names = tables::ALL.iter().map(|entry| PossibleValue::new(entry.name).help(entry.about));
    let changes = PossibleValue::new(CHANGES).help("What changed, largest first (with --diff)");
    PossibleValuesParser::new(names.chain([changes])).map(|name| name.to_lowercase())
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches(['%', '％']).trim_end().replace(',', ".");
    let percent = number.parse::<f64>().ok().filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or("write a percentage of zero or more, such as 5% or 2.5")
}
