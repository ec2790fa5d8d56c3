//! What each record of a call does: it posts, starts or completes an operation, and moves bytes.

use rankfold_rank_file::{ANY_TAG, Mode, Op, Peer, Shape};

use crate::collectives::{arrive, holds_all, role_in};
use crate::comms::{Whereabouts, private_context};
use crate::context::Context;
use crate::mailbox::{ANY_SOURCE, Envelope, Progress, Receive};
use crate::note::{Cancelling, Sent};
use crate::rank::{Playing, Rank};
use crate::requests::{Operation, Prepared, Request};
use crate::waits::CallId;
use crate::{CollectiveId, Place};

/// A context that is not the communicator's own, and how often it has been used before.
type Private = Option<(u64, u64)>;

impl Playing {
    #[inline(always)]
    fn entry(&self) -> Place {
        Place { ns: self.span.enter_ns, rank: self.span.rank, thread: self.span.thread }
    }

    /// This call, as one that awaits word of other ends.
    #[inline(always)]
    fn kept(&mut self, cx: &mut Context<'_, '_>) -> CallId {
        *self.kept.get_or_insert_with(|| {
            cx.waits.keep(self.span, self.prelude, self.site, self.region, self.is_hidden)
        })
    }

    /// As [`Self::kept`], for one more receive or probe.
    #[inline(always)]
    fn kept_for_receive(&mut self, cx: &mut Context<'_, '_>) -> CallId {
        let call = self.kept(cx);
        cx.waits.expect_one_more(call);
        call
    }
}

