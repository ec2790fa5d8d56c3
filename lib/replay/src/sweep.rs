//! One pass over the run in order of time, which carries each thread's path and history forward.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::event::{Call, Event, Thread, Wait};
use crate::history::{History, Judge, Meeting};
use crate::paths::{Path, Paths};
use crate::recorder::Census;
use crate::replay::Replay;
use crate::tally::Tally;
use crate::work::{Spent, Work};

/// A thread's latest call.
#[derive(Clone, Copy)]
struct Cursor {
    site: u32,
    is_fruitless_poll: bool,
    /// The thread's time is accounted for up to here.
    from_ns: u64,
    leave_ns: u64,
    work_before: Work,
}

struct Track {
    rank: u32,
    cursor: Cursor,
    path: Path,
    history: History,
}

impl Track {
    /// Accounts for the latest call, as far as it has come by `now_ns`.
    fn settle(&mut self, now_ns: u64) {
        let Cursor { site, from_ns, leave_ns, is_fruitless_poll, .. } = self.cursor;
        let (work, to_ns) = (Work::call(site), leave_ns.min(now_ns).max(from_ns));
        self.path.own.add(Spent { work, rank: self.rank }, to_ns - from_ns);
        // Polls come into the history as the wait that they turn out to be.
        if !is_fruitless_poll {
            self.history.worked(work, from_ns, to_ns);
        }
        self.cursor.from_ns = to_ns;
    }

    /// Accounts for all up to `now_ns`, where computing ends in a call at `site`.
    fn advance(&mut self, site: u32, now_ns: u64) -> Work {
        self.settle(now_ns);
        let (work, from_ns) = (Work::between(self.cursor.site, site), self.cursor.from_ns.min(now_ns));
        self.path.own.add(Spent { work, rank: self.rank }, now_ns - from_ns);
        self.history.worked(work, from_ns, now_ns);
        self.cursor.from_ns = now_ns;
        work
    }
}

#[derive(Clone, Default)]
struct Rank {
    /// By thread number.
    tracks: Vec<Option<usize>>,
    /// Of the threads that have made their last call, the latest.
    last_ended: Option<usize>,
}

pub struct Sweep {
    /// Times are cut to this.
    measured: Range<u64>,
    census: Census,
    tracks: Vec<Track>,
    ranks: Vec<Rank>,
    paths: Paths,
    judge: Judge,
    replay: Replay,
    blame: Blame,
}

/// The waiting that each piece of work caused.
#[derive(Default)]
pub struct Blame {
    pub by_rank: FxHashMap<Spent, u64>,
    /// With the call site at which the waits were.
    pub by_site: FxHashMap<(Work, u32), u64>,
}

pub struct Swept {
    pub path: Tally<Spent>,
    pub blame: Blame,
    pub ideal_ns: u64,
}

impl Sweep {
    pub fn new(ranks: u32, measured: Range<u64>, census: Census) -> Self {
        Self {
            measured,
            census,
            tracks: Vec::new(),
            ranks: vec![Rank::default(); ranks as usize],
            paths: Paths::default(),
            judge: Judge::default(),
            replay: Replay::new(ranks),
            blame: Blame::default(),
        }
    }

    #[inline]
    pub fn step(&mut self, at_ns: u64, event: Event) {
        match event {
            Event::Call(call) => self.call(call, at_ns),
            Event::Offer { from, to, lead_ns } => self.replay.offer(from, to, self.cut(at_ns + lead_ns)),
            Event::Arrival { rank, instance, gives, takes } => {
                self.replay.arrive(rank, instance, gives, takes, self.census.members(instance.context));
            }
            Event::Departure { rank, instance } => {
                self.replay.depart(rank, instance, self.census.members(instance.context));
            }
            Event::Wait(wait) => self.wait(wait, self.cut(at_ns)),
        }
    }

    fn cut(&self, ns: u64) -> u64 {
        ns.min(self.measured.end).max(self.measured.start)
    }

    fn track(&self, thread: Thread) -> Option<usize> {
        *self.ranks[thread.rank as usize].tracks.get(usize::from(thread.number))?
    }

