//! One worker's pass over all its calls, in rounds: read up to a horizon, swap packets, act on them.
//!
//! Horizons only bound the memory. No result depends on where they fall, or on who has which rank.

use std::sync::Arc;

use rankfold_profile::text::duration;
use rankfold_rank_file::RankFile;
use serde::{Deserialize, Serialize};

use super::rank::Rank;
use super::sinks::Sinks;
use crate::clock::Clocks;
use crate::error::Error;
use crate::matching::{Arrived, Collectives, Outbox, Output, Packet, Progress};
use crate::model::{Definitions, Job, Sink, Stacks};
use crate::resolve::{SiteTable, Tables};
use crate::timeline::TimelineOptions;
use crate::workers::{Roster, Team};

/// A worker aims to read this many records of each rank in a round, so that its state is worth fetching,
const RECORDS_PER_RANK: usize = 128;
/// but no fewer than this in all, so that a swap is worth its wait,
const FEWEST_RECORDS: usize = 1 << 14;
/// and no more than its part of this.
const MOST_RECORDS_OF_JOB: usize = 1 << 19;
/// The state of more ranks than this does not fit in a processor's cache.
const RANKS_IN_CACHE: usize = 128;
/// A round's load at which a worker has read what it aimed to.
const FULL_LOAD: u64 = 1 << 10;
const FIRST_WIDTH_NS: u64 = 1_000_000;

/// What all workers agree on after a round.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Status {
    /// The turn of the earliest call not yet read. `u64::MAX` at the end.
    pub next_ns: u64,
    /// The largest of any worker.
    load: u64,
    /// In this round.
    pub records: u64,
    /// Since the start.
    pub calls_read: u64,
}

impl Status {
    fn merge(&mut self, other: Self) {
        self.next_ns = self.next_ns.min(other.next_ns);
        self.load = self.load.max(other.load);
        self.records += other.records;
        self.calls_read += other.calls_read;
    }

    /// How much time the round after one of `width_ns` should cover, to bring the load to [`FULL_LOAD`].
    fn next_width_ns(&self, width_ns: u64) -> u64 {
        // A worker that used up its quota cannot say by how much the horizon was too far.
        let load = if self.load >= 2 * FULL_LOAD { 8 * FULL_LOAD } else { self.load.max(FULL_LOAD / 4) };
        (u128::from(width_ns) * u128::from(FULL_LOAD) / u128::from(load)).clamp(16, 1 << 60) as u64
    }
}

pub struct Worker {
    pub job: Job,
    pub ranks: Vec<Rank>,
    pub tables: Tables,
    outbox: Outbox,
    pub collectives: Collectives,
    /// The next round's horizon lies `width_ns` after `next_ns`.
    next_ns: u64,
    width_ns: u64,
    /// Checkpoints are being taken.
    pub keeps_crossings: bool,
}

/// The earliest and the latest of all workers' times.
fn cover(all: &mut (u64, u64), own: (u64, u64)) {
    *all = (all.0.min(own.0), all.1.max(own.1));
}

