//! A rank's calls over all its threads, in order of time, up to a horizon.
//!
//! A call that makes a request takes its turn as it returns, and any other as it is entered. In that order
//! a request is made before the call that ends it, and ended before its handle is given out again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankfold_rank_file::{Call, Decompressor, Event, Mode, Op, RankFile, Shape, ThreadStream};

use crate::clock::HostClock;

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
}

pub struct Reader {
    cursors: Vec<Cursor>,
    /// For each thread that has not ended, a time before which it has no more calls.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    clock: HostClock,
}

#[inline(always)]
fn turn_ns(call: &Call<'_>) -> u64 {
    let makes_request = matches!(call.shapes[0].mode(), Mode::Started | Mode::Prepared | Mode::Partitioned);
    if makes_request { call.leave_ns } else { call.enter_ns }
}

impl Reader {
    pub fn new(file: &RankFile, clock: HostClock) -> Self {
        let cursor =
            |stream: &ThreadStream| Cursor { stream: stream.clone(), ahead: None, shapes: Vec::new() };
        let mut reader =
            Self { cursors: file.threads.iter().map(cursor).collect(), queue: BinaryHeap::new(), clock };
        reader.queue = (0..file.threads.len()).map(|index| Reverse((0, index))).collect();
        reader
    }

    /// The one place where a time of the rank's host becomes a time of the job.
    #[inline(always)]
    pub fn common(&self, host_ns: u64) -> u64 {
        self.clock.common(host_ns)
    }

    /// No call is left whose turn is before this. `None` at the end.
    #[inline]
    pub fn next_ns(&self) -> Option<u64> {
        self.queue.peek().map(|Reverse((ns, _))| self.common(*ns))
    }

    /// When the rank's `MPI_Init` returned, or else its first call began. Nothing must have been read.
    pub fn start_ns(&mut self, decompressor: &mut Decompressor) -> Option<u64> {
        /// MPI allows few calls before its start.
        const MOST_CALLS_BEFORE: usize = 1 << 12;
        // Nearly always it is the first call, whose chunk then stays for the pass.
        let first = self.cursors.first_mut()?;
        let mut probe = first.stream.clone();
        if let Some(Event::Call(call)) = probe.next_event(decompressor)
            && call.shapes[0].op() == Op::Init
        {
            first.shapes.extend_from_slice(call.shapes);
            first.ahead = Some(Call { shapes: &[], ..call });
            let leave_ns = call.leave_ns;
            first.stream = probe;
            return Some(self.common(leave_ns));
        }
        let mut starts = Vec::new();
        for cursor in self.cursors.iter().filter(|cursor| cursor.stream.calls > 0) {
            let mut stream = cursor.stream.clone();
            // Any number of marks may come first.
            while starts.len() < MOST_CALLS_BEFORE
                && let Some(event) = stream.next_event(decompressor)
            {
                match event {
                    Event::Call(call) if call.shapes[0].op() == Op::Init => {
                        return Some(self.common(call.leave_ns));
                    }
                    Event::Call(call) if call.shapes[0].is_mpi() => starts.push(call.enter_ns),
                    _ => {}
                }
            }
            starts.sort_unstable();
            starts.truncate(1);
        }
        starts.first().map(|&enter_ns| self.common(enter_ns))
    }

    #[inline(always)]
    fn on_common_clock<'c>(&self, call: Call<'c>) -> Call<'c> {
        let (enter_ns, leave_ns) = (self.common(call.enter_ns), self.common(call.leave_ns));
        let between_ns = call.leave_ns - call.enter_ns - call.inside_ns;
        Call { enter_ns, leave_ns, inside_ns: (leave_ns - enter_ns).saturating_sub(between_ns), ..call }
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
        let mut cursors = std::mem::take(&mut self.cursors);
        while *quota > 0
            && let Some(&Reverse((next_ns, index))) = self.queue.peek()
            && self.common(next_ns) < horizon_ns
        {
            self.queue.pop();
            let others = self.queue.peek().map_or((u64::MAX, 0), |Reverse(next)| *next);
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
                                || self.common(turn_ns(&call)) >= horizon_ns =>
                        {
                            shapes.clear();
                            shapes.extend_from_slice(call.shapes);
                            *ahead = Some(Call { shapes: &[], ..call });
                            self.queue.push(Reverse((turn_ns(&call), index)));
                            break;
                        }
                        Some(Event::Call(call)) => call,
                    }
                };
                *quota = quota.saturating_sub(call.shapes.len());
                listener.call(thread, &self.on_common_clock(call));
            }
        }
        if !self.queue.is_empty() {
            self.cursors = cursors;
        }
    }
}
