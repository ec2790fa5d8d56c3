//! One pass over the run in order of time, which carries each thread's path and history forward.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::history::{Blamer, History, Meeting};
use super::paths::{Path, Paths};
use super::time_sums::TimeSums;
use super::work::{RankWork, Work};
use crate::log::{Call, DependencyLog, Event, Thread, Wait};

/// A thread's latest call.
#[derive(Clone, Copy)]
struct LatestCall {
    site: u32,
    is_fruitless_poll: bool,
    /// The thread's time is accounted for up to here.
    from_ns: u64,
    leave_ns: u64,
    work_before: Work,
}

struct ThreadState {
    rank: u32,
    latest: LatestCall,
    path: Path,
    history: History,
}

impl ThreadState {
    /// Accounts for the latest call, as far as it has come by `now_ns`.
    fn settle(&mut self, now_ns: u64) {
        let LatestCall { site, from_ns, leave_ns, is_fruitless_poll, .. } = self.latest;
        let (work, to_ns) = (Work::call(site), leave_ns.min(now_ns).max(from_ns));
        self.path.own.add(RankWork { work, rank: self.rank }, to_ns - from_ns);
        // Polls come into the history as the wait that they turn out to be.
        if !is_fruitless_poll {
            self.history.worked(work, from_ns, to_ns);
        }
        self.latest.from_ns = to_ns;
    }

    /// Accounts for all up to `now_ns`, where computing ends in a call at `site`.
    fn advance(&mut self, site: u32, now_ns: u64) -> Work {
        self.settle(now_ns);
        let (work, from_ns) = (Work::between(self.latest.site, site), self.latest.from_ns.min(now_ns));
        self.path.own.add(RankWork { work, rank: self.rank }, now_ns - from_ns);
        self.history.worked(work, from_ns, now_ns);
        self.latest.from_ns = now_ns;
        work
    }
}

#[derive(Clone, Default)]
struct RankThreads {
    /// By thread number.
    threads: Vec<Option<usize>>,
    /// Of the threads that have made their last call, the latest.
    last_ended: Option<usize>,
}

pub struct Sweep<'a> {
    log: &'a DependencyLog,
    threads: Vec<ThreadState>,
    ranks: Vec<RankThreads>,
    paths: Paths,
    blamer: Blamer,
    blame: Blame,
}

/// The waiting that each piece of work caused.
#[derive(Default)]
pub struct Blame {
    pub by_rank: FxHashMap<RankWork, u64>,
    /// With the call site at which the waits were.
    pub by_site: FxHashMap<(Work, u32), u64>,
}

impl<'a> Sweep<'a> {
    pub fn new(log: &'a DependencyLog) -> Self {
        Self {
            log,
            threads: Vec::new(),
            ranks: vec![RankThreads::default(); log.ranks as usize],
            paths: Paths::default(),
            blamer: Blamer::default(),
            blame: Blame::default(),
        }
    }

    #[inline]
    pub fn step(&mut self, at_ns: u64, event: Event) {
        match event {
            Event::Call(call) => self.call(call, at_ns),
            Event::Wait(wait) => self.wait(wait, self.log.clamp(at_ns)),
            Event::Edge(_) | Event::Arrival(_) | Event::Departure(_) => {}
        }
    }

    fn state(&self, thread: Thread) -> Option<usize> {
        *self.ranks[thread.rank as usize].threads.get(thread.number as usize)?
    }

    fn call(&mut self, Call { thread, site, length_ns, is_fruitless_poll }: Call, at_ns: u64) {
        let (enter_ns, leave_ns) = (self.log.clamp(at_ns), self.log.clamp(at_ns + length_ns));
        let at = self.state(thread).unwrap_or_else(|| self.start(thread, site, enter_ns));
        let last_ended = self.ranks[thread.rank as usize].last_ended;
        let leave_of = |at: usize| self.threads[at].latest.leave_ns;
        if thread.number == 0 {
            // A thread that ended since the first one's last call is taken to have been joined.
            if let Some(ended) =
                last_ended.filter(|&ended| (leave_of(at) + 1..=enter_ns).contains(&leave_of(ended)))
            {
                self.take_over(at, ended, enter_ns);
            }
        } else if self.log.last_calls_ns.get(&thread) == Some(&at_ns)
            && last_ended.is_none_or(|ended| leave_of(ended) <= leave_ns)
        {
            self.ranks[thread.rank as usize].last_ended = Some(at);
        }
        let state = &mut self.threads[at];
        let work_before = state.advance(site, enter_ns);
        state.latest = LatestCall { site, is_fruitless_poll, from_ns: enter_ns, leave_ns, work_before };
    }