impl Worker {
    /// `files` must be in order of rank. The job has `ranks`.
    pub fn new(
        team: &mut Team<'_>,
        ranks: u32,
        files: &[Arc<RankFile>],
        clocks: &Clocks,
        options: &TimelineOptions,
    ) -> Result<Self, Error> {
        let roster = Roster::agree(team, ranks, files)?;
        let (mut tables, mut own, mut wall) =
            (Tables::default(), Vec::with_capacity(files.len()), (u64::MAX, 0));
        for (index, file) in files.iter().enumerate() {
            let rank = Rank::new(file, index, ranks, clocks.of(file.rank), &mut tables);
            let outcome = &rank.definitions.outcome;
            let starts = outcome.extents.iter().filter(|extent| extent.end > 0).map(|extent| extent.start);
            let started_ns = file.process.started_ns.map(|ns| rank.reader.clock().common(ns));
            if let Some(first_ns) = starts.chain(started_ns).min() {
                cover(&mut wall, (first_ns, outcome.lifetime.alive_ns));
            }
            own.push(rank);
        }
        let (first_ns, last_ns) = team.all_reduce(wall, cover)?;
        let wall = first_ns.min(last_ns)..last_ns;
        if options.from_ns > wall.end - wall.start {
            let (from, length) = (duration(options.from_ns), duration(wall.end - wall.start));
            return Err(Error::failed(format!(
                "--from ({from}) is past the end of the run, which lasted {length}"
            )));
        }

        let mut start_ns = wall.end;
        for Rank { reader, definitions, .. } in &mut own {
            let own_ns = reader.start_ns(&definitions.file, &mut tables.decompressor).unwrap_or(wall.end);
            (definitions.outcome.lifetime.start_ns, start_ns) = (own_ns, own_ns.min(start_ns));
        }
        let measured = team.all_reduce(start_ns, |all, own| *all = own.min(*all))?..wall.end;
        let at = |since_ns: u64| wall.start.saturating_add(since_ns).min(wall.end);
        let has_own = files.iter().any(|file| !file.device_communicators.is_empty());
        let has_device_communicators = team.all_reduce(has_own, |any, own| *any |= own)?;
        let job = Job {
            roster,
            window: at(options.from_ns)..at(options.to_ns),
            wall,
            measured,
            has_device_communicators,
        };
        Ok(Self {
            next_ns: job.wall.start,
            width_ns: FIRST_WIDTH_NS,
            job,
            ranks: own,
            tables,
            outbox: Outbox::new(team),
            collectives: Collectives::default(),
            keeps_crossings: false,
        })
    }

    /// Of the whole job, as the files' headers tell.
    pub fn all_calls(&self, team: &mut Team<'_>) -> Result<u64, Error> {
        let streams = self.ranks.iter().flat_map(|rank| &rank.definitions.file.threads);
        let own_calls = streams.map(|stream| stream.calls).fold(0, u64::saturating_add);
        team.all_reduce(own_calls, |sum, calls| *sum = sum.saturating_add(calls))
    }

    /// Goes on from a checkpoint. One worker gives the `arrivals` at collectives that were not yet whole.
    pub fn resume(&mut self, read_to_ns: u64, broken: &[u32], arrivals: Vec<Arrived>) {
        self.next_ns = read_to_ns;
        broken.iter().for_each(|&rank| self.job.roster.break_off(rank));
        for arrived in arrivals {
            self.outbox.send(Collectives::worker_of(&arrived, self.outbox.workers()), arrived);
        }
    }

    /// `None` if every rank has been read to its end already.
    pub fn round(&mut self, team: &mut Team<'_>, sinks: &mut Sinks<'_>) -> Result<Option<Status>, Error> {
        if self.next_ns == u64::MAX {
            return Ok(None);
        }
        let own_part = MOST_RECORDS_OF_JOB * self.ranks.len() / self.job.roster.ranks() as usize;
        let aim = (RECORDS_PER_RANK * self.ranks.len()).min(own_part).max(FEWEST_RECORDS);
        let (horizon_ns, mut quota) = (self.next_ns + self.width_ns, 2 * aim);
        sinks.crossings.horizon_ns = if self.keeps_crossings { horizon_ns } else { u64::MAX };
        for rank in self.ranks.iter_mut().filter(|rank| rank.is_due(horizon_ns)) {
            rank.read((horizon_ns, &mut quota), &self.job.roster, &mut self.tables, &mut self.outbox, sinks);
        }
        let records = (2 * aim - quota) as u64;
        let status = self.exchange(team, records, records * FULL_LOAD / aim as u64, sinks)?;
        (self.next_ns, self.width_ns) =
            (status.next_ns.max(self.job.wall.start), status.next_width_ns(self.width_ns));
        Ok(Some(status))
    }

    /// Follows the last round. Every send and arrival is in, and those that found no other end are told so.
    pub fn answer_the_rest(&mut self, team: &mut Team<'_>, sinks: &mut Sinks<'_>) -> Result<(), Error> {
        self.collectives.answer_all(&self.job.roster, &mut self.outbox, &mut sinks.evidence);
        self.exchange(team, 0, 0, sinks).map(drop)
    }

    /// Between rounds only answers are on their way. This takes them, so that nothing is.
    pub fn deliver_answers(&mut self, team: &mut Team<'_>, sinks: &mut Sinks<'_>) -> Result<(), Error> {
        let incoming = self.outbox.swap(team)?;
        self.deliver(&incoming, sinks);
        self.outbox.recycle(incoming);
        Ok(())
    }

