//! What workers send each other at the end of a round. A packet is a tag byte, then plain data.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::model::{Event, Point, RankDefinitions, Sink, Unmatched};
use crate::workers::{Roster, Team};

/// Stands for one of a rank's sends or collectives until an [`Answer`] tells of its other end.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(transparent)]
pub struct Ticket(pub u32);

impl Ticket {
    pub const NONE: Self = Self(u32::MAX);
}

/// Stands for an other end that is not known. A packet cannot hold an `Option`.
pub const NOWHERE: Point = Point { ns: 0, rank: u32::MAX, track: 0 };

/// To the receiver's worker: a send was posted.
#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Sent {
    pub from: Point,
    /// How long the call that posted it took.
    pub call_ns: u64,
    pub context: u64,
    pub bytes: u64,
    pub to: u32,
    pub tag: i32,
    pub ticket: Ticket,
    pub flags: u32,
}

impl Sent {
    /// Posted while recording was paused.
    pub const PAUSED: u32 = 1;
    /// Posted by a call that never returned, so perhaps not at all.
    pub const OPEN: u32 = 2;
    /// The sender tried to cancel it, and has yet to say how that went.
    pub const CANCELLING: u32 = 4;
}

/// To the receiver's worker: a step in the cancelling of the send with this ticket.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cancelling {
    pub context: u64,
    pub from: u32,
    pub to: u32,
    pub tag: i32,
    pub ticket: Ticket,
    pub step: u64,
}

impl Cancelling {
    pub const ASKED: u64 = 0;
    pub const FAILED: u64 = 1;
    pub const SUCCEEDED: u64 = 2;
}

/// To the worker that gathers a collective: a member entered it.
#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Arrived {
    pub member: Point,
    /// When it left, if it cannot have before all members entered. Else zero.
    pub released_ns: u64,
    pub context: u64,
    pub sequence: u64,
    /// How many members the sender knows to be still recorded.
    pub expected: u32,
    /// For a member that takes.
    pub ticket: Ticket,
    pub gives: u32,
    /// Index into [`crate::model::Side::ALL`].
    pub side: u32,
}

/// To a ticket's holder: the entry of the call that its send or collective depended on, or [`NOWHERE`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Answer {
    pub cause: Point,
    pub to: u32,
    pub ticket: Ticket,
}

/// To all: the record of this rank breaks off, so that nothing more is to be expected of it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BrokeOff {
    pub rank: u32,
}

pub trait Tagged: Pod {
    const TAG: u8;
}

macro_rules! packets {
    ($($tag:literal $name:ident,)*) => {
        pub enum Packet { $($name($name),)* }

        $(impl Tagged for $name { const TAG: u8 = $tag; })*

        impl Packet {
            /// Takes the first packet off `bytes`.
            #[inline(always)]
            pub fn take(bytes: &mut &[u8]) -> Option<Self> {
                match bytes.split_off_first()? {
                    $($tag => {
                        let body = bytes.split_off(..size_of::<$name>())?;
                        Some(Self::$name(bytemuck::pod_read_unaligned(body)))
                    })*
                    _ => None,
                }
            }
        }
    };
}

packets! { 0 Sent, 1 Cancelling, 2 Arrived, 3 Answer, 4 BrokeOff, }

/// The packets for each worker since the last swap.
pub struct Outbox {
    parts: Vec<Vec<u8>>,
    /// The parts that came in last, whose memory the parts after these take over.
    spare: Vec<Vec<u8>>,
}

impl Outbox {
    pub fn new(team: &Team<'_>) -> Self {
        Self { parts: team.empty_parts(), spare: team.empty_parts() }
    }

    pub fn workers(&self) -> usize {
        self.parts.len()
    }

    #[inline(always)]
    pub fn send<P: Tagged>(&mut self, worker: usize, packet: P) {
        let part = &mut self.parts[worker];
        part.push(P::TAG);
        part.extend_from_slice(bytemuck::bytes_of(&packet));
    }

    /// Sends the packets, and returns those that were sent to this worker.
    pub fn swap(&mut self, team: &mut Team<'_>) -> Result<Vec<Vec<u8>>, Error> {
        self.spare.resize_with(self.parts.len(), Vec::new);
        team.swap(std::mem::replace(&mut self.parts, std::mem::take(&mut self.spare)))
    }

    pub fn recycle(&mut self, mut read: Vec<Vec<u8>>) {
        for part in &mut read {
            // A peer that was busy once must not hold its memory for good.
            part.shrink_to(part.len() * 4);
            part.clear();
        }
        self.spare = read;
    }
}

/// Where the results of matching one rank go: events to the sink, and packets to other ranks' workers.
pub struct Output<'a, S> {
    pub rank: &'a RankDefinitions,
    pub roster: &'a Roster,
    pub outbox: &'a mut Outbox,
    pub sink: &'a mut S,
}

impl<S: Sink> Output<'_, S> {
    #[inline(always)]
    pub fn emit(&mut self, event: Event<'_>) {
        self.sink.event(self.rank, event);
    }

    /// Reports an end that has no other at `peer`. If either rank reached its bound on disk, that is to be expected.
    pub fn unmatched(&mut self, end: Unmatched, peer: Option<u32>) {
        if ![Some(self.rank.number), peer]
            .into_iter()
            .flatten()
            .any(|rank| self.roster.bounded.contains(rank))
        {
            self.emit(Event::Unmatched(end));
        }
    }

    /// `rank` must not be missing.
    #[inline(always)]
    pub fn send(&mut self, rank: u32, packet: impl Tagged) {
        self.outbox.send(self.roster.worker_of(rank), packet);
    }
}
