//! Keeps a loop of fruitless polls to a few records: one *run* for each site in it, which counts that site's
//! polls and their time. The runs are the last records of the buffer, and grow in place.

use std::sync::atomic::{Ordering, compiler_fence};

use rankfold_rank_file::{BetweenPolls, LiveState, Record, Shape, TIGHT_POLL_NS, Tick};
use rustc_hash::FxHashSet;

use super::clock;
use super::view::BufferView;
use crate::fault::catch_panic;

/// After a long gap a loop starts new runs, which keeps its place in time sharp, as long as it has made no
/// more than this many and one for each [`NS_PER_RUN`]. A run takes some 15 bytes, so that is 600 bytes a second.
const FREE_RUNS: u64 = 16;
const NS_PER_RUN: u64 = 25_000_000;
/// Reading the thread's CPU time takes a system call.
const NS_BETWEEN_CPU_READINGS: u64 = 1_000_000;
/// Most loops end with the first thing that they find, so a few finds are not worth remembering.
const FORGOTTEN_FINDS: u64 = 2;
/// No buffer is ever in this state.
const NO_LOOP: LiveState = LiveState(u64::MAX);

/// A thread's latest loop of polls.
pub struct PollLoop {
    /// That of the buffer after the last poll. Any other record changes it, and so ends the loop.
    state: LiveState,
    /// The runs that can still grow are the records from `first_run` on. The last poll went to `last_run`.
    first_run: usize,
    last_run: usize,
    /// A poll that is entered before this follows the last one tightly. Zero if no run can grow.
    tight_until: Tick,
    last_leave: Tick,
    start: Tick,
    runs_made: u64,
    /// When the thread's CPU time was last read, and what it was. `None` if that was in another loop.
    cpu_read: Tick,
    cpu_ns: Option<u64>,
    finds: u64,
    found: FxHashSet<u64>,
    tight_ticks: u64,
    ticks_per_second: u64,
}

impl PollLoop {
    pub fn new() -> Self {
        Self {
            state: NO_LOOP,
            first_run: 0,
            last_run: 0,
            tight_until: Tick(0),
            last_leave: Tick(0),
            start: Tick(0),
            runs_made: 0,
            cpu_read: Tick(0),
            cpu_ns: None,
            finds: 0,
            found: FxHashSet::default(),
            tight_ticks: clock::ticks_in(TIGHT_POLL_NS),
            ticks_per_second: clock::ticks_in(1_000_000_000).max(1),
        }
    }

    /// Adds a poll that tightly follows one of its own site, or of the site before it in the loop.
    /// False for any other, which must go to [`Self::add`].
    #[inline(always)]
    pub fn add_quickly(&mut self, view: BufferView, poll: &Record) -> bool {
        let state = view.state().closed();
        if state != self.state || poll.enter >= self.tight_until {
            return false;
        }
        // SAFETY: in this state, the runs are records of this buffer, which this thread alone writes.
        let mut run = unsafe { &mut *view.record_unchecked(self.last_run) };
        if !run.shape.is_like(&poll.shape) {
            self.last_run =
                if self.last_run + 1 < state.records() { self.last_run + 1 } else { self.first_run };
            // SAFETY: the index is again that of one of the runs.
            run = unsafe { &mut *view.record_unchecked(self.last_run) };
            if !run.shape.is_like(&poll.shape) {
                return false;
            }
        }
        self.grow(run, view, state, poll);
        true
    }

    #[inline(always)]
    fn grow(&mut self, run: &mut Record, view: BufferView, state: LiveState, poll: &Record) {
        run.shape.widen(&poll.shape);
        run.leave = poll.leave;
        run.shape.received += poll.leave.0.saturating_sub(poll.enter.0);
        // Closed first: a kill may then miss a poll that has not returned, but never counts it twice.
        view.set_state(state);
        compiler_fence(Ordering::SeqCst);
        run.shape.bytes += 1;
        self.tight_until = Tick(poll.leave.0 + self.tight_ticks);
    }

