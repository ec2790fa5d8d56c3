//! Wait states. A call's wait is the largest over all that it completed, so the call is kept until
//! the other end of each is known.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};
use rankfold_profile::WaitKind;

use crate::context::Context;
use crate::note::Answer;
use crate::pool::Pool;
use crate::rank::Rank;
use crate::{Place, Span, Wait};

/// Stands for a send or a collective until word comes of its other end.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct TicketId(u32);

impl TicketId {
    pub const NONE: Self = Self(u32::MAX);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CallId(u32);

enum Ticket {
    Out,
    /// The call that completed it awaits the answer.
    Completed(CallId),
    Answered(Place, WaitKind),
    /// No call will complete it.
    Dropped,
}

/// The fruitless polls that lead up to a call. They start at the call's `begin_ns`.
#[derive(Clone, Copy, Default)]
pub struct Prelude {
    pub end_ns: u64,
    /// How much of it was spent in MPI or spinning, and not on work between polls.
    pub busy_ns: u64,
}

#[derive(Clone, Copy)]
pub struct PendingCall {
    pub span: Span,
    pub prelude: Prelude,
    /// Index into the rank's sites.
    pub site: u32,
    region: u32,
    pub is_hidden: bool,
    /// Other ends still unknown, and one more while the call is being read.
    unknown: u32,
    /// The end of the longest wait so far, and its cause.
    until_ns: u64,
    cause: Place,
    kind: WaitKind,
}

impl PendingCall {
    /// The time waited during the prelude, and within the call itself.
    fn waited_ns(&self) -> (u64, u64) {
        let Self { span, prelude, until_ns, .. } = *self;
        let polled_ns = match until_ns.min(prelude.end_ns).saturating_sub(span.begin_ns) {
            0 => 0,
            overlap_ns => {
                let share = u128::from(overlap_ns) * u128::from(prelude.busy_ns);
                (share / u128::from(prelude.end_ns - span.begin_ns)) as u64
            }
        };
        (polled_ns, until_ns.saturating_sub(span.enter_ns))
    }
}

#[derive(Default)]
pub struct Waits {
    tickets: Pool<Ticket>,
    calls: Pool<PendingCall>,
}

impl Waits {
    #[inline(always)]
    pub fn issue_ticket(&mut self) -> TicketId {
        TicketId(self.tickets.insert(Ticket::Out))
    }

    /// Starts to keep a call. [`Rank::release`] must follow when all its records are read.
    #[inline(always)]
    pub fn keep(&mut self, span: Span, prelude: Prelude, site: u32, region: u32, is_hidden: bool) -> CallId {
        let (cause, kind) = (Place::NOWHERE, WaitKind::LateSender);
        let call =
            PendingCall { span, prelude, site, region, is_hidden, unknown: 1, until_ns: 0, cause, kind };
        CallId(self.calls.insert(call))
    }

    #[inline(always)]
    pub fn call(&self, call: CallId) -> &PendingCall {
        &self.calls[call.0]
    }

    /// Keeps `call` until one more [`Rank::settle`].
    #[inline(always)]
    pub fn expect_one_more(&mut self, call: CallId) {
        self.calls[call.0].unknown += 1;
    }

    pub fn drop_ticket(&mut self, ticket: TicketId) {
        match &mut self.tickets[ticket.0] {
            Ticket::Answered(..) => self.tickets.release(ticket.0),
            state => *state = Ticket::Dropped,
        }
    }

    /// Whether the send of a ticket that no call has completed met a receive.
    pub fn was_met(&self, ticket: TicketId) -> bool {
        matches!(self.tickets[ticket.0], Ticket::Answered(cause, _) if cause != Place::NOWHERE)
    }
}

impl Rank<'_> {
    /// Notes that `call` completed what `ticket` stands for.
    #[inline(always)]
    pub fn complete_ticket(&mut self, ticket: TicketId, call: CallId, cx: &mut Context<'_, '_>) {
        cx.waits.expect_one_more(call);
        match cx.waits.tickets[ticket.0] {
            Ticket::Answered(cause, kind) => {
                cx.waits.tickets.release(ticket.0);
                self.settle(call, cause, kind, cx);
            }
            _ => cx.waits.tickets[ticket.0] = Ticket::Completed(call),
        }
    }

