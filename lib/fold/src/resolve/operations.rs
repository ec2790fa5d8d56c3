//! Turns the records of a call into operations. It follows each request from its start to its end, and
//! gives each peer its world rank and each collective its number.

use std::hash::BuildHasher;

use rankfold_mpi_api::{Function, Role as Argument};
use rankfold_profile::WaitKind;
use rankfold_rank_file::{ANY_TAG, Mode, Op, Peer, Shape};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::communicators::{Communicators, GroupTable};
use super::requests::{Details, Request, Requests};
use crate::model::{
    Action, CommunicatorId, Group, Operation, Origin, RankDefinitions, Role, Side, Stage, WorldPeer,
};

/// The call whose records are being applied.
pub struct Applying<'a> {
    pub origin: &'a Origin,
    /// How many calls came before it.
    pub calls_before: u32,
    /// That of the last record that had one.
    pub communicator: CommunicatorId,
    pub operations: &'a mut Vec<Operation>,
    pub rank: &'a mut RankDefinitions,
    pub groups: &'a mut GroupTable,
}

/// Partitioned messages pair by the order of their making among those that have all this in common.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
struct PartitionedEnd {
    identity: u64,
    peer: Peer,
    tag: i32,
    is_send: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Operations {
    pub communicators: Communicators,
    pub requests: Requests,
    /// Persistent requests by their handles, as they will next be started.
    prepared: FxHashMap<u64, Request>,
    partitioned: FxHashMap<PartitionedEnd, u64>,
    /// What matched probes took, by the message's handle.
    probed: FxHashMap<u64, Operation>,
    /// No records have been lost, so the count of collectives is still that of the other members.
    pub is_counting: bool,
}

#[inline(always)]
fn newest(operations: &mut [Operation]) -> &mut Operation {
    operations.last_mut().expect("one was just added")
}

fn post_increment(count: &mut u64) -> u64 {
    std::mem::replace(count, *count + 1)
}

/// The part that `rank` has in the collective `shape`.
#[inline(always)]
fn role_in(shape: &Shape, group: &Group, rank: u32) -> Option<Role> {
    let is_root = || match group.side {
        Side::Only => group.find(shape.peer) == WorldPeer::Rank(rank),
        _ => shape.peer == Peer::ROOT,
    };
    // In an inter-communicator, the others on the root's side have no part.
    let is_leaf = || shape.peer.rank().is_some() && !is_root();
    let (kind, gives, takes) = match shape.op() {
        Op::Barrier => (WaitKind::WaitAtBarrier, true, true),
        Op::AllToAll => (WaitKind::WaitAtAllToAll, true, true),
        Op::OneToAll => (WaitKind::LateBroadcast, is_root(), is_leaf()),
        Op::AllToOne => (WaitKind::EarlyReduce, is_leaf(), is_root()),
        _ => return None,
    };
    (group.size > 1).then_some(Role { kind, gives, takes, side: group.side })
}

impl Operations {
    pub fn new(communicators: Communicators) -> Self {
        let (requests, prepared, partitioned, probed) = Default::default();
        Self { communicators, requests, prepared, partitioned, probed, is_counting: true }
    }

    #[inline(always)]
    pub fn apply(&mut self, shape: &Shape, call: &mut Applying<'_>) {
        match (shape.op(), shape.mode()) {
            (Op::Done, _) => self.end(shape, Stage::Done, call),
            (Op::Aborted, _) => self.end(shape, Stage::Aborted, call),
            (Op::Free, _) => {
                self.prepared.remove(&shape.handle);
                self.end(shape, Stage::Freed, call);
            }
            (Op::Cancel, _) => self.cancel(shape.handle, call),
            (Op::Start, _) => self.start_prepared(shape, call),
            (_, Mode::Prepared | Mode::Partitioned) => self.prepare(shape, call),
            (_, mode) => {
                let details = self.describe(shape, call);
                if mode == Mode::Started {
                    self.start(Some(shape.handle), details, call);
                } else if details.is_void {
                    call.operations.pop();
                }
            }
        }
    }

    /// Starts what the blocking `shape` asked for in a call that never returned.
    pub fn start_for_good(&mut self, shape: &Shape, call: &mut Applying<'_>) -> Request {
        let details = self.describe(shape, call);
        let operation = newest(call.operations);
        // Whether a probe is a matched one or not, it waits for the next message as a receive does.
        operation.matching.takes_message |= operation.action == Action::Probe;
        operation.matching.is_open = true;
        *self.start(None, details, call)
    }

