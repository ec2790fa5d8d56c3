//! The sink that makes the profile. `tallies` adds up each rank's events as they come. At the end each other
//! module sums its part over the worker's ranks, and only those sums travel to worker 0.

mod calls;
mod counts;
mod devices;
mod exchanges;
mod files;
mod job;
mod messages;
mod meters;
mod notes;
mod openmp;
mod peer_table;
mod ranks;
mod regions;
mod samples;
mod spread;
mod stalls;
mod tallies;

use rankfold_profile::{FORMAT_VERSION, Profile};

pub use self::notes::Troubles;
use self::tallies::Tallies;
use crate::clock::Clocks;
use crate::error::Error;
use crate::model::{Definitions, Event, Job, RankDefinitions, Sink, Stacks};
use crate::names::Samples;
use crate::workers::Team;

pub struct ProfileSink {
    tallies: Tallies,
    samples: samples::SampledTimes,
    meters: meters::Meters,
    operations: devices::Operations,
    exchanges: exchanges::Exchanges,
}

impl Sink for ProfileSink {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        match event {
            Event::Sample(sample) => self.samples.add(sample),
            Event::Readings(readings) => self.meters.add(rank, readings),
            Event::Span(span) if span.track >= rank.threads() => self.operations.add(rank, span),
            Event::DeviceExchange(exchange) => self.exchanges.add(rank, exchange),
            _ => self.tallies.add(rank, event),
        }
    }

    fn end_round(&mut self, team: &mut Team<'_>, job: &Job) -> Result<(), Error> {
        if job.has_device_communicators { self.exchanges.end_round(team) } else { Ok(()) }
    }
}

impl ProfileSink {
    pub fn new(job: &Job) -> Self {
        Self {
            tallies: Tallies::new(job),
            samples: Default::default(),
            meters: Default::default(),
            operations: Default::default(),
            exchanges: Default::default(),
        }
    }

    /// Must follow each rank's samples.
    pub fn end_samples(&mut self, rank: &RankDefinitions, stacks: &Stacks) {
        self.samples.end_rank(rank.number, stacks);
    }

    /// Every worker takes each step, but only worker 0's profile gets filled, and only that is returned.
    pub fn finish(
        self,
        team: &mut Team<'_>,
        definitions: &Definitions,
        clocks: &Clocks,
        samples: Option<&Samples>,
        troubles: Troubles,
    ) -> Result<Option<Profile>, Error> {
        let (tallies, mut profile) =
            (&self.tallies, Profile { format_version: FORMAT_VERSION, ..Profile::default() });
        // The ranks come first, since several later parts add to them or are made from them.
        ranks::fill(team, definitions, tallies, &mut profile)?;
        calls::fill(team, definitions, tallies, &mut profile)?;
        messages::fill(team, definitions, tallies, &mut profile)?;
        regions::fill(team, definitions, tallies, &mut profile)?;
        openmp::fill(team, definitions, &mut profile)?;
        files::fill(team, definitions, tallies, &mut profile)?;
        self.operations.fill(team, definitions, &mut profile)?;
        self.exchanges.fill(team, definitions, &mut profile)?;
        notes::fill_notices(team, definitions, &mut profile)?;
        job::fill(team, definitions, tallies, &mut profile)?;
        clocks.describe(&mut profile);
        if let Some(samples) = samples {
            self.samples.fill(team, samples, &definitions.stacks, &mut profile)?;
        }
        self.meters.fill(team, &mut profile)?;
        notes::fill(team, definitions, tallies, troubles, &mut profile)?;
        Ok((team.worker() == 0).then_some(profile))
    }
}
