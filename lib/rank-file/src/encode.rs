//! Turns records and definitions into chunks.

use std::io;

use integer_encoding::VarInt;
use zstd::zstd_safe::{CParameter, ParamSwitch};

use crate::chunk::{CONTINUES, ChunkHeader, DEFINITION, MAX_PAYLOAD, PREPARES, RECORDS};
use crate::polls;
use crate::shape_code::{self, ShapeCode};
use crate::time_code::{TimeCursor, TimeWriter};
use crate::{
    CHUNK_RECORDS, Definition, FileHeader, MAX_TIME_NS, Op, RESOLUTION_NS, Record, Shape, Tick, TickScale,
};

/// The compressed columns of a chunk: shapes, steps and time classes.
pub(crate) const COLUMNS: usize = 3;
/// Stands for "no shape yet" in tables indexed by shape number. Shapes count from 1.
pub(crate) const NO_SHAPE: u16 = 0;
const SLOTS: usize = 4 * CHUNK_RECORDS;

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
    /// For each shape number, the record at which a step last named it.
    named_at: Vec<u16>,
    /// Has room for the most that a chunk can need, but only the pages in use take memory.
    shapes: Vec<u8>,
    shape_bytes: usize,
    steps: Vec<u8>,
    times: TimeWriter,
    compressor: zstd::bulk::Compressor<'static>,
    chunk: Vec<u8>,
}

#[inline(always)]
fn push_varint(column: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        return column.push(value as u8);
    }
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

/// Independent multiplications, where a general hasher would chain them.
#[inline(always)]
fn slot_of(shape: &Shape) -> usize {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (1..).zip(shape.words()).map(|(power, word)| word.wrapping_mul(ODD.wrapping_pow(power)));
    let sum = mixed.fold(0, u64::wrapping_add);
    ((sum ^ sum >> 32).wrapping_mul(ODD) >> (64 - SLOTS.ilog2())) as usize
}

/// Whether the two records have the same [`listed`] shape.
#[inline(always)]
fn same(a: &Record, b: &Record) -> bool {
    let (x, y) = (a.shape.words(), b.shape.words());
    let differs = |word: usize| x[word] ^ y[word];
    differs(0) | differs(1) | differs(2) | differs(5) == 0
        && (differs(3) | differs(4) == 0 || a.shape.op == Op::Polls as u8)
}

impl Encoder {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            slots: vec![NO_SHAPE; SLOTS],
            named_at: Vec::new(),
            shapes: vec![0; CHUNK_RECORDS * shape_code::MOST_BYTES],
            shape_bytes: 0,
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

