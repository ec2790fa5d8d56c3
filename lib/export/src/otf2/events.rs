//! Calls as OTF2's records, placed as Score-P places them: what starts at the entry, what ends at the exit.

use rankfold_mpi_api::{Function, Role};
use rankfold_rank_file::Peer;

use super::archive::EventWriter;
use super::definitions::{Attribute, Definitions, UNDEFINED};
use super::meaning::{Access, Meaning, Object};
use crate::event::{Act, Action, Event, Stage, What};

/// On an inter-communicator, the root is this rank, or another of its group.
const ROOT_IS_SELF: u32 = u32::MAX - 1;
const ROOT_IS_IN_THIS_GROUP: u32 = u32::MAX - 2;
const SYNC_PROCESS_AND_MEMORY: u32 = 0b11;

pub struct Translator<'a> {
    pub definitions: Definitions<'a>,
    /// By function.
    meanings: Vec<Meaning>,
    /// Each poll gets a visit of its own.
    spells_out_polls: bool,
    accesses: u64,
    /// Operations that have no record, as their communicator or peer cannot be defined.
    pub left_out: u64,
}

/// An act with what OTF2 knows its parts by.
struct Placed {
    meaning: Meaning,
    comm: u32,
    /// Also the root.
    peer: u32,
    tag: u32,
    request: u64,
}

fn with_bytes(out: &mut EventWriter<'_>, read: u64, written: u64) -> anyhow::Result<()> {
    match (read, written) {
        (0, 0) => Ok(()),
        (0, _) => out.with_number(Attribute::BytesWritten as u32, written),
        _ => out.with_number(Attribute::BytesRead as u32, read),
    }
}

impl<'a> Translator<'a> {
    pub fn new(definitions: Definitions<'a>, spells_out_polls: bool) -> Self {
        let meanings = Function::all().map(Meaning::of).collect();
        Self { definitions, meanings, spells_out_polls, accesses: 0, left_out: 0 }
    }

    pub fn write(&mut self, out: &mut EventWriter<'_>, event: &Event, acts: &[Act]) -> anyhow::Result<()> {
        let (start_ns, end_ns) = (event.start_ns, event.end_ns());
        let region = match event.what {
            What::Call { site } => {
                let region = self.enter(out, site, start_ns)?;
                acts.iter().try_for_each(|act| self.at_entry(out, start_ns, act))?;
                acts.iter().try_for_each(|act| self.at_exit(out, end_ns, act))?;
                region
            }
            // Only their count and time were recorded, so they are spread evenly.
            What::Polls { site, calls, inside_ns } if self.spells_out_polls => {
                let part =
                    |ns: u64, done: u64, of: u64| (u128::from(ns) * u128::from(done) / u128::from(of)) as u64;
                let between_ns = event.duration_ns.saturating_sub(inside_ns);
                return (0..calls).try_for_each(|poll| {
                    let offset_ns = start_ns + part(between_ns, poll, (calls - 1).max(1));
                    let region = self.enter(out, site, offset_ns + part(inside_ns, poll, calls))?;
                    out.leave(offset_ns + part(inside_ns, poll + 1, calls), region)
                });
            }
            What::Polls { site, calls, .. } => {
                out.with_number(Attribute::Polls as u32, calls)?;
                self.enter(out, site, start_ns)?
            }
            What::Open { site } => {
                out.with_number(Attribute::NeverReturned as u32, 1)?;
                self.enter(out, site, start_ns)?
            }
            What::Begin { subject, .. } => return out.enter(start_ns, self.definitions.region_of(subject)),
            What::End { subject, .. } => self.definitions.region_of(subject),
            What::Io { subject, bytes_read, bytes_written } => {
                let region = self.definitions.region_of(subject);
                out.enter(start_ns, region)?;
                with_bytes(out, bytes_read, bytes_written)?;
                region
            }
            What::Message { .. } | What::Wait { .. } | What::Aside { .. } | What::Sample { .. } => {
                return Ok(());
            }
        };
        out.leave(end_ns, region)
    }

    fn enter(&self, out: &mut EventWriter<'_>, site: u32, ns: u64) -> anyhow::Result<u32> {
        let site = self.definitions.sites[site as usize];
        site.line.map_or(Ok(()), |line| out.with_source_line(Attribute::Line as u32, line))?;
        out.enter(ns, site.region).map(|()| site.region)
    }

