//! What a rank's threads share: the rank file, and the list of their buffers. A thread comes here once
//! for each full buffer, and compresses before it takes the lock.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::Mutex;

use rankfold_rank_file::{
    ChunkPlace, Definition, Encoder, End, FileHeader, LiveState, MAX_THREADS, Record, RunId,
};

use super::buffer::Image;
use super::c_allocator::with_own_allocator;
use super::lane::Lane;
use super::rank_file::RankFile;
use super::{announce_change, clock, cost, is_on, turn_off};
use crate::fault::{Unnoticed, is_planted, shielded};
use crate::{locked, message};

/// Some 20 million events before `MPI_Init`.
const MOST_EARLY_BYTES: usize = 64 << 20;
/// The numbers of ended threads are given out again only past this, so most programs get a track a thread.
const FRESH_NUMBERS: usize = 256;

static OUTPUT: Mutex<Output> =
    Mutex::new(Output { file: None, early: Vec::new(), early_bytes: 0, slots: Vec::new(), stopped: None });
/// One is enough unless two threads fill their buffers at the same moment. None is ever dropped, since
/// zstd would give our memory to `free`.
static ENCODERS: Mutex<Vec<ManuallyDrop<Encoder>>> = Mutex::new(Vec::new());

/// A thread number.
#[derive(Default)]
struct Slot {
    lane: Option<Lane>,
    chunks: u32,
}

pub struct Output {
    /// `None` before MPI is initialised, and after the end.
    file: Option<RankFile>,
    /// Chunks from before there was a file.
    early: Vec<Vec<u8>>,
    early_bytes: usize,
    slots: Vec<Slot>,
    stopped: Option<String>,
}

/// Stands in until the rank is known.
fn early_header() -> FileHeader {
    FileHeader::new(RunId(0), 0, 1)
}

static HEADER: std::sync::OnceLock<FileHeader> = std::sync::OnceLock::new();

fn with_chunk(
    records: &[Record],
    place: ChunkPlace,
    store: impl FnOnce(&[u8], FileHeader) -> io::Result<()>,
) -> io::Result<()> {
    let pooled = locked(&ENCODERS).pop();
    let mut encoder = pooled.map_or_else(|| with_own_allocator(Encoder::new).map(ManuallyDrop::new), Ok)?;
    let header = HEADER.get().copied().unwrap_or_else(early_header);
    let scale = clock::scale();
    let stored = store(with_own_allocator(|| encoder.records(&header, place, records, &scale))?, header);
    locked(&ENCODERS).push(encoder);
    stored
}

fn place(state: LiveState, lane: u16) -> ChunkPlace {
    ChunkPlace { thread: lane, sequence: state.sequence(), continues: state.continues() }
}

/// Moves the calling thread's records to the rank file, and empties its buffer.
#[cold]
#[inline(never)]
pub fn seal(image: Image, lane: u16) {
    shielded(|| store_and_empty(image, lane));
}

fn store_and_empty(image: Image, lane: u16) {
    let (started, state) = (clock::now(), image.state());
    let records = image.records(state);
    let Some(last) = records.last().filter(|_| is_on()) else { return };
    assert!(!HEADER.get().is_some_and(|header| is_planted("seal", header.rank)), "a planted fault");
    let emptied = LiveState::empty(state.sequence() + 1, last.shape.has_more());
    let stored = with_chunk(records, place(state, lane), |chunk, header| {
        Output::with(|output| {
            if is_on() {
                output.append(chunk, header)?;
                output.slots[usize::from(lane)].chunks = emptied.sequence();
                image.set_state(if state.is_open() { emptied.opened() } else { emptied });
            }
            Ok(())
        })
    });
    if let Err(error) = stored {
        Output::with(|output| output.stop_writing(&error));
    }
    cost::count_seal(state.records(), started);
}

