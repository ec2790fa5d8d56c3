//! All that is left of the chunks in a tail: totals, and what cannot be summed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::persistent::Persistent;
use super::sum::{self, Calls, Input};
use crate::chunk::{CONTINUES, ChunkHeader, DEFINITION, MEASUREMENTS, RECORDS};
use crate::decode::{self, Scratch};
use crate::definition::Definition;
use crate::limits::{MAX_THREADS, MAX_TIME_NS};
use crate::measure::Lasting;
use crate::record::{CommId, Record};
use crate::tick::{Tick, TickScale};

/// The records in a thread's live buffer.
pub struct Unsealed {
    pub thread: u16,
    /// Of the chunk that they will become.
    pub sequence: u32,
    pub records: Vec<Record>,
    pub scale: TickScale,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub from_ns: u64,
    pub threads: BTreeMap<u16, Thread>,
    pub definitions: Vec<Definition>,
    pub measurements: Lasting,
    /// Some chunk could not be read, or never came.
    pub is_damaged: bool,
    /// The lowest number of a communicator that was defined in the tail.
    first_comm: Option<CommId>,
    persistent: Persistent,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Thread {
    /// Of its first chunk in the tail: the sequence number, and whether it began within a call.
    pub first_sequence: u32,
    pub continues: bool,
    pub next_sequence: u32,
    pub calls: Calls,
}

impl Snapshot {
    pub(super) fn new(from_ns: u64, persistent: Persistent) -> Self {
        Self { from_ns, persistent, ..Self::default() }
    }

    /// Whether one that was read from a file can be summed and shown without a fault.
    pub(super) fn is_valid(&self) -> bool {
        let is_sound =
            |(&number, thread): (&u16, &Thread)| u32::from(number) < MAX_THREADS && thread.calls.is_valid();
        self.from_ns <= MAX_TIME_NS && self.persistent.is_valid() && self.threads.iter().all(is_sound)
    }

    /// Adds the next chunk, whose records then wait for [`Self::sum`].
    pub fn take_in(&mut self, header: &ChunkHeader, payload: &[u8], scratch: &mut Scratch) {
        let taken = match header.kind {
            DEFINITION => serde_json::from_slice(payload).ok().map(|definition| self.define(definition)),
            MEASUREMENTS => self.measurements.take_in(header, payload, self.from_ns),
            RECORDS if u32::from(header.thread) < MAX_THREADS => self.add_records(header, payload, scratch),
            _ => None,
        };
        self.is_damaged |= taken.is_none();
    }

    fn define(&mut self, definition: Definition) {
        match &definition {
            // Only marks use labels, and a tail keeps none that could use a new one.
            Definition::Label { .. } => return,
            Definition::Communicator(comm) => {
                self.first_comm = Some(self.first_comm.map_or(comm.id, |first| first.min(comm.id)));
            }
            Definition::Name { comm: named, .. } => {
                self.definitions.retain(|old| !matches!(old, Definition::Name { comm, .. } if comm == named));
            }
            _ => {}
        }
        self.definitions.push(definition);
    }

    fn add_records(&mut self, header: &ChunkHeader, payload: &[u8], scratch: &mut Scratch) -> Option<()> {
        let thread = self.threads.entry(header.thread).or_insert_with(|| Thread {
            first_sequence: header.sequence,
            continues: header.flags & CONTINUES != 0,
            next_sequence: header.sequence,
            calls: Calls::default(),
        });
        let follows = header.sequence == thread.next_sequence;
        thread.next_sequence = header.sequence.saturating_add(1);
        thread.calls.kept.extend(decode::records(header, payload, scratch)?);
        follows.then_some(())
    }

    /// Moves as many records as can be into the totals.
    pub fn sum(&mut self, unsealed: Vec<Unsealed>) {
        let mut later: BTreeMap<u16, Vec<Record>> = BTreeMap::new();
        for Unsealed { thread, sequence, mut records, scale } in unsealed {
            // The buffer whose chunk was just appended has not been emptied yet.
            if self.threads.get(&thread).is_none_or(|known| sequence >= known.next_sequence) {
                for Record { enter, leave, .. } in &mut records {
                    (*enter, *leave) = (Tick(scale.ns(*enter)), Tick(scale.ns(*leave)));
                }
                later.insert(thread, records);
            }
        }
        let mut threads: Vec<_> = (self.threads.iter_mut())
            .map(|(number, thread)| Input {
                calls: &mut thread.calls,
                unsealed: later.remove(number).unwrap_or_default(),
                continues: thread.continues,
            })
            .collect();
        let mut without_chunks: Vec<_> = later.keys().map(|_| Calls::default()).collect();
        let others = without_chunks.iter_mut().zip(later.into_values());
        threads.extend(others.map(|(calls, unsealed)| Input { calls, unsealed, continues: false }));
        let freed = sum::sum(threads, self.from_ns, &mut self.persistent);
        self.forget_communicators(&freed);
    }

    /// A program may make and free communicators without end. Those that it made in the tail are dropped
    /// once they are freed, and their calls then count only by site.
    fn forget_communicators(&mut self, freed: &BTreeSet<CommId>) {
        let Some(first) = self.first_comm else { return };
        let mut defined = BTreeSet::new();
        self.definitions.retain(|definition| match definition {
            Definition::Communicator(comm) => !freed.contains(&comm.id) && defined.insert(comm.id),
            Definition::Name { comm, .. } => *comm < first || !freed.contains(comm),
            _ => true,
        });
        for thread in self.threads.values_mut() {
            thread
                .calls
                .regroup(|comm| if comm < first || defined.contains(&comm) { comm } else { CommId::NONE });
        }
    }
}
