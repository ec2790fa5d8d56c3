//! Appends chunks to this rank's file, whatever the program does to descriptors and directories.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rankfold_launch::RunDirectory;
use rankfold_rank_file::run::rank_file_name;
use rankfold_rank_file::{Definition, Encoder, FileHeader, Process};

use crate::kept_file::KeptFile;

/// Room right after the header for the reason why recording stopped. A full disk has none later.
const REASON_BYTES: usize = 256;
const REASON_CHARACTERS: usize = 160;

pub struct RankFile {
    pub run: Arc<RunDirectory>,
    pub header: FileHeader,
    file: KeptFile,
    length: u64,
}

impl RankFile {
    pub fn begin(
        run: Arc<RunDirectory>,
        file: File,
        header: FileHeader,
        process: Process,
    ) -> io::Result<Self> {
        let mut begun = Self { run, header, file: KeptFile::copy_of(file)?, length: 0 };
        let room = Encoder::padded_definition(&header, &Definition::Cost { ns_per_call: 0.0 }, REASON_BYTES)?;
        let process = Encoder::definition(&header, &Definition::Process(process))?;
        begun.append(&[header.bytes(), &room, &process].concat())?;
        Ok(begun)
    }

    fn with_file<T>(&mut self, work: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        if let Some(file) = self.file.get() {
            return work(file);
        }
        let file = self.run.ranks()?.open_file(&rank_file_name(self.header.rank))?;
        self.file = KeptFile::copy_of(&file)?;
        work(&file)
    }

    /// Whole or not at all.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let length = self.length;
        self.with_file(|file| file.write_all_at(bytes, length).inspect_err(|_| drop(file.set_len(length))))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub fn note_stop(&mut self, reason: &str) -> io::Result<()> {
        // Each of these takes one byte in JSON.
        let is_plain = |c: &char| (' '..='~').contains(c) && !"\"\\".contains(*c);
        let reason = reason.chars().filter(is_plain).take(REASON_CHARACTERS).collect();
        let chunk = Encoder::padded_definition(&self.header, &Definition::Stopped { reason }, REASON_BYTES)?;
        self.with_file(|file| file.write_all_at(&chunk, size_of::<FileHeader>() as u64))
    }

    /// Whether no other rank of the run has asked this before.
    pub fn is_first_to_stop(&self) -> bool {
        let mark = self.run.ranks().and_then(|ranks| ranks.create("stopped"));
        !mark.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    }
}
