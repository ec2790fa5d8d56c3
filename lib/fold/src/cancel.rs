//! Requests that end other than by completing: cancelled, failed or freed.

use crate::context::Context;
use crate::mailbox::Progress;
use crate::note::Cancelling;
use crate::rank::Rank;
use crate::requests::{Operation, Request};

impl Rank<'_> {
    /// Has the receiver hold back a send that may come to nothing.
    pub fn cancel(&mut self, handle: u64, cx: &mut Context<'_, '_>) {
        if let Some(request) = self.requests.first(handle) {
            request.is_cancelling = true;
            let request = *request;
            self.tell_cancelling(&request, Cancelling::ASKED, cx);
        }
    }

    pub fn tell_cancelling(&self, request: &Request, step: u64, cx: &mut Context<'_, '_>) {
        if let Operation::Send { ticket, to, tag, context, .. } = request.operation {
            cx.outbox.post(&cx.roster, to, Cancelling { context, from: self.number, to, tag, ticket, step });
        }
    }

    /// Takes back a request that moved no message.
    pub fn abort(&mut self, request: &Request, cx: &mut Context<'_, '_>) {
        match request.operation {
            Operation::Send { ticket, bytes, .. } => {
                self.tell_cancelling(request, Cancelling::SUCCEEDED, cx);
                cx.waits.drop_ticket(ticket);
                if !request.is_hidden {
                    let site = &mut self.sites.sites[request.site as usize];
                    site.messages_sent -= 1;
                    for tally in [&mut site.tally, &mut self.comms.all[request.comm as usize].tally] {
                        tally.bytes_sent = tally.bytes_sent.saturating_sub(bytes);
                    }
                }
            }
            Operation::Receive { channel, order, .. } if self.is_pairing => {
                let queue = self.mailbox.channel(channel);
                queue.position(order).and_then(|position| queue.receives.remove(position));
                self.mailbox.list(channel);
            }
            Operation::Wildcard { pattern, order, .. } => self.mailbox.resolve_wildcard(pattern, order),
            _ => self.forget(request, cx),
        }
    }

    /// Lets a request go on with no completion to come.
    pub fn forget(&mut self, request: &Request, cx: &mut Context<'_, '_>) {
        match request.operation {
            // Programs cancel and free a receive that they expect no message for.
            Operation::Receive { .. } | Operation::Wildcard { .. }
                if request.is_cancelling && self.is_pairing =>
            {
                self.abort(request, cx);
            }
            Operation::Send { ticket, .. } | Operation::Collective { taken: Some((ticket, _)), .. } => {
                if request.is_cancelling {
                    self.tell_cancelling(request, Cancelling::FAILED, cx);
                }
                cx.waits.drop_ticket(ticket);
            }
            Operation::Receive { channel, order, .. } if self.is_pairing => {
                let queue = self.mailbox.channel(channel);
                if let Some(position) = queue.position(order) {
                    let receive = &mut queue.receives[position];
                    (receive.progress, receive.awaits_size) = (Progress::Forgotten, !request.is_hidden);
                    let origin = (request.site, request.comm, request.number);
                    self.unsized_receives.extend((!request.is_hidden).then_some((order, origin)));
                }
                self.mailbox.list(channel);
            }
            _ => {}
        }
    }
}
