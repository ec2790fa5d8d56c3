//! A queue of samples in a mapped file. Any thread's signal handler adds to it, and one thread takes.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::batch::Batch;
use super::kinds::{Measurement, Sample};
use crate::FileHeader;

/// The words before the queue: the file's header, then these.
const HEAD: usize = 4;
const TAIL: usize = 5;
const DROPPED: usize = 6;
const FRONT: usize = 8;
const CAPACITY: u64 = 1 << 17;

/// Positions count words from the start of the run. An entry is a mark and a measurement's words. The mark
/// is stored last and holds its own position, so it tells a whole entry from a torn or an older one.
#[derive(Clone, Copy)]
pub struct Ring<'a>(&'a [AtomicU64; Ring::WORDS]);

fn mark(position: u64, words: usize) -> u64 {
    1 << 63 | position << 16 | words as u64
}

impl<'a> Ring<'a> {
    pub const WORDS: usize = FRONT + CAPACITY as usize;

    /// `memory` starts as the file's header and zeros.
    pub fn new(memory: &'a [AtomicU64; Ring::WORDS]) -> Self {
        Self(memory)
    }

    fn at(self, position: u64) -> &'a AtomicU64 {
        &self.0[FRONT + (position % CAPACITY) as usize]
    }

    /// Takes no lock and allocates nothing. If there is no room, the sample counts as dropped.
    pub fn push(self, sample: Sample<'_>) {
        let (front, frames) = Measurement::Sample(sample).words();
        let words = front.len() + frames.len();
        let reserved = self.0[HEAD].fetch_update(Relaxed, Relaxed, |head| {
            Some(head + 1 + words as u64).filter(|&end| end <= self.0[TAIL].load(Acquire) + CAPACITY)
        });
        match reserved {
            Ok(start) => {
                (start + 1..)
                    .zip(front.iter().chain(frames))
                    .for_each(|(at, &word)| self.at(at).store(word, Relaxed));
                self.at(start).store(mark(start, words), Release);
            }
            Err(_) => _ = self.0[DROPPED].fetch_add(1, Relaxed),
        }
    }

    /// Whether enough has gathered for a chunk.
    pub fn is_due(self) -> bool {
        self.0[HEAD].load(Relaxed).saturating_sub(self.0[TAIL].load(Relaxed)) >= CAPACITY / 8
    }

    pub fn dropped(self) -> u64 {
        self.0[DROPPED].load(Relaxed)
    }

    /// Copies the entry at `position` into `words`, if it is whole.
    fn read(self, position: u64, words: &mut Vec<u64>) -> Option<u64> {
        let found = self.at(position).load(Acquire);
        let length = usize::from(found as u16);
        (found == mark(position, length)).then(|| {
            words.clear();
            words.extend((position + 1..).take(length).map(|at| self.at(at).load(Relaxed)));
            position + 1 + length as u64
        })
    }

    /// The samples up to the first that is still being written. They stay until [`Self::release`].
    pub fn peek(self) -> Batch {
        let (mut batch, mut words) = (Batch::default(), Vec::new());
        batch.ring_position = self.0[TAIL].load(Relaxed);
        while let Some(next) = self.read(batch.ring_position, &mut words) {
            Measurement::from_words(&words).inspect(|sample| batch.push(sample));
            batch.ring_position = next;
        }
        batch
    }

    /// Frees the room of a batch that is now in the rank file.
    pub fn release(self, batch: &Batch) {
        self.0[TAIL].store(batch.ring_position, Release);
    }
}

/// The samples from `position` on in the file of a rank that died or still runs. `None` if it is damaged.
pub(super) fn salvage(path: &Path, file: &FileHeader, position: u64) -> Option<Batch> {
    let is_sized = |found: std::fs::Metadata| found.is_file() && found.len() == 8 * Ring::WORDS as u64;
    let bytes = path.metadata().is_ok_and(is_sized).then(|| std::fs::read(path).ok())??;
    let word = |bytes: &[u8; 8]| AtomicU64::new(u64::from_le_bytes(*bytes));
    let memory: Vec<_> = bytes.as_chunks().0.iter().map(word).collect();
    let ring = Ring(memory.as_slice().try_into().ok().filter(|_| bytes.starts_with(file.bytes()))?);
    let head = Some(ring.0[HEAD].load(Relaxed)).filter(|head| head >> 47 == 0)?;
    let (mut batch, mut words) = (Batch::default(), Vec::new());
    let mut position = position.max(head.saturating_sub(CAPACITY));
    while position < head {
        let next = ring.read(position, &mut words);
        if let Some(sample @ Measurement::Sample(_)) = next.and(Measurement::from_words(&words)) {
            batch.push(&sample);
        }
        position = next.unwrap_or(position + 1);
    }
    Some(batch)
}
