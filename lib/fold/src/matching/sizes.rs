//! Gives receives whose size only their send can tell that size before any sink sees them.
//!
//! MPI libraries leave the status of `MPI_Isendrecv` and of partitioned receives unreliable. The call that
//! completes one is held back until the receive is paired, as a rule to the end of the round, and so is
//! whatever must come in order after it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::packets::Output;
use crate::model::{CommunicatorId, Event, Operation, Origin, OwnedEvent, Sink};

/// If a send never comes, the receive's call goes on without its size once this many events are behind it.
const MOST_HELD: usize = 1 << 16;

/// A receive that awaits its size.
#[derive(Serialize, Deserialize)]
struct Unsized {
    origin: Origin,
    communicator: CommunicatorId,
    /// The number of the held event that completes it, and its place among that event's operations.
    held_at: Option<(u64, usize)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sizes {
    /// By their order in the mailbox.
    receives: FxHashMap<u64, Unsized>,
    /// Each with the number of its operations that have no size yet.
    held: VecDeque<(OwnedEvent, usize)>,
    /// How many events were held and have gone on, and so the number of the first that is still held.
    released: u64,
    /// The places of the operations that the coming call must wait for.
    coming: Vec<usize>,
}

impl Sizes {
    /// Takes note of a receive. If the coming call completes it, `place` is that among the call's operations.
    #[cold]
    pub fn expect(&mut self, order: u64, operation: &Operation, place: Option<usize>) {
        let held_at = place.map(|place| (self.released + self.held.len() as u64, place));
        let Operation { origin, communicator, .. } = *operation;
        self.receives.insert(order, Unsized { origin, communicator, held_at });
        self.coming.extend(place);
    }

    /// Passes on an event that must stay in order, unless it or one before it lacks a size.
    #[inline(always)]
    pub fn emit(&mut self, event: Event<'_>, out: &mut Output<'_, impl Sink>) {
        if self.held.is_empty() && self.coming.is_empty() { out.emit(event) } else { self.hold(event, out) }
    }

    #[cold]
    fn hold(&mut self, event: Event<'_>, out: &mut Output<'_, impl Sink>) {
        let Some(mut owned) = OwnedEvent::of(event) else { return emit_apart(event, out) };
        if let OwnedEvent::Call(_, operations) = &mut owned {
            self.coming.iter().for_each(|&place| operations[place].received = 0);
        }
        self.held.push_back((owned, self.coming.drain(..).len()));
        self.release(out);
    }

    #[cold]
    pub fn give(&mut self, order: u64, bytes: u64, ns: u64, out: &mut Output<'_, impl Sink>) {
        let Some(Unsized { origin, communicator, held_at }) = self.receives.remove(&order) else { return };
        let held = |(number, place): (u64, usize)| Some((number.checked_sub(self.released)? as usize, place));
        if let Some((at, place)) = held_at.and_then(held)
            && let (OwnedEvent::Call(_, operations), lacking) = &mut self.held[at]
        {
            operations[place].received = bytes;
            *lacking -= 1;
            self.release(out);
        } else {
            emit_apart(Event::Received { origin, communicator, bytes, ns }, out);
        }
    }

    fn release(&mut self, out: &mut Output<'_, impl Sink>) {
        while self.held.front().is_some_and(|(_, lacking)| *lacking == 0 || self.held.len() > MOST_HELD) {
            self.held.pop_front().inspect(|(owned, _)| emit_apart(owned.event(), out));
            self.released += 1;
        }
    }
}

/// Sinks are inlined wherever an event is emitted, which is not worth it here.
#[inline(never)]
fn emit_apart(event: Event<'_>, out: &mut Output<'_, impl Sink>) {
    out.emit(event);
}
