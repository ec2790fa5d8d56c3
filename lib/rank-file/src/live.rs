//! The live file: a thread's records since its last chunk, and the call that it is inside.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable};

use crate::decode::checked_shape;
use crate::{CHUNK_RECORDS, FileHeader, MAX_TIME_NS, Op, Record, Shape, Tick, TickScale};

/// The one word whose store commits a call, so that a kill finds it either open or recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct LiveState(pub u64);

impl LiveState {
    const OPEN: u64 = 1 << 16;
    const CONTINUES: u64 = 1 << 17;

    /// An empty buffer that will become chunk `sequence`.
    pub const fn empty(sequence: u32, continues: bool) -> Self {
        Self((sequence as u64) << 32 | (continues as u64 * Self::CONTINUES))
    }

    #[inline]
    pub fn records(self) -> usize {
        usize::from(self.0 as u16)
    }

    pub fn sequence(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The first record belongs to a call that began in the chunk before.
    pub fn continues(self) -> bool {
        self.0 & Self::CONTINUES != 0
    }

    #[inline]
    pub fn is_open(self) -> bool {
        self.0 & Self::OPEN != 0
    }

    #[inline]
    #[must_use]
    pub fn opened(self) -> Self {
        Self(self.0 | Self::OPEN)
    }

    #[inline]
    #[must_use]
    pub fn closed(self) -> Self {
        Self(self.0 & !Self::OPEN)
    }

    #[inline]
    #[must_use]
    pub fn with_one_more(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct LiveHeader {
    pub file: FileHeader,
    /// Anchored at the start of this buffer.
    pub scale: TickScale,
    /// The last sign of life, by the host's clock.
    pub alive_ns: u64,

    /// What the open call was asked to do.
    pub open: Shape,
    pub open_enter: Tick,
    pub state: LiveState,

    /// The receiving half of the open call, if that has more than one record.
    pub open_second: Shape,
    /// How many requests the open call waits for, if it is a [`crate::Op::Done`].
    pub awaited_count: u64,
    /// Nonzero if this file is a copy made at intervals, and so may lack the last records.
    pub is_copy: u64,
    /// The handles of the first of those requests; zero for a null request.
    pub awaited: [u64; LiveHeader::AWAITED],
}

impl LiveHeader {
    pub const AWAITED: usize = 1000;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LiveImage {
    pub header: LiveHeader,
    pub records: [Record; CHUNK_RECORDS],
}

/// The call that a thread was inside when its recording ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenCall {
    /// What it was asked to do, wildcards and all: one shape, or a send and a receive.
    /// Waits and tests have [`crate::Op::Done`]. Byte counts are not filled in.
    pub shapes: Vec<Shape>,
    pub enter_ns: u64,
    /// The requests that it waits for, up to [`LiveHeader::AWAITED`].
    pub awaited: Vec<u64>,
}

impl LiveHeader {
    pub(crate) fn open_call(&self) -> Option<OpenCall> {
        let mut shapes = vec![checked_shape(self.open, self.file.version)?];
        if shapes[0].has_more() {
            shapes.push(checked_shape(self.open_second, self.file.version)?);
        }
        let awaited = if self.open.op() == Op::Done { self.awaited_count } else { 0 };
        self.state.is_open().then(|| OpenCall {
            shapes,
            enter_ns: self.scale.ns(self.open_enter).min(MAX_TIME_NS),
            awaited: self
                .awaited
                .iter()
                .copied()
                .take(awaited as usize)
                .filter(|&handle| handle != 0)
                .collect(),
        })
    }
}

/// A consistent copy of a live file, which its rank may be writing.
pub(crate) fn read(path: &Path) -> io::Result<(Box<LiveHeader>, Vec<Record>)> {
    const ATTEMPTS: usize = 100;
    let file = File::open(path)?;
    let read_header = || {
        let mut header = bytemuck::zeroed_box::<LiveHeader>();
        file.read_exact_at(bytemuck::bytes_of_mut(&mut *header), 0).map(|()| header)
    };
    let mut header = read_header()?;
    for _ in 0..ATTEMPTS {
        let mut records = vec![Record::zeroed(); header.state.records().min(CHUNK_RECORDS)];
        file.read_exact_at(bytemuck::cast_slice_mut(&mut records), size_of::<LiveHeader>() as u64)?;
        let after = read_header()?;
        if after.state.sequence() == header.state.sequence() {
            if after.state != header.state {
                header.state = header.state.closed();
            }
            return Ok((header, records));
        }
        header = after;
    }
    // The thread fills buffers faster than they can be read, so its chunks are as good as current.
    header.state = LiveState::empty(header.state.sequence(), header.state.continues());
    Ok((header, Vec::new()))
}

/// The records in today's format. They have no checksum, so `None` if they do not look like records.
pub(crate) fn checked(header: &LiveHeader, mut records: Vec<Record>) -> Option<Vec<Record>> {
    /// More than counters differ between cores.
    const SLACK_NS: u64 = 1_000_000_000;
    let mut now_ns = 0;
    for record in &mut records {
        record.shape = checked_shape(record.shape, header.file.version)?;
        if record.shape.has_more() {
            continue;
        }
        let [enter_ns, leave_ns] = [record.enter, record.leave].map(|tick| header.scale.ns(tick));
        let is_timed = record.enter.min(record.leave) != Tick(0) && enter_ns.max(leave_ns) <= MAX_TIME_NS;
        if !is_timed || enter_ns + SLACK_NS < now_ns || leave_ns + SLACK_NS < enter_ns {
            return None;
        }
        // The runs of a loop that polls at several sites overlap.
        now_ns = if record.shape.op() == Op::Polls { enter_ns } else { leave_ns };
    }
    (header.state.records() <= CHUNK_RECORDS && header.alive_ns <= MAX_TIME_NS).then_some(records)
}
