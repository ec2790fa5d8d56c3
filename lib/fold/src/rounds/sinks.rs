//! All sinks of one pass. The fold's own are called statically, as most events cost them a few instructions.

use super::crossings::Crossings;
use crate::clock::Evidence;
use crate::error::Error;
use crate::model::{Event, Job, RankDefinitions, Sink};
use crate::profile::ProfileSink;
use crate::timeline::TimelineSink;
use crate::workers::Team;

pub struct Sinks<'a> {
    pub profile: ProfileSink,
    pub timeline: TimelineSink,
    pub evidence: Evidence,
    pub crossings: Crossings,
    /// That of the fold's caller.
    pub other: Option<&'a mut dyn Sink>,
}

impl Sink for Sinks<'_> {
    fn begin(&mut self, job: &Job) {
        self.other.iter_mut().for_each(|sink| sink.begin(job));
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        self.profile.event(rank, event);
        self.timeline.event(rank, event);
        self.evidence.event(rank, event);
        self.crossings.event(rank, event);
        if let Some(sink) = &mut self.other {
            sink.event(rank, event);
        }
    }

    fn end_round(&mut self, team: &mut Team<'_>, job: &Job) -> Result<(), Error> {
        self.profile.end_round(team, job)?;
        self.timeline.end_round(team, job)?;
        self.crossings.end_round(team, job)?;
        self.other.as_mut().map_or(Ok(()), |sink| sink.end_round(team, job))
    }
}
