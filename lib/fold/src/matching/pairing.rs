//! Pairs sends with receives, at the receiver's worker. Their order decides, not their times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankfold_profile::WaitKind;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::mailbox::{ANY_SOURCE, ChannelId, Envelope, Mailbox, Receive, State};
use super::packets::{Answer, Cancelling, NOWHERE, Output, Sent};
use super::sizes::Sizes;
use super::waits::Waits;
use crate::model::{Event, Message, Point, Sink, Unmatched};

/// How far the whole job has been read.
#[derive(Clone, Copy)]
pub struct Progress {
    /// Every call whose turn is before this has been read, and its packets are in.
    pub read_to_ns: u64,
}

impl Progress {
    #[inline(always)]
    pub fn is_all_read(self) -> bool {
        self.read_to_ns == u64::MAX
    }
}

/// What a receive was paired with.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Partner {
    Send {
        send: Sent,
        is_ambiguous: bool,
    },
    /// Its send will never come.
    Missing {
        source: u32,
    },
}

/// A receive that may be paired before it ends. Its message is reported when both have happened.
#[derive(Serialize, Deserialize)]
pub struct Foreseen {
    pub receive: Receive,
    partner: Option<Partner>,
}

/// One rank's messages on their way to being paired, and the calls that wait for that.
#[derive(Default, Serialize, Deserialize)]
pub struct Pairing {
    pub mailbox: Mailbox,
    pub waits: Waits,
    pub sizes: Sizes,
    /// By their order in the mailbox, where a copy of each stands in for it.
    pub foreseen: FxHashMap<u64, Foreseen>,
    /// The orders of those that have ended in this round.
    pub ended: Vec<u64>,
    /// The orders of receives that never completed although their message was sent.
    pub served: FxHashSet<u64>,
    /// The rank's receives are lost from some time on, so sends to it would only pile up.
    pub is_deaf: bool,
}

/// Tells the sender when its receive was posted, if ever.
#[inline(always)]
fn answer(send: &Sent, posted: Point, out: &mut Output<'_, impl Sink>) {
    out.send(send.from.rank, Answer { cause: posted, to: send.from.rank, ticket: send.ticket });
}

/// Ends a send that no receive is known to have taken.
#[inline(never)]
fn strand(send: &Sent, posted: Point, out: &mut Output<'_, impl Sink>) {
    if send.flags & (Sent::PAUSED | Sent::OPEN) == 0 {
        out.unmatched(Unmatched::Send, Some(send.from.rank));
    }
    answer(send, posted, out);
}

/// When the call that posted a send returned, and who made it. All sends up to a horizon are in by this time.
fn departure(send: &Sent) -> (u64, u32) {
    (send.from.ns + send.call_ns, send.from.rank)
}

impl Pairing {
    #[inline(always)]
    pub fn take_send(&mut self, send: &Sent) {
        let id = self.mailbox.find(Envelope { context: send.context, source: send.from.rank, tag: send.tag });
        self.mailbox.channel(id).sends.push_back(*send);
        self.mailbox.list(id);
    }

    pub fn take_cancelling(&mut self, packet: &Cancelling, out: &mut Output<'_, impl Sink>) {
        let id =
            self.mailbox.find(Envelope { context: packet.context, source: packet.from, tag: packet.tag });
        let sends = &mut self.mailbox.channel(id).sends;
        if let Some(position) = sends.iter().rposition(|send| send.ticket == packet.ticket) {
            match packet.step {
                Cancelling::ASKED => sends[position].flags |= Sent::CANCELLING,
                Cancelling::FAILED => sends[position].flags &= !Sent::CANCELLING,
                _ => sends.remove(position).iter().for_each(|send| answer(send, NOWHERE, out)),
            }
        }
        self.mailbox.list(id);
    }

    /// Lets `receive` be paired although it has not ended. Its entry in the mailbox must be marked as foreseen.
    pub fn foresee(&mut self, receive: Receive) {
        self.foreseen.insert(receive.order, Foreseen { receive, partner: None });
    }

    /// The time of the earliest call or send that is not settled yet.
    pub fn oldest_ns(&self) -> Option<u64> {
        let queued = self.mailbox.channels().filter_map(|(_, channel)| channel.sends.front());
        let paired = self.foreseen.values().filter_map(|foreseen| match &foreseen.partner {
            Some(Partner::Send { send, .. }) => Some(send),
            _ => None,
        });
        queued.chain(paired).map(|send| send.from.ns).chain(self.waits.oldest_ns()).min()
    }

