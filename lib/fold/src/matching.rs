//! Pairs sends with receives, at the receiver's worker. Only their order decides, never their times.

use rankfold_profile::{Traffic, WaitKind};

use crate::context::Context;
use crate::mailbox::{ChannelId, Envelope, Progress, Receive};
use crate::note::{Answer, Cancelling, Drawn, Sent};
use crate::rank::Rank;
use crate::waits::CallId;
use crate::{Message, Place};

/// Tells the sender when its receive was posted, if ever.
#[inline(always)]
fn answer(send: &Sent, posted: Place, cx: &mut Context<'_, '_>) {
    let (to, kind) = (send.from.rank, WaitKind::LateReceiver as u64);
    cx.outbox.post(&cx.roster, to, Answer { cause: posted, to, ticket: send.ticket, kind });
}

/// Counts a send that no receive is known to have taken.
fn strand(send: &Sent, posted: Place, cx: &mut Context<'_, '_>) {
    cx.counts.unmatched_sends += u64::from(send.flags & (Sent::HIDDEN | Sent::OPEN) == 0);
    answer(send, posted, cx);
}

impl Rank<'_> {
    #[inline(always)]
    pub fn take_send(&mut self, send: &Sent) {
        let id = self.mailbox.find(Envelope { context: send.context, source: send.from.rank, tag: send.tag });
        self.mailbox.channel(id).sends.push_back(*send);
        self.mailbox.list(id);
    }

    pub fn take_cancelling(&mut self, note: &Cancelling, cx: &mut Context<'_, '_>) {
        let id = self.mailbox.find(Envelope { context: note.context, source: note.from, tag: note.tag });
        let sends = &mut self.mailbox.channel(id).sends;
        let Some(position) = sends.iter().rposition(|send| send.ticket == note.ticket) else { return };
        match note.step {
            Cancelling::ASKED => sends[position].flags |= Sent::HELD,
            Cancelling::FAILED => sends[position].flags &= !Sent::HELD,
            _ => sends.remove(position).iter().for_each(|send| answer(send, Place::NOWHERE, cx)),
        }
        self.mailbox.list(id);
    }

    /// Must come after a round's notes are taken, since they may tell of a cancelled send.
    pub fn pair_listed(&mut self, cx: &mut Context<'_, '_>) {
        for id in self.mailbox.take_listed() {
            self.pair_up(id, cx);
            self.mailbox.retire(id);
        }
    }

    /// Pairs what can be paired in a channel, and counts what never will be.
    #[inline(always)]
    fn pair_up(&mut self, id: ChannelId, cx: &mut Context<'_, '_>) {
        loop {
            let channel = self.mailbox.channel(id);
            let Some(&receive) = channel.receives.front() else {
                // Until the end, a send may still be cancelled. Only where they could pile up do they go at once.
                if self.has_all_sends || (!self.is_pairing && (self.has_gap || !self.is_file_whole)) {
                    channel.sends.drain(..).for_each(|send| strand(&send, Place::NOWHERE, cx));
                }
                return;
            };
            if receive.progress == Progress::Posted {
                return;
            }
            let Some(&send) = channel.sends.front() else {
                if !(cx.roster.is_broken(channel.envelope.source) || self.has_all_sends) {
                    return;
                }
                channel.receives.pop_front();
                self.strand_receive(&receive, cx);
                continue;
            };
            // A send that this receive did not take was cancelled before the receive ended.
            let is_early = |call| cx.waits.call(call).span.leave_ns >= cx.read_to_ns;
            let may_come_to_nothing = !self.has_all_sends
                && (send.flags & Sent::HELD != 0
                    || matches!(receive.progress, Progress::Completed(call) | Progress::Probed(call) if is_early(call)));
            if may_come_to_nothing || self.mailbox.awaits_wildcard(id, receive.order) {
                return self.mailbox.list(id);
            }
            let channel = self.mailbox.channel(id);
            channel.receives.pop_front();
            let from = if receive.is_unsure { Place::NOWHERE } else { send.from };
            if let Progress::Probed(call) = receive.progress {
                self.settle(call, from, WaitKind::LateSender, cx);
                continue;
            }
            channel.sends.pop_front();
            match receive.progress {
                Progress::Completed(call) => {
                    self.count_message(&send, &receive, Some(call), cx);
                    self.settle(call, from, WaitKind::LateSender, cx);
                }
                Progress::Cut => {
                    self.served.insert(receive.order);
                    strand(&send, receive.posted, cx);
                }
                _ => self.count_message(&send, &receive, None, cx),
            }
        }
    }

    #[inline(always)]
    fn give_size(&mut self, receive: &Receive, bytes: u64, cx: &mut Context<'_, '_>) {
        if receive.awaits_size
            && let Some((site, comm, request)) = self.unsized_receives.remove(&receive.order)
        {
            self.sites.sites[site as usize].tally.add_bytes(0, bytes);
            self.comms.all[comm as usize].tally.add_bytes(0, bytes);
            cx.observer.iter_mut().for_each(|observer| observer.sized(self.number, request, bytes));
        }
    }

    fn strand_receive(&mut self, receive: &Receive, cx: &mut Context<'_, '_>) {
        self.give_size(receive, receive.bytes, cx);
        if let Progress::Completed(call) | Progress::Probed(call) = receive.progress {
            let is_counted = receive.progress == Progress::Completed(call) && !receive.is_hidden;
            cx.counts.unmatched_receives += u64::from(is_counted);
            self.settle(call, Place::NOWHERE, WaitKind::LateSender, cx);
        }
    }

    #[inline(always)]
    fn count_message(
        &mut self,
        send: &Sent,
        receive: &Receive,
        call: Option<CallId>,
        cx: &mut Context<'_, '_>,
    ) {
        answer(send, if receive.is_unsure { Place::NOWHERE } else { receive.posted }, cx);
        let bytes = if send.flags & Sent::OPEN != 0 { receive.bytes } else { send.bytes };
        self.give_size(receive, bytes, cx);
        let call = call.map(|call| cx.waits.call(call));
        let completed = call.map(|call| call.span);
        if send.flags & Sent::HIDDEN != 0 || receive.is_hidden || call.is_some_and(|call| call.is_hidden) {
            cx.counts.cut_by_pause += 1;
            return;
        }

        self.received_from.at(send.from.rank, cx.roster.ranks()).add_message(bytes);
        cx.counts.sizes[(u64::BITS - bytes.leading_zeros()) as usize] += Traffic { count: 1, bytes };
        if receive.is_unsure {
            return;
        }
        if let Some(observer) = &mut cx.observer {
            let (sent, posted) = (send.from, receive.posted);
            observer.message(&Message { sent, posted, completed, tag: send.tag, bytes });
        }

        let sent = send.from.ns..send.from.ns + send.call_ns;
        let (thread, landing) = match completed {
            Some(span) => (span.thread, span.enter_ns..span.leave_ns),
            // With no completion to point at, the arrow ends where both have been posted.
            None => (
                receive.posted.thread,
                receive.posted.ns.max(sent.start + 1)..receive.posted.ns.max(sent.start + 1),
            ),
        };
        if let Some(span) = completed {
            cx.evidence.precedes((send.from.rank, sent.start), (self.number, span.leave_ns));
        }
        cx.counts.violations += u64::from(landing.end < sent.start);
        cx.canvas.bytes_in_flight.add(sent.start, landing.end, bytes);
        if self.is_shown
            && let Some(end) =
                cx.canvas.draw_arrow(&mut self.lanes[thread as usize].track, send.from.rank, sent, landing)
        {
            let Place { rank, thread, .. } = send.from;
            cx.outbox.post(&cx.roster, rank, Drawn { end, rank, thread });
        }
    }
}