    /// A new thread goes on from the first of its rank, which is taken to have started it.
    #[cold]
    fn start(&mut self, thread: Thread, site: u32, now_ns: u64) -> usize {
        let (at, from_ns, work_before) = (self.threads.len(), self.log.measured.start, Work::call(site));
        let latest = LatestCall { site, is_fruitless_poll: false, from_ns, leave_ns: now_ns, work_before };
        self.threads.push(ThreadState {
            rank: thread.rank,
            latest,
            path: Path::default(),
            history: History::default(),
        });
        if let Some(first) = self.state(Thread { number: 0, ..thread }) {
            self.take_over(at, first, now_ns);
        }
        let threads = &mut self.ranks[thread.rank as usize].threads;
        threads.resize(threads.len().max(thread.number as usize + 1), None);
        threads[thread.number as usize] = Some(at);
        at
    }

    /// Lets one thread go on from where another of its rank is.
    #[cold]
    fn take_over(&mut self, at: usize, from: usize, now_ns: u64) {
        let Ok([state, other]) = self.threads.get_disjoint_mut([at, from]) else { return };
        let tip = self.paths.share(&mut other.path);
        self.paths.follow(&mut state.path, tip);
        (state.latest, state.history) = (other.latest, other.history.clone());
        if other.latest.leave_ns > now_ns {
            // The other may be waiting inside its call, which is no part of this thread's path.
            state.latest.leave_ns = other.latest.from_ns;
        }
    }

    fn wait(&mut self, wait: Wait, now_ns: u64) {
        let (Some(waiter_at), Some(cause_at)) = (self.state(wait.waiter), self.state(wait.cause)) else {
            return;
        };
        let Ok([waiter, cause]) = self.threads.get_disjoint_mut([waiter_at, cause_at]) else { return };
        cause.settle(now_ns);
        if wait.was_held && waiter.latest.leave_ns < now_ns {
            waiter.advance(wait.site, now_ns);
        }
        let last = RankWork { work: cause.latest.work_before, rank: cause.rank };
        let blame =
            self.blamer.blame(wait.wait_ns, (waiter_at, &waiter.history), (cause_at, &cause.history), last);
        for &(spent, ns) in blame {
            *self.blame.by_rank.entry(spent).or_default() += ns;
            *self.blame.by_site.entry((spent.work, wait.site)).or_default() += ns;
        }
        // A cause that died inside its call left no record of entering it, and so no path to here.
        if !wait.was_held || cause.latest.from_ns < now_ns {
            return;
        }
        let meeting = Meeting { at_ns: now_ns, cause: cause_at };
        waiter.history.waited(blame, wait.wait_ns, now_ns);
        waiter.history.met(meeting, wait.in_collective);
        cause.history.met(meeting, wait.in_collective);

        let tip = self.paths.share(&mut cause.path);
        self.paths.follow(&mut waiter.path, tip);
        waiter.latest.from_ns = now_ns;
    }

    /// Returns the path of the thread that ends last, which is the critical one.
    pub fn finish(mut self) -> (TimeSums<RankWork>, Blame) {
        // All ranks are in MPI_Finalize at the end, but only one has just entered it.
        let last =
            self.threads.iter_mut().rev().max_by_key(|state| (state.latest.from_ns, Reverse(state.rank)));
        let path = last.map(|state| {
            state.settle(self.log.measured.end);
            self.paths.unwind(std::mem::take(&mut state.path))
        });
        (path.unwrap_or_default(), self.blame)
    }
}