    /// Marks the receives that have not ended as never to end.
    pub fn cut_receives(&mut self) {
        let wildcards = self
            .mailbox
            .wildcards
            .iter()
            .flat_map(|(&wildcard, all)| all.iter().map(move |own| (wildcard, *own)));
        for (wildcard, receive) in Vec::from_iter(wildcards.filter(|(_, own)| own.state == State::Posted)) {
            self.mailbox.lose_wildcard(wildcard, receive.order);
        }
        self.mailbox.list_all();
        let foreseen = self.foreseen.values_mut().map(|foreseen| &mut foreseen.receive);
        for receive in
            self.mailbox.receives().chain(foreseen).filter(|receive| receive.state == State::Posted)
        {
            receive.state = State::Cut;
        }
        self.ended.extend(self.foreseen.keys());
    }

    /// Reports the message of a foreseen receive that has ended, if it has been paired.
    fn end_foreseen(&mut self, order: u64, out: &mut Output<'_, impl Sink>) {
        if let Some(&Foreseen { receive, partner: Some(partner) }) = self.foreseen.get(&order) {
            self.foreseen.remove(&order);
            self.report_apart(&receive, partner, out);
        }
    }

    /// Must come after all of a round's packets are taken, since one may tell of a cancelled send.
    pub fn pair(&mut self, progress: Progress, out: &mut Output<'_, impl Sink>) {
        std::mem::take(&mut self.ended).into_iter().for_each(|order| self.end_foreseen(order, out));
        if !self.mailbox.wildcards.is_empty() {
            self.place_freed_wildcards(progress, out);
        }
        for id in self.mailbox.take_listed() {
            self.pair_channel(id, progress, out);
            self.mailbox.retire(id);
        }
    }

    /// Pairs what can be paired in a channel, and ends what never will be.
    #[inline(never)]
    fn pair_channel(&mut self, id: ChannelId, progress: Progress, out: &mut Output<'_, impl Sink>) {
        loop {
            let channel = self.mailbox.channel(id);
            let Some(&receive) = channel.receives.front() else {
                // Until the end, a send may still be cancelled. Only where they could pile up do they go at once.
                if (progress.is_all_read() || self.is_deaf) && !self.mailbox.awaits_wildcard(id, u64::MAX) {
                    self.mailbox.channel(id).sends.drain(..).for_each(|send| strand(&send, NOWHERE, out));
                }
                return;
            };
            if receive.state == State::Posted {
                return;
            }
            let Some(&send) = channel.sends.front() else {
                let source = channel.envelope.source;
                if !(out.roster.is_broken(source) || progress.is_all_read()) {
                    return;
                }
                channel.receives.pop_front();
                self.mailbox.removed += 1;
                self.report_apart(&receive, Partner::Missing { source }, out);
                continue;
            };
            // If this receive did not take the send, the sender began to cancel that before the receive ended.
            let is_too_soon = |call| self.waits.call(call).leave_ns >= progress.read_to_ns;
            let may_be_cancelled = (send.flags & Sent::CANCELLING != 0 && !progress.is_all_read())
                || matches!(receive.state, State::Completed(call) | State::Probed(call) if is_too_soon(call));
            if may_be_cancelled || self.mailbox.awaits_wildcard(id, receive.order) {
                return self.mailbox.list(id);
            }
            let is_ambiguous = self.mailbox.is_ambiguous(id, receive.order);
            self.mailbox.removed += 1;
            let channel = self.mailbox.channel(id);
            channel.receives.pop_front();
            if !matches!(receive.state, State::Probed(_)) {
                channel.sends.pop_front();
            }
            match receive.state {
                State::Completed(_) => self.report_message(&send, &receive, is_ambiguous, out),
                _ => self.report_apart(&receive, Partner::Send { send, is_ambiguous }, out),
            }
        }
    }

    /// Reports every pair but the usual one.
    #[inline(never)]
    fn report_apart(&mut self, receive: &Receive, partner: Partner, out: &mut Output<'_, impl Sink>) {
        match (receive.state, partner) {
            (State::Foreseen, _) => {
                let foreseen = self.foreseen.get_mut(&receive.order).expect("it stays until it is paired");
                foreseen.partner = Some(partner);
                if foreseen.receive.state != State::Posted {
                    self.end_foreseen(receive.order, out);
                }
            }
            (_, Partner::Missing { source }) => {
                if receive.awaits_size {
                    self.sizes.give(receive.order, receive.bytes, receive.posted.ns, out);
                }
                if matches!(receive.state, State::Completed(_)) && !receive.is_paused {
                    out.unmatched(Unmatched::Receive, Some(source));
                }
                if let State::Completed(call) | State::Probed(call) = receive.state {
                    self.waits.release(call, out);
                }
            }
            (State::Probed(call), Partner::Send { is_ambiguous: true, .. }) => self.waits.release(call, out),
            (State::Probed(call), Partner::Send { send, .. }) => {
                self.waits.settle(call, send.from, WaitKind::LateSender, send.bytes, out);
            }
            (State::Cut, Partner::Send { send, .. }) => {
                self.served.insert(receive.order);
                strand(&send, receive.posted, out);
            }
            (_, Partner::Send { send, is_ambiguous }) => {
                self.report_message(&send, receive, is_ambiguous, out)
            }
        }
    }

