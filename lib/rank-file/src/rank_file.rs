//! Surveys one rank's files: its definitions, where each thread's chunks are, and any damage.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use crate::bound::{self, Snapshot};
use crate::chunk::{CHUNK_MAGIC, ChunkHeader, DEFINITION, MEASUREMENTS, RECORDS, read_header};
use crate::communicators::{Communicators, Place};
use crate::decode::Scratch;
use crate::encode::ChunkPlace;
use crate::measure::Measurements;
use crate::{
    CHUNK_RECORDS, ClockSync, CommId, Definition, Encoder, End, Error, FileHeader, LiveHeader, MAX_THREADS,
    MAX_TIME_NS, Module, Process, RankPaths, Record, Summary, ThreadStream, ThreadSummary, TickScale, live,
};

/// Other threads' chunks are stepped over, not indexed, unless they take more than this many bytes.
const LONGEST_SKIP: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct RankFile {
    pub rank: u32,
    pub process: Process,
    /// Where two overlap, one was unloaded, and a site within both cannot be told.
    pub modules: Vec<Module>,
    /// A record may name one that is not here, if the file is damaged.
    pub communicators: Communicators,
    pub names: BTreeMap<CommId, String>,
    pub labels: BTreeMap<crate::Label, String>,
    pub notices: Vec<String>,
    pub unseen_devices: Vec<String>,
    /// Both by their numbers.
    pub devices: BTreeMap<u32, crate::device::Device>,
    pub device_communicators: BTreeMap<u32, crate::device::DeviceCommunicator>,
    /// None, one or two, in order of time. Ranks that read rank 0's clock need none.
    pub clock_syncs: Vec<ClockSync>,
    pub cost_ns_per_call: f64,
    /// Why records are missing although nothing is damaged, as a phrase.
    pub stopped: Option<String>,
    /// `None` for a rank that was killed or still runs.
    pub end: Option<End>,
    /// The last sign of life, by the host's clock. A running rank renews it four times a second.
    pub alive_ns: u64,
    /// In order of their numbers.
    pub threads: Vec<ThreadStream>,
    /// `None` unless the rank reached its bound on disk.
    pub summary: Option<Summary>,
    pub measurements: Measurements,
    /// One sentence for each damaged file. Streams may find more as they are read.
    pub damage: Vec<String>,
}

/// What a pass over the chunks found, beyond their contents.
#[derive(Default)]
struct Framing {
    has_junk: bool,
    /// The last chunk is cut short, as by a kill in the middle of its write.
    is_torn: bool,
    /// Where the tail begins, in a file that reached its bound on disk.
    tail: Option<u64>,
}

impl RankFile {
    /// Reads the definitions and the chunks' headers, but no records.
    pub fn open(paths: &RankPaths) -> Result<Self, Error> {
        let expected = paths.header();
        let mut rank = Self { rank: paths.rank, ..Self::default() };
        // Live files come first: a chunk that is sealed meanwhile is then found in the rank file.
        let lives: Vec<_> = paths
            .live_files()
            .filter_map(|(thread, path)| Some((thread, rank.read_live(&path, &expected)?)))
            .collect();

        let path: Arc<Path> = paths.file().into();
        let mut threads = Threads { path: path.clone(), file: expected, streams: BTreeMap::new() };
        let mut framing = match rank.survey(&path, &expected, &mut threads) {
            Err(error) if error.is_fatal() || lives.is_empty() => return Err(error),
            Err(_) => Framing { has_junk: true, ..Framing::default() },
            Ok(framing) => framing,
        };

        let mut tail = framing.tail.and_then(|offset| bound::read_tail(&path, offset, &expected));
        framing.has_junk |= framing.tail.is_some() && tail.is_none();
        if let Some(tail) = &mut tail {
            framing.has_junk |= !rank.begin_tail(tail, &mut threads);
        }

        let is_cut_short = rank.end.is_none() && lives.is_empty() && rank.stopped.is_none();
        if framing.has_junk || is_cut_short || (framing.is_torn && rank.end.is_some()) {
            let how = if framing.has_junk { "is damaged" } else { "is cut short" };
            rank.damage.push(format!("{} {how}; the rest of it was used.", path.display()));
        }
        for (thread, (header, records)) in lives {
            rank.add_live(threads.get(thread), &header, &records).map_err(Error::io(&*path))?;
        }
        rank.damage.extend(rank.measurements.salvage(paths, &expected));
        if let Some(end) = &rank.end {
            rank.alive_ns = end.at_ns.min(MAX_TIME_NS);
            for (thread, &chunks) in (0..MAX_THREADS).zip(&end.chunks).filter(|(_, chunks)| **chunks > 0) {
                let extent = &mut threads.get(thread).extent;
                extent.chunks = extent.chunks.max(chunks);
            }
        }
        if let Some(tail) = tail {
            rank.finish_tail(tail, &mut threads).map_err(Error::io(&*path))?;
        }
        rank.threads = threads.streams.into_values().collect();
        if expected.version == 1 {
            rank.measurements.last_calling_thread = rank.threads.last().map_or(0, |stream| stream.thread);
        }
        for thread in &rank.threads {
            let last_ns = thread.span_ns.as_ref().map_or(0, |span| span.end);
            let open_ns = thread.open_call.as_ref().map_or(0, |call| call.enter_ns);
            rank.alive_ns = rank.alive_ns.max(last_ns).max(open_ns);
        }
        Ok(rank)
    }

