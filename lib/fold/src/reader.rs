//! A rank's calls over all its threads, in order of entry, up to a horizon.
//!
//! In that order a request is started before the call that completes it, and completed before its
//! handle is used again, on whichever threads these happen.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankfold_format::{Call, Decompressor, Event, RankFile, Shape, ThreadStream};

use crate::clock::HostClock;

struct Cursor {
    stream: ThreadStream,
    /// The call that was read last and found to be too late, if any. Its shapes are kept beside it.
    ahead: Option<Call<'static>>,
    shapes: Vec<Shape>,
}

pub struct Reader {
    cursors: Vec<Cursor>,
    /// For each thread that has not ended, a time before which it has no more calls.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    clock: HostClock,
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

    /// No call is left that was entered before this. `None` at the end.
    pub fn next_ns(&self) -> Option<u64> {
        self.queue.peek().map(|Reverse((ns, _))| self.common(*ns))
    }

    /// The first thread's next call, once a [`Self::read`] has stopped at it.
    pub fn upcoming(&self) -> Option<Call<'_>> {
        let cursor = self.cursors.first()?;
        Some(self.on_common_clock(Call { shapes: &cursor.shapes, ..cursor.ahead? }))
    }

    #[inline(always)]
    fn on_common_clock<'c>(&self, call: Call<'c>) -> Call<'c> {
        let (enter_ns, leave_ns) = (self.common(call.enter_ns), self.common(call.leave_ns));
        let between_ns = call.leave_ns - call.enter_ns - call.inside_ns;
        Call { enter_ns, leave_ns, inside_ns: (leave_ns - enter_ns).saturating_sub(between_ns), ..call }
    }

    /// Passes on the events up to `horizon_ns`, each with its thread, until their records use up `quota`.
    #[inline(always)]
    pub fn read(
        &mut self,
        horizon_ns: u64,
        quota: &mut usize,
        decompressor: &mut Decompressor,
        mut take: impl FnMut(u32, Event<'_>),
    ) {
        let mut cursors = std::mem::take(&mut self.cursors);
        while *quota > 0
            && let Some(&Reverse((_, index))) = self.queue.peek()
            && (cursors[index].ahead).is_none_or(|call| self.common(call.enter_ns) < horizon_ns)
        {
            self.queue.pop();
            let others = self.queue.peek().map_or((u64::MAX, 0), |Reverse(next)| *next);
            let Cursor { stream, ahead, shapes } = &mut cursors[index];
            let thread = stream.thread;
            loop {
                let event = match ahead.take() {
                    Some(call) => Event::Call(Call { shapes, ..call }),
                    None => match stream.next_event(decompressor) {
                        None => break,
                        Some(Event::Call(call))
                            if *quota == 0
                                || (call.enter_ns, index) > others
                                || self.common(call.enter_ns) >= horizon_ns =>
                        {
                            shapes.clear();
                            shapes.extend_from_slice(call.shapes);
                            *ahead = Some(Call { shapes: &[], ..call });
                            self.queue.push(Reverse((call.enter_ns, index)));
                            break;
                        }
                        Some(event) => event,
                    },
                };
                take(
                    thread,
                    match event {
                        Event::Call(call) => {
                            *quota = quota.saturating_sub(call.shapes.len());
                            Event::Call(self.on_common_clock(call))
                        }
                        Event::Gap => Event::Gap,
                    },
                );
            }
        }
        if !self.queue.is_empty() {
            self.cursors = cursors;
        }
    }
}
