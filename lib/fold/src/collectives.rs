//! Collectives. The members of each meet at a home worker, which tells them who came last.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use rankfold_mpi_api::Position;
use rankfold_profile::WaitKind;
use rankfold_rank_file::{Op, Peer, Shape};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::comms::Group;
use crate::context::Context;
use crate::note::{Answer, Arrived};
use crate::waits::TicketId;
use crate::{CollectiveId, Place, Role};

/// The kind of wait in the collective `shape`, and the part that `rank` has in it.
#[inline]
pub fn role_in(shape: &Shape, group: &Group, rank: u32) -> Option<(WaitKind, Role)> {
    let is_root = || match group.side {
        0 => group.world_rank(shape.peer) == Some(rank),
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
    Some((kind, Role { gives, takes, side: group.side }))
}

/// Whether no member can leave the call `shape` before all have entered it. In most collectives one can,
/// if it needs no data from some.
pub fn holds_all(shape: &Shape, group: &Group) -> bool {
    let is = |position: Position| shape.id == position as u16;
    let needs_all = [Position::Allreduce, Position::Allgather, Position::Alltoall].into_iter().any(is);
    group.side == 0 && (is(Position::Barrier) || (needs_all && shape.received > 0))
}

/// Tells the home of `collective` that a member is there. One that takes gets a ticket.
#[inline]
pub fn arrive(
    collective: CollectiveId,
    member: Place,
    released_ns: u64,
    (kind, role): (WaitKind, Role),
    group: &Group,
    cx: &mut Context<'_, '_>,
) -> Option<TicketId> {
    let ticket = role.takes.then(|| cx.waits.issue_ticket());
    let CollectiveId { context, sequence } = collective;
    let note = Arrived {
        member,
        released_ns,
        context,
        sequence,
        expected: group.unbroken(&cx.roster),
        ticket: ticket.unwrap_or(TicketId::NONE),
        kind: kind as u32,
        gives: role.gives.into(),
        side: role.side.into(),
    };
    let home = ((FxBuildHasher.hash_one(context) >> 32) + sequence) % cx.outbox.workers() as u64;
    cx.outbox.post_to_worker(home as usize, note);
    if let Some(observer) = &mut cx.observer {
        observer.arrival(collective, member, role);
    }
    ticket
}

struct Member {
    rank: u32,
    enter_ns: u64,
    released_ns: u64,
    ticket: TicketId,
    kind: u8,
    side: u8,
}

struct Gathering {
    members: Vec<Member>,
    /// The fewest that any member expects.
    expected: u32,
    /// The last giver of each side.
    last: [Place; 3],
}

#[derive(Default)]
pub struct Home {
    gatherings: FxHashMap<CollectiveId, Gathering>,
    spare: Vec<Vec<Member>>,
}

impl Home {
    #[inline]
    pub fn take(&mut self, note: &Arrived, cx: &mut Context<'_, '_>) {
        let mut entry =
            match self.gatherings.entry(CollectiveId { context: note.context, sequence: note.sequence }) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => entry.insert_entry(Gathering {
                    members: self.spare.pop().unwrap_or_default(),
                    expected: u32::MAX,
                    last: [Place::NOWHERE; 3],
                }),
            };
        let gathering = entry.get_mut();
        let Arrived { member, released_ns, ticket, kind, side, .. } = *note;
        gathering.members.push(Member {
            rank: member.rank,
            enter_ns: member.ns,
            released_ns,
            ticket,
            kind: kind as u8,
            side: side as u8,
        });
        gathering.expected = gathering.expected.min(note.expected);
        let last = &mut gathering.last[usize::from(side)];
        if note.gives != 0 && (member.ns, Reverse(member.rank)) > (last.ns, Reverse(last.rank)) {
            *last = member;
        }
        if gathering.is_whole(cx) {
            self.spare.push(entry.remove().answer(cx));
        }
    }

    /// Answers the members of collectives that some never reached, from those that did.
    pub fn dismiss_all(&mut self, cx: &mut Context<'_, '_>) {
        self.gatherings.drain().for_each(|(_, gathering)| drop(gathering.answer(cx)));
    }
}

impl Gathering {
    /// All that a broken rank sent came before word that it broke, so only the others can be awaited.
    #[inline]
    fn is_whole(&self, cx: &Context<'_, '_>) -> bool {
        let unbroken = || self.members.iter().filter(|member| !cx.roster.is_broken(member.rank)).count();
        self.members.len() >= self.expected as usize
            && (cx.roster.broken == 0 || unbroken() >= self.expected as usize)
    }

    /// Returns its list, emptied, for the next gathering.
    fn answer(mut self, cx: &mut Context<'_, '_>) -> Vec<Member> {
        // Tying each member to one, both ways, says nearly as much about their clocks as all pairs would.
        let released = || self.members.iter().filter(|member| member.released_ns > 0);
        if let Some(hub) = released().min_by_key(|member| member.rank) {
            for member in released() {
                cx.evidence.precedes((member.rank, member.enter_ns), (hub.rank, hub.released_ns));
                cx.evidence.precedes((hub.rank, hub.enter_ns), (member.rank, member.released_ns));
            }
        }
        for Member { rank, ticket, kind, side, .. } in self.members.drain(..) {
            if ticket != TicketId::NONE {
                let cause = self.last[usize::from((3 - side) % 3)];
                cx.outbox.post(&cx.roster, rank, Answer { cause, to: rank, ticket, kind: kind.into() });
            }
        }
        self.members
    }
}
