//! Reads a run's rank files again, for its critical path.

use std::path::Path;

use anyhow::{Context, bail};
use rankfold_fold::TimelineOptions;
use rankfold_profile::Profile;
use rankfold_rank_file::Run;
use rankfold_rank_file::run::{PROFILE_FILE, RANKS_DIRECTORY};
use rankfold_replay::{CriticalPath, DependencyLog, DependencySink};

use super::sinks::{fold_into, workers};
use crate::merge::progress_bar;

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
    let mut sinks: Vec<_> = (0..workers(&run)).map(|_| DependencySink::new(path)).collect();
    let whole = TimelineOptions::without_tracks(0..u64::MAX);
    let mut folds = fold_into(&run, &whole, sinks.iter_mut().map(|sink| sink as _).collect())?;
    let profile = folds[0].profile.take().expect("worker 0 has the profile");
    let log =
        DependencyLog::new(sinks.into_iter().zip(folds.into_iter().map(|fold| fold.definitions)).collect());
    let critical = rankfold_replay::analyse(&log, &progress_bar("following waits")?);
    Ok((profile, critical.context("cannot read the run's sorted events back")?))
}
