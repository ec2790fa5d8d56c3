//! Writes a rank file from calls whose times are already known, as a generator of runs does.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::Zeroable;

use crate::bound::{Appender, Destination, Unsealed};
use crate::encode::ChunkPlace;
use crate::run::{RANKS_DIRECTORY, live_file_name, rank_file_name};
use crate::{
    CHUNK_RECORDS, Definition, Encoder, End, FileHeader, LiveImage, LiveState, OpenCall, RESOLUTION_NS,
    Record, Shape, Tick, TickScale,
};

pub struct RankWriter {
    directory: PathBuf,
    header: FileHeader,
    encoder: Encoder,
    appender: Appender,
    rank: Rank,
}

struct Rank {
    file: File,
    threads: Vec<Buffer>,
    last_ns: u64,
}

impl Destination for Rank {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn now_ns(&self) -> u64 {
        self.last_ns + RESOLUTION_NS
    }

    fn unsealed(&self) -> Vec<Unsealed> {
        let copy = |Buffer { place, records }: &Buffer| Unsealed {
            thread: place.thread,
            sequence: place.sequence,
            records: records.clone(),
            scale: TickScale::NANOSECONDS,
        };
        self.threads.iter().map(copy).collect()
    }
}

#[derive(Default)]
struct Buffer {
    place: ChunkPlace,
    records: Vec<Record>,
}

impl RankWriter {
    /// Starts the file of `header`'s rank in the run directory `run`, which is made if need be.
    pub fn create(run: &Path, header: FileHeader) -> io::Result<Self> {
        Self::with_bound(run, header, u64::MAX)
    }

    /// As [`Self::create`], for a file of at most `bound` bytes.
    pub fn with_bound(run: &Path, header: FileHeader, bound: u64) -> io::Result<Self> {
        let directory = run.join(RANKS_DIRECTORY);
        fs::create_dir_all(&directory)?;
        let mut file = File::create_new(directory.join(rank_file_name(header.rank)))?;
        file.write_all(header.bytes())?;
        let appender = Appender::new(header, header.bytes().len() as u64, bound);
        let rank = Rank { file, threads: Vec::new(), last_ns: 0 };
        Ok(Self { directory, header, encoder: Encoder::new()?, appender, rank })
    }

    pub fn define(&mut self, definition: &Definition) -> io::Result<()> {
        self.appender.append(&Encoder::definition(&self.header, definition)?, &mut self.rank)
    }

    pub fn measure(&mut self, batch: &crate::measure::Batch) -> io::Result<()> {
        self.appender.append(&batch.chunk(&self.header)?, &mut self.rank)
    }

    /// Adds a call. For a run of polls, `bytes` is their count and `received` the nanoseconds inside.
    pub fn call(&mut self, thread: u16, shapes: &[Shape], enter_ns: u64, leave_ns: u64) -> io::Result<()> {
        self.rank.last_ns = self.rank.last_ns.max(leave_ns);
        for (at, &shape) in shapes.iter().enumerate() {
            let shape = if at + 1 < shapes.len() { shape.with_more() } else { shape };
            let records = &mut self.buffer(thread).records;
            records.push(Record { shape, enter: Tick(enter_ns), leave: Tick(leave_ns) });
            if records.len() == CHUNK_RECORDS {
                self.seal(thread.into())?;
            }
        }
        Ok(())
    }

    /// Ends the file as a rank that finalised does.
    pub fn finish(mut self) -> io::Result<()> {
        for thread in 0..self.rank.threads.len() {
            self.seal(thread)?;
        }
        let chunks = self.rank.threads.iter().map(|buffer| buffer.place.sequence).collect();
        self.define(&Definition::End(End { at_ns: self.rank.last_ns, finalized: true, chunks }))
    }

    /// Leaves the files as a kill at `at_ns` does, with these threads inside these calls.
    pub fn kill(mut self, at_ns: u64, open_calls: &[(u16, OpenCall)]) -> io::Result<()> {
        self.buffer(open_calls.iter().map(|(thread, _)| *thread).max().unwrap_or(0));
        for Buffer { place, records } in &self.rank.threads {
            let mut image = bytemuck::zeroed_box::<LiveImage>();
            image.records[..records.len()].copy_from_slice(records);
            let live = &mut image.header;
            (live.file, live.scale, live.alive_ns) = (self.header, TickScale::NANOSECONDS, at_ns);
            live.state =
                LiveState(LiveState::empty(place.sequence, place.continues).0 + records.len() as u64);
            if let Some((_, call)) = open_calls.iter().find(|(thread, _)| *thread == place.thread) {
                live.state = live.state.opened();
                live.open_enter = Tick(call.enter_ns);
                (live.open, live.open_second) = match call.shapes[..] {
                    [send, receive] => (send.with_more(), receive),
                    _ => (call.shapes[0], Shape::zeroed()),
                };
                live.awaited_count = call.awaited.len() as u64;
                live.awaited.iter_mut().zip(&call.awaited).for_each(|(slot, handle)| *slot = *handle);
            }
            let name = live_file_name(self.header.rank, place.thread.into());
            fs::write(self.directory.join(name), bytemuck::bytes_of(&*image))?;
        }
        Ok(())
    }

    fn buffer(&mut self, thread: u16) -> &mut Buffer {
        while self.rank.threads.len() <= usize::from(thread) {
            let place = ChunkPlace { thread: self.rank.threads.len() as u16, ..ChunkPlace::default() };
            self.rank.threads.push(Buffer { place, records: Vec::new() });
        }
        &mut self.rank.threads[usize::from(thread)]
    }

    fn seal(&mut self, thread: usize) -> io::Result<()> {
        let Buffer { place, records } = &self.rank.threads[thread];
        let Some(continues) = records.last().map(|last| last.shape.has_more()) else { return Ok(()) };
        let chunk = self.encoder.records(&self.header, *place, records, &TickScale::NANOSECONDS)?;
        self.appender.append(chunk, &mut self.rank)?;
        let Buffer { place, records } = &mut self.rank.threads[thread];
        (place.sequence, place.continues) = (place.sequence + 1, continues);
        records.clear();
        Ok(())
    }
}