    fn read_live(&mut self, path: &Path, expected: &FileHeader) -> Option<(Box<LiveHeader>, Vec<Record>)> {
        let problem = match live::read(path) {
            Ok((header, _)) if header.file != *expected => "is damaged or from another run".to_owned(),
            Ok((header, records)) => match live::checked(&header, records) {
                Some(records) => return Some((header, records)),
                None => "is damaged".to_owned(),
            },
            // The thread has just ended, and its records are in the rank file.
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => "is cut short".to_owned(),
            Err(error) => format!("cannot be read ({error})"),
        };
        self.damage.push(format!("{} {problem}: its thread's last calls are lost.", path.display()));
        None
    }

    fn add_live(
        &mut self,
        stream: &mut ThreadStream,
        header: &LiveHeader,
        records: &[Record],
    ) -> io::Result<()> {
        self.alive_ns = self.alive_ns.max(header.alive_ns);
        if header.is_copy != 0 && self.end.is_none() {
            let reason = "its file system cannot map files, so its last quarter of a second may be missing";
            self.stopped.get_or_insert_with(|| reason.to_owned());
        }
        let state = header.state;
        if state.sequence() < stream.extent.chunks {
            // This buffer is in the rank file already. If it ended within a call, that is still open.
            let ends_in_call = records.last().is_some_and(|record| record.shape.has_more());
            if ends_in_call && state.sequence() + 1 == stream.extent.chunks {
                stream.open_call = header.open_call();
            }
            return Ok(());
        }
        stream.open_call = header.open_call();
        let place = ChunkPlace {
            thread: stream.thread as u16,
            sequence: state.sequence(),
            continues: state.continues(),
        };
        let chunk = Encoder::new()?.records(&header.file, place, records, &header.scale)?.to_vec();
        ChunkHeader::parse(&chunk, header.file.salt()).inspect(|header| stream.count(header));
        stream.extent.in_memory.push_back(chunk);
        Ok(())
    }

    /// Takes the tail's definitions and measurements, and counts its chunks. False if it is damaged.
    fn begin_tail(&mut self, tail: &mut Snapshot, threads: &mut Threads) -> bool {
        self.measurements.add_tail(std::mem::take(&mut tail.measurements), tail.from_ns);
        for (&number, thread) in &tail.threads {
            let extent = &mut threads.get(number.into()).extent;
            extent.chunks = extent.chunks.max(thread.next_sequence);
        }
        let unsound =
            tail.definitions.drain(..).map(|definition| self.define(definition, threads.file.ranks, None));
        unsound.filter(Option::is_none).count() == 0 && !std::mem::take(&mut tail.is_damaged)
    }

