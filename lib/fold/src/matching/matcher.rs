//! Takes one rank's resolved calls, and starts or ends the search for the other end of each operation.

use rankfold_profile::WaitKind;
use rankfold_rank_file::{ANY_TAG, Peer};
use serde::{Deserialize, Serialize};

use super::collectives::arrive;
use super::mailbox::{ANY_SOURCE, ChannelId, Envelope, Receive, State, position};
use super::packets::{Answer, BrokeOff, Cancelling, Outbox, Output, Sent, Ticket};
use super::pairing::{Pairing, Progress};
use super::waits::CallId;
use crate::model::{
    Action, Call, CallKind, Event, Operation, Point, RankDefinitions, Sink, Stage, Unmatched, WorldPeer,
};
use crate::workers::Roster;

/// Ties an operation that has started to the search for its other end.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
enum Link {
    /// It has no other end, or that is not looked for.
    #[default]
    None,
    Ticket(Ticket),
    /// A receive of this order, in a channel of the mailbox, among its wildcards, or among the foreseen.
    Channel(ChannelId, u64),
    Wildcard(Envelope, u64),
    Foreseen(u64),
    /// A receive whose send cannot be found. It counts as unmatched if it completes.
    Stray,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Matcher {
    pairing: Pairing,
    /// By the slots of active requests.
    links: Vec<Link>,
    /// The rank's record has ended, or has a gap, after which order no longer says what pairs with what.
    has_stopped: bool,
}

/// A sink that matches a rank's calls, and passes them on to `sink` together with what it finds.
pub struct Matching<'a, S> {
    pub matcher: &'a mut Matcher,
    pub roster: &'a Roster,
    pub outbox: &'a mut Outbox,
    pub sink: &'a mut S,
}

impl<S: Sink> Sink for Matching<'_, S> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        let out = &mut Output { rank, roster: self.roster, outbox: self.outbox, sink: self.sink };
        match event {
            Event::Call(call, operations) => self.matcher.take_call(call, operations, out),
            Event::InMpi(_) => out.emit(event),
            Event::Gap { .. } => {
                self.matcher.stop(true, out);
                self.matcher.pairing.sizes.emit(event, out);
            }
            Event::Bounded { .. } => {
                self.matcher.stop(true, out);
                // Its active requests may still end, but the mailbox has given up on them.
                let receives = self
                    .matcher
                    .links
                    .iter_mut()
                    .filter(|link| !matches!(link, Link::None | Link::Ticket(_)));
                receives.for_each(|link| *link = Link::Stray);
                out.emit(event);
            }
            _ => self.matcher.pairing.sizes.emit(event, out),
        }
    }
}

#[inline(always)]
fn entry(call: &Call, rank: &RankDefinitions) -> Point {
    Point { ns: call.enter_ns, rank: rank.number, track: call.origin.track }
}

fn tell_cancelling(operation: &Operation, ticket: Ticket, step: u64, out: &mut Output<'_, impl Sink>) {
    if let (Action::Send, WorldPeer::Rank(to)) = (operation.action, operation.world_peer) {
        let (context, tag, from) = (operation.context, operation.tag, out.rank.number);
        out.send(to, Cancelling { context, from, to, tag, ticket, step });
    }
}

/// Reports a send or receive whose other end is not looked for.
#[cold]
fn report_stray(operation: &Operation, call: &Call, out: &mut Output<'_, impl Sink>) {
    if !operation.origin.is_paused && call.kind != CallKind::Open && operation.peer != Peer::NONE {
        let end = match (operation.world_peer, operation.action) {
            (WorldPeer::OtherWorld, _) => Unmatched::OtherWorld,
            (_, Action::Send) => Unmatched::Send,
            _ => Unmatched::Receive,
        };
        out.unmatched(end, operation.world_peer.rank());
    }
}

impl Matcher {
    #[inline(always)]
    fn take_call(&mut self, call: &Call, operations: &[Operation], out: &mut Output<'_, impl Sink>) {
        let mut kept = None;
        for (place, operation) in operations.iter().enumerate() {
            let slot = operation.matching.slot as usize;
            match operation.stage {
                Stage::Whole
                    if operation.action != Action::Send && operation.action != Action::Collective =>
                {
                    self.receive_at_once(operation, call, &mut kept, out);
                }
                Stage::Whole | Stage::Started => {
                    let link = self.start(operation, call, out);
                    if operation.stage == Stage::Whole {
                        self.complete_ticket(link, operation, call, &mut kept, out);
                    } else if let Some(own) = self.links.get_mut(slot) {
                        *own = link;
                    } else {
                        self.links.resize(slot + 1, link);
                    }
                }
                Stage::Done => match self.links[slot] {
                    link @ (Link::None | Link::Ticket(_)) => {
                        self.complete_ticket(link, operation, call, &mut kept, out)
                    }
                    link => self.complete_receive(link, (place, operation), call, &mut kept, out),
                },
                _ => self.take_unusual(operation, out),
            }
        }
        self.pairing.sizes.emit(Event::Call(call, operations), out);
        if let Some(kept) = kept {
            self.pairing.waits.release(kept, out);
        }
    }