    #[inline(always)]
    pub fn take_answer(&mut self, answer: &Answer, cx: &mut Context<'_, '_>) {
        let (ticket, kind) = (answer.ticket.0, WaitKind::ALL[answer.kind as usize]);
        match cx.waits.tickets[ticket] {
            Ticket::Out => cx.waits.tickets[ticket] = Ticket::Answered(answer.cause, kind),
            Ticket::Completed(call) => {
                cx.waits.tickets.release(ticket);
                self.settle(call, answer.cause, kind, cx);
            }
            _ => cx.waits.tickets.release(ticket),
        }
    }

    /// Tells `call` of one other end: the entry of the call there, or [`Place::NOWHERE`].
    #[inline(always)]
    pub fn settle(&mut self, id: CallId, cause: Place, kind: WaitKind, cx: &mut Context<'_, '_>) {
        let call = &mut cx.waits.calls[id.0];
        // A send that ended before its receive was posted did not need it.
        let is_needless = kind == WaitKind::LateReceiver && cause.ns >= call.span.leave_ns;
        if cause.rank != Place::NOWHERE.rank && !is_needless {
            let until_ns = cause.ns.min(call.span.leave_ns);
            // Ties are broken by the facts alone, since answers come in no fixed order.
            if (until_ns, Reverse((kind, cause.rank)))
                > (call.until_ns, Reverse((call.kind, call.cause.rank)))
            {
                (call.until_ns, call.cause, call.kind) = (until_ns, cause, kind);
            }
            if let Some(observer) = &mut cx.observer
                && (kind != WaitKind::LateReceiver || cause.ns > call.span.begin_ns)
            {
                observer.dependency(cause, &call.span, kind);
            }
        }
        self.release(id, cx);
    }

    #[inline(always)]
    pub fn release(&mut self, id: CallId, cx: &mut Context<'_, '_>) {
        let call = &mut cx.waits.calls[id.0];
        call.unknown -= 1;
        if call.unknown == 0 {
            if call.until_ns > call.span.begin_ns && !call.is_hidden {
                self.charge(id, cx);
            }
            cx.waits.calls.release(id.0);
        }
    }

    fn charge(&mut self, id: CallId, cx: &mut Context<'_, '_>) {
        let call = cx.waits.calls[id.0];
        let (span, kind, cause) = (&call.span, call.kind, call.cause);
        let (polled_ns, blocked_ns) = call.waited_ns();
        let wait_ns = polled_ns + blocked_ns;
        self.sites.sites[call.site as usize].wait_ns[kind as usize] += wait_ns;
        if let Some(marks) = &mut self.marks {
            marks.regions.spend_waiting(call.region, wait_ns);
        }
        *self.waited_for.at(cause.rank, cx.roster.ranks()) += wait_ns;
        cx.blame(span.site, kind, cause.rank, wait_ns);
        let shown = if polled_ns > blocked_ns {
            span.begin_ns..call.until_ns.min(call.prelude.end_ns)
        } else {
            span.enter_ns..call.until_ns
        };
        let slice_end_ns = if polled_ns > blocked_ns { call.prelude.end_ns } else { span.leave_ns };
        if self.is_shown {
            cx.canvas.draw_wait(
                &mut self.lanes[span.thread as usize].track,
                shown,
                slice_end_ns,
                kind,
                cause.rank,
            );
        }
        if let Some(observer) = cx.observer.as_mut().filter(|_| wait_ns > 0) {
            observer.wait(&Wait { call: *span, kind, wait_ns, cause });
        }
    }
}
