//! The command line of `rankfold-merge`, most of which `rankfold-merge-mpi` shares.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::{Args, Parser, value_parser};
use rankfold_fold::TimelineOptions;
use rankfold_profile::RankSet;
use rankfold_profile::text::{counted, duration};
use rankfold_rank_file::run::RANKS_DIRECTORY;

const AFTER_HELP: &str = "\
Examples:
  rankfold-merge RUN                         Fold a run, even if its job was killed or still runs
  rankfold-merge RUN --from 1.5s --to 2s     Show half a second in full detail
  rankfold-merge RUN --ranks 0-3,8 -o zoom   Show five ranks, and leave RUN's own outputs alone
  rankfold-merge host*/RUN -o RUN            Fold a run that was written to each host's own disk
  rankfold-merge --job $SLURM_JOB_ID         Fold what a scheduler's job left unfolded

Exit status: 0 done, 1 done but some input was damaged, 2 nothing could be done.";

/// Folds a recorded run into a Perfetto trace (trace.pftrace) and a profile (profile.json).
#[derive(Debug, Parser)]
#[command(name = "rankfold-merge", version, after_help = AFTER_HELP)]
pub struct Options {
    #[command(flatten)]
    pub fold: FoldOptions,
    /// Threads to use [default: the cores that affinity and quota allow, up to 16]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..=256), help_heading = None)]
    pub jobs: Option<u16>,
    /// In place of RUN: fold every run that this Slurm or PBS job of yours left unfolded
    #[arg(long, value_name = "ID", exclusive = true, help_heading = None)]
    pub job: Option<String>,
}

const MPI_AFTER_HELP: &str = "\
Examples:
  mpirun -n 64 rankfold-merge-mpi RUN                          Fold on any number of processes
  srun --ntasks-per-node 8 rankfold-merge-mpi /tmp/RUN -o RUN  Fold what is on each host's own disk

Exit status: 0 done, 1 done but some input was damaged, 2 nothing could be done.";

/// Folds a recorded run as rankfold-merge does, on the processes of an MPI job.
#[derive(Debug, Parser)]
#[command(name = "rankfold-merge-mpi", version, after_help = MPI_AFTER_HELP)]
pub struct MpiOptions {
    #[command(flatten)]
    pub fold: FoldOptions,
}

#[derive(Debug, Args)]
pub struct FoldOptions {
    /// The directory that rankfold-run wrote, or one from each host
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<PathBuf>,
    /// Write the two files here [default: the first RUN]
    #[arg(short, long, value_name = "DIRECTORY")]
    pub output: Option<PathBuf>,
    /// Show only these ranks, such as 0-3,8
    #[arg(long, help_heading = TIMELINE)]
    pub ranks: Option<RankSet>,
    /// Show calls from this time after the job's start, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = TIMELINE)]
    pub from: Option<u64>,
    /// Show calls up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = TIMELINE)]
    pub to: Option<u64>,
    /// Past this many slices, show short calls as summaries
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = TIMELINE)]
    #[arg(default_value_t = TimelineOptions::DEFAULT_MAX_SLICES)]
    pub max_slices: u64,
}

const TIMELINE: &str = "Timeline (the profile always covers the whole run)";

impl FoldOptions {
    /// The first run's directory, even if its `ranks/` was named.
    pub fn first_run(&self) -> &Path {
        let run = &self.runs[0];
        let is_inner = run.ends_with(RANKS_DIRECTORY) && !run.join(RANKS_DIRECTORY).is_dir();
        match run.parent().filter(|_| is_inner) {
            Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
            parent => parent.unwrap_or(run),
        }
    }

    pub fn output(&self) -> PathBuf {
        self.output.as_deref().unwrap_or(self.first_run()).to_owned()
    }

    /// The timeline asked for, if a job of `ranks` can have it.
    pub fn timeline(&self, ranks: u32) -> anyhow::Result<TimelineOptions> {
        if let Some(shown) = &self.ranks {
            let all = format!("the job has {}, 0-{}", counted(ranks.into(), "rank"), ranks - 1);
            let last = shown.ranges().last().map(|range| *range.end());
            ensure!(last.is_some(), "--ranks names no rank: {all}");
            ensure!(last < Some(ranks), "--ranks {shown} goes too far: {all}");
        }
        let (from_ns, to_ns) = (self.from.unwrap_or(0), self.to.unwrap_or(u64::MAX));
        let (from, to) = (duration(from_ns), duration(to_ns));
        ensure!(
            from_ns < to_ns,
            "--from ({from}) is not before --to ({to}). Both count from the job's start"
        );
        Ok(TimelineOptions { ranks: self.ranks.clone(), from_ns, to_ns, max_slices: self.max_slices })
    }
}

/// A number that is not negative, times the one of `units` that follows it.
fn parse_scaled(text: &str, units: &[(&[&str], f64)]) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, scale) = units.iter().find(|(names, _)| names.contains(&&text[number.len()..]))?;
    let value = number.trim().parse::<f64>().ok()? * scale;
    (value >= 0.0).then_some(value.round() as u64)
}

pub(crate) fn parse_time(text: &str) -> Result<u64, &'static str> {
    let units: [(&[&str], f64); 6] = [
        (&["ns"], 1.0),
        (&["us", "µs", "μs"], 1e3),
        (&["ms"], 1e6),
        (&["", "s", "sec"], 1e9),
        (&["m", "min"], 60e9),
        (&["h"], 3600e9),
    ];
    parse_scaled(text, &units)
        .ok_or("write a time like 1.5s, with a point and one of ns, us, ms, s, min and h")
}

fn parse_count(text: &str) -> Result<u64, &'static str> {
    // A comma counts only between thousands, so that "1,5M" is not taken for fifteen million.
    let is_grouped = text.trim().split(',').skip(1).all(|group| group.len() == 3);
    parse_scaled(&text.replace(['_', ','], ""), &[(&[""], 1.0), (&["k"], 1e3), (&["m"], 1e6), (&["g"], 1e9)])
        .filter(|&count| is_grouped && count > 0)
        .ok_or("write a count above zero, like 50000, 200k or 2M")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times_and_counts_as_people_type_them() {
        let times = ["1.5", "1.5s", " 1500 MS ", "1.5e6µs", "0.025min"].map(parse_time);
        assert_eq!(times, [Ok(1_500_000_000); 5]);
        assert!(
            ["", "s", "-1s", "1,5s", "1 fortnight", "nan", "inf"]
                .iter()
                .all(|text| parse_time(text).is_err())
        );
        assert_eq!(["2000000", "2,000,000", "2_000k", "2M", "2e6"].map(parse_count), [Ok(2_000_000); 5]);
        assert!(["0", "1,5M", "many"].iter().all(|text| parse_count(text).is_err()));
    }
}