    #[inline(always)]
    fn start(&mut self, operation: &Operation, call: &Call, out: &mut Output<'_, impl Sink>) -> Link {
        if operation.action == Action::Send {
            let is_recorded = |&to: &u32| !self.has_stopped && !out.roster.is_missing(to);
            let Some(to) = operation.world_peer.rank().filter(is_recorded) else {
                report_stray(operation, call, out);
                return Link::None;
            };
            let Operation { context, tag, sent: bytes, .. } = *operation;
            let flags = (u32::from(call.origin.is_paused) * Sent::PAUSED)
                | (u32::from(call.kind == CallKind::Open) * Sent::OPEN);
            let (ticket, call_ns) = (self.pairing.waits.issue_ticket(), call.leave_ns - call.enter_ns);
            out.send(
                to,
                Sent { from: entry(call, out.rank), call_ns, context, bytes, to, tag, ticket, flags },
            );
            Link::Ticket(ticket)
        } else if operation.matching.takes_message {
            self.post_receive(operation, call, out.rank)
        } else if let Some(role) = operation.role.filter(|_| !self.has_stopped) {
            let ticket = role.takes.then(|| self.pairing.waits.issue_ticket());
            arrive(operation, role, ticket.unwrap_or(Ticket::NONE), call, out);
            ticket.map_or(Link::None, Link::Ticket)
        } else {
            Link::None
        }
    }

    #[inline(always)]
    fn new_receive(&mut self, state: State, bytes: u64, call: &Call, rank: &RankDefinitions) -> Receive {
        let (order, posted) = (self.pairing.mailbox.next_order(), entry(call, rank));
        Receive { order, posted, bytes, state, is_paused: call.origin.is_paused, awaits_size: false }
    }

    #[inline(always)]
    fn post_receive(&mut self, operation: &Operation, call: &Call, rank: &RankDefinitions) -> Link {
        let source = match operation.world_peer {
            _ if self.has_stopped => return Link::Stray,
            WorldPeer::Rank(source) => source,
            _ if operation.peer == Peer::ANY => ANY_SOURCE,
            _ => return Link::Stray,
        };
        let envelope = Envelope { context: operation.context, source, tag: operation.tag };
        let receive = self.new_receive(State::Posted, 0, call, rank);
        if envelope.is_wild() {
            self.pairing.mailbox.wildcards.entry(envelope).or_default().push_back(receive);
            Link::Wildcard(envelope, receive.order)
        } else {
            Link::Channel(self.pairing.mailbox.insert(envelope, receive), receive.order)
        }
    }

    /// A blocking receive or probe, which knows what it found.
    #[inline(always)]
    fn receive_at_once(
        &mut self,
        operation: &Operation,
        call: &Call,
        kept: &mut Option<CallId>,
        out: &mut Output<'_, impl Sink>,
    ) {
        let takes_message = operation.matching.takes_message;
        if !takes_message && operation.action != Action::Probe {
            return;
        }
        if let Some(source) = operation.world_peer.rank().filter(|_| !self.has_stopped) {
            let kept = self.pairing.waits.expect(call, kept);
            let state = if takes_message { State::Completed(kept) } else { State::Probed(kept) };
            let receive = self.new_receive(state, operation.received, call, out.rank);
            let mailbox = &mut self.pairing.mailbox;
            let channel =
                mailbox.insert(Envelope { context: operation.context, source, tag: operation.tag }, receive);
            mailbox.list(channel);
        } else if takes_message {
            report_stray(operation, call, out);
        }
    }

    #[inline(always)]
    fn complete_ticket(
        &mut self,
        link: Link,
        operation: &Operation,
        call: &Call,
        kept: &mut Option<CallId>,
        out: &mut Output<'_, impl Sink>,
    ) {
        let Link::Ticket(ticket) = link else { return };
        if operation.matching.is_cancelling {
            tell_cancelling(operation, ticket, Cancelling::FAILED, out);
        }
        let (kind, bytes) = operation
            .role
            .map_or((WaitKind::LateReceiver, operation.sent), |role| (role.kind, operation.received));
        let kept = self.pairing.waits.expect(call, kept);
        self.pairing.waits.complete(ticket, kept, kind, bytes, out);
    }

