//! A descriptor that the program may close, and whose number it may then use for a file of its own.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;

/// Above the numbers that programs expect `open` to give, and below the usual limit.
const HIGH_NUMBER: i32 = 900;

/// Device and inode.
pub fn identity(file: impl AsFd) -> io::Result<(u64, u64)> {
    let found = rustix::fs::fstat(file)?;
    Ok((found.st_dev, found.st_ino))
}

pub struct KeptFile {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
}

impl KeptFile {
    pub fn copy_of(file: impl AsFd) -> io::Result<Self> {
        let copy = |lowest| rustix::io::fcntl_dupfd_cloexec(&file, lowest);
        let identity = identity(&file)?;
        Ok(Self { file: ManuallyDrop::new(copy(HIGH_NUMBER).or_else(|_| copy(3))?.into()), identity })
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