    /// Adds the operation of `shape` to those of the call, as if it were whole. An operation is large, so it
    /// is filled in where it will stay.
    #[inline(always)]
    fn describe(&mut self, shape: &Shape, call: &mut Applying<'_>) -> Details {
        let membership = self.communicators.get(shape.comm, call.rank, call.groups);
        call.communicator = membership.id;
        let group = &*call.rank[membership.id].group;
        call.operations.push(Operation::BLANK);
        let operation = newest(call.operations);
        (operation.function, operation.origin) = (Function(shape.id), *call.origin);
        (operation.communicator, operation.identity) = (membership.id, membership.identity);
        (operation.peer, operation.tag, operation.context) = (shape.peer, shape.tag, membership.identity);
        operation.world_peer = group.find(shape.peer);

        let mut details = Details { is_void: shape.peer == Peer::NONE, is_second_half: false, ordinal: None };
        match shape.op() {
            Op::Send => (operation.action, operation.sent) = (Action::Send, shape.bytes),
            op @ (Op::Receive | Op::PairedReceive) => {
                (operation.action, operation.received) = (Action::Receive, shape.received);
                details.is_second_half = op == Op::PairedReceive;
                operation.matching.takes_message = true;
                operation.matching.awaits_size = details.is_second_half || shape.mode() == Mode::Partitioned;
            }
            Op::Probe => operation.action = Action::Probe,
            Op::MatchedProbe => {
                (operation.action, operation.matching.takes_message) = (Action::Probe, true);
                self.probed.insert(shape.handle, *operation);
            }
            Op::MatchedReceive => {
                (operation.action, operation.received, details.is_void) =
                    (Action::Receive, shape.received, false);
                if let Some(Operation { communicator, identity, peer, world_peer, tag, .. }) =
                    self.probed.remove(&shape.bytes)
                {
                    *operation = Operation { communicator, identity, peer, world_peer, tag, ..*operation };
                }
            }
            Op::Transfer => {
                (operation.action, details.is_void) = (Action::Transfer, false);
                (operation.sent, operation.received) = (shape.bytes, shape.received);
            }
            op if op.is_collective() => {
                (operation.action, details.is_void) = (Action::Collective, false);
                (operation.sent, operation.received) = (shape.bytes, shape.received);
                if self.is_counting && membership.id != CommunicatorId::NONE {
                    operation.role = role_in(shape, group, call.rank.number);
                    if matches!(shape.mode(), Mode::Blocking | Mode::Started) {
                        details.ordinal = Some(post_increment(&mut membership.collectives));
                        operation.sequence = membership.collectives_with_role;
                        membership.collectives_with_role += u64::from(operation.role.is_some());
                    }
                }
                if op == Op::OtherCollective && frees_communicator(operation.function) {
                    self.communicators.free(shape.comm);
                }
            }
            op => details.is_void = op != Op::Plain || membership.id == CommunicatorId::NONE,
        }
        details
    }

    /// Makes a request of the call's newest operation.
    #[inline(always)]
    fn start(&mut self, handle: Option<u64>, details: Details, call: &mut Applying<'_>) -> &Request {
        let operation = newest(call.operations);
        (operation.stage, operation.matching.calls_before) = (Stage::Started, call.calls_before);
        let request = self.requests.start(handle, operation, details);
        if details.is_void {
            call.operations.pop();
        } else if operation.action == Action::Receive {
            // The request keeps the size of the buffer, but nothing has come yet.
            operation.received = 0;
        }
        request
    }

    fn prepare(&mut self, shape: &Shape, call: &mut Applying<'_>) {
        let details = self.describe(shape, call);
        let mut operation = call.operations.pop().expect("it was just added");
        let Operation { action, identity, peer, tag, .. } = operation;
        // Such operations may start in any order, so each pair or set of them gets a context of its own.
        let made = if action == Action::Collective {
            Some(&mut self.communicators.get(shape.comm, call.rank, call.groups).prepared_collectives)
        } else {
            let end = PartitionedEnd { identity, peer, tag, is_send: action == Action::Send };
            (shape.mode() == Mode::Partitioned).then(|| self.partitioned.entry(end).or_default())
        };
        if let Some(made) = made {
            operation.context = FxBuildHasher.hash_one((identity, !post_increment(made)));
        }
        self.prepared.insert(shape.handle, Request { operation, details });
    }

    #[inline(never)]
    fn start_prepared(&mut self, start: &Shape, call: &mut Applying<'_>) {
        // A library may give the request a new handle as it starts.
        let handle = if start.bytes == 0 { start.handle } else { start.bytes };
        if handle != start.handle
            && let Some(prepared) = self.prepared.remove(&start.handle)
        {
            self.prepared.insert(handle, prepared);
        }
        if let Some(prepared) = self.prepared.get_mut(&handle) {
            let Request { operation, details } = *prepared;
            prepared.operation.sequence += 1;
            let role = operation.role.filter(|_| self.is_counting);
            call.operations.push(Operation { origin: *call.origin, role, ..operation });
            call.communicator = operation.communicator;
            self.start(Some(handle), details, call);
        }
    }

    fn cancel(&mut self, handle: u64, call: &mut Applying<'_>) {
        if let Some(Request { operation, details: Details { is_void: false, .. } }) =
            self.requests.first(handle)
        {
            operation.matching.is_cancelling = true;
            call.operations.push(Operation { stage: Stage::Cancelling, ..*operation });
        }
    }

    /// `status` says what a receive took.
    #[inline(always)]
    fn end(&mut self, status: &Shape, stage: Stage, call: &mut Applying<'_>) {
        self.requests.end(status.handle, |request| {
            if stage == Stage::Done {
                call.communicator = request.operation.communicator;
            }
            if request.details.is_void {
                return;
            }
            call.operations.extend_from_slice(std::slice::from_ref(&request.operation));
            let operation = newest(call.operations);
            operation.stage = stage;
            if operation.action != Action::Receive {
            } else if stage != Stage::Done {
                operation.received = 0;
            } else if operation.peer == Peer::ANY || operation.tag == ANY_TAG {
                (operation.peer, operation.tag, operation.received) =
                    (status.peer, status.tag, status.received);
                operation.world_peer = call.rank[operation.communicator].group.find(status.peer);
                operation.matching.awaits_size = false;
            } else if !operation.matching.awaits_size {
                operation.received = status.received;
            }
        });
    }
}

fn frees_communicator(function: Function) -> bool {
    let freed = [Argument::FreedComm, Argument::FreedWin, Argument::FreedFile];
    function.row().is_some_and(|row| freed.into_iter().any(|argument| row.has(argument)))
}
