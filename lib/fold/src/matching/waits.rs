//! Waits. A call's wait is the longest over all that it completed, so the call is kept until the other end
//! of each is known. Pairing tells it of its receives. For a send or a collective the rank holds a ticket,
//! and the answer to that may come before or after the call that completes it.

use std::cmp::Reverse;

use rankfold_profile::WaitKind;
use serde::{Deserialize, Serialize};

use super::packets::{Answer, NOWHERE, Output, Ticket};
use super::pool::Pool;
use crate::model::{Call, Completion, Dependency, Event, Point, Sink, Wait};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallId(u32);

#[derive(Clone, Copy, Serialize, Deserialize)]
enum TicketState {
    Issued,
    Completed {
        call: CallId,
        kind: WaitKind,
        bytes: u64,
    },
    Answered(Point),
    /// No call will complete it.
    Dropped,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct KeptCall {
    call: Completion,
    /// As in [`crate::model::PollsBefore`]. Zero if there were none.
    polls_end_ns: u64,
    polls_busy_ns: u64,
    /// How many other ends are still unknown, and one more while the call's operations are being taken.
    unknown: u32,
    /// The end of the longest wait so far, its cause and its kind.
    until_ns: u64,
    cause: Point,
    kind: WaitKind,
}

impl KeptCall {
    fn wait(&self) -> Wait {
        let Self { call, polls_end_ns, polls_busy_ns, until_ns, cause, kind, .. } = *self;
        // Polls wait only for the share of their time that was not work.
        let polled_ns = match until_ns.min(polls_end_ns).saturating_sub(call.begin_ns) {
            0 => 0,
            overlap_ns => {
                let busy = u128::from(overlap_ns) * u128::from(polls_busy_ns);
                (busy / u128::from(polls_end_ns - call.begin_ns)) as u64
            }
        };
        let wait_ns = polled_ns + until_ns.saturating_sub(call.enter_ns);
        Wait { cause, call, kind, wait_ns, polled_ns, polls_end_ns }
    }
}

/// Those of one rank.
#[derive(Default, Serialize, Deserialize)]
pub struct Waits {
    tickets: Pool<TicketState>,
    calls: Pool<KeptCall>,
}

impl Waits {
    #[inline(always)]
    pub fn issue_ticket(&mut self) -> Ticket {
        Ticket(self.tickets.insert(TicketState::Issued) as u32)
    }

    /// Keeps `call` until one more [`Self::settle`]. `kept` holds its id from the first time, and must be
    /// given to [`Self::release`] once all its operations are taken.
    #[inline(always)]
    pub fn expect(&mut self, call: &Call, kept: &mut Option<CallId>) -> CallId {
        if let Some(id) = *kept {
            self.calls[id.0 as usize].unknown += 1;
            return id;
        }
        let Call { origin, enter_ns, leave_ns, polls_before, .. } = *call;
        let (begin_ns, polls_end_ns, polls_busy_ns) =
            polls_before.map_or((enter_ns, 0, 0), |polls| (polls.begin_ns, polls.end_ns, polls.busy_ns));
        *kept.insert(CallId(self.calls.insert(KeptCall {
            call: Completion { origin, begin_ns, enter_ns, leave_ns },
            polls_end_ns,
            polls_busy_ns,
            unknown: 2,
            until_ns: 0,
            cause: NOWHERE,
            kind: WaitKind::LateSender,
        }) as u32))
    }

    #[inline(always)]
    pub fn call(&self, id: CallId) -> &Completion {
        &self.calls[id.0 as usize].call
    }

    /// When the earliest call that is still kept began.
    pub fn oldest_ns(&self) -> Option<u64> {
        self.calls.iter().map(|(_, kept)| kept.call.begin_ns).min()
    }

    pub fn drop_ticket(&mut self, Ticket(ticket): Ticket) {
        match &mut self.tickets[ticket as usize] {
            TicketState::Answered(_) => _ = self.tickets.remove(ticket as usize),
            state => *state = TicketState::Dropped,
        }
    }

    /// Whether the send of a ticket that no call has completed met a receive.
    pub fn was_met(&self, Ticket(ticket): Ticket) -> bool {
        matches!(self.tickets[ticket as usize], TicketState::Answered(cause) if cause != NOWHERE)
    }

    /// Takes note that `call` completed what `ticket` stands for.
    #[inline(always)]
    pub fn complete(
        &mut self,
        Ticket(ticket): Ticket,
        call: CallId,
        kind: WaitKind,
        bytes: u64,
        out: &mut Output<'_, impl Sink>,
    ) {
        match &mut self.tickets[ticket as usize] {
            &mut TicketState::Answered(cause) => {
                self.tickets.remove(ticket as usize);
                self.settle(call, cause, kind, bytes, out);
            }
            state => *state = TicketState::Completed { call, kind, bytes },
        }
    }

    #[inline(always)]
    pub fn take_answer(&mut self, answer: &Answer, out: &mut Output<'_, impl Sink>) {
        let ticket = answer.ticket.0 as usize;
        if let state @ TicketState::Issued = &mut self.tickets[ticket] {
            *state = TicketState::Answered(answer.cause);
        } else if let TicketState::Completed { call, kind, bytes } = self.tickets.remove(ticket) {
            self.settle(call, answer.cause, kind, bytes, out);
        }
    }

    /// Tells a call of one other end: the entry of the call there, or [`NOWHERE`].
    #[inline(always)]
    pub fn settle(
        &mut self,
        id: CallId,
        cause: Point,
        kind: WaitKind,
        bytes: u64,
        out: &mut Output<'_, impl Sink>,
    ) {
        let kept = &mut self.calls[id.0 as usize];
        let call = &kept.call;
        // A send that ended before its receive was posted did not need it.
        let is_needless = kind == WaitKind::LateReceiver && cause.ns >= call.leave_ns;
        if cause.rank != NOWHERE.rank && !is_needless {
            let until_ns = cause.ns.min(call.leave_ns);
            // Ties are broken by the facts alone, since answers come in no fixed order.
            if (until_ns, Reverse((kind, cause.rank)))
                > (kept.until_ns, Reverse((kept.kind, kept.cause.rank)))
            {
                (kept.until_ns, kept.cause, kept.kind) = (until_ns, cause, kind);
            }
            if kind != WaitKind::LateReceiver || cause.ns > call.begin_ns {
                out.emit(Event::Dependency(&Dependency { cause, call: *call, kind, bytes }));
            }
        }
        self.release(id, out);
    }

    #[inline(always)]
    pub fn release(&mut self, CallId(id): CallId, out: &mut Output<'_, impl Sink>) {
        let kept = &mut self.calls[id as usize];
        kept.unknown -= 1;
        if kept.unknown == 0 {
            if kept.until_ns > kept.call.begin_ns && !kept.call.origin.is_paused {
                emit_wait(kept, out);
            }
            self.calls.remove(id as usize);
        }
    }
}

#[inline(never)]
fn emit_wait(kept: &KeptCall, out: &mut Output<'_, impl Sink>) {
    let wait = kept.wait();
    if wait.wait_ns > 0 {
        out.emit(Event::Wait(&wait));
    }
}