    /// Sums the tail with the live files' records, and ends each stream with the calls that are kept.
    fn finish_tail(&mut self, mut tail: Snapshot, threads: &mut Threads) -> io::Result<()> {
        let mut scratch = Scratch::default();
        for stream in threads.streams.values_mut() {
            if let Some(chunk) = stream.extent.in_memory.pop_front()
                && let Some(header) = ChunkHeader::parse(&chunk, threads.file.salt())
            {
                stream.calls = stream.calls.saturating_sub(header.calls);
                tail.take_in(&header, &chunk[ChunkHeader::BYTES..], &mut scratch);
            }
        }
        tail.sum(Vec::new());

        let (file, mut encoder) = (threads.file, Encoder::new()?);
        let mut summary = Summary { from_ns: tail.from_ns, threads: Vec::new() };
        for (number, thread) in tail.threads {
            let stream = threads.get(number.into());
            tail.is_damaged |= thread.next_sequence < stream.extent.chunks;
            stream.extent.chunks = thread.first_sequence;
            let mut continues = thread.continues;
            for records in thread.calls.kept.chunks(CHUNK_RECORDS) {
                let place = ChunkPlace { thread: number, sequence: stream.extent.chunks, continues };
                let chunk = encoder.records(&file, place, records, &TickScale::NANOSECONDS)?;
                ChunkHeader::parse(chunk, file.salt()).inspect(|header| stream.count(header));
                stream.extent.in_memory.push_back(chunk.to_vec());
                continues = records.last().is_some_and(|record| record.shape.has_more());
            }
            let (totals, busy_ns) = (thread.calls.totals, thread.calls.busy_ns);
            let counted = totals.iter().filter(|total| total.shape.is_counted());
            stream.calls = counted.fold(stream.calls, |calls, total| calls.saturating_add(total.calls));
            summary.threads.push(ThreadSummary { thread: number.into(), busy_ns, totals });
        }
        if tail.is_damaged {
            self.damage
                .push(format!("{} is damaged: some of its last calls are lost.", threads.path.display()));
        }
        self.summary = Some(summary);
        Ok(())
    }

    fn survey(
        &mut self,
        path: &Path,
        expected: &FileHeader,
        threads: &mut Threads,
    ) -> Result<Framing, Error> {
        let mut file = BufReader::with_capacity(1024, File::open(path).map_err(Error::io(path))?);
        let header = read_header(&mut file, path);
        let is_ours = match header {
            Err(error) if error.is_fatal() => return Err(error),
            Ok(header) if header != *expected => return Err(Error::Foreign(path.to_owned())),
            _ => header.is_ok(),
        };
        // Chunks carry a mark of their file, so they can be trusted even behind a damaged header.
        let mut framing = self.survey_chunks(&mut file, expected, threads).map_err(Error::io(path))?;
        if !is_ours && threads.streams.is_empty() {
            return Err(Error::NotARankFile(path.to_owned()));
        }
        framing.has_junk |= !is_ours;
        Ok(framing)
    }

    fn survey_chunks(
        &mut self,
        file: &mut BufReader<File>,
        expected: &FileHeader,
        threads: &mut Threads,
    ) -> io::Result<Framing> {
        let length = file.get_ref().metadata()?.len();
        let mut at = file.stream_position()?;
        let mut framing = Framing::default();
        // Stretches must hold nothing but whole chunks, so none reaches back before this.
        let mut sound_from = at;
        let mut bytes = [0; ChunkHeader::BYTES];
        while at + bytes.len() as u64 <= length {
            file.read_exact(&mut bytes)?;
            let Some(header) = ChunkHeader::parse(&bytes, expected.salt()) else {
                framing.has_junk = true;
                file.seek_relative(1 - bytes.len() as i64)?;
                at += 1 + skip_to(file, CHUNK_MAGIC[0])?;
                sound_from = at;
                continue;
            };
            let end = at + header.chunk_bytes();
            if !ends_at_boundary(file, &header, end, length)? {
                // Bytes may be missing from its middle, and the next chunk would then begin inside it.
                let mut payload = Vec::new();
                file.by_ref().take(header.payload_bytes.into()).read_to_end(&mut payload)?;
                at = file.seek(SeekFrom::Start(at + bytes.len() as u64))? - bytes.len() as u64;
                if !header.matches(&payload) {
                    let next = payload.windows(CHUNK_MAGIC.len()).position(|window| window == CHUNK_MAGIC);
                    if next.is_none() && end > length {
                        return Ok(Framing { is_torn: true, ..framing });
                    }
                    framing.has_junk = true;
                    at += bytes.len() as u64;
                    sound_from = at;
                    continue;
                }
            }
            if header.kind == DEFINITION {
                let mut payload = vec![0; header.payload_bytes as usize];
                file.read_exact(&mut payload)?;
                let definition = serde_json::from_slice(&payload).ok().filter(|_| header.matches(&payload));
                if let Some(Definition::Bounded { .. }) = definition {
                    return Ok(Framing { tail: Some(end), ..framing });
                }
                let place = Place { file: (&threads.path, &threads.file), chunk: at..end, sound_from };
                framing.has_junk |=
                    definition.and_then(|found| self.define(found, expected.ranks, Some(place))).is_none();
            } else if header.kind == MEASUREMENTS {
                file.seek_relative(header.payload_bytes.into())?;
                self.measurements.add_chunk(&threads.path, threads.file.salt(), &header, at);
            } else {
                file.seek_relative(header.payload_bytes.into())?;
                let is_records = header.kind == RECORDS && u32::from(header.thread) < MAX_THREADS;
                framing.has_junk |= !(is_records && threads.add(&header, at, sound_from));
            }
            at = end;
        }
        Ok(Framing { is_torn: at < length, ..framing })
    }

