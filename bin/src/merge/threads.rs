//! The fold on the threads of this machine.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rankfold_export::{Folded, fold_to_files};
use rankfold_fold::{Share, ThreadExchange, TimelineOptions};
use rankfold_format::Run;

/// The cores that affinity and quota allow, but no more than a shared login node can spare.
pub fn default_jobs() -> usize {
    const POLITE_JOBS: usize = 16;
    std::thread::available_parallelism().map_or(1, usize::from).min(POLITE_JOBS)
}

/// Folds `run` into the directory `output` on up to `jobs` threads, with a progress bar on a terminal.
pub fn merge(run: &Run, output: &Path, timeline: &TimelineOptions, jobs: usize) -> anyhow::Result<Folded> {
    let workers = jobs.min(run.files.len()).max(1);
    let style = ProgressStyle::with_template("rankfold: folding {wide_bar} {percent:>3}%, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let exchanges = Mutex::new(ThreadExchange::group(workers));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build();
    let results = pool.context("cannot start threads; try a lower --jobs")?.broadcast(|_| {
        let mut exchange = exchanges.lock().ok().and_then(|mut all| all.pop()).expect("one for each thread");
        let worker = rankfold_fold::Exchange::worker(&exchange);
        let progress = |done, total| {
            if worker == 0 {
                bar.set_length(total);
                bar.set_position(done);
            }
        };
        fold_to_files(&mut exchange, Share::of(run, worker, workers), output, timeline, &progress)
    });
    let folded = results.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().next();
    Ok(folded.expect("worker 0 has the profile"))
}