    fn call(&mut self, Call { thread, site, length_ns, is_fruitless_poll }: Call, at_ns: u64) {
        let (enter_ns, leave_ns) = (self.cut(at_ns), self.cut(at_ns + length_ns));
        self.replay.call(thread.rank, enter_ns, leave_ns);
        let at = self.track(thread).unwrap_or_else(|| self.start(thread, site, enter_ns));
        let last_ended = self.ranks[thread.rank as usize].last_ended;
        let leave_of = |at: usize| self.tracks[at].cursor.leave_ns;
        if thread.number == 0 {
            // A thread that ended since the first one's last call is taken to have been joined.
            if let Some(ended) =
                last_ended.filter(|&ended| (leave_of(at) + 1..=enter_ns).contains(&leave_of(ended)))
            {
                self.take_over(at, ended, enter_ns);
            }
        } else if self.census.last_calls_ns.get(&thread) == Some(&at_ns)
            && last_ended.is_none_or(|ended| leave_of(ended) <= leave_ns)
        {
            self.ranks[thread.rank as usize].last_ended = Some(at);
        }
        let track = &mut self.tracks[at];
        let work_before = track.advance(site, enter_ns);
        track.cursor = Cursor { site, is_fruitless_poll, from_ns: enter_ns, leave_ns, work_before };
    }

    /// A new thread goes on from the first of its rank, which is taken to have started it.
    #[cold]
    fn start(&mut self, thread: Thread, site: u32, now_ns: u64) -> usize {
        let (at, from_ns, work_before) = (self.tracks.len(), self.measured.start, Work::call(site));
        let cursor = Cursor { site, is_fruitless_poll: false, from_ns, leave_ns: now_ns, work_before };
        self.tracks.push(Track {
            rank: thread.rank,
            cursor,
            path: Path::default(),
            history: History::default(),
        });
        if let Some(first) = self.track(Thread { number: 0, ..thread }) {
            self.take_over(at, first, now_ns);
        }
        let tracks = &mut self.ranks[thread.rank as usize].tracks;
        tracks.resize(tracks.len().max(usize::from(thread.number) + 1), None);
        tracks[usize::from(thread.number)] = Some(at);
        at
    }

    /// Lets one thread go on from where another of its rank is.
    #[cold]
    fn take_over(&mut self, at: usize, from: usize, now_ns: u64) {
        let Ok([track, other]) = self.tracks.get_disjoint_mut([at, from]) else { return };
        let tip = self.paths.share(&mut other.path);
        self.paths.follow(&mut track.path, tip);
        (track.cursor, track.history) = (other.cursor, other.history.clone());
        if other.cursor.leave_ns > now_ns {
            // The other may be waiting inside its call, which is no part of this thread's path.
            track.cursor.leave_ns = other.cursor.from_ns;
        }
    }

    fn wait(&mut self, wait: Wait, now_ns: u64) {
        let (Some(waiter_at), Some(cause_at)) = (self.track(wait.waiter), self.track(wait.cause)) else {
            return;
        };
        let Ok([waiter, cause]) = self.tracks.get_disjoint_mut([waiter_at, cause_at]) else { return };
        cause.settle(now_ns);
        if wait.was_held && waiter.cursor.leave_ns < now_ns {
            waiter.advance(wait.site, now_ns);
        }
        let last = Spent { work: cause.cursor.work_before, rank: cause.rank };
        let blame =
            self.judge.blame(wait.wait_ns, (waiter_at, &waiter.history), (cause_at, &cause.history), last);
        for &(spent, ns) in blame {
            *self.blame.by_rank.entry(spent).or_default() += ns;
            *self.blame.by_site.entry((spent.work, wait.site)).or_default() += ns;
        }
        // A cause that died inside its call left no record of entering it, and so no path to here.
        if !wait.was_held || cause.cursor.from_ns < now_ns {
            return;
        }
        let meeting = Meeting { at_ns: now_ns, cause: cause_at };
        waiter.history.waited(blame, wait.wait_ns, now_ns);
        waiter.history.met(meeting, wait.in_collective);
        cause.history.met(meeting, wait.in_collective);

        let tip = self.paths.share(&mut cause.path);
        self.paths.follow(&mut waiter.path, tip);
        waiter.cursor.from_ns = now_ns;
    }

    /// Takes the path of the thread that ends last.
    pub fn finish(mut self) -> Swept {
        // All ranks are in MPI_Finalize at the end, but only one has just entered it.
        let last = self.tracks.iter_mut().rev().max_by_key(|track| track.cursor.from_ns);
        let path = last.map(|track| {
            track.settle(self.measured.end);
            self.paths.unwind(std::mem::take(&mut track.path))
        });
        Swept { path: path.unwrap_or_default(), blame: self.blame, ideal_ns: self.replay.length_ns() }
    }
}