    fn meaning(&self, act: &Act) -> Meaning {
        self.meanings
            .get(usize::from(act.function))
            .copied()
            .unwrap_or_else(|| Meaning::of(Function(act.function)))
    }

    /// `None` for an act that has no record.
    fn place(&mut self, act: &Act) -> Option<Placed> {
        let meaning = self.meaning(act);
        let has_record = match (act.action, meaning.object) {
            (Action::Probe | Action::Other, _) | (_, Object::File) => false,
            (Action::Collective, _) => meaning.collective.is_some(),
            (Action::Transfer, _) => act.peer() != Peer::NONE,
            (Action::Send | Action::Receive, _) => true,
        };
        let side = act.comm.filter(|_| has_record)?;
        let comms = &self.definitions.job.comms;
        let has_root = || Function(act.function).row().is_some_and(|row| row.has(Role::Root));
        let peer = match act.peer().rank() {
            Some(peer) if (peer as usize) < comms.peers(side).len() => peer,
            _ if act.action == Action::Receive && !matches!(act.stage, Stage::Whole | Stage::Done) => {
                UNDEFINED
            }
            _ if act.action != Action::Collective => return None,
            _ if act.peer() == Peer::ROOT => ROOT_IS_SELF,
            _ if comms.sides[side as usize].remote.is_some() && has_root() => ROOT_IS_IN_THIS_GROUP,
            _ => UNDEFINED,
        };
        let comm = self.definitions.comm(Some(side))?;
        Some(Placed { meaning, comm, peer, tag: act.tag as u32, request: act.request.into() })
    }

    fn at_entry(&mut self, out: &mut EventWriter<'_>, ns: u64, act: &Act) -> anyhow::Result<()> {
        if !matches!(act.stage, Stage::Whole | Stage::Started) {
            return Ok(());
        }
        let Some(Placed { meaning, comm, peer, tag, request }) = self.place(act) else { return Ok(()) };
        match (act.action, act.stage) {
            (Action::Send, Stage::Whole) => out.send(ns, peer, comm, tag, act.sent),
            (Action::Send, _) => out.send_started(ns, peer, comm, tag, act.sent, request),
            (Action::Receive, Stage::Started) => out.receive_started(ns, request),
            (Action::Collective, _) if meaning.object == Object::Window => out.fence_begin(ns),
            (Action::Collective, Stage::Whole) => out.collective_begin(ns),
            (Action::Collective, _) => out.collective_started(ns, request),
            (Action::Transfer, _) => {
                self.accesses += 1;
                let (window, id) = (self.definitions.window(comm), self.accesses);
                match meaning.access {
                    Access::Put => out.put(ns, window, peer, act.sent, id),
                    Access::Get => out.get(ns, window, peer, act.received, id),
                    Access::Atomic(kind) => out.atomic(ns, window, peer, kind, act.sent, act.received, id),
                }?;
                // When an access took effect is not recorded.
                out.access_done(ns, window, id)
            }
            _ => Ok(()),
        }
    }

    fn at_exit(&mut self, out: &mut EventWriter<'_>, ns: u64, act: &Act) -> anyhow::Result<()> {
        let Some(Placed { meaning, comm, peer, tag, request }) = self.place(act) else {
            return self.without_record(out, act);
        };
        let (operation, Act { sent, received, .. }) = (meaning.collective.unwrap_or(0), *act);
        match (act.action, act.stage) {
            (Action::Transfer, _) | (_, Stage::Started) => Ok(()),
            (_, Stage::Aborted) => out.cancelled(ns, request),
            (Action::Send, Stage::Done | Stage::Freed) => out.send_done(ns, request),
            (Action::Receive, Stage::Whole) => out.receive(ns, peer, comm, tag, received),
            (Action::Receive, Stage::Done) => out.receive_done(ns, peer, comm, tag, received, request),
            (Action::Collective, _) if meaning.object == Object::Window => {
                let window = self.definitions.window(comm);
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

    fn without_record(&mut self, out: &mut EventWriter<'_>, act: &Act) -> anyhow::Result<()> {
        match (act.action, act.stage) {
            (Action::Send, Stage::Whole | Stage::Started) | (Action::Receive, Stage::Whole | Stage::Done) => {
                self.left_out += 1;
            }
            (Action::Transfer, Stage::Whole | Stage::Started) if self.meaning(act).object == Object::File => {
                return with_bytes(out, act.received, act.sent);
            }
            _ => {}
        }
        Ok(())
    }
}
