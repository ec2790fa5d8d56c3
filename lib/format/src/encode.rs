//! Turns records and definitions into chunks.

use std::hash::Hasher;
use std::io;

use integer_encoding::VarInt;
use rustc_hash::FxHasher;
use zstd::zstd_safe::{CParameter, ParamSwitch};

use crate::chunk::{ChunkHeader, DEFINITION, MAX_PAYLOAD, RECORDS};
use crate::time_code::TimeWriter;
use crate::{
    CHUNK_RECORDS, Definition, FileHeader, MAX_TIME_NS, Op, RESOLUTION_NS, Record, Shape, TickScale,
};

/// The compressed columns of a chunk: shapes, steps and time classes.
pub(crate) const COLUMNS: usize = 3;
/// A run of polls stores its count and its time inside as two more times.
pub(crate) const MOST_TIMES_PER_RECORD: usize = 4;
/// Stands for "no shape yet" in tables indexed by shape number. Shapes count from 1.
pub(crate) const NO_SHAPE: u16 = 0;
const SLOTS: usize = 2 * CHUNK_RECORDS;

/// Where a chunk lies in its thread's stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChunkPlace {
    pub thread: u16,
    pub sequence: u32,
    /// The chunk before ended in the middle of a call.
    pub continues: bool,
}

