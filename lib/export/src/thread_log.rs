//! Sorts events by lane through a nameless file, so that memory holds only one block of each.
//!
//! The fold shows all ranks side by side and names call sites last. Timelines need the names first, and
//! OTF2 takes a file and megabytes of buffer for each thread that is being written.

use std::io;
use std::ops::Range;

use anyhow::Context;
use rankfold_files::{Block, Spill, Target};
use rustc_hash::FxHashMap;

use crate::Task;
use crate::event::{Act, Event, Lane, Sink};
use crate::watch::{Job, watch};

/// The lanes' blocks share this much memory,
const ALL_BLOCKS_BYTES: usize = 32 << 20;
/// within these bounds for one.
const BLOCK_BYTES: Range<usize> = 4 << 10..64 << 10;
/// Of the whole export's work, roughly.
const SHARE_OF_READING: f64 = 0.5;

#[derive(Default)]
struct Blocks {
    written: Vec<Block>,
    last: Vec<u8>,
}

pub struct ThreadLog {
    file: Spill,
    block_bytes: usize,
    /// By rank and thread.
    lanes: Vec<Vec<Blocks>>,
    /// By rank and request, what came to the unsized receives that it did not fill.
    sizes: FxHashMap<(u32, u32), u64>,
    failure: Option<io::Error>,
}

/// Chooses the events to keep.
pub trait Sieve {
    fn keeps(&mut self, lane: Lane, event: &Event) -> bool;

    /// An error ends the export.
    fn check(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

struct Filling<'a, S> {
    spill: ThreadLog,
    sieve: &'a mut S,
    target: &'a Target,
}

impl<S: Sieve> Sink for Filling<'_, S> {
    #[inline]
    fn take(&mut self, lane: Lane, event: &Event, acts: &[Act]) {
        if self.sieve.keeps(lane, event) {
            self.spill.push(lane, event, acts);
        }
    }

    fn size(&mut self, rank: u32, request: u32, capacity: u64, bytes: u64) {
        self.spill.sizes.extend((bytes != capacity).then_some(((rank, request), bytes)));
    }

    fn check(&mut self) -> anyhow::Result<()> {
        self.spill.failure.take().map_or(Ok(()), Err).with_context(|| self.target.cannot_write())?;
        self.sieve.check()
    }
}

impl ThreadLog {
    pub fn fill(task: &Task<'_>, target: &Target, sieve: &mut impl Sieve) -> anyhow::Result<(Self, Job)> {
        let ranks = task.run.ranks as usize;
        let spill = Self {
            file: Spill::new(&target.staging_directory()),
            block_bytes: (ALL_BLOCKS_BYTES / ranks).clamp(BLOCK_BYTES.start, BLOCK_BYTES.end),
            lanes: (0..ranks).map(|_| Vec::new()).collect(),
            sizes: FxHashMap::default(),
            failure: None,
        };
        let mut filling = Filling { spill, sieve, target };
        let job = watch(task, SHARE_OF_READING, &mut filling)?;
        Ok((filling.spill, job))
    }

    fn push(&mut self, lane: Lane, event: &Event, acts: &[Act]) {
        let threads = &mut self.lanes[lane.rank as usize];
        if threads.len() <= lane.thread as usize {
            threads.resize_with(lane.thread as usize + 1, Blocks::default);
        }
        let Blocks { written, last } = &mut threads[lane.thread as usize];
        *last = postcard::to_extend(&(event, acts), std::mem::take(last)).expect("a vector grows");
        // A little short of the size, so that the vector does not double for its last event.
        if last.len() >= self.block_bytes - self.block_bytes / 16 {
            match self.file.append(last) {
                Ok(block) => written.push(block),
                Err(error) => self.failure = Some(error),
            }
            last.clear();
        }
    }

    /// Those that have events, in order.
    pub fn lanes(&self) -> impl Iterator<Item = Lane> {
        (0..).zip(&self.lanes).flat_map(|(rank, threads)| {
            let used = (0..).zip(threads).filter(|(_, blocks)| blocks.written.len() + blocks.last.len() > 0);
            used.map(move |(thread, _)| Lane { rank, thread })
        })
    }

    /// Shows a lane's events in the order in which they came.
    pub fn read(
        &self,
        task: &Task<'_>,
        lane: Lane,
        mut take: impl FnMut(&Event, &[Act]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Some(Blocks { written, last }) = self.lanes[lane.rank as usize].get(lane.thread as usize) else {
            return Ok(());
        };
        let mut acts = Vec::new();
        let mut unpack = |mut bytes: &[u8]| {
            while !bytes.is_empty() {
                let (event, count): (Event, usize);
                ((event, count), bytes) = postcard::take_from_bytes(bytes)?;
                acts.clear();
                for _ in 0..count {
                    let mut act: Act;
                    (act, bytes) = postcard::take_from_bytes(bytes)?;
                    if act.is_unsized {
                        act.received = *self.sizes.get(&(lane.rank, act.request)).unwrap_or(&act.received);
                    }
                    acts.push(act);
                }
                take(&event, &acts)?;
            }
            anyhow::Ok(())
        };
        let mut block = Vec::new();
        for (done, place) in written.iter().enumerate() {
            self.file.read(*place, &mut block)?;
            unpack(&block)?;
            let ranks_done = f64::from(lane.rank) + done as f64 / written.len() as f64;
            (task.progress)(
                SHARE_OF_READING + (1.0 - SHARE_OF_READING) * ranks_done / self.lanes.len() as f64,
            );
        }
        unpack(last)
    }
}
