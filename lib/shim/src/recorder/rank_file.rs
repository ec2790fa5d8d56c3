//! Appends chunks to this rank's file, whatever the program does to descriptors and directories.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rankfold_launch::RunDirectory;
use rankfold_rank_file::run::rank_file_name;
use rankfold_rank_file::{Appender, Definition, Destination, Encoder, FileHeader, Process, Unsealed};

use super::{clock, disk};
use crate::allocator::with_own_allocator;
use crate::kept_file::KeptFile;
use crate::settings::options;

/// Room right after the header for the reason why recording stopped. A full disk has none later.
const REASON_BYTES: usize = 256;
const REASON_CHARACTERS: usize = 160;

pub struct RankFile {
    pub run: Arc<RunDirectory>,
    pub header: FileHeader,
    file: KeptFile,
    appender: Appender,
}

/// What an [`Appender`] needs of the recorder.
struct Target<'a> {
    file: &'a File,
    unsealed: &'a dyn Fn() -> Vec<Unsealed>,
}

impl Destination for Target<'_> {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn now_ns(&self) -> u64 {
        clock::host_ns()
    }

    fn unsealed(&self) -> Vec<Unsealed> {
        (self.unsealed)()
    }
}

impl RankFile {
    pub fn begin(
        run: Arc<RunDirectory>,
        file: File,
        header: FileHeader,
        process: Process,
    ) -> io::Result<Self> {
        let bound = disk::bound(&file, header.ranks, options().and_then(|options| options.max_disk))?;
        let room = Encoder::padded_definition(&header, &Definition::Cost { ns_per_call: 0.0 }, REASON_BYTES)?;
        let process = Encoder::definition(&header, &Definition::Process(process))?;
        let front = [header.bytes(), &room, &process].concat();
        file.write_all_at(&front, 0).inspect_err(|_| drop(file.set_len(0)))?;
        let appender = Appender::new(header, front.len() as u64, bound);
        Ok(Self { run, header, file: KeptFile::copy_of(file)?, appender })
    }

    fn with_file<T>(&mut self, work: impl FnOnce(&File, &mut Appender) -> io::Result<T>) -> io::Result<T> {
        if let Some(file) = self.file.get() {
            return work(file, &mut self.appender);
        }
        let file = self.run.ranks()?.open_file(&rank_file_name(self.header.rank))?;
        self.file = KeptFile::copy_of(&file)?;
        work(&file, &mut self.appender)
    }

    /// Adds one chunk, whole or not at all. `unsealed` copies the records in the threads' buffers.
    pub fn append(&mut self, chunk: &[u8], unsealed: &dyn Fn() -> Vec<Unsealed>) -> io::Result<()> {
        self.with_file(|file, appender| {
            with_own_allocator(|| appender.append(chunk, &mut Target { file, unsealed }))
                .inspect_err(|_| drop(file.set_len(appender.length())))
        })
    }

    pub fn note_stop(&mut self, reason: &str) -> io::Result<()> {
        // Each of these takes one byte in JSON.
        let is_plain = |c: &char| (' '..='~').contains(c) && !"\"\\".contains(*c);
        let reason = reason.chars().filter(is_plain).take(REASON_CHARACTERS).collect();
        let chunk = Encoder::padded_definition(&self.header, &Definition::Stopped { reason }, REASON_BYTES)?;
        self.with_file(|file, _| file.write_all_at(&chunk, size_of::<FileHeader>() as u64))
    }

    /// All that was appended, as chunks for the file `to`. Fails if that is more than `most_bytes`.
    pub fn into_chunks(mut self, to: &FileHeader, most_bytes: usize) -> io::Result<Vec<Vec<u8>>> {
        let too_much = || io::Error::other("too much came before MPI_Init");
        let bytes = self.with_file(|file, _| {
            let length = Some(file.metadata()?.len() as usize).filter(|&length| length <= most_bytes);
            let (length, mut bytes) = (length.ok_or_else(too_much)?, Vec::new());
            bytes.try_reserve_exact(length)?;
            bytes.resize(length, 0);
            file.read_exact_at(&mut bytes, 0).map(|()| bytes)
        })?;
        let (mut rest, mut chunks) = (bytes.get(size_of::<FileHeader>()..).unwrap_or_default(), Vec::new());
        while !rest.is_empty() {
            // Past its bound a file holds sums, which cannot be moved.
            let chunk = Encoder::chunk_length(rest, &self.header).and_then(|length| rest.split_off(..length));
            let mut chunk = chunk.ok_or_else(too_much)?.to_vec();
            Encoder::transfer(&mut chunk, &self.header, to);
            chunks.push(chunk);
        }
        // The other file has its own room for a reason, and its own definition of the process.
        Ok(chunks.into_iter().skip(2).collect())
    }

    /// Whether no other rank of the run has asked this before.
    pub fn is_first_to_stop(&self) -> bool {
        let mark = self.run.ranks().and_then(|ranks| ranks.create("stopped"));
        !mark.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    }
}