    /// `place` is that of the operation among those of its call.
    #[inline(always)]
    fn complete_receive(
        &mut self,
        mut link: Link,
        (place, operation): (usize, &Operation),
        call: &Call,
        kept: &mut Option<CallId>,
        out: &mut Output<'_, impl Sink>,
    ) {
        if let Link::Wildcard(wildcard, order) = link {
            link = self.place_wildcard(wildcard, order, operation);
        }
        if let Link::Stray = link {
            return report_stray(operation, call, out);
        }
        let state = State::Completed(self.pairing.waits.expect(call, kept));
        let awaits_size = operation.matching.awaits_size && !operation.origin.is_paused;
        let receive = self.receive(link);
        (receive.state, receive.bytes, receive.awaits_size) = (state, operation.received, awaits_size);
        if awaits_size {
            let order = receive.order;
            self.pairing.sizes.expect(order, operation, Some(place));
        }
        self.notice_end(link);
    }

    /// Moves a receive with a wildcard to the channel that it took from, as `done` tells.
    fn place_wildcard(&mut self, wildcard: Envelope, order: u64, done: &Operation) -> Link {
        let mailbox = &mut self.pairing.mailbox;
        if done.peer.rank().is_none() || done.tag == ANY_TAG {
            mailbox.lose_wildcard(wildcard, order);
            return Link::Stray;
        }
        let receive = mailbox.take_wildcard(wildcard, order);
        let Some(source) = done.world_peer.rank() else {
            mailbox.removed += 1;
            return Link::Stray;
        };
        Link::Channel(mailbox.insert(Envelope { source, tag: done.tag, ..wildcard }, receive), order)
    }

    #[inline(always)]
    fn receive(&mut self, link: Link) -> &mut Receive {
        let Pairing { mailbox, foreseen, .. } = &mut self.pairing;
        match link {
            Link::Channel(id, order) => {
                let receives = &mut mailbox.channel(id).receives;
                let at = position(receives, order);
                &mut receives[at]
            }
            Link::Wildcard(wildcard, order) => mailbox.wildcard(wildcard, order),
            Link::Foreseen(order) => &mut foreseen.get_mut(&order).expect("it stays until it ends").receive,
            _ => unreachable!("only receives that are being matched are asked for"),
        }
    }

    /// Has a receive that has just ended looked at when this round's packets are in.
    #[inline(always)]
    fn notice_end(&mut self, link: Link) {
        match link {
            Link::Channel(id, _) => self.pairing.mailbox.list(id),
            Link::Foreseen(order) => self.pairing.ended.push(order),
            _ => {}
        }
    }

    /// Takes back a receive that took no message.
    fn withdraw(&mut self, link: Link) {
        let mailbox = &mut self.pairing.mailbox;
        match link {
            Link::Channel(id, order) => {
                let receives = &mut mailbox.channel(id).receives;
                receives.remove(position(receives, order));
                mailbox.list(id);
            }
            Link::Wildcard(wildcard, order) => drop(mailbox.take_wildcard(wildcard, order)),
            _ => return,
        }
        mailbox.removed += 1;
    }

    /// A request that is being cancelled, or that ends other than by completing.
    #[inline(never)]
    fn take_unusual(&mut self, operation: &Operation, out: &mut Output<'_, impl Sink>) {
        match (self.links[operation.matching.slot as usize], operation.stage) {
            (Link::None | Link::Stray, _) => {}
            (Link::Ticket(ticket), Stage::Cancelling) => {
                tell_cancelling(operation, ticket, Cancelling::ASKED, out)
            }
            (Link::Ticket(ticket), stage) => {
                if stage == Stage::Aborted {
                    tell_cancelling(operation, ticket, Cancelling::SUCCEEDED, out);
                } else if operation.matching.is_cancelling {
                    tell_cancelling(operation, ticket, Cancelling::FAILED, out);
                }
                self.pairing.waits.drop_ticket(ticket);
            }
            (_, Stage::Cancelling) => {}
            (link, _) if takes_nothing(operation) => self.withdraw(link),
            (link, _) => {
                let receive = self.receive(link);
                (receive.state, receive.awaits_size) = (State::Freed, !receive.is_paused);
                let order = receive.order;
                if !operation.origin.is_paused {
                    self.pairing.sizes.expect(order, operation, None);
                }
                self.notice_end(link);
            }
        }
    }

    /// Whether so many receives have ended without being paired that it is worth a look ahead for what holds
    /// them up. The rank has `active` requests.
    pub fn is_held_up(&self, active: usize) -> bool {
        const FEW_RECEIVES: usize = 256;
        !self.has_stopped && self.pairing.mailbox.len() > active + FEW_RECEIVES
    }

    /// Whether `operation` is an active receive that may hold up those behind it.
    pub fn may_hold_up(&self, operation: &Operation) -> bool {
        matches!(self.links[operation.matching.slot as usize], Link::Channel(..) | Link::Wildcard(..))
    }

