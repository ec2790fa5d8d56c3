//! A rank's calls over all its threads, in order of time, up to a horizon.
//!
//! A call that makes a request takes its turn as it returns, and any other as it is entered. In that order
//! a request is made before the call that ends it, and ended before its handle is given out again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankfold_rank_file::{Call, Decompressor, Event, Mode, Op, Position, RankFile, Shape, ThreadStream};
use serde::{Deserialize, Serialize};

use crate::clock::{HostClock, start_ns};

struct Cursor {
    stream: ThreadStream,
    /// The call that was read last and found to be too late, if any. Its shapes are kept beside it.
    ahead: Option<Call<'static>>,
    shapes: Vec<Shape>,
}

/// What a reader passes its events to. A closure would not be inlined, and calls would be copied to it.
pub trait Listener {
    fn call(&mut self, thread: u32, call: &Call<'_>);

    fn gap(&mut self, thread: u32);

    /// Another thread has been in a call since `since_ns`, and still is at `now_ns`, but has yet to have its turn.
    fn overtaken(&mut self, since_ns: u64, now_ns: u64);
}

pub struct Reader {
    cursors: Vec<Cursor>,
    /// For each thread that has not ended, a time before which it has no more calls.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// The entry and the cursor of each call in the queue whose turn comes as it returns.
    entered: Vec<(u64, usize)>,
    clock: HostClock,
}

/// Where a reader is.
#[derive(Serialize, Deserialize)]
pub struct SavedReader {
    /// Those of the threads that have not ended.
    cursors: Vec<SavedCursor>,
    entered: Vec<(u64, usize)>,
}

#[derive(Serialize, Deserialize)]
struct SavedCursor {
    index: usize,
    turn_ns: u64,
    position: Position,
    /// The entry, exit, count and time inside of the call ahead, and its shapes.
    ahead: Option<[u64; 4]>,
    shapes: Vec<Shape>,
}

#[inline(always)]
fn turn_ns(call: &Call<'_>) -> u64 {
    if call.shapes[0].mode() == Mode::Blocking { call.enter_ns } else { call.leave_ns }
}

impl Reader {
    pub fn new(file: &RankFile, clock: HostClock) -> Self {
        let cursor =
            |stream: &ThreadStream| Cursor { stream: stream.clone(), ahead: None, shapes: Vec::new() };
        Self {
            cursors: file.threads.iter().map(cursor).collect(),
            queue: (0..file.threads.len()).map(|index| Reverse((0, index))).collect(),
            entered: Vec::new(),
            clock,
        }
    }

    pub fn saved(&self) -> SavedReader {
        let cursor = |&Reverse((turn_ns, index)): &Reverse<(u64, usize)>| {
            let Cursor { stream, ahead, shapes } = &self.cursors[index];
            let ahead = ahead.map(|call| [call.enter_ns, call.leave_ns, call.calls, call.inside_ns]);
            SavedCursor { index, turn_ns, position: stream.position(), ahead, shapes: shapes.clone() }
        };
        SavedReader { cursors: self.queue.iter().map(cursor).collect(), entered: self.entered.clone() }
    }

    pub fn restore(&mut self, saved: SavedReader, file: &RankFile, decompressor: &mut Decompressor) {
        *self =
            Self { queue: BinaryHeap::new(), entered: saved.entered, ..Self::new(file, self.clock.clone()) };
        for SavedCursor { index, turn_ns, position, ahead, shapes } in saved.cursors {
            let cursor = &mut self.cursors[index];
            cursor.stream.seek(position, decompressor);
            cursor.ahead = ahead.map(|[enter_ns, leave_ns, calls, inside_ns]| Call {
                shapes: &[],
                enter_ns,
                leave_ns,
                calls,
                inside_ns,
            });
            cursor.shapes = shapes;
            self.queue.push(Reverse((turn_ns, index)));
        }
    }

    /// The entry of the earliest call that has yet to have its turn although it began before [`Self::next_ns`].
    pub fn oldest_ns(&self) -> Option<u64> {
        self.entered.iter().map(|&(enter_ns, _)| self.clock.common(enter_ns)).min()
    }

    pub fn clock(&self) -> &HostClock {
        &self.clock
    }

    /// No call is left whose turn is before this. `None` at the end.
    #[inline]
    pub fn next_ns(&self) -> Option<u64> {
        self.queue.peek().map(|Reverse((ns, _))| self.clock.common(*ns))
    }

    /// As [`start_ns`], on the job's clock. Nothing must have been read.
    pub fn start_ns(&mut self, file: &RankFile, decompressor: &mut Decompressor) -> Option<u64> {
        // Nearly always `MPI_Init` is the first call. Its chunk is then kept, so as not to unpack it twice.
        if let Some(first) = self.cursors.first_mut() {
            let mut probe = first.stream.clone();
            if let Some(Event::Call(call)) = probe.next_event(decompressor)
                && call.shapes[0].op() == Op::Init
            {
                first.shapes.extend_from_slice(call.shapes);
                first.ahead = Some(Call { shapes: &[], ..call });
                let leave_ns = call.leave_ns;
                first.stream = probe;
                return Some(self.clock.common(leave_ns));
            }
        }
        start_ns(file, decompressor).map(|ns| self.clock.common(ns))
    }

    /// Passes on the events up to `horizon_ns`, until their records use up `quota`.
    #[inline(always)]
    pub fn read(
        &mut self,
        horizon_ns: u64,
        quota: &mut usize,
        decompressor: &mut Decompressor,
        listener: &mut impl Listener,
    ) {
        let Self { cursors, queue, entered, clock } = self;
        while *quota > 0
            && let Some(&Reverse((next_ns, index))) = queue.peek()
            && clock.common(next_ns) < horizon_ns
        {
            queue.pop();
            entered.retain(|&(_, cursor)| cursor != index);
            let others = queue.peek().map_or((u64::MAX, 0), |Reverse(next)| *next);
            let others_since_ns = entered.iter().map(|&(enter_ns, _)| enter_ns).min().unwrap_or(u64::MAX);
            let Cursor { stream, ahead, shapes } = &mut cursors[index];
            let thread = stream.thread;
            loop {
                let call = if let Some(call) = ahead.take() {
                    Call { shapes, ..call }
                } else {
                    match stream.next_event(decompressor) {
                        None => break,
                        Some(Event::Gap) => {
                            listener.gap(thread);
                            continue;
                        }
                        Some(Event::Call(call))
                            if *quota == 0
                                || (turn_ns(&call), index) > others
                                || clock.common(turn_ns(&call)) >= horizon_ns =>
                        {
                            shapes.clear();
                            shapes.extend_from_slice(call.shapes);
                            *ahead = Some(Call { shapes: &[], ..call });
                            queue.push(Reverse((turn_ns(&call), index)));
                            entered
                                .extend((turn_ns(&call) > call.enter_ns).then_some((call.enter_ns, index)));
                            break;
                        }
                        Some(Event::Call(call)) => call,
                    }
                };
                if others_since_ns < call.enter_ns {
                    listener.overtaken(clock.common(others_since_ns), clock.common(call.enter_ns));
                }
                *quota = quota.saturating_sub(call.shapes.len());
                let (enter_ns, leave_ns) = (clock.common(call.enter_ns), clock.common(call.leave_ns));
                let between_ns = call.leave_ns - call.enter_ns - call.inside_ns;
                let inside_ns = (leave_ns - enter_ns).saturating_sub(between_ns);
                listener.call(thread, &Call { enter_ns, leave_ns, inside_ns, ..call });
            }
        }
        if queue.is_empty() {
            *cursors = Vec::new();
        }
    }
}
