//! A descriptor that the program may close, and whose number it may then use for a file of its own.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;

use rankfold_launch::high_copy;
pub use rankfold_launch::identity;

pub struct KeptFile {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
}

impl KeptFile {
    pub fn copy_of(file: impl AsFd) -> io::Result<Self> {
        Ok(Self { identity: identity(&file)?, file: ManuallyDrop::new(high_copy(&file)?.into()) })
    }

    /// `None` once the descriptor is no longer ours.
    pub fn get(&self) -> Option<&File> {
        identity(&*self.file).is_ok_and(|identity| identity == self.identity).then_some(&self.file)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