    /// Keeps the receive `started` from holding up others, now that it is known how it will `end`, if ever.
    pub fn foresee(&mut self, started: &Operation, end: Option<&Operation>) {
        let slot = started.matching.slot as usize;
        self.links[slot] = match (self.links[slot], end) {
            (link, Some(end)) if takes_nothing(end) => {
                self.withdraw(link);
                Link::None
            }
            (Link::Wildcard(wildcard, order), Some(end)) if end.stage == Stage::Done => {
                self.place_wildcard(wildcard, order, end)
            }
            (Link::Wildcard(wildcard, order), None) => {
                self.pairing.mailbox.lose_wildcard(wildcard, order);
                Link::Stray
            }
            (link, _) => link,
        };
        if let link @ (Link::Channel(_, order) | Link::Wildcard(_, order)) = self.links[slot] {
            let stand_in = self.receive(link);
            let receive = std::mem::replace(stand_in, Receive { state: State::Foreseen, ..*stand_in });
            self.pairing.foresee(receive);
            self.notice_end(link);
            self.links[slot] = Link::Foreseen(order);
        }
    }

    /// Ends a rank that has been read to its end, and still has the `active` operations.
    pub fn finish<'a>(
        &mut self,
        active: impl Iterator<Item = &'a Operation>,
        out: &mut Output<'_, impl Sink>,
    ) {
        if !self.has_stopped && out.rank.outcome.lifetime.finalize_ns.is_some() {
            // A receive that nobody waited for has still taken its message.
            let is_leaked =
                |operation: &&Operation| operation.action == Action::Receive && !operation.matching.is_open;
            for operation in active.filter(is_leaked) {
                self.take_unusual(&Operation { stage: Stage::Freed, ..*operation }, out);
                self.links[operation.matching.slot as usize] = Link::None;
            }
        }
        let file = &out.rank.file;
        self.pairing.is_deaf |= file.stopped.is_some() || !file.damage.is_empty();
        self.stop(false, out);
    }

    /// Gives up on the receives that have not ended. With `has_lost_records`, more may have been posted.
    #[cold]
    fn stop(&mut self, has_lost_records: bool, out: &mut Output<'_, impl Sink>) {
        self.pairing.is_deaf |= has_lost_records;
        if std::mem::replace(&mut self.has_stopped, true) {
            return;
        }
        self.pairing.cut_receives();
        if out.rank.outcome.lifetime.finalize_ns.is_none() || has_lost_records {
            (0..out.outbox.workers())
                .for_each(|worker| out.outbox.send(worker, BrokeOff { rank: out.rank.number }));
        }
    }

    #[inline(always)]
    pub fn take_send(&mut self, send: &Sent) {
        self.pairing.take_send(send);
    }

    pub fn take_cancelling(&mut self, step: &Cancelling, out: &mut Output<'_, impl Sink>) {
        self.pairing.take_cancelling(step, out);
    }

    #[inline(always)]
    pub fn take_answer(&mut self, answer: &Answer, out: &mut Output<'_, impl Sink>) {
        self.pairing.waits.take_answer(answer, out);
    }

    /// Pairs what this round has made ready, or with `looks_at_all` whatever is.
    pub fn pair(&mut self, progress: Progress, looks_at_all: bool, out: &mut Output<'_, impl Sink>) {
        if looks_at_all {
            self.pairing.mailbox.list_all();
        }
        self.pairing.pair(progress, out);
    }

    pub fn oldest_ns(&self) -> Option<u64> {
        self.pairing.oldest_ns()
    }

    /// Whether an active send or receive still lacks its other end, once all have been paired.
    pub fn is_unmet(&self, operation: &Operation, rank: &RankDefinitions) -> bool {
        let is_message = operation.action == Action::Send || operation.matching.takes_message;
        match self.links[operation.matching.slot as usize] {
            // Past the bound nothing is matched, so any message may be the one that is lacking.
            Link::None | Link::Stray if rank.outcome.bounded_ns.is_some() => is_message,
            Link::Ticket(ticket) => operation.action == Action::Send && !self.pairing.waits.was_met(ticket),
            Link::Channel(_, order) | Link::Foreseen(order) => !self.pairing.served.contains(&order),
            Link::Wildcard(..) => true,
            Link::None => false,
            Link::Stray => {
                operation.peer == Peer::ANY
                    || (operation.tag == ANY_TAG && operation.world_peer.rank().is_some())
            }
        }
    }
}

/// Whether a receive that ends as `end` took no message. Programs cancel and free one that they expect none for.
fn takes_nothing(end: &Operation) -> bool {
    end.stage == Stage::Aborted || (end.stage == Stage::Freed && end.matching.is_cancelling)
}
