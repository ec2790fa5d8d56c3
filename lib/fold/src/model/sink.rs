//! The one way to see what the fold finds.
//!
//! Every worker has a sink of its own, and shows it the events of its own ranks. A sink sees, in this order:
//!
//! 1. [`Sink::begin`], once.
//! 2. Any number of rounds: events, then [`Sink::end_round`].
//! 3. The samples and readings of each rank in turn, then `end_round` a last time.
//!
//! A rank's [`Event::Call`]s, [`Event::Begin`]s and [`Event::Span`]s come in order within each track. Whatever
//! involves another rank comes once that rank's part is known, in no order. Where rounds end, and which
//! worker has which rank, varies from fold to fold, so a sink's result must depend on neither.
//!
//! Events name things by number. The numbers are each rank's own, and its [`RankDefinitions`] say what they
//! stand for. Source lines and the names of sampled functions are looked up last, so a sink that needs them
//! keeps the numbers until the fold returns its [`super::Definitions`].

use super::definitions::{Job, RankDefinitions};
use super::event::Event;
use crate::error::Error;
use crate::workers::Team;

#[allow(unused_variables)]
pub trait Sink {
    fn begin(&mut self, job: &Job) {}

    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>);

    /// All workers are here together, so their sinks may talk through `team`. An error ends the fold.
    fn end_round(&mut self, team: &mut Team<'_>, job: &Job) -> Result<(), Error> {
        Ok(())
    }
}

impl<A: Sink, B: Sink> Sink for (A, B) {
    fn begin(&mut self, job: &Job) {
        self.0.begin(job);
        self.1.begin(job);
    }

    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        self.0.event(rank, event);
        self.1.event(rank, event);
    }

    fn end_round(&mut self, team: &mut Team<'_>, job: &Job) -> Result<(), Error> {
        self.0.end_round(team, job)?;
        self.1.end_round(team, job)
    }
}

/// Calls a sink through a pointer. Sinks are inlined wherever an event is emitted, which rare paths are not worth.
pub(crate) struct Apart<'a>(pub &'a mut dyn Sink);

impl Sink for Apart<'_> {
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        self.0.event(rank, event);
    }
}