    /// Adds any poll. If it starts a run, returns that, which the caller must commit and then tell
    /// [`Self::note_run`].
    pub fn add(&mut self, view: BufferView, poll: &Record) -> Option<Shape> {
        let state = view.state().closed();
        let mut between = BetweenPolls::default();
        if self.tight_until != Tick(0) {
            self.last_leave = Tick(self.tight_until.0 - self.tight_ticks);
        }
        if state != self.state {
            self.begin(state, poll.enter);
        } else if poll.enter.0 >= self.last_leave.0 + self.tight_ticks {
            between.off_cpu_ns = self.measure_off_cpu(poll.leave);
            between.apart_ns = self.ns_between(self.last_leave, poll.enter);
            if self.runs_made < FREE_RUNS + self.ns_between(self.start, poll.enter) / NS_PER_RUN {
                self.first_run = state.records();
            }
        }
        for index in self.first_run..state.records() {
            // SAFETY: the state counts this record, and this thread alone writes records.
            let run = unsafe { &mut *view.record_unchecked(index) };
            if run.shape.is_like(&poll.shape) {
                if between != BetweenPolls::default() {
                    run.shape.handle = between.added_to(run.shape.handle);
                }
                self.last_run = index;
                self.grow(run, view, state, poll);
                return None;
            }
        }
        let mut run = poll.shape;
        (run.bytes, run.received) = (1, poll.leave.0.saturating_sub(poll.enter.0));
        // The gap before a run is not within it.
        run.handle = BetweenPolls { apart_ns: 0, ..between }.packed();
        Some(run)
    }

    /// `before` is the buffer's state before the run was committed.
    pub fn note_run(&mut self, view: BufferView, before: LiveState, leave: Tick) {
        self.runs_made += 1;
        if view.state() == before.closed().with_one_more() {
            (self.state, self.last_run) = (view.state(), before.records());
            self.tight_until = Tick(leave.0 + self.tight_ticks);
        } else {
            self.go_on(view, leave);
        }
    }

    /// Lets the loop go on with new runs, after its buffer was sealed or a find was committed.
    pub fn go_on(&mut self, view: BufferView, leave: Tick) {
        self.state = view.state().closed();
        (self.first_run, self.tight_until, self.last_leave) = (self.state.records(), Tick(0), leave);
    }

    fn begin(&mut self, state: LiveState, enter: Tick) {
        (self.first_run, self.start, self.runs_made, self.cpu_ns) = (state.records(), enter, 0, None);
        if std::mem::take(&mut self.finds) > FORGOTTEN_FINDS {
            self.found = FxHashSet::default();
        }
    }

    /// For a call that found something and left it there, so that a loop may find it again and again.
    /// Returns whether this loop has. If not, the caller commits the call and then calls [`Self::go_on`].
    pub fn has_found_before(&mut self, view: BufferView, enter: Tick, key: impl FnOnce() -> u64) -> bool {
        if view.state().closed() != self.state {
            self.begin(view.state(), enter);
        }
        self.finds += 1;
        self.finds > FORGOTTEN_FINDS && catch_panic(|| !self.found.insert(key())) == Some(true)
    }

    fn ns_between(&self, from: Tick, to: Tick) -> u64 {
        (to.0.saturating_sub(from.0) as f64 * 1e9 / self.ticks_per_second as f64) as u64
    }

    /// How long the thread has had no CPU since this was last measured in this loop.
    fn measure_off_cpu(&mut self, now: Tick) -> u64 {
        let passed_ns = self.ns_between(self.cpu_read, now);
        if passed_ns < NS_BETWEEN_CPU_READINGS {
            return 0;
        }
        let cpu_ns = clock::thread_cpu_ns();
        self.cpu_read = now;
        self.cpu_ns.replace(cpu_ns).map_or(0, |before_ns| passed_ns.saturating_sub(cpu_ns - before_ns))
    }
}
