//! Collectives. The members of each report to one worker, which tells those that take who gave last.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use rankfold_mpi_api::WaitsFor;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::packets::{Answer, Arrived, NOWHERE, Outbox, Output, Ticket};
use crate::clock::Evidence;
use crate::model::{Call, CallKind, CollectiveId, Operation, Point, Role, Side, Sink, Stage};
use crate::workers::Roster;

/// Whether no member can leave `operation` before all have entered it. In most collectives one can,
/// if it needs no data from some.
#[inline]
fn holds_all(operation: &Operation, role: Role) -> bool {
    let needs_all = match operation.function.row().map(|row| row.waits_for) {
        Some(WaitsFor::AllMembers) => true,
        Some(WaitsFor::AllMembersWithData) => operation.received > 0,
        _ => false,
    };
    needs_all && operation.stage == Stage::Whole && role.side == Side::Only
}

/// Reports that the rank entered a collective. `ticket` is for a member that takes.
#[inline(always)]
pub fn arrive(
    operation: &Operation,
    role: Role,
    ticket: Ticket,
    call: &Call,
    out: &mut Output<'_, impl Sink>,
) {
    let is_released = call.kind != CallKind::Open && holds_all(operation, role);
    let arrived = Arrived {
        member: Point { ns: call.enter_ns, rank: out.rank.number, track: call.origin.track },
        released_ns: if is_released { call.leave_ns } else { 0 },
        context: operation.context,
        sequence: operation.sequence,
        expected: out.rank[operation.communicator].group.still_recorded(out.roster),
        ticket,
        gives: role.gives.into(),
        side: role.side as u32,
    };
    out.outbox.send(Collectives::worker_of(&arrived, out.outbox.workers()), arrived);
}

/// A collective that some members have yet to reach.
struct Gathering {
    members: Vec<Arrived>,
    /// The fewest that any member expects.
    expected: u32,
    /// For each side, the entry of its last giver.
    last_givers: [Point; Side::ALL.len()],
}

/// Those that one worker gathers.
#[derive(Default)]
pub struct Collectives {
    gatherings: FxHashMap<CollectiveId, Gathering>,
    /// Emptied lists of members, for their memory.
    spare: Vec<Vec<Arrived>>,
}

impl Collectives {
    /// A communicator's collectives go to the workers in turn, so that each has an even share.
    #[inline]
    pub fn worker_of(arrived: &Arrived, workers: usize) -> usize {
        let first = FxBuildHasher.hash_one(arrived.context) >> u32::BITS;
        ((first + arrived.sequence) % workers as u64) as usize
    }

    #[inline]
    pub fn take(&mut self, arrived: &Arrived, roster: &Roster, outbox: &mut Outbox, evidence: &mut Evidence) {
        let id = CollectiveId { context: arrived.context, sequence: arrived.sequence };
        let mut entry = match self.gatherings.entry(id) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(Gathering {
                members: self.spare.pop().unwrap_or_default(),
                expected: u32::MAX,
                last_givers: [NOWHERE; Side::ALL.len()],
            }),
        };
        let (gathering, member) = (entry.get_mut(), arrived.member);
        gathering.members.push(*arrived);
        gathering.expected = gathering.expected.min(arrived.expected);
        let last = &mut gathering.last_givers[arrived.side as usize];
        if arrived.gives != 0 && (member.ns, Reverse(member.rank)) > (last.ns, Reverse(last.rank)) {
            *last = member;
        }
        if gathering.is_whole(roster) {
            self.spare.push(entry.remove().answer(roster, outbox, evidence));
        }
    }

    /// Answers the members of collectives that some never reached, from those that did.
    pub fn answer_all(&mut self, roster: &Roster, outbox: &mut Outbox, evidence: &mut Evidence) {
        self.gatherings.drain().for_each(|(_, gathering)| drop(gathering.answer(roster, outbox, evidence)));
    }

    /// The members that have yet to be answered.
    pub fn waiting(&self) -> impl Iterator<Item = &Arrived> {
        self.gatherings.values().flat_map(|gathering| &gathering.members)
    }
}

impl Gathering {
    /// All that a broken rank sent came before the packet that says it broke, so only the others are awaited.
    #[inline]
    fn is_whole(&self, roster: &Roster) -> bool {
        let unbroken =
            || self.members.iter().filter(|arrived| !roster.is_broken(arrived.member.rank)).count();
        self.members.len() >= self.expected as usize
            && (roster.broken() == 0 || unbroken() >= self.expected as usize)
    }

    /// Returns its list of members, emptied.
    fn answer(mut self, roster: &Roster, outbox: &mut Outbox, evidence: &mut Evidence) -> Vec<Arrived> {
        // Tying each member to one, both ways, says nearly as much about their clocks as all pairs would.
        let released = || self.members.iter().filter(|arrived| arrived.released_ns > 0);
        if evidence.is_wanted()
            && let Some(hub) = released().min_by_key(|arrived| arrived.member.rank)
        {
            for other in released() {
                evidence.precedes((other.member.rank, other.member.ns), (hub.member.rank, hub.released_ns));
                evidence.precedes((hub.member.rank, hub.member.ns), (other.member.rank, other.released_ns));
            }
        }
        for Arrived { member, ticket, side, .. } in self.members.drain(..) {
            if ticket != Ticket::NONE {
                let cause = self.last_givers[Side::ALL[side as usize].giver() as usize];
                outbox.send(roster.worker_of(member.rank), Answer { cause, to: member.rank, ticket });
            }
        }
        self.members
    }
}
