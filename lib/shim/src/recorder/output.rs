//! What a rank's threads share: the rank file, and the list of their buffers. A thread comes here once
//! for each full buffer, and compresses before it takes the lock.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use rankfold_rank_file::{
    CHUNK_RECORDS, ChunkPlace, Definition, Encoder, End, FileHeader, LiveState, RunId, Unsealed,
};

use super::clock;
use super::encoders::{Waiting, with_chunk};
use super::memory::BufferMemory;
use super::rank_file::RankFile;
use super::view::BufferView;
use crate::fault::{SideEffectGuard, catch_panic, is_planted};
use crate::state::{self, announce_change, is_on, turn_off};
use crate::{allocator, locked, message};

/// Some 20 million events before `MPI_Init`.
const MOST_EARLY_BYTES: usize = 64 << 20;
/// A thread other than the first starts with room for this many records, which make 16 KiB with the header.
const FIRST_CAPACITY: usize = 120;
/// Whole chunks compress best, so this many of the threads that fill their first buffer get room for one.
const MOST_FULL_SIZED: usize = 8;
/// The rest get room for this many records, which keeps a thread under 128 KiB.
const LATER_CAPACITY: usize = 1400;
/// Making a live file takes far longer than starting a thread. So once numbers are given out again, the
/// buffers of the lowest ones wait for their next threads.
const KEPT_NUMBERS: u16 = 32;

static OUTPUT: Mutex<Output> = Mutex::new(Output {
    file: None,
    early: Vec::new(),
    early_bytes: 0,
    slots: Vec::new(),
    stopped: None,
    sealed_records: 0,
    sealing_ticks: 0,
});
/// That of the rank file. It has a lock of its own, so that compressing need not wait for a write.
static HEADER: Mutex<Option<FileHeader>> = Mutex::new(None);
static FILES_ATTACHED: AtomicU32 = AtomicU32::new(0);

/// A thread number.
#[derive(Default)]
struct Slot {
    memory: Option<BufferMemory>,
    chunks: u32,
    /// How many threads have had this number.
    threads: u32,
    /// Which of the rank's files the buffer has been moved beside, counted from one.
    file: u32,
}

pub struct Output {
    /// `None` before MPI is initialised, and after the end.
    file: Option<RankFile>,
    /// Chunks from before there was a file.
    early: Vec<Vec<u8>>,
    early_bytes: usize,
    slots: Vec<Slot>,
    stopped: Option<String>,
    pub sealed_records: u64,
    pub sealing_ticks: u64,
}

/// Stands in until the rank is known.
fn early_header() -> FileHeader {
    FileHeader::new(RunId(0), 0, 1)
}

fn place(state: LiveState, number: u16) -> ChunkPlace {
    ChunkPlace { thread: number, sequence: state.sequence(), continues: state.continues() }
}

fn unsealed(memory: &BufferMemory) -> Unsealed {
    let (view, scale) = (memory.view(), clock::scale());
    let state = view.state();
    Unsealed {
        thread: memory.number,
        sequence: state.sequence(),
        records: view.records(state).to_vec(),
        scale,
    }
}

/// Moves the calling thread's records to the rank file. Returns its empty buffer, which may be a larger one.
pub fn seal(view: BufferView, number: u16) -> BufferView {
    let grown = catch_panic(|| {
        store_and_empty(view, number);
        (view.capacity() == FIRST_CAPACITY).then(|| Output::with(|output| output.grow_buffer(number)))?
    });
    grown.flatten().unwrap_or(view)
}

/// For a thread that ends.
pub fn release(view: BufferView, number: u16) {
    let is_kept =
        number <= KEPT_NUMBERS && Output::with(|output| output.slots[usize::from(number)].threads > 1);
    if !is_kept {
        store_and_empty(view, number);
        Output::with(|output| output.close_buffer(number));
    }
}

fn store_and_empty(view: BufferView, number: u16) {
    let (started, state) = (clock::now(), view.state());
    let records = view.records(state);
    let Some(last) = records.last().filter(|_| is_on()) else { return };
    let _side_effects = SideEffectGuard::without_handlers();
    let header = *locked(&HEADER);
    assert!(!header.is_some_and(|header| is_planted("seal", header.rank)), "a planted fault");
    let header = header.unwrap_or_else(early_header);
    let emptied = LiveState::empty(state.sequence() + 1, last.shape.has_more());
    let stored = with_chunk(&header, place(state, number), records, Waiting::Allowed, |chunk| {
        let mut output = locked(&OUTPUT);
        if is_on() {
            output.append(chunk, header)?;
            output.slots[usize::from(number)].chunks = emptied.sequence();
            view.set_state(if state.is_open() { emptied.opened() } else { emptied });
            output.sealed_records += records.len() as u64;
            output.sealing_ticks += clock::now().0.saturating_sub(started.0);
        }
        Ok(())
    });
    if let Err(error) = stored {
        Output::with(|output| output.stop_writing(&error));
    }
}

