//! The tracks of a trace: a process for each rank, a thread for each of its threads, and counters.

use rankfold_fold::timeline::{Counter, RankTracks};

use super::blocks::Blocks;
use super::proto::counter_descriptor::Unit;
use super::proto::track_descriptor::Ordering;
use super::proto::{CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TracePacket, TrackDescriptor};

/// Numbers tracks. One number serves as a track's uuid, its process or thread id and its sequence's id.
pub struct Layout {
    /// Real process ids repeat across hosts, so a rank's is this round number plus the rank.
    first_pid: u32,
    /// Workers take the numbers past the ranks' in turn.
    next: u32,
    workers: u32,
}

fn describe(uuid: u32, track: TrackDescriptor, blocks: &mut Blocks) -> u32 {
    let track_descriptor = Some(TrackDescriptor { uuid: Some(uuid.into()), ..track });
    blocks.add(&TracePacket { track_descriptor, ..TracePacket::default() });
    uuid
}

impl Layout {
    pub fn new(ranks: u32, worker: usize, workers: usize) -> Self {
        let first_pid = 10_u32.pow(ranks.ilog10() + 1).max(1000);
        Self { first_pid, next: 2 * first_pid + worker as u32, workers: workers as u32 }
    }

    fn next_number(&mut self) -> u32 {
        self.next += self.workers;
        self.next - self.workers
    }

    pub fn root(&self, blocks: &mut Blocks) {
        let process_ordering = Some(Ordering::Explicit as i32);
        describe(0, TrackDescriptor { process_ordering, ..TrackDescriptor::default() }, blocks);
    }

    pub fn counter(&mut self, counter: &Counter, blocks: &mut Blocks) -> u32 {
        let unit = if counter.is_bytes { Unit::SizeBytes } else { Unit::Count };
        let (name, counter) =
            (Some(counter.name.to_owned()), Some(CounterDescriptor { unit: Some(unit as i32) }));
        describe(self.next_number(), TrackDescriptor { name, counter, ..TrackDescriptor::default() }, blocks)
    }

    pub fn process(&self, RankTracks { rank, host, .. }: &RankTracks, blocks: &mut Blocks) {
        let pid = self.first_pid + rank;
        let name = if host.is_empty() { format!("Rank {rank}") } else { format!("Rank {rank} on {host}") };
        let process = Some(ProcessDescriptor { pid: Some(pid as i32), process_name: Some(name) });
        let sibling_order_rank = Some(*rank as i32);
        describe(pid, TrackDescriptor { process, sibling_order_rank, ..TrackDescriptor::default() }, blocks);
    }

    pub fn thread(&mut self, rank: u32, thread: u32, blocks: &mut Blocks) -> u32 {
        let (pid, number) = (self.first_pid + rank, self.next_number());
        let (tid, name) = match thread {
            0 => (pid, format!("Rank {rank}")),
            _ => (number, format!("Rank {rank} thread {thread}")),
        };
        let thread =
            Some(ThreadDescriptor { pid: Some(pid as i32), tid: Some(tid as i32), thread_name: Some(name) });
        describe(number, TrackDescriptor { thread, ..TrackDescriptor::default() }, blocks)
    }
}
