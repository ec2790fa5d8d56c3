//! One thread's calls, in order. A stream holds about one chunk in memory and no file open.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::chunk::{CONTINUES, ChunkHeader, RECORDS};
use crate::decode::{Scratch, Unpacked};
use crate::polls::{self, BetweenPolls};
use crate::{FORMAT_VERSION, FileHeader, MAX_CALL_RECORDS, OpenCall, Shape};

/// Scratch space that the streams of one worker share.
#[derive(Default)]
pub struct Decompressor {
    scratch: Scratch,
    chunk: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Call(Call<'a>),
    /// Records were lost here, through damage.
    Gap,
}

/// A call that returned, a run of fruitless polls, or a mark. Times are by the host's clock, and
/// never run backwards within a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    /// What it did; never empty. All have the same site and function.
    pub shapes: &'a [Shape],
    pub enter_ns: u64,
    pub leave_ns: u64,
    /// One, or the number of polls.
    pub calls: u64,
    /// From entry to exit, less the time between polls.
    pub inside_ns: u64,
}

impl Call<'_> {
    /// Only for a run of polls.
    #[inline]
    pub fn between_polls(&self) -> BetweenPolls {
        let stored = BetweenPolls::unpacked(self.shapes[0].handle);
        let between_ns = (self.leave_ns - self.enter_ns).saturating_sub(self.inside_ns);
        BetweenPolls { apart_ns: stored.apart_ns.min(between_ns), ..stored }
    }

    /// The part of a run of polls in which the thread did more than poll and spin. It may have slept.
    #[inline]
    pub fn work_ns(&self) -> u64 {
        let between_ns = (self.leave_ns - self.enter_ns).saturating_sub(self.inside_ns);
        polls::work_ns(between_ns, self.between_polls().apart_ns, self.inside_ns, self.calls)
    }
}

/// Where a thread's chunks are, and what their headers say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extent {
    /// Stretches of the file that hold whole chunks, of this thread and perhaps of others.
    pub stretches: VecDeque<Range<u64>>,
    /// The chunks that follow those: the live file's records, or the calls that a tail keeps.
    pub in_memory: VecDeque<Vec<u8>>,
    /// How many chunks the thread is known to have made.
    pub chunks: u32,
}

pub struct ThreadStream {
    /// Numbered from zero, which is the main thread, or failing that the one that initialised MPI.
    pub thread: u32,
    /// Counted calls, going by the chunks' headers: an upper bound if some turn out damaged.
    pub calls: u64,
    /// From the first entry to the last exit. `None` if nothing returned.
    pub span_ns: Option<Range<u64>>,
    pub open_call: Option<OpenCall>,
    pub(crate) extent: Extent,
    path: Arc<Path>,
    file: FileHeader,
    next_sequence: u32,
    unpacked: Unpacked,
    /// The records of the current call, where it has several.
    parts: Vec<Shape>,
    /// The records up to the end of this call belong to one whose start was lost.
    skipping: bool,
    now_ns: u64,
}

impl Clone for ThreadStream {
    /// A stream from the next chunk on: from the start, for one that has not been read.
    fn clone(&self) -> Self {
        Self {
            calls: self.calls,
            span_ns: self.span_ns.clone(),
            open_call: self.open_call.clone(),
            extent: self.extent.clone(),
            next_sequence: self.next_sequence,
            ..Self::new(self.thread, self.path.clone(), self.file)
        }
    }
}

/// The place in a stream just after a call.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Position {
    next_sequence: u32,
    /// How many records of the chunk before that have been read.
    records: usize,
    now_ns: u64,
}

enum Refill {
    Loaded,
    AfterGap,
    End,
}

impl ThreadStream {
    pub(crate) fn new(thread: u32, path: Arc<Path>, file: FileHeader) -> Self {
        Self {
            thread,
            calls: 0,
            span_ns: None,
            open_call: None,
            extent: Extent::default(),
            path,
            file,
            next_sequence: 0,
            unpacked: Unpacked::default(),
            parts: Vec::new(),
            skipping: false,
            now_ns: 0,
        }
    }

    /// Takes in what a chunk's header says of the whole stream.
    pub(crate) fn count(&mut self, header: &ChunkHeader) {
        self.extent.chunks = header.sequence.saturating_add(1);
        self.calls = self.calls.saturating_add(header.calls);
        if header.last_ns > 0 {
            let span = self.span_ns.get_or_insert(header.first_ns..header.last_ns);
            span.end = span.end.max(header.last_ns);
        }
    }

    /// The sentence that tells of a [`Event::Gap`] in this stream.
    pub fn gap_note(&self) -> String {
        format!("{} is damaged: some of its calls are lost.", self.path.display())
    }

