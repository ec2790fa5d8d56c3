//! `rankfold-report --export`: a run in the format of another tool.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use rankfold_export::{FORMATS, Format, Selection, Task};
use rankfold_fold::TimelineOptions;
use rankfold_profile::RankSet;
use rankfold_rank_file::Run;
use rankfold_rank_file::run::{RANKS_DIRECTORY, WORLDS_DIRECTORY};

use super::messages::say;
use super::sinks::{fold_into, workers};
use crate::Outcome;
use crate::merge::{FoldOptions, parse_time, progress_bar};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Export")]
pub struct ExportOptions {
    /// Write the run in another tool's format
    #[arg(long = "export", value_name = "FORMAT", group = "output", conflicts_with_all = ["diff", "critical_path"])]
    #[arg(ignore_case = true, value_parser = formats())]
    pub format: Option<&'static Format>,

    /// The file or directory to write, or - for standard output [default: within RUN]
    #[arg(short = 'o', long = "output", value_name = "PATH", requires = "format")]
    pub path: Option<PathBuf>,

    /// Only these ranks, such as 0-3,8 (chrome, folded and parquet)
    #[arg(long, requires = "format")]
    pub ranks: Option<RankSet>,

    /// Only from this time after the job's start, such as 1.5s or 200ms (chrome, folded and parquet)
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "format")]
    pub from: Option<u64>,

    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "format")]
    pub to: Option<u64>,
}

fn formats() -> impl TypedValueParser<Value = &'static Format> {
    let names = FORMATS.iter().map(|format| PossibleValue::new(format.name).help(format.about));
    PossibleValuesParser::new(names).map(|name| {
        FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(&name)).expect("the parser checked")
    })
}

pub fn run(format: &Format, options: &ExportOptions, directory: &Path) -> anyhow::Result<Outcome> {
    if directory.is_file() {
        bail!(
            "an export needs the recorded calls, which {} does not hold. Give the run's directory, with its \
             {RANKS_DIRECTORY}/",
            directory.display()
        );
    }
    let ExportOptions { from, to, .. } = *options;
    let (runs, ranks) = (vec![directory.to_owned()], options.ranks.clone());
    let asked = FoldOptions { runs, output: None, ranks, from, to, max_slices: u64::MAX };
    let run = Run::discover(&asked.runs)?;
    let timeline = asked.timeline(run.ranks)?;
    let selection = Selection { ranks: timeline.ranks, window_ns: timeline.from_ns..timeline.to_ns };
    ensure!(
        format.takes_selection || selection == Selection::ALL,
        "the {} export is of the whole run. Leave out --ranks, --from and --to",
        format.name
    );

    let (bar, window) =
        (progress_bar("exporting")?, TimelineOptions::without_tracks(selection.window_ns.clone()));
    let task = Task {
        ranks: run.ranks,
        selection,
        workers: workers(&run),
        driver: &|sinks| fold_into(&run, &window, sinks),
        progress: &bar,
    };
    let path = options.path.clone().unwrap_or_else(|| asked.first_run().join(format.default_name));
    let exported = format.export(&task, &path)?;
    drop(bar);

    let profile = &exported.profile;
    let state = rankfold_report::Report::new(profile, None, directory).state();
    let notes = state.iter().chain(profile.notes.iter().map(|note| &note.text));
    notes.chain(&exported.remarks).for_each(|note| say(note));
    let worlds = asked.first_run().join(WORLDS_DIRECTORY);
    if worlds.is_dir() {
        say(&format!("The worlds that this job spawned are runs of their own, in {}.", worlds.display()));
    }
    exported.path.inspect(|path| say(&format!("wrote {}", path.display())));
    Ok(Outcome::of(profile))
}
