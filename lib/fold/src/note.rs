//! What workers tell each other while they read: a tag byte, then plain data.

use bytemuck::{Pod, Zeroable};

use crate::roster::Roster;
use crate::timeline::ArrowEnd;
use crate::waits::TicketId;
use crate::{Error, Place, Team};

/// To the receiver's worker: a send was posted.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sent {
    pub from: Place,
    /// How long the call that posted it took.
    pub call_ns: u64,
    pub context: u64,
    pub bytes: u64,
    pub to: u32,
    pub tag: i32,
    pub ticket: TicketId,
    pub flags: u32,
}

impl Sent {
    /// Posted while recording was paused.
    pub const HIDDEN: u32 = 1;
    /// Posted by a call that never returned, so perhaps not at all.
    pub const OPEN: u32 = 2;
    /// The sender tried to cancel it, and has yet to say how that went.
    pub const HELD: u32 = 4;
}

/// To the receiver's worker: a step in the cancelling of the send with this ticket.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cancelling {
    pub context: u64,
    pub from: u32,
    pub to: u32,
    pub tag: i32,
    pub ticket: TicketId,
    pub step: u64,
}

impl Cancelling {
    pub const ASKED: u64 = 0;
    pub const FAILED: u64 = 1;
    pub const SUCCEEDED: u64 = 2;
}

/// To a collective's home worker: a member entered it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Arrived {
    pub member: Place,
    /// When it left, if it cannot have before all members entered and the clocks are in doubt. Else zero.
    pub released_ns: u64,
    pub context: u64,
    pub sequence: u64,
    /// How many members the sender knows to be still recorded.
    pub expected: u32,
    /// For a member that needs others' data.
    pub ticket: TicketId,
    /// A [`rankfold_profile::WaitKind`].
    pub kind: u32,
    pub gives: u16,
    /// Zero, or in an inter-communicator 1 or 2.
    pub side: u16,
}

/// To a ticket's holder: whom its send or collective depended on, or [`Place::NOWHERE`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Answer {
    pub cause: Place,
    pub to: u32,
    pub ticket: TicketId,
    /// A [`rankfold_profile::WaitKind`].
    pub kind: u64,
}

/// To the sender's worker: a message of its is on the timeline.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Drawn {
    pub end: ArrowEnd,
    pub rank: u32,
    pub thread: u32,
}

/// To all: the record of this rank breaks off, so no more of its messages can be paired.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BrokeOff {
    pub rank: u32,
}

pub trait Tagged: Pod {
    const TAG: u8;
}

macro_rules! notes {
    ($($tag:literal $name:ident,)*) => {
        pub enum Note { $($name($name),)* }

        $(impl Tagged for $name { const TAG: u8 = $tag; })*

        impl Note {
            /// Takes the first note off `bytes`.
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

notes! { 0 Sent, 1 Cancelling, 2 Arrived, 3 Answer, 4 Drawn, 5 BrokeOff, }

/// The notes for each worker since the last swap.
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
    pub fn post_to_worker<N: Tagged>(&mut self, worker: usize, note: N) {
        let part = &mut self.parts[worker];
        part.push(N::TAG);
        part.extend_from_slice(bytemuck::bytes_of(&note));
    }

    /// Posts to the worker of `rank`, which must have one.
    #[inline(always)]
    pub fn post<N: Tagged>(&mut self, roster: &Roster, rank: u32, note: N) {
        self.post_to_worker(roster.worker_of(rank), note);
    }

    /// Sends what was posted, and returns what was posted to this worker.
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
