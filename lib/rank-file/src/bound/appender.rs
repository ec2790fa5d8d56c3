//! Decides where in the rank file each chunk goes.

use std::io;
use std::ops::Range;

use super::persistent::Persistent;
use super::snapshot::{Snapshot, Unsealed};
use super::tail;
use crate::chunk::{ChunkHeader, FileHeader, PREPARES, RECORDS};
use crate::decode::{self, Scratch};
use crate::definition::Definition;
use crate::encode::Encoder;

/// A smaller bound is taken to be this one, since the tail needs the room.
pub const SMALLEST_BOUND: u64 = 640 << 10;
/// A quarter of the bound is left for the tail, but no less and no more than this.
const TAIL_BYTES: Range<u64> = 512 << 10..32 << 20;
/// Summing pauses the program, so a generation holds no more than a few milliseconds' work.
const MOST_UNSUMMED_BYTES: u64 = 256 << 10;

/// The file that an [`Appender`] fills, and the rank that records into it.
pub trait Destination {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// By the host's clock.
    fn now_ns(&self) -> u64;
    /// What each thread has recorded since its last chunk. One thread may end another's request, so chunks
    /// cannot be summed without a look at these.
    fn unsealed(&self) -> Vec<Unsealed>;
}

pub struct Appender {
    header: FileHeader,
    bound: u64,
    length: u64,
    /// The latest exit in the head.
    last_ns: u64,
    /// The head's persistent requests, which calls in the tail may start.
    persistent: Persistent,
    tail: Option<Tail>,
}

struct Tail {
    start: u64,
    generation: u32,
    /// Where this generation lies in the file.
    extent: Range<u64>,
    snapshot: Snapshot,
    snapshot_bytes: u64,
    unsummed: Vec<(ChunkHeader, Vec<u8>)>,
}

impl Appender {
    /// For a file that already holds `length` bytes, and may grow to `bound`.
    pub fn new(header: FileHeader, length: u64, bound: u64) -> Self {
        let bound = bound.max(SMALLEST_BOUND);
        Self { header, bound, length, last_ns: 0, persistent: Persistent::default(), tail: None }
    }

    /// How long the file is, without any write that failed.
    pub fn length(&self) -> u64 {
        self.length
    }

    fn tail_bytes(&self) -> u64 {
        (self.bound / 4).clamp(TAIL_BYTES.start, TAIL_BYTES.end)
    }

    /// `chunk` is one chunk that was made for this file.
    pub fn append(&mut self, chunk: &[u8], to: &mut impl Destination) -> io::Result<()> {
        let header = ChunkHeader::parse(chunk, self.header.salt()).ok_or(io::ErrorKind::InvalidInput)?;
        let payload = &chunk[ChunkHeader::BYTES..];
        if let Some(mut tail) = self.tail.take() {
            let appended = self.append_to_tail(&mut tail, header, chunk, to);
            self.tail = Some(tail);
            return appended;
        }
        self.write_at(chunk, self.length, to)?;
        self.last_ns = self.last_ns.max(header.last_ns);
        if header.flags & PREPARES != 0 {
            let records = decode::records(&header, payload, &mut Scratch::default());
            self.persistent.take_in(&records.unwrap_or_default());
        }
        if self.length + self.tail_bytes() < self.bound {
            return Ok(());
        }
        // Chunks of records may have waited in memory for the file, and then later ones are still to come.
        let now_ns = if header.kind == RECORDS { 0 } else { to.now_ns() };
        self.end_head(now_ns.max(self.last_ns + 1), to)
    }

    fn write_at(&mut self, bytes: &[u8], offset: u64, to: &mut impl Destination) -> io::Result<()> {
        let end = offset + bytes.len() as u64;
        if end > self.bound {
            return Err(io::Error::other(
                "its call sites and open requests need more than --max-disk allows",
            ));
        }
        to.write_at(bytes, offset)?;
        self.length = self.length.max(end);
        Ok(())
    }

    fn end_head(&mut self, from_ns: u64, to: &mut impl Destination) -> io::Result<()> {
        let marker = Encoder::definition(&self.header, &Definition::Bounded { from_ns })?;
        let snapshot = Snapshot::new(from_ns, self.persistent.clone());
        let first = tail::snapshot_chunk(&self.header, 0, &snapshot)?;
        let start = self.length + marker.len() as u64;
        self.write_at(&[marker.as_slice(), &first].concat(), self.length, to)?;
        let (extent, snapshot_bytes) = (start..self.length, first.len() as u64);
        self.tail =
            Some(Tail { start, generation: 0, extent, snapshot, snapshot_bytes, unsummed: Vec::new() });
        self.persistent = Persistent::default();
        Ok(())
    }

    fn append_to_tail(
        &mut self,
        tail: &mut Tail,
        header: ChunkHeader,
        chunk: &[u8],
        to: &mut impl Destination,
    ) -> io::Result<()> {
        let mut chunk = chunk.to_vec();
        header.seal(tail::salt(&self.header, tail.generation), &mut chunk);
        self.write_at(&chunk, tail.extent.end, to)?;
        tail.extent.end += chunk.len() as u64;
        tail.unsummed.push((header, chunk.split_off(ChunkHeader::BYTES)));

        // A large snapshot is written less often, so that the cost for each call stays the same.
        let due_bytes = (self.tail_bytes() / 16).min(MOST_UNSUMMED_BYTES).max(tail.snapshot_bytes / 2);
        if tail.extent.end - tail.extent.start < tail.snapshot_bytes + due_bytes {
            return Ok(());
        }
        let mut scratch = Scratch::default();
        for (header, payload) in tail.unsummed.drain(..) {
            tail.snapshot.take_in(&header, &payload, &mut scratch);
        }
        tail.snapshot.sum(to.unsealed());
        let next = tail::snapshot_chunk(&self.header, tail.generation + 1, &tail.snapshot)?;
        // The last generation must stay whole until this one is.
        let bytes = next.len() as u64;
        let offset = if tail.start + bytes <= tail.extent.start { tail.start } else { tail.extent.end };
        self.write_at(&next, offset, to)?;
        tail.generation += 1;
        (tail.extent, tail.snapshot_bytes) = (offset..offset + bytes, bytes);
        Ok(())
    }
}