    /// The length of the chunk of `file` with which `bytes` begin.
    pub fn chunk_length(bytes: &[u8], file: &FileHeader) -> Option<usize> {
        ChunkHeader::parse(bytes, file.salt()).map(|header| header.chunk_bytes() as usize)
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
        let prepares = self.list_shapes(records);
        let header = ChunkHeader {
            kind: RECORDS,
            flags: (u8::from(place.continues) * CONTINUES) | (u8::from(prepares) * PREPARES),
            thread: place.thread,
            sequence: place.sequence,
            ..self.list_times(records, scale)
        };

        self.chunk.clear();
        self.chunk.resize(ChunkHeader::BYTES, 0);
        // Times repeat too little for a search to pay, so their column gets entropy coding alone.
        let columns: [(&[u8], i32); COLUMNS] =
            [(&self.shapes[..self.shape_bytes], 1), (&self.steps, 1), (self.times.classes(), -1000)];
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

    /// Fills the columns of shapes and steps. A step names one record's shape, and counts how many after
    /// it go on as they did when that shape was last named. So a loop costs a comparison a record.
    /// Returns whether some record prepares a request.
    fn list_shapes(&mut self, records: &[Record]) -> bool {
        self.slots.fill(NO_SHAPE);
        self.named_at.clear();
        self.named_at.push(0);
        self.shape_bytes = 0;
        self.steps.clear();
        let (mut at, mut code, mut prepares) = (0, ShapeCode::new(), false);
        while let Some(record) = records.get(at) {
            let shape = listed(record);
            let mut slot = slot_of(&shape);
            let earlier = |number: u16| usize::from(self.named_at[usize::from(number)]);
            while self.slots[slot] != NO_SHAPE && !same(record, &records[earlier(self.slots[slot])]) {
                slot = (slot + 1) % SLOTS;
            }
            let number = self.slots[slot];
            push_varint(&mut self.steps, number.into());
            if number == NO_SHAPE {
                self.slots[slot] = self.named_at.len() as u16;
                self.named_at.push(at as u16);
                let room = self.shapes[self.shape_bytes..].first_chunk_mut().expect("room for every record");
                self.shape_bytes += code.write(&shape, room);
                prepares |= shape.prepares();
            } else {
                let before =
                    usize::from(std::mem::replace(&mut self.named_at[usize::from(number)], at as u16));
                let pairs = records[at + 1..].iter().zip(&records[before + 1..]);
                let repeats = pairs.take_while(|(now, then)| same(now, then)).count();
                push_varint(&mut self.steps, repeats as u64);
                at += repeats;
            }
            at += 1;
        }
        prepares
    }

    /// Fills the columns of times, and returns a header with their span and the count of calls.
    fn list_times(&mut self, records: &[Record], scale: &TickScale) -> ChunkHeader {
        let start = records.iter().find(|record| !record.shape.has_more()).map(|record| record.enter);
        let units = Units::from(start.unwrap_or_default(), scale);
        let first = start.map_or(0, |start| units.at(start));
        let (mut now, mut calls) = (first, 0u64);
        let mut times = self.times.restart();
        let mut rest = records;
        while let [record, later @ ..] = rest {
            if record.shape.has_more() {
                rest = later;
            } else if record.shape.op != Op::Polls as u8 {
                push_span(&mut times, &units, &mut now, record);
                calls = calls.wrapping_add(record.shape.is_counted().into());
                rest = later;
            } else {
                let runs;
                (runs, rest) = rest.split_at(polls::interleaved(rest));
                let mut push_run = |run: Record| {
                    let length = push_span(&mut times, &units, &mut now, &run);
                    times.push(run.shape.bytes);
                    times.push(units.span(run.shape.received).min(length));
                    calls = calls.wrapping_add(if run.shape.is_counted() { run.shape.bytes } else { 0 });
                };
                match runs {
                    [alone] => push_run(*alone),
                    _ => polls::in_turn(runs, scale).for_each(push_run),
                }
            }
        }
        self.times.lengths = times.lengths();
        ChunkHeader {
            calls,
            first_ns: first * RESOLUTION_NS,
            last_ns: now * RESOLUTION_NS,
            ..Default::default()
        }
    }
}

/// Stores the gap from `now` to the call and the call's length, which it returns, and moves `now` on.
#[inline(always)]
fn push_span(times: &mut TimeCursor<'_>, units: &Units, now: &mut u64, record: &Record) -> u64 {
    // Cores' counters may differ a little, and time must not run backwards.
    let enter = units.at(record.enter).max(*now);
    times.push(enter - *now);
    *now = units.at(record.leave).max(enter);
    times.push(*now - enter);
    *now - enter
}

/// Turns ticks from `start` on into stored units of time, with one multiplication.
struct Units {
    start: Tick,
    /// These two are in units, times 2⁵⁶.
    at_start: u128,
    per_tick: u64,
}

impl Units {
    const SHIFT: u32 = 56;

    /// Rounded up, so that a whole number of units stays whole.
    fn from(start: Tick, scale: &TickScale) -> Self {
        let at_start = u128::from(scale.ns(start).min(MAX_TIME_NS)) << Self::SHIFT;
        let per_tick = scale.rate.saturating_mul(1 << (Self::SHIFT - TickScale::SHIFT));
        Self {
            start,
            at_start: at_start.div_ceil(RESOLUTION_NS.into()),
            per_tick: per_tick.div_ceil(RESOLUTION_NS),
        }
    }

    #[inline(always)]
    fn at(&self, tick: Tick) -> u64 {
        let since = u128::from(tick.0.saturating_sub(self.start.0)) * u128::from(self.per_tick);
        (((self.at_start + since) >> Self::SHIFT) as u64).min(MAX_TIME_NS / RESOLUTION_NS)
    }

    fn span(&self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.per_tick)) >> Self::SHIFT) as u64
    }
}
