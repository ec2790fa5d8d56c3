//! Keeps the events that a fold would miss if it began at a checkpoint, or stopped at one.
//!
//! A call is an event when it is entered, so one that lasts past a checkpoint has gone by before it. A span is
//! an event when it ends, so one that is open where a fold stops would never come. Both kinds are few.

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::model::{Event, Job, OwnedEvent, RankDefinitions, Sink, Span, Subject};
use crate::workers::Team;

#[derive(Serialize, Deserialize)]
pub struct LongSpan {
    /// How many of its rank's spans ended before it.
    pub ordinal: u64,
    pub span: Span,
    pub subject: Subject,
}

#[derive(Default)]
pub struct RankCrossings {
    /// Events that have gone by and may last beyond [`Crossings::latest_ns`], each with its end.
    pub lasting: Vec<(u64, OwnedEvent)>,
    /// How many spans have ended.
    pub spans: u64,
    pub long_spans: Vec<LongSpan>,
}

pub struct Crossings {
    /// That of the round. Nothing is kept while it is `u64::MAX`.
    pub horizon_ns: u64,
    /// No event so far began after this, nor ended after it without being kept.
    pub latest_ns: u64,
    /// A span that began before this is long.
    pub long_before_ns: u64,
    pub ranks: Vec<RankCrossings>,
}

impl Crossings {
    pub fn new(job: &Job) -> Self {
        let ranks = job.roster.own().map(|_| RankCrossings::default()).collect();
        Self { horizon_ns: u64::MAX, latest_ns: 0, long_before_ns: 0, ranks }
    }

    #[cold]
    fn keep(&mut self, rank: &RankDefinitions, event: Event<'_>, end_ns: u64) {
        if self.horizon_ns != u64::MAX {
            self.ranks[rank.index].lasting.extend(OwnedEvent::of(event).map(|owned| (end_ns, owned)));
        }
    }

    #[inline(always)]
    fn pass(&mut self, rank: &RankDefinitions, event: Event<'_>, enter_ns: u64, leave_ns: u64) {
        if leave_ns < self.horizon_ns {
            self.latest_ns = self.latest_ns.max(leave_ns);
        } else {
            self.latest_ns = self.latest_ns.max(enter_ns);
            self.keep(rank, event, leave_ns);
        }
    }
}

impl Sink for Crossings {
    #[inline(always)]
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        let end_ns = match event {
            Event::Call(call, _) => return self.pass(rank, event, call.enter_ns, call.leave_ns),
            Event::InMpi(busy) if busy.time.end >= self.horizon_ns => busy.time.end,
            Event::Span(span) => {
                let own = &mut self.ranks[rank.index];
                if span.enter_ns < self.long_before_ns {
                    let subject = rank[span.subject].clone();
                    own.long_spans.push(LongSpan { ordinal: own.spans, span: *span, subject });
                }
                own.spans += 1;
                return self.pass(rank, event, span.enter_ns, span.leave_ns);
            }
            Event::Message(message) => message.completed.map_or(0, |call| call.leave_ns),
            Event::Dependency(dependency) => dependency.call.leave_ns,
            Event::Wait(wait) => wait.call.leave_ns,
            _ => return,
        };
        if end_ns > self.latest_ns {
            self.keep(rank, event, end_ns);
        }
    }

    fn end_round(&mut self, _: &mut Team<'_>, _: &Job) -> Result<(), Error> {
        self.ranks.iter_mut().for_each(|rank| rank.lasting.retain(|&(end_ns, _)| end_ns > self.latest_ns));
        Ok(())
    }
}
