//! Unpacks one chunk of records, and walks through it without expanding it.

use integer_encoding::VarInt;
use zstd::zstd_safe;

use crate::chunk::ChunkHeader;
use crate::encode::{COLUMNS, NO_SHAPE};
use crate::shape_code::{self, ShapeCode};
use crate::time_code::{PADDING, TimeReader};
use crate::{CHUNK_RECORDS, FORMAT_VERSION, MAX_TIME_NS, Op, RESOLUTION_NS, Record, Shape, Tick, version_1};

/// No column of a sound chunk is longer.
const MAX_COLUMN: usize = CHUNK_RECORDS * shape_code::MOST_BYTES;
/// A million calls a second for ten days: more than any run of polls, and safe to sum.
const MAX_POLLS: u64 = 1 << 40;

const FIRST_USE: u16 = 1 << 15;

#[derive(Clone, Copy, Default)]
pub(crate) struct Times {
    pub enter_ns: u64,
    pub leave_ns: u64,
    pub calls: u64,
    pub inside_ns: u64,
}

/// A chunk, in a form that takes a few bytes a record.
#[derive(Default)]
pub(crate) struct Unpacked {
    /// The first is the latest of the shapes that occur once; the rest are those that come back.
    shapes: Vec<Shape>,
    /// The list of shapes as stored, which is read as each first occurs.
    listed: Vec<u8>,
    listed_read: usize,
    code: Option<Box<ShapeCode>>,
    /// Each record's index into `shapes`, with [`FIRST_USE`] where it must first be read there.
    order: Vec<u16>,
    next_record: usize,
    classes: Vec<u8>,
    low_bits: Vec<u8>,
    times: TimeReader,
    now_ns: u64,
    version: u32,
}

/// What unpacking needs only while it runs.
#[derive(Default)]
pub(crate) struct Scratch {
    context: zstd_safe::DCtx<'static>,
    steps: Vec<u8>,
    named_at: Vec<usize>,
}

/// What a shape in a file of `version` means. `None` if no sound file holds it.
#[inline]
pub(crate) fn checked_shape(stored: Shape, version: u32) -> Option<Shape> {
    if version == 1 { version_1::shape(stored) } else { Some(stored) }.filter(Shape::is_valid)
}

fn take_varint(column: &mut &[u8]) -> Option<u64> {
    let (value, length) = u64::decode_var(column)?;
    *column = &column[length..];
    Some(value)
}

impl Unpacked {
    /// Replaces the contents with those of `payload`. After `None`, nothing is left to read.
    pub fn load(
        &mut self,
        mut payload: &[u8],
        first_ns: u64,
        version: u32,
        scratch: &mut Scratch,
    ) -> Option<()> {
        self.clear();
        let columns: [_; COLUMNS] = [&mut self.listed, &mut scratch.steps, &mut self.classes];
        for column in columns {
            let (frame, rest) =
                payload.split_at_checked(zstd_safe::find_frame_compressed_size(payload).ok()?)?;
            let length = zstd_safe::get_frame_content_size(frame).ok()??;
            column.clear();
            column.reserve_exact(usize::try_from(length).ok().filter(|&length| length <= MAX_COLUMN)?);
            scratch.context.decompress(column, frame).ok()?;
            payload = rest;
        }
        self.low_bits.clear();
        self.low_bits.reserve_exact(payload.len() + PADDING);
        self.low_bits.extend_from_slice(payload);
        self.low_bits.extend_from_slice(&[0; PADDING]);
        (self.times, self.now_ns, self.version) = (TimeReader::default(), first_ns, version);
        let loaded = self.load_order(scratch);
        if loaded.is_none() {
            self.clear();
        }
        loaded
    }

