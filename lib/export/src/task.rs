//! What is to be exported, and the threads to do it on.

use std::ops::Range;
use std::sync::mpsc::sync_channel;

use rankfold_fold::{Definitions, Fold, RankDefinitions, Sink};
use rankfold_profile::{Profile, RankSet};

use crate::track_log::Track;

/// The part of a run to export.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// `None` for all.
    pub ranks: Option<RankSet>,
    /// Since the job's first call.
    pub window_ns: Range<u64>,
}

impl Selection {
    pub const ALL: Self = Self { ranks: None, window_ns: 0..u64::MAX };

    pub(crate) fn has_rank(&self, rank: u32) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank))
    }

    pub(crate) fn touches(&self, time: Range<u64>) -> bool {
        time.start < self.window_ns.end && time.end >= self.window_ns.start
    }
}

/// Folds the run with one worker for each sink, and returns their results in the same order.
pub type Driver<'a> = &'a dyn Fn(Vec<&mut (dyn Sink + Send)>) -> anyhow::Result<Vec<Fold>>;

pub struct Task<'a> {
    /// Size of `MPI_COMM_WORLD`.
    pub ranks: u32,
    pub selection: Selection,
    /// How many threads fold, and then write.
    pub workers: usize,
    pub driver: Driver<'a>,
    /// Told the parts written so far and in all, once the fold has ended.
    pub progress: &'a dyn Fn(u64, u64),
}

/// What is known once the whole run has been read.
pub struct Run {
    pub profile: Profile,
    /// By worker.
    pub definitions: Vec<Definitions>,
    /// By rank, the worker that read it. `None` for a rank that left no file.
    workers: Vec<Option<usize>>,
}

impl Run {
    pub fn rank(&self, number: u32) -> Option<(&Definitions, &RankDefinitions)> {
        let definitions = &self.definitions[self.workers[number as usize]?];
        Some((definitions, definitions.rank(number)))
    }

    /// The name of a device's queue. `None` for a thread.
    pub fn queue(&self, track: Track) -> Option<&str> {
        match self.rank(track.rank)?.1.track(track.number) {
            rankfold_fold::Track::Queue(name) => Some(name),
            rankfold_fold::Track::Thread(_) => None,
        }
    }

    /// Those that left a file, in order.
    pub fn ranks(&self) -> impl Iterator<Item = (&Definitions, &RankDefinitions)> {
        (0..self.profile.job.ranks).filter_map(|number| self.rank(number))
    }
}

impl Task<'_> {
    /// Folds the run into a new sink for each worker.
    pub(crate) fn fold<S: Sink + Send>(&self, sink: impl Fn() -> S) -> anyhow::Result<(Vec<S>, Run)> {
        let mut sinks: Vec<S> = std::iter::repeat_with(sink).take(self.workers).collect();
        let mut folds = (self.driver)(sinks.iter_mut().map(|sink| sink as _).collect())?;
        let mut workers = vec![None; self.ranks as usize];
        for (worker, fold) in folds.iter().enumerate() {
            fold.definitions.ranks.iter().for_each(|rank| workers[rank.number as usize] = Some(worker));
        }
        let profile = folds[0].profile.take().expect("worker 0 has the profile");
        Ok((
            sinks,
            Run { profile, definitions: folds.into_iter().map(|fold| fold.definitions).collect(), workers },
        ))
    }

    /// Has all threads `make` something of each part, and hands the results to `take` in order. A thread
    /// works at most one part ahead, so memory does not follow their number.
    pub(crate) fn in_parallel<Part: Sync, Made: Send>(
        &self,
        parts: &[Part],
        make: impl Fn(&Part) -> anyhow::Result<Made> + Sync,
        mut take: impl FnMut(Made) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        std::thread::scope(|scope| {
            let (make, mut results) = (&make, Vec::new());
            for thread in 0..self.workers {
                let (sender, receiver) = sync_channel(1);
                let mut own = parts.iter().skip(thread).step_by(self.workers);
                // Sending fails once `take` has, which ends the thread.
                let work = move || own.all(|part| sender.send(make(part)).is_ok());
                std::thread::Builder::new().spawn_scoped(scope, work)?;
                results.push(receiver);
            }
            for (done, result) in (1..=parts.len() as u64).zip(results.iter().cycle()) {
                take(result.recv()??)?;
                (self.progress)(done, parts.len() as u64);
            }
            Ok(())
        })
    }
}
