//! The sends and receives that await each other at one rank, by envelope and in posting order.
//!
//! MPI lets no message overtake another of its envelope, so within a channel the n-th send belongs to the
//! n-th receive. A receive with a wildcard is kept apart until it is known which channel it took from.

use std::collections::VecDeque;

use rankfold_rank_file::ANY_TAG;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::packets::Sent;
use super::waits::CallId;
use crate::model::Point;

pub const ANY_SOURCE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    pub fn wildcards(self) -> [Self; 3] {
        let (source, tag) = (ANY_SOURCE, ANY_TAG);
        [Self { source, ..self }, Self { tag, ..self }, Self { source, tag, ..self }]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// It may yet be cancelled, so nothing behind it can be paired.
    Posted,
    /// It has not ended, but a look ahead has shown that it will not be cancelled.
    Foreseen,
    Completed(CallId),
    /// A probe by this call, which leaves the message for the next receive.
    Probed(CallId),
    /// It takes a message, but no call completes it.
    Freed,
    /// The record ends before it is known to have taken a message.
    Cut,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Receive {
    /// Counts the rank's receives in posting order.
    pub order: u64,
    pub posted: Point,
    /// Needed only where the send's own count is missing.
    pub bytes: u64,
    pub state: State,
    pub is_paused: bool,
    /// Its bytes have yet to be reported, and `bytes` is at most the size of its buffer.
    pub awaits_size: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Channel {
    pub envelope: Envelope,
    pub sends: VecDeque<Sent>,
    pub receives: VecDeque<Receive>,
    is_listed: bool,
}

/// It holds while the channel is not empty.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChannelId(u32);

/// Where the receive of `order` is in `receives`. Most often it is the newest.
#[inline(always)]
pub fn position(receives: &VecDeque<Receive>, order: u64) -> usize {
    match receives.back() {
        Some(last) if last.order == order => receives.len() - 1,
        _ => receives
            .binary_search_by_key(&order, |receive| receive.order)
            .expect("a receive stays until it ends"),
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Mailbox {
    channels: Vec<Channel>,
    ids: FxHashMap<Envelope, ChannelId>,
    /// Channels that are not in use. Their queues are empty, and keep their memory.
    retired: Vec<ChannelId>,
    /// Channels in which something may have become ready to pair.
    listed: Vec<ChannelId>,
    /// Receives with wildcards whose channels are not known yet. No queue is empty.
    pub wildcards: FxHashMap<Envelope, VecDeque<Receive>>,
    /// The order of the first receive with each wildcard whose channel will never be known.
    lost_wildcards: FxHashMap<Envelope, u64>,
    last_order: u64,
    /// How many receives have been taken out for good.
    pub removed: u64,
}

impl Mailbox {
    #[inline(always)]
    pub fn next_order(&mut self) -> u64 {
        self.last_order += 1;
        self.last_order
    }

    /// How many receives it holds.
    pub fn len(&self) -> usize {
        (self.last_order - self.removed) as usize
    }

    /// The channel of an envelope without wildcards.
    #[inline(always)]
    pub fn find(&mut self, envelope: Envelope) -> ChannelId {
        self.ids.get(&envelope).copied().unwrap_or_else(|| self.open(envelope))
    }

    #[inline(never)]
    fn open(&mut self, envelope: Envelope) -> ChannelId {
        let id = self.retired.pop().unwrap_or_else(|| {
            let (sends, receives) = (VecDeque::with_capacity(1), VecDeque::with_capacity(1));
            self.channels.push(Channel { envelope, sends, receives, is_listed: false });
            ChannelId(self.channels.len() as u32 - 1)
        });
        self.channel(id).envelope = envelope;
        self.ids.insert(envelope, id);
        id
    }

    /// Drops a channel that has just been emptied, unless there are so few that it may as well stay.
    #[inline]
    pub fn retire(&mut self, id: ChannelId) {
        const FEW_CHANNELS: usize = 32;
        const SMALL_QUEUE: usize = 4;
        let Channel { envelope, sends, receives, .. } = &mut self.channels[id.0 as usize];
        if self.ids.len() > FEW_CHANNELS && sends.is_empty() && receives.is_empty() {
            self.ids.remove(envelope);
            sends.shrink_to(SMALL_QUEUE);
            receives.shrink_to(SMALL_QUEUE);
            self.retired.push(id);
        }
    }

    #[inline(always)]
    pub fn channel(&mut self, id: ChannelId) -> &mut Channel {
        &mut self.channels[id.0 as usize]
    }

    /// Those in use, in no order.
    pub fn channels(&self) -> impl Iterator<Item = (ChannelId, &Channel)> {
        self.ids.values().map(|&id| (id, &self.channels[id.0 as usize]))
    }

    /// Those in channels.
    pub fn receives(&mut self) -> impl Iterator<Item = &mut Receive> {
        self.channels.iter_mut().flat_map(|channel| &mut channel.receives)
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

    pub fn wildcard(&mut self, wildcard: Envelope, order: u64) -> &mut Receive {
        let receives = self.wildcards.get_mut(&wildcard).expect("a receive stays until it ends");
        let at = position(receives, order);
        &mut receives[at]
    }

    pub fn take_wildcard(&mut self, wildcard: Envelope, order: u64) -> Receive {
        let receives = self.wildcards.get_mut(&wildcard).expect("a receive stays until it ends");
        let receive = receives.remove(position(receives, order)).expect("it was just found");
        if receives.is_empty() {
            self.wildcards.remove(&wildcard);
        }
        receive
    }

    /// Gives up on ever learning what a receive with a wildcard took.
    pub fn lose_wildcard(&mut self, wildcard: Envelope, order: u64) {
        self.take_wildcard(wildcard, order);
        self.removed += 1;
        let first = self.lost_wildcards.entry(wildcard).or_insert(order);
        *first = order.min(*first);
    }

    /// Whether a receive before `order` has a wildcard that may still turn out to have taken from the channel.
    #[inline(always)]
    pub fn awaits_wildcard(&self, id: ChannelId, order: u64) -> bool {
        let is_before =
            |wildcard| self.wildcards.get(wildcard).is_some_and(|receives| receives[0].order < order);
        !self.wildcards.is_empty() && self.channels[id.0 as usize].envelope.wildcards().iter().any(is_before)
    }

    /// Whether a receive before `order` may have taken from the channel, and it will never be known.
    #[inline(always)]
    pub fn is_ambiguous(&self, id: ChannelId, order: u64) -> bool {
        let is_before = |wildcard| self.lost_wildcards.get(wildcard).is_some_and(|&first| first < order);
        !self.lost_wildcards.is_empty()
            && self.channels[id.0 as usize].envelope.wildcards().iter().any(is_before)
    }

    /// Has the channel looked at when this round's packets are in.
    #[inline(always)]
    pub fn list(&mut self, id: ChannelId) {
        if !std::mem::replace(&mut self.channel(id).is_listed, true) {
            self.listed.push(id);
        }
    }

    pub fn list_all(&mut self) {
        Vec::from_iter(self.ids.values().copied()).into_iter().for_each(|id| self.list(id));
    }

    pub fn take_listed(&mut self) -> Vec<ChannelId> {
        self.listed.iter().for_each(|id| self.channels[id.0 as usize].is_listed = false);
        std::mem::take(&mut self.listed)
    }
}
