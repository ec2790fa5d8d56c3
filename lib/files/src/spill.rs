//! Blocks of bytes that wait on disk, in files that have no name and so cannot be left behind.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::staged::without_path;

/// Where a [`Spill`] put some bytes.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    offset: u64,
    length: u32,
    file: u8,
}

/// It makes no file until the first block comes. Several threads may read it at once.
pub struct Spill {
    /// The directories not yet tried, the next one last.
    directories: Vec<PathBuf>,
    files: Vec<File>,
    /// Of the last file.
    length: u64,
}

impl Spill {
    /// Spills into `directory`, and into the temporary directory if that is read-only or fills up.
    /// The latter is only the second choice because on clusters it is often small, or in memory.
    pub fn new(directory: &Path) -> Self {
        Self { directories: vec![std::env::temp_dir(), directory.to_owned()], files: Vec::new(), length: 0 }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<Block> {
        let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        let mut written = match self.files.last() {
            Some(file) => file.write_all_at(bytes, self.length),
            None => Err(io::ErrorKind::NotFound.into()),
        };
        while written.is_err()
            && let Some(directory) = self.directories.pop()
        {
            written = tempfile::tempfile_in(directory).map_err(without_path).and_then(|file| {
                file.write_all_at(bytes, 0)?;
                self.files.push(file);
                self.length = 0;
                Ok(())
            });
        }
        written?;
        let block = Block { offset: self.length, length, file: self.files.len() as u8 - 1 };
        self.length += u64::from(length);
        Ok(block)
    }

    pub fn append_items<T: Serialize>(&mut self, items: &[T]) -> io::Result<Block> {
        self.append(&postcard::to_extend(items, Vec::new()).map_err(io::Error::other)?)
    }

    /// Reads what [`Self::append_items`] wrote.
    pub fn read_items<T: DeserializeOwned>(&self, block: Block) -> io::Result<Vec<T>> {
        let mut bytes = Vec::new();
        self.read(block, &mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    /// Replaces the contents of `bytes`.
    pub fn read(&self, block: Block, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.resize(block.length as usize, 0);
        self.files[usize::from(block.file)].read_exact_at(bytes, block.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_come_back_when_the_first_directory_fails_midway() {
        let directory = tempfile::tempdir().unwrap();
        let mut spill = Spill::new(directory.path());
        let first = spill.append(b"first").unwrap();
        // A descriptor that is open only for reading refuses writes, as a full disk does.
        let path = directory.path().join("copy");
        std::fs::write(&path, "first").unwrap();
        spill.files[0] = File::open(path).unwrap();
        let later = [&b"second"[..], b"", b"third"].map(|bytes| (spill.append(bytes).unwrap(), bytes));
        let mut read = Vec::new();
        for (block, bytes) in later.into_iter().chain([(first, &b"first"[..])]) {
            spill.read(block, &mut read).unwrap();
            assert_eq!(read, bytes);
        }
    }
}