impl Rank<'_> {
    #[inline(always)]
    pub fn apply(&mut self, shape: &Shape, call: &mut Playing, cx: &mut Context<'_, '_>) {
        match (shape.op(), shape.mode()) {
            (Op::Done, _) => {
                self.end_requests(shape, cx, |rank, request, cx| rank.complete(&request, shape, call, cx))
            }
            (Op::Aborted, _) => self.end_requests(shape, cx, |rank, request, cx| rank.abort(&request, cx)),
            (Op::Free, _) => {
                self.requests.prepared.remove(&shape.handle);
                self.end_requests(shape, cx, |rank, request, cx| rank.forget(&request, cx));
            }
            (Op::Cancel, _) => self.cancel(shape.handle, cx),
            (Op::Start, _) => self.start(shape, call, cx),
            (_, Mode::Prepared | Mode::Partitioned) => self.prepare(shape, call),
            (_, Mode::Started) => {
                let request = self.post(shape, None, call, cx);
                self.activate(shape.handle, shape, request, cx);
            }
            (Op::Plain | Op::Polls, _) => call.comm = self.comms.position(shape.comm),
            (Op::Receive | Op::Probe | Op::MatchedProbe, _) => self.receive_now(shape, call, cx),
            _ => {
                let request = self.post(shape, None, call, cx);
                self.complete(&request, shape, call, cx);
            }
        }
    }

    #[inline(always)]
    fn activate(&mut self, handle: u64, shape: &Shape, mut request: Request, cx: &mut Context<'_, '_>) {
        if let Some(observer) = &mut cx.observer {
            request.number = self.requests.last_number.wrapping_add(1);
            self.requests.last_number = request.number;
            observer.started(request.number, shape);
        }
        self.requests.push(handle, request);
    }

    #[inline(always)]
    fn end_requests(
        &mut self,
        record: &Shape,
        cx: &mut Context<'_, '_>,
        mut end: impl FnMut(&mut Self, Request, &mut Context<'_, '_>),
    ) {
        while let Some((request, has_other_half)) = self.requests.pop(record.handle) {
            if let Some(observer) = &mut cx.observer {
                observer.ended(request.number, record);
            }
            end(self, request, cx);
            if !has_other_half {
                break;
            }
        }
    }

    /// Counts bytes at the site and on the communicator that started their transfer.
    #[inline(always)]
    fn move_bytes(&mut self, request: &Request, sent: u64, received: u64, call: &mut Playing) {
        if !request.is_hidden {
            self.sites.sites[request.site as usize].tally.add_bytes(sent, received);
            self.comms.all[request.comm as usize].tally.add_bytes(sent, received);
            call.moved.add_bytes(sent, received);
        }
    }

    #[inline(always)]
    fn blank_request(&self, shape: &Shape, call: &mut Playing) -> Request {
        call.comm = self.comms.position(shape.comm);
        let (site, comm, is_hidden) = (call.site, call.comm, call.is_hidden);
        Request {
            operation: Operation::Local,
            number: 0,
            site,
            comm,
            is_hidden,
            is_cancelling: false,
            is_second_half: false,
            capacity: None,
        }
    }

    #[inline(always)]
    pub fn post(
        &mut self,
        shape: &Shape,
        private: Private,
        call: &mut Playing,
        cx: &mut Context<'_, '_>,
    ) -> Request {
        let mut request = self.blank_request(shape, call);
        let context = private.map_or(self.comms.all[request.comm as usize].context, |(context, _)| context);
        match shape.op() {
            Op::Send | Op::Receive | Op::Probe | Op::MatchedProbe if shape.peer == Peer::NONE => {}
            Op::Send => {
                self.move_bytes(&request, shape.bytes, 0, call);
                request.operation = self.post_send(shape, context, call, cx);
            }
            Op::Receive | Op::Probe | Op::MatchedProbe => {
                request.capacity = (shape.mode() == Mode::Partitioned).then_some(shape.received);
                request.operation = self.post_receive(shape, context, call)
            }
            Op::PairedReceive => {
                request.is_second_half = true;
                if shape.peer != Peer::NONE {
                    request.capacity = Some(shape.received);
                    request.operation = self.post_receive(shape, context, call);
                }
            }
            Op::MatchedReceive => request.operation = Operation::Unpaired,
            Op::Transfer => self.move_bytes(&request, shape.bytes, shape.received, call),
            op if op.is_collective() => {
                self.move_bytes(&request, shape.bytes, shape.received, call);
                request.operation = self.post_collective(shape, private, call, cx);
            }
            _ => {}
        }
        request
    }

    #[inline(always)]
    fn post_send(
        &mut self,
        shape: &Shape,
        context: u64,
        call: &Playing,
        cx: &mut Context<'_, '_>,
    ) -> Operation {
        let is_counted = u64::from(!call.is_hidden && !call.is_open);
        self.sites.sites[call.site as usize].messages_sent += is_counted;
        match self.comms.all[call.comm as usize].group.find(shape.peer) {
            Whereabouts::World(to) if self.is_pairing && !cx.roster.is_missing(to) => {
                let (ticket, tag) = (cx.waits.issue_ticket(), shape.tag);
                let flags =
                    (u32::from(call.is_hidden) * Sent::HIDDEN) | (u32::from(call.is_open) * Sent::OPEN);
                let call_ns = call.span.leave_ns - call.span.enter_ns;
                let sent =
                    Sent { from: call.entry(), call_ns, context, bytes: shape.bytes, to, tag, ticket, flags };
                cx.outbox.post(&cx.roster, to, sent);
                return Operation::Send { ticket, to, tag, context, bytes: shape.bytes };
            }
            Whereabouts::OtherWorld => cx.counts.other_worlds += is_counted,
            _ => cx.counts.unmatched_sends += is_counted,
        }
        Operation::Local
    }

    #[inline(always)]
    fn new_receive(&mut self, call: &Playing, progress: Progress, bytes: u64) -> Receive {
        let (order, posted) = (self.mailbox.next_order(), call.entry());
        Receive {
            order,
            posted,
            bytes,
            progress,
            is_hidden: call.is_hidden,
            is_unsure: false,
            awaits_size: false,
        }
    }

    #[inline(always)]
    fn post_receive(&mut self, shape: &Shape, context: u64, call: &Playing) -> Operation {
        let source = match self.comms.all[call.comm as usize].group.world_rank(shape.peer) {
            _ if !self.is_pairing => return Operation::Stray,
            Some(source) => source,
            None if shape.peer == Peer::ANY => ANY_SOURCE,
            None => return Operation::Stray,
        };
        let envelope = Envelope { context, source, tag: shape.tag };
        let receive = self.new_receive(call, Progress::Posted, 0);
        let Receive { order, posted, .. } = receive;
        if envelope.is_wild() {
            self.mailbox.post_wildcard(envelope, order);
            Operation::Wildcard { pattern: envelope, order, posted }
        } else {
            Operation::Receive {
                channel: self.mailbox.insert(envelope, receive),
                order,
                source,
                tag: shape.tag,
            }
        }
    }

    /// A blocking receive or probe, which knows what it found.
    #[inline(always)]
    fn receive_now(&mut self, shape: &Shape, call: &mut Playing, cx: &mut Context<'_, '_>) {
        let request = self.blank_request(shape, call);
        let is_probe = shape.op() == Op::Probe;
        if shape.op() == Op::Receive {
            self.move_bytes(&request, 0, shape.received, call);
        }
        let comm = &self.comms.all[call.comm as usize];
        match comm.group.world_rank(shape.peer).filter(|_| self.is_pairing) {
            Some(source) => {
                let envelope = Envelope { context: comm.context, source, tag: shape.tag };
                let kept = call.kept_for_receive(cx);
                let progress = if is_probe { Progress::Probed(kept) } else { Progress::Completed(kept) };
                let receive = self.new_receive(call, progress, shape.received);
                let channel = self.mailbox.insert(envelope, receive);
                self.mailbox.list(channel);
            }
            None if is_probe => {}
            None => self.count_stray(&request, shape.peer, cx),
        }
    }

    /// Counts a message from `peer` that cannot be paired.
    fn count_stray(&self, request: &Request, peer: Peer, cx: &mut Context<'_, '_>) {
        match self.comms.all[request.comm as usize].group.find(peer) {
            _ if request.is_hidden || peer == Peer::NONE => {}
            Whereabouts::OtherWorld => cx.counts.other_worlds += 1,
            _ => cx.counts.unmatched_receives += 1,
        }
    }

    fn post_collective(
        &mut self,
        shape: &Shape,
        private: Private,
        call: &Playing,
        cx: &mut Context<'_, '_>,
    ) -> Operation {
        let comm = &mut self.comms.all[call.comm as usize];
        if !self.is_pairing || comm.label.is_none() {
            return Operation::Local;
        }
        let next = |count: &mut u64| std::mem::replace(count, *count + 1);
        let ordinal = private.is_none().then(|| next(&mut comm.collectives));
        let taken =
            role_in(shape, &comm.group, self.number).filter(|_| comm.group.size > 1).and_then(|role| {
                let (context, sequence) =
                    private.unwrap_or_else(|| (comm.context, next(&mut comm.timed_collectives)));
                let collective = CollectiveId { context, sequence };
                let is_released = cx.evidence.is_wanted() && !call.is_open && holds_all(shape, &comm.group);
                let released_ns = if is_released { call.span.leave_ns } else { 0 };
                Some((arrive(collective, call.entry(), released_ns, role, &comm.group, cx)?, collective))
            });
        Operation::Collective { taken, ordinal }
    }

    fn prepare(&mut self, shape: &Shape, call: &mut Playing) {
        call.comm = self.comms.position(shape.comm);
        let comm = &mut self.comms.all[call.comm as usize];
        // Such operations may start in any order, so they pair by the order of their making.
        let made_before = if shape.op().is_collective() {
            Some(&mut comm.prepared_collectives)
        } else {
            let key = (comm.context, shape.peer.0, shape.tag, shape.op() == Op::Send);
            (shape.mode() == Mode::Partitioned).then(|| self.requests.partitioned.entry(key).or_default())
        };
        let private_context =
            made_before.map(|made| private_context(comm.context, std::mem::replace(made, *made + 1)));
        self.requests.prepared.insert(shape.handle, Prepared { shape: *shape, private_context, starts: 0 });
    }

    fn start(&mut self, start: &Shape, call: &mut Playing, cx: &mut Context<'_, '_>) {
        // A library may give the request a new handle as it starts.
        let handle = if start.bytes == 0 { start.handle } else { start.bytes };
        if handle != start.handle
            && let Some(prepared) = self.requests.prepared.remove(&start.handle)
        {
            self.requests.prepared.insert(handle, prepared);
        }
        if let Some(prepared) = self.requests.prepared.get_mut(&handle) {
            let (shape, private) =
                (prepared.shape, prepared.private_context.map(|own| (own, prepared.starts)));
            prepared.starts += 1;
            let request = self.post(&shape, private, call, cx);
            self.activate(handle, &shape, request, cx);
        }
    }

    /// `status` says what a receive took.
    #[inline(always)]
    fn complete(&mut self, request: &Request, status: &Shape, call: &mut Playing, cx: &mut Context<'_, '_>) {
        call.comm = request.comm;
        match request.operation {
            Operation::Local | Operation::Collective { taken: None, .. } => {}
            Operation::Send { ticket, .. } => {
                if request.is_cancelling {
                    self.tell_cancelling(request, Cancelling::FAILED, cx);
                }
                self.complete_ticket(ticket, call.kept(cx), cx);
            }
            Operation::Collective { taken: Some((ticket, collective)), .. } => {
                self.complete_ticket(ticket, call.kept(cx), cx);
                if let Some(observer) = &mut cx.observer {
                    observer.departure(collective, &call.span);
                }
            }
            Operation::Unpaired => self.move_bytes(request, 0, status.received, call),
            Operation::Receive { channel, order, .. } if self.is_pairing => {
                let bytes = request.capacity.unwrap_or(status.received);
                let awaits_size = request.capacity.is_some() && !request.is_hidden;
                if awaits_size {
                    self.unsized_receives.insert(order, (request.site, request.comm, request.number));
                } else {
                    self.move_bytes(request, 0, bytes, call);
                }
                let progress = Progress::Completed(call.kept_for_receive(cx));
                let queue = self.mailbox.channel(channel);
                let position = queue.position(order).expect("a receive stays until it completes");
                let receive = &mut queue.receives[position];
                (receive.progress, receive.bytes, receive.awaits_size) = (progress, bytes, awaits_size);
                self.mailbox.list(channel);
            }
            Operation::Wildcard { pattern, order, posted } if self.is_pairing => {
                self.move_bytes(request, 0, status.received, call);
                // Without a usable status it stays unresolved, and what it may precede stays unsure.
                if status.peer.rank().is_some() && status.tag != ANY_TAG {
                    self.mailbox.resolve_wildcard(pattern, order);
                }
                let source = self.comms.all[request.comm as usize].group.world_rank(status.peer);
                let Some(source) = source.filter(|_| status.tag != ANY_TAG) else {
                    return self.count_stray(request, status.peer, cx);
                };
                let progress = Progress::Completed(call.kept_for_receive(cx));
                let (bytes, is_hidden) = (status.received, request.is_hidden);
                let receive = Receive {
                    order,
                    posted,
                    bytes,
                    progress,
                    is_hidden,
                    is_unsure: false,
                    awaits_size: false,
                };
                let channel = self.mailbox.insert(Envelope { source, tag: status.tag, ..pattern }, receive);
                self.mailbox.list(channel);
            }
            Operation::Receive { .. } | Operation::Wildcard { .. } | Operation::Stray => {
                self.move_bytes(request, 0, request.capacity.unwrap_or(status.received), call);
                self.count_stray(request, status.peer, cx);
            }
        }
    }
}