    fn load_order(&mut self, scratch: &mut Scratch) -> Option<()> {
        let (mut steps, mut kept) = (scratch.steps.as_slice(), 0);
        let named_at = &mut scratch.named_at;
        named_at.clear();
        while !steps.is_empty() {
            let at = self.order.len();
            let room = CHUNK_RECORDS.checked_sub(at + 1)?;
            let number = take_varint(&mut steps)?;
            if number == u64::from(NO_SHAPE) {
                self.order.push(FIRST_USE);
                named_at.push(at);
            } else {
                let before = std::mem::replace(named_at.get_mut(number as usize - 1)?, at);
                let repeats = take_varint(&mut steps).filter(|&repeats| repeats <= room as u64)? as usize;
                // The stretch may reach into what it adds itself.
                for earlier in before..=before + repeats {
                    if self.order[earlier] == FIRST_USE {
                        kept += 1;
                        self.order[earlier] |= kept;
                    }
                    self.order.push(self.order[earlier] & !FIRST_USE);
                }
            }
        }
        self.shapes.resize(usize::from(kept) + 1, Shape::new(0, 0));
        (self.listed_read, self.code) = (0, Some(Box::new(ShapeCode::new())));
        Some(())
    }

    pub fn clear(&mut self) {
        self.order.clear();
        self.next_record = 0;
    }

    /// The index of the next record's shape.
    #[inline(always)]
    pub fn next_record(&mut self) -> Option<usize> {
        let index = *self.order.get(self.next_record)?;
        if index & FIRST_USE != 0 {
            self.read_shape(usize::from(index & !FIRST_USE))?;
        }
        self.next_record += 1;
        Some(usize::from(index & !FIRST_USE))
    }

    #[inline(never)]
    fn read_shape(&mut self, index: usize) -> Option<()> {
        let mut rest = &self.listed[self.listed_read..];
        self.shapes[index] = checked_shape(self.code.as_mut()?.read(&mut rest)?, self.version)?;
        self.listed_read = self.listed.len() - rest.len();
        Some(())
    }

    /// Whether [`Self::next_record`] has stopped before the end.
    pub fn is_stuck(&self) -> bool {
        self.next_record < self.order.len()
    }

    pub fn records_read(&self) -> usize {
        self.next_record
    }

    #[inline(always)]
    pub fn shape(&self, index: usize) -> &Shape {
        &self.shapes[index]
    }

    /// The times of the call whose last record was just read, and has the shape at `index`.
    #[inline(always)]
    pub fn next_times(&mut self, index: usize) -> Option<Times> {
        let mut next = || self.times.next(&self.classes, &self.low_bits);
        let ns = |units: u64| units.min(MAX_TIME_NS / RESOLUTION_NS + 1) * RESOLUTION_NS;
        let enter_ns = self.now_ns + ns(next()?);
        let leave_ns = enter_ns + ns(next()?);
        let mut times = Times { enter_ns, leave_ns, calls: 1, inside_ns: leave_ns - enter_ns };
        if self.shapes[index].op == Op::Polls as u8 {
            times.calls = next().filter(|&calls| calls <= MAX_POLLS)?;
            times.inside_ns = ns(next()?).min(times.inside_ns);
        }
        self.now_ns = Some(leave_ns).filter(|&ns| ns <= MAX_TIME_NS)?;
        Some(times)
    }
}

/// All records of a chunk in today's format, with times in nanoseconds. `None` if it is damaged.
pub(crate) fn records(header: &ChunkHeader, payload: &[u8], scratch: &mut Scratch) -> Option<Vec<Record>> {
    let mut unpacked = Unpacked::default();
    unpacked.load(payload, header.first_ns, FORMAT_VERSION, scratch)?;
    let mut records = Vec::with_capacity(unpacked.order.len());
    while let Some(index) = unpacked.next_record() {
        let mut shape = *unpacked.shape(index);
        let times = if shape.has_more() { Times::default() } else { unpacked.next_times(index)? };
        if shape.op() == Op::Polls {
            (shape.bytes, shape.received) = (times.calls, times.inside_ns);
        }
        records.push(Record { shape, enter: Tick(times.enter_ns), leave: Tick(times.leave_ns) });
    }
    (!unpacked.is_stuck()).then_some(records)
}
