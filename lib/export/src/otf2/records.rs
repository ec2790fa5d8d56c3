//! Visits as OTF2's records, placed as Score-P places them: what starts at the entry, what ends at the exit.

use rankfold_fold::{Action, RankDefinitions, SiteId, Stage};
use rustc_hash::FxHashMap;

use super::comms::{CommKey, Numbers};
use super::definitions::{Attribute, Definitions};
use super::meaning::{Access, Meaning, Object};
use super::visits::{Step, UNDEFINED, Visit};
use super::writers::EventWriter;
use crate::track_log::{Chunk, Entry};

const SYNC_PROCESS_AND_MEMORY: u32 = 0b11;

/// Writes the events of one location. With `spells_out_polls`, each poll gets a visit of its own.
pub fn write<'a>(
    out: &mut EventWriter<'_>,
    definitions: &Definitions<'a>,
    rank: Option<(&rankfold_fold::Definitions, &'a RankDefinitions)>,
    chunks: &[Chunk<'_>],
    spells_out_polls: bool,
) -> anyhow::Result<()> {
    let Some((of_worker, rank)) = rank else { return Ok(()) };
    let span_regions = definitions.span_regions(of_worker, rank);
    let mut location = Location {
        out,
        definitions,
        rank,
        span_regions,
        comms: FxHashMap::default(),
        spells_out_polls,
        accesses: 0,
    };
    chunks.iter().try_for_each(|chunk| chunk.entries()?.iter().try_for_each(|visit| location.write(visit)))
}

struct Location<'a, 'w> {
    out: &'a mut EventWriter<'w>,
    definitions: &'a Definitions<'a>,
    rank: &'a RankDefinitions,
    /// By subject.
    span_regions: Vec<u32>,
    comms: FxHashMap<CommKey, Numbers>,
    spells_out_polls: bool,
    /// Numbers the one-sided accesses.
    accesses: u64,
}

impl Location<'_, '_> {
    fn write(&mut self, visit: &Entry<Visit>) -> anyhow::Result<()> {
        let (start_ns, end_ns) = (visit.start_ns, visit.end_ns());
        let region = match visit.what {
            Visit::Call { site, ref steps, read, written } => {
                let region = self.enter(site, start_ns)?;
                steps.iter().try_for_each(|step| self.at_entry(start_ns, step))?;
                steps.iter().try_for_each(|step| self.at_exit(end_ns, step))?;
                self.with_bytes(read, written)?;
                region
            }
            // Only their count and time were recorded, so they are spread evenly.
            Visit::Polls { site, calls, inside_ns } if self.spells_out_polls => {
                let part =
                    |ns: u64, done: u64, of: u64| (u128::from(ns) * u128::from(done) / u128::from(of)) as u64;
                let between_ns = visit.duration_ns.saturating_sub(inside_ns);
                return (0..calls).try_for_each(|poll| {
                    let offset_ns = start_ns + part(between_ns, poll, (calls - 1).max(1));
                    let region = self.enter(site, offset_ns + part(inside_ns, poll, calls))?;
                    self.out.leave(offset_ns + part(inside_ns, poll + 1, calls), region)
                });
            }
            Visit::Polls { site, calls, .. } => {
                self.out.with_number(Attribute::Polls as u32, calls)?;
                self.enter(site, start_ns)?
            }
            Visit::Open { site } => {
                self.out.with_number(Attribute::NeverReturned as u32, 1)?;
                self.enter(site, start_ns)?
            }
            Visit::Enter { subject } => return self.out.enter(start_ns, self.span_regions[subject.index()]),
            Visit::Leave { subject, read, written } => {
                self.with_bytes(read, written)?;
                self.span_regions[subject.index()]
            }
        };
        self.out.leave(end_ns, region)
    }

    /// Returns the region of the function.
    fn enter(&mut self, site: SiteId, ns: u64) -> anyhow::Result<u32> {
        let site = &self.rank[site];
        if let Some(line) = self.definitions.line_numbers[site.line.location as usize] {
            self.out.with_source_line(Attribute::Line as u32, line)?;
        }
        let region = site.function.map_or(UNDEFINED, |function| self.definitions.function_region(function));
        self.out.enter(ns, region).map(|()| region)
    }

    fn with_bytes(&mut self, read: u64, written: u64) -> anyhow::Result<()> {
        match (read, written) {
            (0, 0) => Ok(()),
            (0, _) => self.out.with_number(Attribute::BytesWritten as u32, written),
            _ => self.out.with_number(Attribute::BytesRead as u32, read),
        }
    }

    fn at_entry(&mut self, ns: u64, step: &Step) -> anyhow::Result<()> {
        let (Step { peer, sent, received, .. }, meaning) = (*step, Meaning::of(step.function));
        let Numbers { comm, window } = self.definitions.comms.numbers(step.comm, &mut self.comms)?;
        let (tag, request) = (step.tag as u32, step.request.into());
        let out = &mut *self.out;
        match (step.action, step.stage) {
            (Action::Send, Stage::Whole) => out.send(ns, peer, comm, tag, sent),
            (Action::Send, Stage::Started) => out.send_started(ns, peer, comm, tag, sent, request),
            (Action::Receive, Stage::Started) => out.receive_started(ns, request),
            (Action::Collective, Stage::Whole) if meaning.object == Object::Window => out.fence_begin(ns),
            (Action::Collective, Stage::Whole) => out.collective_begin(ns),
            (Action::Collective, Stage::Started) => out.collective_started(ns, request),
            (Action::Transfer, Stage::Whole | Stage::Started) => {
                self.accesses += 1;
                let id = self.accesses;
                match meaning.access {
                    Access::Put => out.put(ns, window, peer, sent, id),
                    Access::Get => out.get(ns, window, peer, received, id),
                    Access::Atomic(kind) => out.atomic(ns, window, peer, kind, sent, received, id),
                }?;
                // When an access took effect is not recorded.
                out.access_done(ns, window, id)
            }
            _ => Ok(()),
        }
    }

    fn at_exit(&mut self, ns: u64, step: &Step) -> anyhow::Result<()> {
        let (Step { peer, sent, received, .. }, meaning) = (*step, Meaning::of(step.function));
        let Numbers { comm, window } = self.definitions.comms.numbers(step.comm, &mut self.comms)?;
        let (tag, request) = (step.tag as u32, step.request.into());
        let (out, operation) = (&mut *self.out, meaning.collective.unwrap_or(0));
        match (step.action, step.stage) {
            (Action::Transfer, _) | (_, Stage::Started) => Ok(()),
            (_, Stage::Aborted) => out.cancelled(ns, request),
            (Action::Send, Stage::Done | Stage::Freed) => out.send_done(ns, request),
            (Action::Receive, Stage::Whole) => out.receive(ns, peer, comm, tag, received),
            (Action::Receive, Stage::Done) => out.receive_done(ns, peer, comm, tag, received, request),
            (Action::Collective, _) if meaning.object == Object::Window => {
                out.fence_end(ns, operation, SYNC_PROCESS_AND_MEMORY, window, UNDEFINED, 0, 0)
            }
            (Action::Collective, Stage::Whole) => {
                out.collective_end(ns, operation, comm, peer, sent, received)
            }
            (Action::Collective, _) => {
                out.collective_done(ns, operation, comm, peer, sent, received, request)
            }
            _ => Ok(()),
        }
    }
}