    /// Swaps packets, agrees on the job's status, and acts on the packets.
    fn exchange(
        &mut self,
        team: &mut Team<'_>,
        records: u64,
        load: u64,
        sinks: &mut Sinks<'_>,
    ) -> Result<Status, Error> {
        let next_ns = self.ranks.iter().filter_map(|rank| rank.reader.next_ns()).min().unwrap_or(u64::MAX);
        let calls_read = self.ranks.iter().map(|rank| rank.resolver.counted_calls).sum();
        // All of a round's meetings come together, so that workers wait for each other only once.
        let incoming = self.outbox.swap(team)?;
        let status = team.all_reduce(Status { next_ns, load, records, calls_read }, Status::merge)?;
        sinks.end_round(team, &self.job)?;

        let broken = self.deliver(&incoming, sinks);
        self.outbox.recycle(incoming);
        broken.iter().for_each(|&rank| self.job.roster.break_off(rank));
        let progress = Progress { read_to_ns: status.next_ns };
        for Rank { matcher, definitions: rank, .. } in &mut self.ranks {
            let out = &mut Output { rank, roster: &self.job.roster, outbox: &mut self.outbox, sink: sinks };
            matcher.pair(progress, progress.is_all_read() || !broken.is_empty(), out);
        }
        Ok(status)
    }

    /// Hands each packet to the rank or the collective that it is for. Returns the ranks that broke off.
    #[inline(never)]
    fn deliver(&mut self, incoming: &[Vec<u8>], sinks: &mut Sinks<'_>) -> Vec<u32> {
        let Self { job: Job { roster, .. }, ranks, outbox, collectives, .. } = self;
        let (mut broken, mut put_off, is_large) = (Vec::new(), Vec::new(), ranks.len() > RANKS_IN_CACHE);
        let mut last_answered = u32::MAX;
        for part in incoming {
            let mut bytes = part.as_slice();
            while let Some(packet) = Packet::take(&mut bytes) {
                match packet {
                    Packet::Sent(send) => ranks[roster.index_of(send.to)].matcher.take_send(&send),
                    // A collective's answers go round all ranks. Taken rank by rank, they miss the cache less.
                    Packet::Answer(answer)
                        if is_large
                            && std::mem::replace(&mut last_answered, answer.to).wrapping_add(1)
                                == answer.to =>
                    {
                        put_off.push(answer);
                    }
                    Packet::Answer(answer) => {
                        let Rank { matcher, definitions: rank, .. } = &mut ranks[roster.index_of(answer.to)];
                        matcher.take_answer(&answer, &mut Output { rank, roster, outbox, sink: sinks });
                    }
                    Packet::Cancelling(step) => {
                        let Rank { matcher, definitions: rank, .. } = &mut ranks[roster.index_of(step.to)];
                        matcher.take_cancelling(&step, &mut Output { rank, roster, outbox, sink: sinks });
                    }
                    Packet::Arrived(arrived) => {
                        collectives.take(&arrived, roster, outbox, &mut sinks.evidence)
                    }
                    Packet::BrokeOff(packet) => broken.push(packet.rank),
                }
            }
        }
        put_off.sort_by_key(|answer| answer.to);
        for answer in &put_off {
            let Rank { matcher, definitions: rank, .. } = &mut ranks[roster.index_of(answer.to)];
            matcher.take_answer(answer, &mut Output { rank, roster, outbox, sink: sinks });
        }
        broken
    }

    /// The definitions, whose sites have yet to be named from the table.
    pub fn finish(self, team: &mut Team<'_>) -> Result<(Definitions, SiteTable), Error> {
        let Self { mut job, ranks, tables, .. } = self;
        let ranks: Vec<_> = ranks.into_iter().map(Rank::into_definitions).collect();
        let own_end_ns =
            ranks.iter().map(|rank| rank.outcome.lifetime.end_ns).fold(job.measured.start, u64::max);
        job.measured.end = team.all_reduce(own_end_ns, |all, own| *all = own.max(*all))?;
        Ok((Definitions { job, ranks, locations: Vec::new(), stacks: Stacks::default() }, tables.sites))
    }
}
