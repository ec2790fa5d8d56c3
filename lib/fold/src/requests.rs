//! A rank's requests: those that are active, and those that are prepared to be started.

use std::collections::VecDeque;

use rankfold_format::Shape;
use rustc_hash::FxHashMap;

use crate::mailbox::{ChannelId, Envelope};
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

/// Libraries give all small sends one handle, so a handle's requests form a queue.
#[derive(Default)]
struct Queue {
    first: Option<Request>,
    rest: VecDeque<Request>,
}

#[derive(Default)]
pub struct Requests {
    active: FxHashMap<u64, Queue>,
    pub prepared: FxHashMap<u64, Prepared>,
    pub last_number: u32,
    /// How many partitioned operations were made, by context, peer, tag and whether they send.
    pub partitioned: FxHashMap<(u64, i32, i32, bool), u64>,
}

impl Requests {
    #[inline]
    pub fn push(&mut self, handle: u64, request: Request) {
        // Emptied queues stay, as handles come back, until the table would have to grow.
        if self.active.len() == self.active.capacity() && self.active.len() > 16 {
            self.sweep();
        }
        let queue = self.active.entry(handle).or_default();
        match queue.first {
            None => queue.first = Some(request),
            Some(_) => queue.rest.push_back(request),
        }
    }

    #[cold]
    fn sweep(&mut self) {
        self.active.retain(|_, queue| queue.first.is_some());
        self.active.reserve(self.active.len() + 1);
    }

    #[inline]
    pub fn first(&mut self, handle: u64) -> Option<&mut Request> {
        self.active.get_mut(&handle)?.first.as_mut()
    }

    /// The oldest request of `handle`, and whether the next one is its other half.
    #[inline]
    pub fn pop(&mut self, handle: u64) -> Option<(Request, bool)> {
        let queue = self.active.get_mut(&handle)?;
        let request = std::mem::replace(&mut queue.first, queue.rest.pop_front())?;
        Some((request, queue.first.as_ref().is_some_and(|next| next.is_second_half)))
    }

    pub fn drop_active(&mut self) {
        self.active.clear();
    }

    /// In no order.
    pub fn all_active(&self) -> impl Iterator<Item = &Request> {
        self.active.values().flat_map(|queue| queue.first.iter().chain(&queue.rest))
    }
}
