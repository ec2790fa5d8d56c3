//! The fold on the threads of this machine.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rankfold_fold::{Error, Exchange, Share, ThreadExchange, TimelineOptions};
use rankfold_merge::{Folded, fold_to_files};
use rankfold_rank_file::Run;

/// The cores that affinity and quota allow, but no more than a shared login node can spare.
pub fn default_jobs() -> usize {
    const POLITE_JOBS: usize = 16;
    std::thread::available_parallelism().map_or(1, usize::from).min(POLITE_JOBS)
}

/// Folds `run` into the directory `output` on up to `jobs` threads, with a progress bar on a terminal.
pub fn merge(run: &Run, output: &Path, timeline: &TimelineOptions, jobs: usize) -> anyhow::Result<Folded> {
    let results = on_threads(run, jobs, |exchange, share, progress| {
        fold_to_files(exchange, share, output, timeline, progress)
    })?;
    Ok(results.into_iter().flatten().next().expect("worker 0 has the profile"))
}

/// Runs `work` once for each of up to `jobs` workers, on its share of `run`. Results come in any order.
pub(crate) fn on_threads<T: Send>(
    run: &Run,
    jobs: usize,
    work: impl Fn(&mut dyn Exchange, Share, &dyn Fn(u64, u64)) -> Result<T, Error> + Sync,
) -> anyhow::Result<Vec<T>> {
    let workers = jobs.min(run.files.len()).max(1);
    let show = progress_bar("folding")?;
    let exchanges = Mutex::new(ThreadExchange::group(workers).into_iter().zip(Share::by_size(run, workers)));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build();
    let results = pool.context("cannot start threads; try a lower --jobs")?.broadcast(|_| {
        let (mut exchange, share) =
            exchanges.lock().ok().and_then(|mut all| all.next()).expect("one for each thread");
        let worker = exchange.worker();
        let progress = |done, total| {
            if worker == 0 {
                show(done, total);
            }
        };
        work(&mut exchange, share, &progress)
    });
    Ok(results.into_iter().collect::<Result<_, _>>()?)
}

/// Takes the work done and its total. The bar shows on a terminal only, and goes when this is dropped.
pub(crate) fn progress_bar(verb: &'static str) -> anyhow::Result<impl Fn(u64, u64) + Sync> {
    let style = ProgressStyle::with_template("rankfold: {prefix} {wide_bar} {percent:>3}%, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_prefix(verb);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    Ok(move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })
}