    /// Only for a stream that has not been read, or whose last event was a call.
    pub fn position(&self) -> Position {
        Position {
            next_sequence: self.next_sequence,
            records: self.unpacked.records_read(),
            now_ns: self.now_ns,
        }
    }

    /// Moves a stream that has not been read to where another of the same thread was. It unpacks one chunk.
    pub fn seek(&mut self, position: Position, decompressor: &mut Decompressor) {
        let Some(sequence) = position.next_sequence.checked_sub(1) else { return };
        self.next_sequence = sequence;
        self.refill(decompressor);
        while self.unpacked.records_read() < position.records
            && let Some(index) = self.unpacked.next_record()
        {
            if !self.unpacked.shape(index).has_more() {
                self.unpacked.next_times(index);
            }
        }
        (self.skipping, self.now_ns) = (false, position.now_ns);
    }

    #[inline(always)]
    pub fn next_event(&mut self, decompressor: &mut Decompressor) -> Option<Event<'_>> {
        self.parts.clear();
        loop {
            let Some(index) = self.unpacked.next_record() else {
                match self.refill(decompressor) {
                    Refill::Loaded => continue,
                    Refill::AfterGap => return Some(Event::Gap),
                    Refill::End => return None,
                }
            };
            let shape = self.unpacked.shape(index);
            if shape.has_more() || !self.parts.is_empty() {
                self.parts.push(*shape);
                if shape.has_more() {
                    continue;
                }
            }
            let Some(times) = self.unpacked.next_times(index) else {
                self.unpacked.clear();
                self.skipping = true;
                return Some(Event::Gap);
            };
            if std::mem::take(&mut self.skipping) {
                self.parts.clear();
                continue;
            }
            // Each chunk has its own tie to the clock, so two may overlap by a rounding.
            let enter_ns = times.enter_ns.max(self.now_ns);
            self.now_ns = times.leave_ns.max(enter_ns);
            let alone = std::slice::from_ref(self.unpacked.shape(index));
            return Some(Event::Call(Call {
                shapes: if self.parts.is_empty() { alone } else { &self.parts },
                enter_ns,
                leave_ns: self.now_ns,
                calls: times.calls,
                inside_ns: times.inside_ns.min(self.now_ns - enter_ns),
            }));
        }
    }

    #[cold]
    fn refill(&mut self, Decompressor { scratch, chunk }: &mut Decompressor) -> Refill {
        if self.unpacked.is_stuck() {
            self.unpacked.clear();
            self.skipping = true;
            return Refill::AfterGap;
        }
        while let Some((header, version)) = self.fetch(chunk) {
            let payload = &chunk[ChunkHeader::BYTES..];
            if header.sequence < self.next_sequence
                || !header.matches(payload)
                || self.unpacked.load(payload, header.first_ns, version, scratch).is_none()
            {
                continue;
            }
            let follows = header.sequence == self.next_sequence && self.parts.len() < MAX_CALL_RECORDS;
            self.next_sequence = header.sequence.saturating_add(1);
            self.skipping = header.flags & CONTINUES != 0 && (self.skipping || !follows);
            return if follows { Refill::Loaded } else { Refill::AfterGap };
        }
        self.unpacked = Unpacked::default();
        let is_short = self.next_sequence < self.extent.chunks;
        self.next_sequence = self.extent.chunks;
        if is_short { Refill::AfterGap } else { Refill::End }
    }

    /// Reads this thread's next chunk, and tells its version. One that cannot be read is skipped, and so
    /// shows as a gap.
    fn fetch(&mut self, chunk: &mut Vec<u8>) -> Option<(ChunkHeader, u32)> {
        let file = self.extent.stretches.front().and_then(|_| File::open(&self.path).ok());
        while let Some((file, stretch)) = file.as_ref().zip(self.extent.stretches.front_mut()) {
            let at = stretch.start;
            chunk.resize(ChunkHeader::BYTES, 0);
            let header =
                file.read_exact_at(chunk, at).ok().and_then(|()| ChunkHeader::parse(chunk, self.file.salt()));
            stretch.start = header.map_or(stretch.end, |header| at + header.chunk_bytes());
            if stretch.is_empty() {
                self.extent.stretches.pop_front();
            }
            let is_own =
                |header: &ChunkHeader| header.kind == RECORDS && u32::from(header.thread) == self.thread;
            if let Some(header) =
                header.filter(|header| is_own(header) && header.sequence >= self.next_sequence)
            {
                chunk.resize(header.chunk_bytes() as usize, 0);
                if file.read_exact_at(chunk, at).is_ok() {
                    return Some((header, self.file.version));
                }
            }
        }
        *chunk = self.extent.in_memory.pop_front()?;
        Some((ChunkHeader::parse(chunk, self.file.salt())?, FORMAT_VERSION))
    }
}
