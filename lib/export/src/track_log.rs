//! Sorts what a timeline will hold by track, through a spill file, so that memory holds one block of each.
//!
//! The fold shows all ranks side by side and names call sites last. Timelines need the names first, and
//! OTF2 takes a file and a large buffer for each track that is being written.

use std::io;
use std::ops::Range;

use rankfold_files::{Block, Spill, Target};
use rankfold_fold::Error;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The tracks' blocks share this much memory,
const ALL_BLOCKS_BYTES: usize = 32 << 20;
/// within these bounds for one.
const BLOCK_BYTES: Range<usize> = 4 << 10..64 << 10;

/// A thread or device queue of a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Track {
    pub rank: u32,
    pub number: u32,
}

/// Something on a track. Times count from the job's first call.
#[derive(Serialize, Deserialize)]
pub struct Entry<T> {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub what: T,
}

impl<T> Entry<T> {
    /// `time` is on the common clock, on which the job's first call is at `zero_ns`.
    pub fn new(zero_ns: u64, time: Range<u64>, what: T) -> Self {
        Self {
            start_ns: time.start.saturating_sub(zero_ns),
            duration_ns: time.end.saturating_sub(time.start),
            what,
        }
    }

    pub fn end_ns(&self) -> u64 {
        self.start_ns + self.duration_ns
    }
}

#[derive(Default)]
struct Blocks {
    /// Each with its number of entries.
    spilled: Vec<(Block, u32)>,
    last: Vec<u8>,
    entries_in_last: u32,
}

/// One worker's log.
pub struct TrackLog<'a> {
    target: &'a Target,
    spill: Spill,
    block_bytes: usize,
    tracks: FxHashMap<Track, Blocks>,
    failure: Option<io::Error>,
}

impl<'a> TrackLog<'a> {
    pub fn new(target: &'a Target, ranks: u32) -> Self {
        let block_bytes = (ALL_BLOCKS_BYTES / ranks as usize).clamp(BLOCK_BYTES.start, BLOCK_BYTES.end);
        let spill = Spill::new(&target.staging_directory());
        Self { target, spill, block_bytes, tracks: FxHashMap::default(), failure: None }
    }

    pub fn push<T: Serialize>(&mut self, track: Track, entry: &Entry<T>) {
        let Blocks { spilled, last, entries_in_last } = self.tracks.entry(track).or_default();
        *last = postcard::to_extend(entry, std::mem::take(last)).expect("a vector grows");
        *entries_in_last += 1;
        // A little short of the size, so that the vector does not double for its last entry.
        if last.len() >= self.block_bytes - self.block_bytes / 16 {
            match self.spill.append(last) {
                Ok(block) => spilled.push((block, *entries_in_last)),
                Err(error) => self.failure = Some(error),
            }
            last.clear();
            *entries_in_last = 0;
        }
    }

    /// Fails if an entry could not be kept.
    pub fn check(&mut self) -> Result<(), Error> {
        self.failure
            .take()
            .map_or(Ok(()), |error| Err(Error::failed(format!("{}: {error}", self.target.cannot_write()))))
    }
}

enum Bytes<'a> {
    Spilled(&'a Spill, Block),
    InMemory(&'a [u8]),
}

/// Consecutive entries of one track.
pub struct Chunk<'a> {
    pub track: Track,
    /// How many entries all chunks before it have.
    pub first_entry: u64,
    bytes: Bytes<'a>,
}

impl<'a> Chunk<'a> {
    /// All chunks of all workers, by track. Those that one worker has of a track stay in order.
    pub fn all(logs: impl Iterator<Item = &'a TrackLog<'a>>) -> Vec<Self> {
        let mut found = Vec::new();
        for log in logs {
            for (&track, Blocks { spilled, last, entries_in_last }) in &log.tracks {
                found.extend(
                    spilled
                        .iter()
                        .map(|&(block, entries)| (track, entries, Bytes::Spilled(&log.spill, block))),
                );
                found.push((track, *entries_in_last, Bytes::InMemory(last)));
            }
        }
        found.sort_by_key(|(track, ..)| *track);
        let mut before = 0;
        let chunk = |(track, entries, bytes)| {
            let first_entry = before;
            before += u64::from(entries);
            Self { track, first_entry, bytes }
        };
        found.into_iter().map(chunk).collect()
    }

    /// Cuts `chunks` into runs of about `entries` each.
    pub fn batches(chunks: &[Self], entries: u64) -> Vec<&[Self]> {
        chunks.chunk_by(|a, b| a.first_entry / entries == b.first_entry / entries).collect()
    }

    pub fn entries<T: DeserializeOwned>(&self) -> anyhow::Result<Vec<Entry<T>>> {
        let (mut block, mut entries) = (Vec::new(), Vec::new());
        let mut bytes = match self.bytes {
            Bytes::Spilled(spill, place) => spill.read(place, &mut block).map(|()| &block[..])?,
            Bytes::InMemory(bytes) => bytes,
        };
        while !bytes.is_empty() {
            let (entry, rest) = postcard::take_from_bytes(bytes)?;
            entries.push(entry);
            bytes = rest;
        }
        Ok(entries)
    }
}
