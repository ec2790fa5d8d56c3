//! Folds a run into sinks, on the threads of this machine.

use std::sync::Mutex;

use rankfold_fold::{Fold, Sink, Team, TimelineOptions, fold};
use rankfold_rank_file::Run;

use crate::merge::{default_jobs, on_threads};

/// How many sinks to give [`fold_into`].
pub fn workers(run: &Run) -> usize {
    default_jobs().min(run.files.len()).max(1)
}

/// Runs one worker for each sink, and returns their results in the same order.
pub fn fold_into(
    run: &Run,
    options: &TimelineOptions,
    sinks: Vec<&mut (dyn Sink + Send)>,
) -> anyhow::Result<Vec<Fold>> {
    let sinks: Vec<_> = sinks.into_iter().map(Mutex::new).collect();
    let mut folds = on_threads(run, sinks.len(), |exchange, share, progress| {
        let worker = exchange.worker();
        let mut sink = sinks[worker].lock().expect("no other worker takes it");
        Ok((worker, Team::run(exchange, |team| fold(team, share, options, Some(&mut **sink), progress))?))
    })?;
    folds.sort_by_key(|(worker, _)| *worker);
    Ok(folds.into_iter().map(|(_, fold)| fold).collect())
}