pub fn store_measurements(batch: &rankfold_rank_file::measure::Batch) -> bool {
    let Some(header) = locked(&HEADER).filter(|_| is_on()) else { return false };
    let chunk = batch.chunk(&header);
    Output::with(|output| {
        is_on()
            && chunk
                .and_then(|chunk| output.append(&chunk, header))
                .map_err(|error| output.stop_writing(&error))
                .is_ok()
    })
}

impl Output {
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let _side_effects = SideEffectGuard::without_handlers();
        locked(&OUTPUT).reporting_failure(work)
    }

    /// For where the lock may never be given up, as when a crashed thread's handler calls `exit`.
    pub fn try_with<T>(work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let _side_effects = SideEffectGuard::without_handlers();
        OUTPUT.try_lock().ok().map(|mut output| output.reporting_failure(work))
    }

    fn reporting_failure<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.report_failure();
        let result = work(self);
        self.report_failure();
        result
    }

    fn report_failure(&mut self) {
        if let Some(reason) = state::take_unreported_failure() {
            self.report_stop(reason.to_owned());
        }
    }

    pub fn files_attached() -> u32 {
        FILES_ATTACHED.load(Ordering::Acquire)
    }

    fn append(&mut self, chunk: &[u8], made_for: FileHeader) -> io::Result<()> {
        let unsealed = || self.slots.iter().filter_map(|slot| slot.memory.as_ref()).map(unsealed).collect();
        match &mut self.file {
            Some(file) if file.header == made_for => file.append(chunk, &unsealed),
            Some(file) => {
                let mut chunk = chunk.to_vec();
                Encoder::transfer(&mut chunk, &made_for, &file.header);
                file.append(&chunk, &unsealed)
            }
            None if self.early_bytes > MOST_EARLY_BYTES => {
                Err(io::Error::other("over 64 MiB came before MPI_Init"))
            }
            None => {
                self.early_bytes += chunk.len();
                self.early.push(chunk.to_vec());
                Ok(())
            }
        }
    }

    fn append_definition(&mut self, definition: &Definition) -> io::Result<()> {
        let header = self.file.as_ref().map_or_else(early_header, |file| file.header);
        self.append(&Encoder::definition(&header, definition)?, header)
    }

    pub fn define(&mut self, definition: &Definition) {
        if is_on()
            && let Err(error) = self.append_definition(definition)
        {
            self.stop_writing(&error);
        }
    }

    pub fn attach(&mut self, file: RankFile) {
        *locked(&HEADER) = Some(file.header);
        if let Some(earlier) = self.file.replace(file) {
            self.slots.iter_mut().filter_map(|slot| slot.memory.as_mut()).for_each(BufferMemory::leave_file);
            match earlier.into_chunks(&early_header(), MOST_EARLY_BYTES) {
                Ok(chunks) => self.early = chunks,
                Err(error) => self.stop_writing(&error),
            }
        }
        FILES_ATTACHED.fetch_add(1, Ordering::Release);
        let early = std::mem::take(&mut self.early);
        if let Err(error) = early.iter().try_for_each(|chunk| self.append(chunk, early_header())) {
            self.stop_writing(&error);
        } else if let Some(reason) = self.stopped.take() {
            self.report_stop(reason);
        }
        announce_change();
    }

    fn stop_writing(&mut self, error: &io::Error) {
        self.stop(&format!("its trace could not be written: {error}"));
    }

    pub fn stop(&mut self, reason: &str) {
        if is_on() {
            turn_off();
            self.report_stop(reason.to_owned());
        }
    }

    /// Without a file yet, this waits for one: a process that never uses MPI has lost nothing.
    fn report_stop(&mut self, reason: String) {
        if let Some(file) = &mut self.file {
            let _ = file.note_stop(&reason);
            if file.is_first_to_stop() {
                let rank = file.header.rank;
                message::say(&format!("Rank {rank} stopped recording: {reason}. The program goes on."));
            }
        }
        self.stopped = Some(reason);
    }

    /// The buffer of thread `number`, and which of the rank's files it lies beside.
    pub fn open_buffer(&mut self, number: u16) -> Option<(BufferView, u32)> {
        self.slots.resize_with(self.slots.len().max(usize::from(number) + 1), Slot::default);
        let slot = &mut self.slots[usize::from(number)];
        slot.threads = slot.threads.saturating_add(1);
        if slot.memory.is_none() {
            let capacity = if number == 0 { CHUNK_RECORDS } else { FIRST_CAPACITY };
            (slot.memory, slot.file) = (BufferMemory::new(number, slot.chunks, capacity).ok(), 0);
        }
        let opened = slot.memory.as_ref().map(|memory| (memory.view(), slot.file));
        opened.or_else(|| self.stop_for_memory())
    }

    fn stop_for_memory<T>(&mut self) -> Option<T> {
        self.stop(allocator::OUT_OF_MEMORY);
        None
    }

    /// Replaces the calling thread's buffer, which is empty, with a larger one.
    fn grow_buffer(&mut self, number: u16) -> Option<BufferView> {
        let full_sized = self.buffers().filter(|memory| memory.view().capacity() == CHUNK_RECORDS).count();
        let capacity = if full_sized <= MOST_FULL_SIZED { CHUNK_RECORDS } else { LATER_CAPACITY };
        let memory = self.slots[usize::from(number)].memory.as_mut().filter(|_| is_on())?;
        let Ok(larger) = memory.grown(capacity) else { return self.stop_for_memory() };
        // The old memory stays mapped until the thread is sure to get the new view.
        let (in_memory, smaller) =
            (larger.view(), std::mem::ManuallyDrop::new(std::mem::replace(memory, larger)));
        let view = self.move_to_file(number).map_or(in_memory, |(view, _)| view);
        drop(std::mem::ManuallyDrop::into_inner(smaller));
        Some(view)
    }

    /// Gives the calling thread's buffer a live file, and returns what [`Self::open_buffer`] now would.
    /// `None` while the rank has no file.
    pub fn move_to_file(&mut self, number: u16) -> Option<(BufferView, u32)> {
        let (file, slot) = (self.file.as_ref()?, &mut self.slots[usize::from(number)]);
        let memory = slot.memory.as_mut()?;
        let moved = memory.move_to_file(&file.run, &file.header);
        slot.file = Self::files_attached();
        let placed = (memory.view(), slot.file);
        if let Err(error) = moved {
            self.stop_writing(&error);
        }
        Some(placed)
    }

    fn close_buffer(&mut self, number: u16) {
        let Some(memory) = self.slots[usize::from(number)].memory.take_if(|_| is_on()) else { return };
        if let Some(file) = &self.file
            && let Ok(ranks) = file.run.ranks()
        {
            memory.remove_file(&ranks, &file.header);
        }
    }

    pub fn buffers(&self) -> impl Iterator<Item = &BufferMemory> {
        self.slots.iter().filter_map(|slot| slot.memory.as_ref())
    }

    /// Renews the live files. False once there are none to renew.
    pub fn beat(&mut self, is_last: bool) -> bool {
        let Some(file) = &self.file else { return false };
        self.buffers().for_each(BufferMemory::show_life);
        let buffers = self.slots.iter_mut().filter_map(|slot| slot.memory.as_mut());
        let copied = buffers
            .filter(|memory| !memory.is_in_file())
            .try_for_each(|memory| memory.copy_to_file(&file.run, &file.header, is_last));
        if let Err(error) = copied {
            self.stop_writing(&error);
        }
        true
    }

    pub fn finish(&mut self) {
        if self.file.is_some()
            && is_on()
            && let Err(error) = self.seal_all()
        {
            self.stop_writing(&error);
        }
        let is_whole = is_on();
        turn_off();
        self.report_failure();
        if !is_whole {
            self.beat(true);
        }
        let chunks = self.slots.iter().map(|slot| slot.chunks).collect();
        let ended = self.append_definition(&Definition::End(End {
            at_ns: clock::host_ns(),
            finalized: true,
            chunks,
        }));
        if let Some(file) = self.file.take().filter(|_| is_whole && ended.is_ok())
            && let Ok(ranks) = file.run.ranks()
        {
            self.buffers().for_each(|memory| memory.remove_file(&ranks, &file.header));
        }
    }

    /// Copies every thread's records. Their buffers are left as they are, since the threads may go on.
    fn seal_all(&mut self) -> io::Result<()> {
        for number in 0..self.slots.len() {
            let Some(view) = self.slots[number].memory.as_ref().map(BufferMemory::view) else { continue };
            let state = view.state();
            if state.records() > 0 {
                let place = place(state, number as u16);
                let (header, records) = (locked(&HEADER).unwrap_or_else(early_header), view.records(state));
                with_chunk(&header, place, records, Waiting::Forbidden, |chunk| self.append(chunk, header))?;
                self.slots[number].chunks = state.sequence() + 1;
            }
        }
        Ok(())
    }
}
