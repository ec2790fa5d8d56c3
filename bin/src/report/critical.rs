//! Reads a run's rank files again, for its critical path.

use std::path::Path;

use anyhow::{Context, bail};
use rankfold_fold::{Team, TimelineOptions, fold};
use rankfold_profile::{Profile, RankSet};
use rankfold_rank_file::Run;
use rankfold_rank_file::run::{PROFILE_FILE, RANKS_DIRECTORY};
use rankfold_replay::{CriticalPath, Recorder};

use crate::merge::{default_jobs, on_threads, progress_bar};

/// The profile comes from the same reading, so the two agree even on a job that still runs.
pub fn analyse(path: &Path) -> anyhow::Result<(Profile, CriticalPath)> {
    if path.is_file() || (path.join(PROFILE_FILE).exists() && !path.join(RANKS_DIRECTORY).exists()) {
        bail!(
            "the critical path needs the rank files, and {} is a profile alone. Give the directory that holds \
             {RANKS_DIRECTORY}/",
            path.display()
        );
    }
    let run = Run::discover(&[path])?;
    let no_timeline = TimelineOptions { ranks: Some(RankSet::default()), ..TimelineOptions::default() };
    let mut workers = on_threads(&run, default_jobs(), |exchange, share, progress| {
        let mut recorder = Recorder::new(path);
        let folded =
            Team::run(exchange, |team| fold(team, share, &no_timeline, Some(&mut recorder), progress))?;
        Ok((recorder, folded))
    })?;
    let profile = workers.iter_mut().find_map(|(_, folded)| folded.profile.take()).expect("worker 0 has it");
    let critical = rankfold_replay::analyse(run.ranks, workers, &progress_bar("following waits")?)
        .with_context(|| {
            format!("cannot sort the run's events on disk. Free some space in {} or TMPDIR", path.display())
        })?;
    Ok((profile, critical))
}
