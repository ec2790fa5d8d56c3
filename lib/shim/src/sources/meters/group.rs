//! What each kind of meter offers, and reads from.

use rankfold_rank_file::measure::{Batch, Meter};

use crate::kept_file::KeptFile;

/// Meters that are read together.
pub trait Group: Send {
    fn meters(&self) -> Vec<Meter>;
    /// Adds a value for each meter to `values`, and perhaps measurements of its own to `batch`.
    fn read(&mut self, values: &mut Vec<u64>, batch: &mut Batch);
}

/// A file of `/proc` or `/sys`. It stays open, since a thread of ours that opened files beside the program
/// could take the very descriptor that the program expects next.
pub struct KernelFile(KeptFile);

impl KernelFile {
    pub fn open(path: impl AsRef<std::path::Path>) -> std::io::Result<Self> {
        KeptFile::copy_of(std::fs::File::open(path)?).map(Self)
    }

    pub fn get(&self) -> Option<&std::fs::File> {
        self.0.get()
    }

    pub fn text(&self) -> Option<String> {
        let mut bytes = vec![0; 4096];
        let length = rustix::io::pread(self.get()?, &mut bytes[..], 0).ok()?;
        Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
    }

    /// The number that is word `index` of the file.
    pub fn number(&self, index: usize) -> Option<u64> {
        self.text()?.split_whitespace().nth(index)?.parse().ok()
    }
}