pub fn store_measurements(batch: &rankfold_rank_file::measure::Batch) -> bool {
    let Some(&header) = HEADER.get().filter(|_| is_on()) else { return false };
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
        let _unnoticed = Unnoticed::begin();
        work(&mut locked(&OUTPUT))
    }

    /// For where this very thread may hold the lock, as in a signal handler that calls `exit`.
    pub fn try_with<T>(work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let _unnoticed = Unnoticed::begin();
        OUTPUT.try_lock().ok().map(|mut output| work(&mut output))
    }

    fn append(&mut self, chunk: &[u8], made_for: FileHeader) -> io::Result<()> {
        match &mut self.file {
            Some(file) if file.header == made_for => file.append(chunk),
            Some(file) => {
                let mut chunk = chunk.to_vec();
                Encoder::transfer(&mut chunk, &made_for, &file.header);
                file.append(&chunk)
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
        HEADER.get_or_init(|| file.header);
        self.file = Some(file);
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

    /// Number 0 is kept for the thread that `may_be_first`.
    pub fn open_lane(&mut self, may_be_first: bool) -> Option<(Image, u16)> {
        if self.slots.is_empty() {
            self.slots.push(Slot::default());
        }
        let is_free = |number: &usize| self.slots[*number].lane.is_none();
        let reusable = (1..self.slots.len()).filter(|_| self.slots.len() >= FRESH_NUMBERS);
        let number =
            may_be_first.then_some(0).into_iter().chain(reusable).find(is_free).unwrap_or(self.slots.len());
        if number >= MAX_THREADS as usize {
            self.stop(&format!("it has more than {MAX_THREADS} recording threads at one time"));
            return None;
        }
        self.slots.resize_with(self.slots.len().max(number + 1), Slot::default);
        let lane = Lane::new(number as u16, self.slots[number].chunks);
        let lane = lane.inspect_err(|error| self.stop(&format!("a thread got no buffer: {error}"))).ok()?;
        Some((self.slots[number].lane.insert(lane).image(), number as u16))
    }

    /// Gives the calling thread's lane a live file, and returns its image. `None` while the rank has no file.
    pub fn move_to_file(&mut self, lane: u16) -> Option<Image> {
        let (file, lane) = (self.file.as_ref()?, self.slots[usize::from(lane)].lane.as_mut()?);
        let moved = lane.move_to_file(&file.run, &file.header);
        let image = lane.image();
        if let Err(error) = moved {
            self.stop_writing(&error);
        }
        Some(image)
    }

    /// For a thread that has sealed its buffer and ends.
    pub fn close_lane(&mut self, lane: u16) {
        let Some(lane) = self.slots[usize::from(lane)].lane.take_if(|_| is_on()) else { return };
        if let Some(file) = &self.file
            && let Ok(ranks) = file.run.ranks()
        {
            lane.remove_file(&ranks, &file.header);
        }
    }

    pub fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.slots.iter().filter_map(|slot| slot.lane.as_ref())
    }

    /// Renews the live files. False once there are none to renew.
    pub fn beat(&mut self, is_last: bool) -> bool {
        let Some(file) = &self.file else { return false };
        self.lanes().for_each(Lane::show_life);
        let lanes = self.slots.iter_mut().filter_map(|slot| slot.lane.as_mut());
        let copied = lanes
            .filter(|lane| !lane.is_in_file())
            .try_for_each(|lane| lane.copy_to_file(&file.run, &file.header, is_last));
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
            self.lanes().for_each(|lane| lane.remove_file(&ranks, &file.header));
        }
    }

    /// Copies every thread's records. Their buffers are left as they are, since the threads may go on.
    fn seal_all(&mut self) -> io::Result<()> {
        for number in 0..self.slots.len() {
            let Some(image) = self.slots[number].lane.as_ref().map(Lane::image) else { continue };
            let state = image.state();
            if state.records() > 0 {
                let place = place(state, number as u16);
                with_chunk(image.records(state), place, |chunk, header| self.append(chunk, header))?;
                self.slots[number].chunks = state.sequence() + 1;
            }
        }
        Ok(())
    }
}
