//! `rankfold-merge`: the fold on the threads of one machine.

mod job_runs;
mod options;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

pub(crate) use options::parse_time;
pub use options::{FoldOptions, MpiOptions, Options};
use rankfold_fold::TimelineOptions;
use rankfold_profile::text::printable;
use rankfold_rank_file::Run;
use rankfold_rank_file::run::WORLDS_DIRECTORY;

use crate::Outcome;
use crate::threads::merge;
pub(crate) use crate::threads::{default_jobs, on_threads, progress_bar};

pub fn run(options: &Options) -> anyhow::Result<Outcome> {
    if let Some(job) = &options.job {
        return job_runs::fold_job(job);
    }
    let (fold, jobs) = (&options.fold, options.jobs.map_or_else(default_jobs, usize::from));
    let run = Run::discover(&fold.runs)?;
    let mut outcome = merge_and_tell(&run, &fold.output(), &fold.timeline(run.ranks)?, jobs)?;

    let worlds = fs::read_dir(fold.first_run().join(WORLDS_DIRECTORY)).into_iter().flatten().flatten();
    let mut worlds: Vec<_> =
        worlds.map(|world| Path::new(WORLDS_DIRECTORY).join(world.file_name())).collect();
    worlds.sort();
    for world in worlds {
        // Ranks and times were given for the first world, and mean nothing in one that it spawned.
        let timeline = TimelineOptions { max_slices: fold.max_slices, ..TimelineOptions::default() };
        let parts: Vec<_> =
            fold.runs.iter().map(|run| run.join(&world)).filter(|part| part.is_dir()).collect();
        match Run::discover(&parts) {
            Ok(run) => {
                outcome = outcome.max(merge_and_tell(&run, &fold.output().join(world), &timeline, jobs)?)
            }
            Err(error) => drop(writeln!(io::stderr(), "rankfold: {}", printable(&error.to_string()))),
        }
    }
    Ok(outcome)
}

fn merge_and_tell(
    run: &Run,
    output: &Path,
    timeline: &TimelineOptions,
    jobs: usize,
) -> anyhow::Result<Outcome> {
    let folded = merge(run, output, timeline, jobs)?;
    // The files are there whether or not anybody reads this.
    let _ = io::stderr().write_all(folded.closing_lines().as_bytes());
    Ok(Outcome::of(&folded.profile))
}
