//! The tracks of a trace: the job's counters, then one process with a thread for each rank's threads.
//!
//! A process for each rank would be truer, but viewers before v57 shuffle processes, and all of them
//! open each one folded. Threads come in the order of their ids, one row each.

use rankfold_fold::Track;
use rankfold_fold::timeline::Counter;

use super::blocks::Blocks;
use super::proto::counter_descriptor::Unit;
use super::proto::{CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TracePacket, TrackDescriptor};

/// The job's process id, and the uuid of its track.
pub const PID: u32 = 1;

/// Numbers tracks. One number serves as a track's uuid and as its sequence's id.
pub struct Layout {
    /// Thread ids are round numbers plus the rank's digits, then the thread's where a rank has several.
    first_tid: u32,
    tids_per_rank: u32,
    /// Workers take numbers in turn.
    next: u32,
    workers: u32,
}

fn describe(uuid: u32, track: TrackDescriptor, blocks: &mut Blocks) -> u32 {
    let track_descriptor = Some(TrackDescriptor { uuid: Some(uuid.into()), ..track });
    blocks.add(&TracePacket { track_descriptor, ..TracePacket::default() });
    uuid
}

/// The first power of ten that is at least `number`.
fn round_up(number: u32) -> u32 {
    number.saturating_sub(1).checked_ilog10().map_or(1, |digits| 10_u32.pow(digits + 1))
}

pub fn track_name(rank: u32, track: Track<'_>) -> String {
    match track {
        Track::Thread(0) => format!("Rank {rank}"),
        Track::Thread(thread) => format!("Rank {rank} thread {thread}"),
        Track::Queue(name) => format!("Rank {rank} {name}"),
    }
}

impl Layout {
    /// `threads` is the most that any rank has.
    pub fn new(ranks: u32, threads: u32, worker: usize, workers: usize) -> Self {
        const MOST_TIDS: u32 = 100_000_000;
        let round_ranks = round_up(ranks).max(1000);
        let tids_per_rank = round_up(threads).min(MOST_TIDS / round_ranks);
        Self {
            first_tid: round_ranks * tids_per_rank,
            tids_per_rank,
            next: PID + 1 + worker as u32,
            workers: workers as u32,
        }
    }

    pub fn next_number(&mut self) -> u32 {
        self.next += self.workers;
        self.next - self.workers
    }

    pub fn process(&self, name: String, blocks: &mut Blocks) {
        let process = Some(ProcessDescriptor { pid: Some(PID as i32), process_name: Some(name) });
        describe(PID, TrackDescriptor { process, ..TrackDescriptor::default() }, blocks);
    }

    /// A track above the ranks. Those of the process would come below them.
    pub fn named(&mut self, name: &str, blocks: &mut Blocks) -> u32 {
        let name = Some(name.to_owned());
        describe(self.next_number(), TrackDescriptor { name, ..TrackDescriptor::default() }, blocks)
    }

    pub fn counter(&mut self, counter: &Counter, blocks: &mut Blocks) -> u32 {
        let unit = if counter.is_bytes { Unit::SizeBytes } else { Unit::Count };
        let track = TrackDescriptor {
            name: Some(counter.name.to_owned()),
            counter: Some(CounterDescriptor { unit: Some(unit as i32), y_axis_share_key: None }),
            ..TrackDescriptor::default()
        };
        describe(self.next_number(), track, blocks)
    }

    pub fn track(&mut self, track: TrackDescriptor, blocks: &mut Blocks) -> u32 {
        describe(self.next_number(), track, blocks)
    }

    /// A track of slices that belongs to the track of `thread`.
    pub fn beneath(&mut self, thread: u32, name: String, blocks: &mut Blocks) -> u32 {
        let (name, parent_uuid) = (Some(name), Some(thread.into()));
        self.track(TrackDescriptor { name, parent_uuid, ..TrackDescriptor::default() }, blocks)
    }

    /// `None` past a hundred million threads in all.
    pub fn tid(&self, rank: u32, thread: u32) -> Option<u32> {
        (thread < self.tids_per_rank).then(|| self.first_tid + rank * self.tids_per_rank + thread)
    }

    /// The track's number, and its thread id.
    pub fn thread(&mut self, rank: u32, thread: u32, name: String, blocks: &mut Blocks) -> (u32, u32) {
        let number = self.next_number();
        let tid = self.tid(rank, thread).unwrap_or(2 * self.first_tid + number);
        let thread =
            ThreadDescriptor { pid: Some(PID as i32), tid: Some(tid as i32), thread_name: Some(name) };
        (
            describe(number, TrackDescriptor { thread: Some(thread), ..TrackDescriptor::default() }, blocks),
            tid,
        )
    }
}
