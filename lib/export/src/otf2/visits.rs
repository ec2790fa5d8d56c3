//! The sink of the OTF2 export. OTF2 has each end of a message, and leaves matching and waits to its readers.

use std::collections::BTreeSet;
use std::ops::Range;

use rankfold_fold::{
    Action, Call, CallKind, CommunicatorId, Error, Event, Job, Nesting, Operation, RankDefinitions, Sink,
    SiteId, Stage, SubjectId, Team, WorldPeer,
};
use rankfold_mpi_api::{Function, Role};
use rankfold_rank_file::Peer;
use serde::{Deserialize, Serialize};

use super::comms::{Comm, CommKey, UsedComms};
use super::meaning::{Meaning, Object};
use crate::rows::is_shown;
use crate::track_log::{Entry, Track, TrackLog};

pub const UNDEFINED: u32 = u32::MAX;
/// On an inter-communicator, the root is this rank, or another of its group.
const ROOT_IS_SELF: u32 = u32::MAX - 1;
const ROOT_IS_IN_THIS_GROUP: u32 = u32::MAX - 2;

/// A stay in what OTF2 calls a region: an MPI function or a span.
#[derive(Serialize, Deserialize)]
pub enum Visit {
    /// `read` and `written` are of a file.
    Call {
        site: SiteId,
        steps: Vec<Step>,
        read: u64,
        written: u64,
    },
    Polls {
        site: SiteId,
        calls: u64,
        inside_ns: u64,
    },
    /// A call that never returned.
    Open {
        site: SiteId,
    },
    /// Of a span, which other visits may lie in.
    Enter {
        subject: SubjectId,
    },
    Leave {
        subject: SubjectId,
        read: u64,
        written: u64,
    },
}

/// What a call did to an operation that OTF2 has records for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    pub stage: Stage,
    pub function: Function,
    pub comm: CommKey,
    /// The other end, target or root, by its rank in the communicator.
    pub peer: u32,
    pub tag: i32,
    pub request: u32,
    pub sent: u64,
    pub received: u64,
}

pub struct VisitSink<'a> {
    pub log: TrackLog<'a>,
    zero_ns: u64,
    pub comms: UsedComms,
    pub polls: u64,
    /// What a location cannot hold, in words: samples, and the spans that need not nest with calls.
    pub left_out_kinds: BTreeSet<&'static str>,
    /// Sends and receives that have no record, as their communicator or peer cannot be defined.
    pub left_out_ends: u64,
}

impl<'a> VisitSink<'a> {
    pub fn new(log: TrackLog<'a>, comms: UsedComms) -> Self {
        Self { log, zero_ns: 0, comms, polls: 0, left_out_kinds: BTreeSet::new(), left_out_ends: 0 }
    }

    fn push(&mut self, rank: &RankDefinitions, track: u32, time: Range<u64>, visit: Visit) {
        self.log.push(Track { rank: rank.number, number: track }, &Entry::new(self.zero_ns, time, visit));
    }

    /// `None` for an operation that has no record.
    fn step(&mut self, rank: &RankDefinitions, operation: &Operation) -> Option<Step> {
        let Operation { action, stage, function, communicator, tag, request, sent, received, .. } =
            *operation;
        let (meaning, group) = (Meaning::of(function), &rank[communicator].group);
        let has_record = match (action, meaning.object) {
            (Action::Probe | Action::Other, _) | (_, Object::File) => false,
            (Action::Collective, _) => meaning.collective.is_some(),
            (Action::Send | Action::Receive | Action::Transfer, _) => true,
        };
        let reaches_other_world = group.size as usize != group.members.len();
        if !has_record || communicator == CommunicatorId::NONE || reaches_other_world {
            return None;
        }
        let peer = match action {
            _ if operation.world_peer != WorldPeer::Unknown => operation.peer.rank()?,
            Action::Receive if !matches!(stage, Stage::Whole | Stage::Done) => UNDEFINED,
            Action::Collective if operation.peer == Peer::ROOT => ROOT_IS_SELF,
            Action::Collective if group.remote.is_some() && function.row()?.has(Role::Root) => {
                ROOT_IS_IN_THIS_GROUP
            }
            Action::Collective => UNDEFINED,
            _ => return None,
        };
        let comm =
            if communicator == CommunicatorId::WORLD { CommKey::WORLD } else { CommKey(operation.identity) };
        let window = (meaning.object == Object::Window).then_some(0);
        self.comms.add(Comm { key: comm, rank: rank.number, communicator, window });
        Some(Step { action, stage, function, comm, peer, tag, request, sent, received })
    }

    fn returned(&mut self, rank: &RankDefinitions, call: &Call, operations: &[Operation]) -> Visit {
        let (mut steps, mut read, mut written) = (Vec::new(), 0, 0);
        for operation in operations.iter().filter(is_shown) {
            match (self.step(rank, operation), operation.action, operation.stage) {
                (Some(step), ..) => steps.push(step),
                (_, Action::Send, Stage::Whole | Stage::Started)
                | (_, Action::Receive, Stage::Whole | Stage::Done) => {
                    self.left_out_ends += 1;
                }
                (_, Action::Transfer, _) if Meaning::of(operation.function).object == Object::File => {
                    (written, read) = operation.moved();
                }
                _ => {}
            }
        }
        Visit::Call { site: call.origin.site, steps, read, written }
    }
}

impl Sink for VisitSink<'_> {
    fn begin(&mut self, job: &Job) {
        self.zero_ns = job.wall.start;
    }

    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        match event {
            Event::Call(call, operations) if !call.origin.is_paused => {
                let visit = match call.kind {
                    CallKind::Returned => self.returned(rank, call, operations),
                    CallKind::Open => Visit::Open { site: call.origin.site },
                    CallKind::Polls => {
                        self.polls = self.polls.saturating_add(call.calls);
                        Visit::Polls { site: call.origin.site, calls: call.calls, inside_ns: call.inside_ns }
                    }
                };
                self.push(rank, call.origin.track, call.enter_ns..call.leave_ns, visit);
            }
            Event::Begin(span) => self.push(
                rank,
                span.track,
                span.enter_ns..span.enter_ns,
                Visit::Enter { subject: span.subject },
            ),
            Event::Span(span) => {
                let (subject, read, written) = (span.subject, span.bytes_read, span.bytes_written);
                let category = rank[subject].category();
                match category.nesting {
                    Nesting::AroundCalls => {}
                    Nesting::AmongCalls => {
                        self.push(rank, span.track, span.enter_ns..span.enter_ns, Visit::Enter { subject })
                    }
                    // Moments share their row with regions, which are not left out.
                    Nesting::Instant => return self.left_out_kinds.extend(["moments"]),
                    _ => return self.left_out_kinds.extend([category.row]),
                }
                self.push(
                    rank,
                    span.track,
                    span.leave_ns..span.leave_ns,
                    Visit::Leave { subject, read, written },
                );
            }
            Event::Sample(_) => self.left_out_kinds.extend(["samples"]),
            _ => {}
        }
    }

    fn end_round(&mut self, _: &mut Team<'_>, _: &Job) -> Result<(), Error> {
        self.log.check()?;
        self.comms.check()
    }
}
