//! A rank's requests: those that are active, and those that are prepared to be started.

use rankfold_rank_file::Shape;
use rustc_hash::FxHashMap;

use crate::mailbox::{ChannelId, Envelope};
use crate::pool::Pool;
use crate::waits::TicketId;
use crate::{CollectiveId, Place};

/// What completing a request ends.
#[derive(Clone, Copy)]
pub enum Operation {
    /// Nothing that has another end.
    Local,
    Send {
        ticket: TicketId,
        to: u32,
        tag: i32,
        context: u64,
        bytes: u64,
    },
    Receive {
        channel: ChannelId,
        order: u64,
        source: u32,
        tag: i32,
    },
    Wildcard {
        pattern: Envelope,
        order: u64,
        posted: Place,
    },
    /// A receive that is paired elsewhere or not at all, and only brings bytes.
    Unpaired,
    /// A receive from a peer that cannot be placed, which counts as such when it completes.
    Stray,
    /// `ordinal` counts all collectives on the communicator.
    Collective {
        taken: Option<(TicketId, CollectiveId)>,
        ordinal: Option<u64>,
    },
}

#[derive(Clone, Copy)]
pub struct Request {
    pub operation: Operation,
    /// What the observer knows it by.
    pub number: u32,
    /// Where it was started, as indices into the rank's sites and communicators. Its bytes belong there.
    pub site: u32,
    pub comm: u32,
    pub is_hidden: bool,
    pub is_cancelling: bool,
    /// The receiving half of `MPI_Isendrecv`, which ends with the request before it.
    pub is_second_half: bool,
    /// The size of a receive's buffer, where libraries do not say truly what came. Its send does.
    pub capacity: Option<u64>,
}

pub struct Prepared {
    pub shape: Shape,
    /// Set where it pairs by the order of its making.
    pub private_context: Option<u64>,
    pub starts: u64,
}

const NO_SLOT: u32 = u32::MAX;

/// Libraries give all small sends one handle, so a handle's requests form a queue, linked through slots.
struct Queue {
    first: u32,
    last: u32,
}

#[derive(Default)]
pub struct Requests {
    active: FxHashMap<u64, Queue>,
    /// Each with the slot of the next in its queue.
    slots: Pool<(Request, u32)>,
    pub prepared: FxHashMap<u64, Prepared>,
    pub last_number: u32,
    /// How many partitioned operations were made, by context, peer, tag and whether they send.
    pub partitioned: FxHashMap<(u64, i32, i32, bool), u64>,
}

impl Requests {
    #[inline(always)]
    pub fn push(&mut self, handle: u64, request: Request) {
        let slot = self.slots.insert((request, NO_SLOT));
        match self.active.get_mut(&handle) {
            Some(queue) if queue.first == NO_SLOT => *queue = Queue { first: slot, last: slot },
            Some(queue) => self.slots[std::mem::replace(&mut queue.last, slot)].1 = slot,
            None => self.add_queue(handle, slot),
        }
    }

    fn add_queue(&mut self, handle: u64, slot: u32) {
        // Emptied queues stay, as handles come back, until the table would have to grow.
        if self.active.len() == self.active.capacity() && self.active.len() > 32 {
            self.active.retain(|_, queue| queue.first != NO_SLOT);
            self.active.reserve(self.active.len() + 1);
        }
        self.active.insert(handle, Queue { first: slot, last: slot });
    }

    pub fn first(&mut self, handle: u64) -> Option<&mut Request> {
        let slot = self.active.get(&handle).map(|queue| queue.first).filter(|&slot| slot != NO_SLOT)?;
        Some(&mut self.slots[slot].0)
    }

    /// The oldest request of `handle`, and whether the next one is its other half.
    #[inline(always)]
    pub fn pop(&mut self, handle: u64) -> Option<(Request, bool)> {
        let queue = self.active.get_mut(&handle).filter(|queue| queue.first != NO_SLOT)?;
        let (request, next) = self.slots[queue.first];
        self.slots.release(std::mem::replace(&mut queue.first, next));
        Some((request, next != NO_SLOT && self.slots[next].0.is_second_half))
    }

    pub fn drop_active(&mut self) {
        (self.active, self.slots) = Default::default();
    }

    /// In no order.
    pub fn all_active(&self) -> impl Iterator<Item = &Request> {
        let filled = |slot: u32| (slot != NO_SLOT).then(|| &self.slots[slot]);
        let queue =
            move |queue: &Queue| std::iter::successors(filled(queue.first), move |entry| filled(entry.1));
        self.active.values().flat_map(queue).map(|entry| &entry.0)
    }
}
