//! The sends and receives that await each other at one rank, by envelope and in posting order.

use std::collections::VecDeque;

use rankfold_rank_file::ANY_TAG;
use rustc_hash::FxHashMap;

use crate::Place;
use crate::note::Sent;
use crate::pool::Pool;
use crate::waits::CallId;

pub const ANY_SOURCE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Envelope {
    pub context: u64,
    pub source: u32,
    pub tag: i32,
}

impl Envelope {
    #[inline(always)]
    pub fn is_wild(&self) -> bool {
        self.source == ANY_SOURCE || self.tag == ANY_TAG
    }

    /// The wildcards that would take a message with this envelope.
    fn patterns(self) -> [Self; 3] {
        let (source, tag) = (ANY_SOURCE, ANY_TAG);
        [Self { source, ..self }, Self { tag, ..self }, Self { source, tag, ..self }]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It may yet be cancelled, so nothing behind it can be paired.
    Posted,
    /// This call completed it.
    Completed(CallId),
    /// A probe by this call, which leaves the message for the next receive.
    Probed(CallId),
    /// It takes a message, but no call completes it.
    Forgotten,
    /// The record ends before it is known to have taken a message.
    Cut,
}

#[derive(Clone, Copy)]
pub struct Receive {
    /// Counts the rank's receives in posting order.
    pub order: u64,
    pub posted: Place,
    /// Needed only where the send's own count is missing.
    pub bytes: u64,
    pub progress: Progress,
    pub is_hidden: bool,
    /// A wildcard before it never said what it took, so it may pair with another send than the next.
    pub is_unsure: bool,
    /// Its bytes have yet to be counted, and `bytes` is only the size of its buffer.
    pub awaits_size: bool,
}

pub struct Channel {
    pub envelope: Envelope,
    pub sends: VecDeque<Sent>,
    pub receives: VecDeque<Receive>,
    is_listed: bool,
}

impl Channel {
    #[inline(always)]
    pub fn position(&self, order: u64) -> Option<usize> {
        let last = self.receives.len().checked_sub(1)?;
        if self.receives[last].order == order {
            return Some(last);
        }
        self.receives.binary_search_by_key(&order, |receive| receive.order).ok()
    }
}

#[derive(Clone, Copy)]
pub struct ChannelId(u32);

#[derive(Default)]
pub struct Mailbox {
    channels: Pool<Channel>,
    numbers: FxHashMap<Envelope, ChannelId>,
    next_order: u64,
    /// Wildcard receives that have yet to say what they took.
    wildcards: FxHashMap<Envelope, VecDeque<u64>>,
    /// Channels in which something may have become ready to pair.
    listed: Vec<ChannelId>,
}

impl Mailbox {
    #[inline(always)]
    pub fn next_order(&mut self) -> u64 {
        self.next_order += 1;
        self.next_order
    }

    /// The channel of an envelope without wildcards. Its id holds while it is not empty.
    #[inline(always)]
    pub fn find(&mut self, envelope: Envelope) -> ChannelId {
        self.numbers.get(&envelope).copied().unwrap_or_else(|| self.open(envelope))
    }

    #[inline(never)]
    fn open(&mut self, envelope: Envelope) -> ChannelId {
        // A retired channel's queues are empty, and keep their memory.
        let id = ChannelId(self.channels.reuse().unwrap_or_else(|| {
            self.channels.insert(Channel {
                envelope,
                sends: VecDeque::with_capacity(1),
                receives: VecDeque::with_capacity(1),
                is_listed: false,
            })
        }));
        self.channel(id).envelope = envelope;
        self.numbers.insert(envelope, id);
        id
    }

    /// Drops a channel that has just been emptied, unless there are so few that it may as well stay.
    #[inline]
    pub fn retire(&mut self, id: ChannelId) {
        const FEW_CHANNELS: usize = 32;
        const SMALL_QUEUE: usize = 4;
        let Channel { envelope, sends, receives, .. } = &mut self.channels[id.0];
        if self.numbers.len() > FEW_CHANNELS && sends.is_empty() && receives.is_empty() {
            self.numbers.remove(envelope);
            sends.shrink_to(SMALL_QUEUE);
            receives.shrink_to(SMALL_QUEUE);
            self.channels.release(id.0);
        }
    }

    #[inline(always)]
    pub fn channel(&mut self, id: ChannelId) -> &mut Channel {
        &mut self.channels[id.0]
    }

    fn channel_ids(&self) -> Vec<ChannelId> {
        self.numbers.values().copied().collect()
    }

    /// Puts `receive` in its place in posting order.
    #[inline(always)]
    pub fn insert(&mut self, envelope: Envelope, receive: Receive) -> ChannelId {
        let id = self.find(envelope);
        let receives = &mut self.channel(id).receives;
        if receives.back().is_none_or(|last| last.order < receive.order) {
            receives.push_back(receive);
        } else {
            receives.insert(receives.partition_point(|other| other.order < receive.order), receive);
        }
        id
    }

    pub fn post_wildcard(&mut self, pattern: Envelope, order: u64) {
        self.wildcards.entry(pattern).or_default().push_back(order);
    }

    pub fn resolve_wildcard(&mut self, pattern: Envelope, order: u64) {
        if let Some(orders) = self.wildcards.get_mut(&pattern) {
            orders.binary_search(&order).ok().and_then(|position| orders.remove(position));
            if orders.is_empty() {
                self.wildcards.remove(&pattern);
            }
        }
    }

    /// The first unresolved wildcard that could take a message of `envelope`.
    fn first_wildcard(&self, envelope: Envelope) -> Option<u64> {
        envelope.patterns().iter().filter_map(|pattern| self.wildcards.get(pattern)?.front().copied()).min()
    }

    /// Whether the channel's next receive, of `order`, comes after a wildcard that could take its message.
    #[inline(always)]
    pub fn awaits_wildcard(&self, id: ChannelId, order: u64) -> bool {
        !self.wildcards.is_empty()
            && self.first_wildcard(self.channels[id.0].envelope).is_some_and(|first| first < order)
    }

    /// Has the channel looked at when this round's notes are in.
    #[inline(always)]
    pub fn list(&mut self, id: ChannelId) {
        if !std::mem::replace(&mut self.channel(id).is_listed, true) {
            self.listed.push(id);
        }
    }

    pub fn list_all(&mut self) {
        self.channel_ids().into_iter().for_each(|id| self.list(id));
    }

    pub fn take_listed(&mut self) -> Vec<ChannelId> {
        self.listed.iter().for_each(|id| self.channels[id.0].is_listed = false);
        std::mem::take(&mut self.listed)
    }

    /// Gives up on the receives that have not completed.
    pub fn close(&mut self) {
        for id in self.channel_ids() {
            let first_wildcard = self.first_wildcard(self.channels[id.0].envelope).unwrap_or(u64::MAX);
            for receive in &mut self.channel(id).receives {
                receive.is_unsure |= receive.order > first_wildcard;
                if receive.progress == Progress::Posted {
                    receive.progress = Progress::Cut;
                }
            }
        }
        self.wildcards.clear();
        self.list_all();
    }
}