    #[inline(always)]
    fn report_message(
        &mut self,
        send: &Sent,
        receive: &Receive,
        is_ambiguous: bool,
        out: &mut Output<'_, impl Sink>,
    ) {
        let (sent, posted) = if is_ambiguous { (NOWHERE, NOWHERE) } else { (send.from, receive.posted) };
        answer(send, posted, out);
        let bytes = if send.flags & Sent::OPEN != 0 { receive.bytes } else { send.bytes };
        if receive.awaits_size {
            self.sizes.give(receive.order, bytes, receive.posted.ns, out);
        }
        let call = if let State::Completed(call) = receive.state { Some(call) } else { None };
        let completed = call.map(|call| *self.waits.call(call));
        if send.flags & Sent::PAUSED != 0
            || receive.is_paused
            || completed.is_some_and(|call| call.origin.is_paused)
        {
            out.emit(Event::Unmatched(Unmatched::Paused));
        } else if is_ambiguous {
            out.emit(Event::Unmatched(Unmatched::Ambiguous { from: send.from.rank, bytes }));
        } else {
            let message =
                Message { sent, send_call_ns: send.call_ns, posted, completed, tag: send.tag, bytes };
            out.emit(Event::Message(&message));
        }
        if let Some(call) = call {
            self.waits.settle(call, sent, WaitKind::LateSender, bytes, out);
        }
    }

    /// A receive whose request was freed never says what its wildcards took. It is given the first message to
    /// depart that fits it and that no earlier receive took. From one source, MPI's order makes that certain.
    fn place_freed_wildcards(&mut self, progress: Progress, out: &mut Output<'_, impl Sink>) {
        let mut first_sends = FxHashMap::default();
        let mut has_placed = true;
        while std::mem::take(&mut has_placed) {
            for wildcard in Vec::from_iter(self.mailbox.wildcards.keys().copied()) {
                while let Some(order) = self.freed_wildcard(wildcard) {
                    let firsts = first_sends.entry(wildcard).or_insert_with(|| self.first_sends(wildcard));
                    let Some(id) = self.channel_for(order, firsts, progress, out) else { break };
                    let (receive, envelope) =
                        (self.mailbox.take_wildcard(wildcard, order), self.mailbox.channel(id).envelope);
                    self.mailbox.insert(envelope, receive);
                    self.mailbox.list(id);
                    if wildcard.source == ANY_SOURCE && out.roster.ranks() > 2 && !receive.is_paused {
                        out.emit(Event::Unmatched(Unmatched::Guessed));
                    }
                    has_placed = true;
                }
            }
        }
        if progress.is_all_read() {
            // No message came for those that are left.
            self.mailbox.wildcards.clear();
            self.mailbox.list_all();
        }
    }

    /// The order of the first receive with `wildcard`, if its request is freed or will be.
    fn freed_wildcard(&self, wildcard: Envelope) -> Option<u64> {
        let first = self.mailbox.wildcards.get(&wildcard)?.front()?;
        (first.state != State::Posted).then_some(first.order)
    }

    /// The channels that fit `wildcard`, by the departure of their first sends.
    fn first_sends(&self, wildcard: Envelope) -> FirstSends {
        let fitting =
            self.mailbox.channels().filter(|(_, channel)| channel.envelope.wildcards().contains(&wildcard));
        fitting.filter_map(|(id, channel)| Some(Reverse((departure(channel.sends.front()?), id)))).collect()
    }

    /// The channel that the freed receive of `order` took from, unless that cannot be told yet.
    fn channel_for(
        &mut self,
        order: u64,
        firsts: &mut FirstSends,
        progress: Progress,
        out: &mut Output<'_, impl Sink>,
    ) -> Option<ChannelId> {
        loop {
            let &Reverse((departed, id)) = firsts.peek()?;
            self.pair_channel(id, progress, out);
            let channel = self.mailbox.channel(id);
            let first = channel.sends.front();
            if let Some(send) = first.filter(|send| departure(send) == departed) {
                let is_settled = progress.is_all_read()
                    || (departed.0 < progress.read_to_ns && send.flags & Sent::CANCELLING == 0);
                let is_next = channel.receives.front().is_none_or(|other| other.order > order);
                return (is_settled && is_next && !self.mailbox.awaits_wildcard(id, order)).then_some(id);
            }
            firsts.pop();
            firsts.extend(first.map(|send| Reverse((departure(send), id))));
            self.mailbox.list(id);
        }
    }
}

type FirstSends = BinaryHeap<Reverse<((u64, u32), ChannelId)>>;