/// Scratch space for making chunks, so that making one allocates nothing.
pub struct Encoder {
    /// Shape numbers, by hash.
    slots: Vec<u16>,
    /// For each shape number, the record that first had it, and the shape that last followed it.
    known: Vec<Known>,
    shapes: Vec<u8>,
    steps: Vec<u8>,
    times: TimeWriter,
    compressor: zstd::bulk::Compressor<'static>,
    chunk: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Known {
    record: u16,
    successor: u16,
}

fn push_varint(column: &mut Vec<u8>, value: u64) {
    let mut bytes = [0; 10];
    let length = value.encode_var(&mut bytes);
    // A copy of fixed length is a store or two; one of variable length is a call.
    column.extend_from_slice(&bytes);
    column.truncate(column.len() - bytes.len() + length);
}

/// The record's shape as chunks list it: without the tallies of a run of polls.
#[inline(always)]
fn listed(record: &Record) -> Shape {
    if record.shape.op == Op::Polls as u8 {
        Shape { bytes: 0, received: 0, ..record.shape }
    } else {
        record.shape
    }
}

#[inline(always)]
fn same(a: &Shape, b: &Shape) -> bool {
    a.words().iter().zip(b.words()).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}

impl Encoder {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            slots: vec![NO_SHAPE; SLOTS],
            known: Vec::new(),
            shapes: Vec::new(),
            steps: Vec::new(),
            times: TimeWriter::default(),
            compressor: zstd::bulk::Compressor::new(1)?,
            chunk: Vec::new(),
        })
    }

    /// The chunk that holds one definition.
    pub fn definition(file: &FileHeader, definition: &Definition) -> io::Result<Vec<u8>> {
        Self::padded_definition(file, definition, 0)
    }

    /// As [`Self::definition`], but of at least `bytes`, so that another can later take its place.
    pub fn padded_definition(
        file: &FileHeader,
        definition: &Definition,
        bytes: usize,
    ) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; ChunkHeader::BYTES];
        serde_json::to_writer(&mut chunk, definition)?;
        chunk.resize(chunk.len().max(bytes), b' ');
        if chunk.len() > MAX_PAYLOAD {
            return Err(io::Error::other("a definition is too large to store"));
        }
        ChunkHeader { kind: DEFINITION, ..Default::default() }.seal(file.salt(), &mut chunk);
        Ok(chunk)
    }

    /// Moves a chunk that was made for the file `from` to the file `to`.
    pub fn transfer(chunk: &mut [u8], from: &FileHeader, to: &FileHeader) {
        if let Some(header) = ChunkHeader::parse(chunk, from.salt()) {
            header.seal(to.salt(), chunk);
        }
    }

    /// The chunk that holds `records`, of which there are at most [`CHUNK_RECORDS`].
    pub fn records(
        &mut self,
        file: &FileHeader,
        place: ChunkPlace,
        records: &[Record],
        scale: &TickScale,
    ) -> io::Result<&[u8]> {
        assert!(records.len() <= CHUNK_RECORDS);
        self.list_shapes(records);
        let header = ChunkHeader {
            kind: RECORDS,
            continues: place.continues.into(),
            thread: place.thread,
            sequence: place.sequence,
            ..self.list_times(records, scale)
        };

        self.chunk.clear();
        self.chunk.resize(ChunkHeader::BYTES, 0);
        // Times repeat too little for a search to pay, so their column gets entropy coding alone.
        let columns: [(&[u8], i32); COLUMNS] =
            [(&self.shapes, 1), (&self.steps, 1), (self.times.classes(), -1000)];
        for (column, level) in columns {
            self.compressor.set_parameter(CParameter::CompressionLevel(level))?;
            self.compressor.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
            self.chunk.reserve(zstd::zstd_safe::compress_bound(column.len()));
            let mut end = io::Cursor::new(&mut self.chunk);
            end.set_position(end.get_ref().len() as u64);
            self.compressor.compress_to_buffer(column, &mut end)?;
        }
        self.chunk.extend_from_slice(self.times.low_bits());
        header.seal(file.salt(), &mut self.chunk);
        Ok(&self.chunk)
    }

    /// Fills the columns of shapes and steps. A shape is expected to be followed as it was last time,
    /// so a loop costs a comparison a record and no bytes.
    fn list_shapes(&mut self, records: &[Record]) {
        self.slots.fill(NO_SHAPE);
        self.known.clear();
        self.known.push(Known::default());
        self.shapes.clear();
        self.steps.clear();
        let (mut previous, mut expected_run) = (NO_SHAPE, 0);
        let mut last_listed = Shape::new(0, 0);
        for (at, record) in records.iter().enumerate() {
            let shape = listed(record);
            let is = |known: &[Known], number: u16| {
                same(&shape, &listed(&records[usize::from(known[usize::from(number)].record)]))
            };
            let expected = self.known[usize::from(previous)].successor;
            if expected != NO_SHAPE && is(&self.known, expected) {
                (previous, expected_run) = (expected, expected_run + 1);
                continue;
            }

            let mut hasher = FxHasher::default();
            shape.words().into_iter().for_each(|word| hasher.write_u64(word));
            let mut slot = hasher.finish() as usize % SLOTS;
            while self.slots[slot] != NO_SHAPE && !is(&self.known, self.slots[slot]) {
                slot = (slot + 1) % SLOTS;
            }
            push_varint(&mut self.steps, expected_run);
            push_varint(&mut self.steps, self.slots[slot].into());
            if self.slots[slot] == NO_SHAPE {
                self.slots[slot] = self.known.len() as u16;
                self.known.push(Known { record: at as u16, successor: NO_SHAPE });
                for field in shape.fields_after(&last_listed) {
                    push_varint(&mut self.shapes, field);
                }
                last_listed = shape;
            }
            self.known[usize::from(previous)].successor = self.slots[slot];
            (previous, expected_run) = (self.slots[slot], 0);
        }
        push_varint(&mut self.steps, expected_run);
    }

    /// Fills the columns of times, and returns a header with their span and the count of calls.
    fn list_times(&mut self, records: &[Record], scale: &TickScale) -> ChunkHeader {
        let units = |tick| scale.ns(tick).min(MAX_TIME_NS) / RESOLUTION_NS;
        let mut ends = records.iter().filter(|record| !record.shape.has_more()).peekable();
        let first = ends.peek().map_or(0, |record| units(record.enter));
        let (mut now, mut calls) = (first, 0u64);
        let mut times = std::mem::take(&mut self.times);
        times.reset(CHUNK_RECORDS * MOST_TIMES_PER_RECORD);
        for Record { shape, enter, leave } in ends {
            // Cores' counters may differ a little, and time must not run backwards.
            let enter = units(*enter).max(now);
            times.push(enter - now);
            now = units(*leave).max(enter);
            times.push(now - enter);
            let mut count = 1;
            if shape.op == Op::Polls as u8 {
                count = shape.bytes;
                times.push(count);
                times.push(
                    (scale.span_ns(shape.received as i64).max(0) as u64 / RESOLUTION_NS).min(now - enter),
                );
            }
            calls = calls.wrapping_add(if shape.is_counted() { count } else { 0 });
        }
        self.times = times;
        ChunkHeader {
            calls,
            first_ns: first * RESOLUTION_NS,
            last_ns: now * RESOLUTION_NS,
            ..Default::default()
        }
    }
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

impl Shape {
    pub(crate) const FIELDS: usize = 9;

    /// The numbers that a chunk stores for this shape. Addresses are told from the shape before.
    fn fields_after(&self, before: &Self) -> [u64; Self::FIELDS] {
        [
            zigzag(self.site.wrapping_sub(before.site) as i64),
            self.function.into(),
            u64::from(self.op) << 8 | u64::from(self.flags),
            self.comm.0.into(),
            zigzag(self.peer.0.into()),
            zigzag(self.tag.into()),
            self.bytes,
            self.received,
            zigzag(self.handle.wrapping_sub(before.handle) as i64),
        ]
    }

    pub(crate) fn from_fields_after(fields: [u64; Self::FIELDS], before: &Self) -> Self {
        let [site, function, kind, comm, peer, tag, bytes, received, handle] = fields;
        Self {
            site: before.site.wrapping_add_signed(unzigzag(site)),
            function: function as u16,
            op: (kind >> 8) as u8,
            flags: kind as u8,
            comm: crate::CommId(comm as u32),
            peer: crate::Peer(unzigzag(peer) as i32),
            tag: unzigzag(tag) as i32,
            bytes,
            received,
            handle: before.handle.wrapping_add_signed(unzigzag(handle)),
        }
    }
}
