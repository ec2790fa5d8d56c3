//! What each persistent request does when it is started.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::record::{Mode, Op, Record, Shape};

/// By handle, the records that prepared requests, each with its time and in that order. A library gives a
/// freed request's handle out again, and threads seal their records in any order, so there may be several.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Persistent(FxHashMap<u64, Vec<(u64, Shape)>>);

impl Persistent {
    /// Learns from one thread's records, whose times are nanoseconds.
    pub fn take_in(&mut self, records: &[Record]) {
        for call in records.split_inclusive(|record| !record.shape.has_more()) {
            let at_ns = call.iter().map(|record| record.leave.0).max().unwrap_or(0);
            call.iter().for_each(|record| self.note(&record.shape, at_ns));
        }
        self.forget_replaced(&BTreeSet::new());
    }

    /// Takes note of `shape`, if it prepares a request or gives one a new handle.
    pub fn note(&mut self, shape: &Shape, at_ns: u64) {
        if !shape.prepares() {
            return;
        }
        let (handle, prepared) = match shape.op() {
            Op::Start => (shape.bytes, self.find(shape.handle, at_ns)),
            _ => (shape.handle, Some(*shape)),
        };
        if let Some(prepared) = prepared {
            let history = self.0.entry(handle).or_default();
            if let Err(place) = history.binary_search_by_key(&at_ns, |(ns, _)| *ns) {
                history.insert(place, (at_ns, prepared));
            }
        }
    }

    fn find(&self, handle: u64, at_ns: u64) -> Option<Shape> {
        self.0.get(&handle)?.iter().rfind(|(ns, _)| *ns <= at_ns).map(|(_, shape)| *shape)
    }

    /// The record of a non-blocking call that does what `start` did, and needs no other to be understood.
    pub fn as_started(&self, start: &Shape, at_ns: u64) -> Option<Shape> {
        let prepared = self.find(start.handle, at_ns)?;
        let op = match (prepared.op(), prepared.mode()) {
            // For both, the size is that of the buffer, since the status is not to be trusted.
            (Op::Receive, Mode::Partitioned) => Op::PairedReceive,
            (op, _) => op,
        };
        let handle = if start.bytes == 0 { start.handle } else { start.bytes };
        let Shape { site, id, flags, .. } = *start;
        Some(Shape { site, id, flags, handle, ..prepared }.doing(op, Mode::Started))
    }

    /// Keeps each handle's latest request, and those that were current at a start in `unsealed_starts`,
    /// which lists handles and times.
    pub fn forget_replaced(&mut self, unsealed_starts: &BTreeSet<(u64, u64)>) {
        for (&handle, history) in self.0.iter_mut().filter(|(_, history)| history.len() > 1) {
            let is_needed = |pair: &&[(u64, Shape)]| {
                pair[0].0 < pair[1].0
                    && unsealed_starts.range((handle, pair[0].0)..(handle, pair[1].0)).next().is_some()
            };
            let needed = history.windows(2).filter(is_needed).map(|pair| pair[0]);
            *history = needed.chain(history.last().copied()).collect();
        }
    }

    pub fn is_valid(&self) -> bool {
        self.0.values().flatten().all(|(_, shape)| shape.is_valid())
    }
}