    fn define(&mut self, definition: Definition, ranks: u32, place: Option<Place<'_>>) -> Option<()> {
        match definition {
            Definition::Process(process) => self.process = process,
            Definition::Module(module) => self.modules.push(module),
            Definition::Communicator(comm) => self.communicators.add(comm, ranks, place)?,
            Definition::Name { comm, name } => drop(self.names.insert(comm, name)),
            Definition::Label { label, text } => drop(self.labels.insert(label, text)),
            Definition::Notice { text } => self.notices.push(text),
            Definition::UnseenDevice { text } => self.unseen_devices.push(text),
            Definition::Device(device) => drop(self.devices.insert(device.number, device)),
            Definition::DeviceCommunicator(comm) => drop(self.device_communicators.insert(comm.number, comm)),
            Definition::ClockSync(sync) => {
                let fits =
                    sync.at_ns.max(sync.offset_ns.unsigned_abs()).max(sync.uncertainty_ns) <= MAX_TIME_NS;
                self.clock_syncs.push(fits.then_some(sync)?);
            }
            Definition::Source(source) => self.measurements.sources.push(source),
            Definition::Cost { ns_per_call } => self.cost_ns_per_call = ns_per_call,
            Definition::Stopped { reason } => self.stopped = Some(reason),
            Definition::Bounded { .. } => return None,
            Definition::End(end) => self.end = Some(end),
        }
        Some(())
    }
}

/// Whether the file ends, or another chunk begins, where the chunk whose header was just read should end.
fn ends_at_boundary(
    file: &mut BufReader<File>,
    header: &ChunkHeader,
    end: u64,
    length: u64,
) -> io::Result<bool> {
    if end + CHUNK_MAGIC.len() as u64 > length {
        return Ok(end == length);
    }
    let mut magic = [0; CHUNK_MAGIC.len()];
    match file.buffer().get(header.payload_bytes as usize..).and_then(<[u8]>::first_chunk) {
        Some(buffered) => magic = *buffered,
        None => std::os::unix::fs::FileExt::read_exact_at(file.get_ref(), &mut magic, end)?,
    }
    Ok(magic == CHUNK_MAGIC)
}

/// Moves to the next `byte`, or to the end, and returns how far that was.
fn skip_to(file: &mut BufReader<File>, byte: u8) -> io::Result<u64> {
    let skipped = file.skip_until(byte)? as u64;
    file.seek_relative(-1)?;
    Ok(skipped.saturating_sub(1))
}

struct Threads {
    path: Arc<Path>,
    file: FileHeader,
    streams: BTreeMap<u32, ThreadStream>,
}

impl Threads {
    fn get(&mut self, thread: u32) -> &mut ThreadStream {
        self.streams.entry(thread).or_insert_with(|| ThreadStream::new(thread, self.path.clone(), self.file))
    }

    /// Notes the chunk at `at`. False if it is out of order.
    fn add(&mut self, header: &ChunkHeader, at: u64, sound_from: u64) -> bool {
        let stream = self.get(header.thread.into());
        if header.sequence < stream.extent.chunks {
            return false;
        }
        stream.count(header);
        let end = at + header.chunk_bytes();
        match stream.extent.stretches.back_mut() {
            Some(last) if last.start >= sound_from && at - last.end <= LONGEST_SKIP => last.end = end,
            _ => stream.extent.stretches.push_back(at..end),
        }
        true
    }
}
