//! A rank's active requests, by the handles that the MPI library gave them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;

use crate::model::Operation;

/// The operation comes first here and in a slot. Elsewhere it is copied in through a misaligned temporary, which
/// stalls the processor at every request.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C)]
pub struct Request {
    /// As it was started.
    pub operation: Operation,
    pub details: Details,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Details {
    /// It does nothing, as a send to `MPI_PROC_NULL` does, and so is in no event.
    pub is_void: bool,
    /// The receiving half of `MPI_Isendrecv`, which ends with the request before it.
    pub is_second_half: bool,
    /// For a collective that is not persistent, how many the rank had entered on its communicator before.
    pub ordinal: Option<u64>,
}

/// Libraries give all small sends one handle, so a handle's requests form a queue, linked by their slots.
#[derive(Serialize, Deserialize)]
struct Queue {
    first: u32,
    last: u32,
}

const NO_SLOT: u32 = u32::MAX;

#[derive(Serialize, Deserialize)]
#[repr(C)]
struct Slot {
    request: Request,
    next: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Requests {
    queues: FxHashMap<u64, Queue>,
    slots: Slab<Slot>,
    /// How many were started. The count wraps around.
    started: u32,
}

impl Requests {
    /// Gives `operation` its number and its slot. Without a handle, nothing can end it.
    #[inline(always)]
    pub fn start(&mut self, handle: Option<u64>, operation: &mut Operation, details: Details) -> &Request {
        self.started = self.started.wrapping_add(1);
        let slot = self.slots.vacant_key() as u32;
        (operation.request, operation.matching.slot) = (self.started, slot);
        self.slots.insert(Slot { request: Request { operation: *operation, details }, next: NO_SLOT });
        if let Some(handle) = handle {
            match self.queues.get_mut(&handle) {
                Some(queue) if queue.first == NO_SLOT => *queue = Queue { first: slot, last: slot },
                Some(queue) => self.slots[std::mem::replace(&mut queue.last, slot) as usize].next = slot,
                None => self.add_queue(handle, slot),
            }
        }
        &self.slots[slot as usize].request
    }

    fn add_queue(&mut self, handle: u64, slot: u32) {
        const FEW_QUEUES: usize = 32;
        // Emptied queues stay, as handles come back, until the table would have to grow.
        if self.queues.len() == self.queues.capacity() && self.queues.len() > FEW_QUEUES {
            self.queues.retain(|_, queue| queue.first != NO_SLOT);
            self.queues.reserve(self.queues.len() + 1);
        }
        self.queues.insert(handle, Queue { first: slot, last: slot });
    }

    /// The oldest request of `handle`.
    pub fn first(&mut self, handle: u64) -> Option<&mut Request> {
        Some(&mut self.slots.get_mut(self.queues.get(&handle)?.first as usize)?.request)
    }

    /// Shows `end` the oldest request of `handle`, and its other half if it has one, and forgets them.
    #[inline(always)]
    pub fn end(&mut self, handle: u64, mut end: impl FnMut(&Request)) {
        let Some(queue) = self.queues.get_mut(&handle) else { return };
        while let Some(slot) = self.slots.get(queue.first as usize) {
            end(&slot.request);
            let ended = std::mem::replace(&mut queue.first, slot.next);
            self.slots.remove(ended as usize);
            if !self.slots.get(queue.first as usize).is_some_and(|next| next.request.details.is_second_half) {
                break;
            }
        }
    }

    pub fn clear(&mut self) {
        (self.queues, self.slots) = Default::default();
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = &Request> {
        self.slots.iter().map(|(_, slot)| &slot.request).filter(|request| !request.details.is_void)
    }
}
