//! An open directory, which stays the same one when it is moved.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, IntoRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

pub struct Directory(OwnedFd);

/// Above the numbers that programs expect `open` to give, and below the usual limit.
const HIGH_DESCRIPTOR: RawFd = 900;

/// Finds a directory again after it has been moved.
pub(crate) struct Bookmark {
    /// Never used or closed, only looked up, since the program may have taken the number for itself.
    descriptor: RawFd,
    identity: (u64, u64),
}

impl Bookmark {
    pub fn path(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/self/fd/{}", self.descriptor)).ok()
    }

    pub fn marks(&self, directory: &Directory) -> bool {
        identity(&directory.0).is_ok_and(|identity| identity == self.identity)
    }
}

/// Device and inode.
pub fn identity(file: impl AsFd) -> io::Result<(u64, u64)> {
    let found = rustix::fs::fstat(file)?;
    Ok((found.st_dev, found.st_ino))
}

/// A copy of a descriptor, out of the program's way if its limit allows.
pub fn high_copy(file: impl AsFd) -> io::Result<OwnedFd> {
    let copy = |lowest| rustix::io::fcntl_dupfd_cloexec(&file, lowest);
    Ok(copy(HIGH_DESCRIPTOR).or_else(|_| copy(3))?)
}

/// A hidden name that no other process picks, on any host.
pub(crate) fn unique_name() -> String {
    format!(".rankfold-new-{:016x}", RandomState::new().hash_one(std::process::id()))
}

impl Directory {
    const FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, Self::FLAGS, Mode::empty())?))
    }

    pub(crate) fn bookmark(&self) -> io::Result<Bookmark> {
        Ok(Bookmark { identity: identity(&self.0)?, descriptor: high_copy(&self.0)?.into_raw_fd() })
    }

    /// Opening anew makes NFS forget which names it believed absent.
    fn reopened(&self) -> io::Result<OwnedFd> {
        Ok(rustix::fs::openat(&self.0, ".", Self::FLAGS, Mode::empty())?)
    }

    /// Fails if the name is taken.
    pub fn create(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.0, name, flags, Mode::from_raw_mode(0o666))?.into())
    }

    pub fn open_file(&self, name: &str) -> io::Result<File> {
        Ok(rustix::fs::openat(&self.0, name, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub fn read(&self, name: &str) -> io::Result<String> {
        let file = rustix::fs::openat(self.reopened()?.as_fd(), name, OFlags::CLOEXEC, Mode::empty())?;
        io::read_to_string(File::from(file))
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    /// Makes or replaces `name` with a file that `fill` has completed.
    pub fn replace<T>(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        self.with_draft(|draft, file| {
            let filled = fill(file)?;
            rustix::fs::renameat(&self.0, draft, &self.0, name)?;
            Ok(filled)
        })
    }

    /// Gives `name` this text unless another process was first, and returns the text that stands.
    pub fn settle(&self, name: &str, text: &str) -> io::Result<String> {
        self.with_draft(|draft, file| {
            file.write_all(text.as_bytes())?;
            match rustix::fs::linkat(&self.0, draft, &self.0, name, AtFlags::empty()).map_err(io::Error::from)
            {
                Ok(()) => Ok(text.to_owned()),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => self.read(name),
                Err(error) => Err(error),
            }
        })
    }

    fn with_draft<T>(&self, work: impl FnOnce(&str, &mut File) -> io::Result<T>) -> io::Result<T> {
        let draft = unique_name();
        let result = work(&draft, &mut self.create(&draft)?);
        let _ = self.remove(&draft);
        result
    }

    pub(crate) fn count(&self, suffix: &str) -> io::Result<usize> {
        let names = Dir::new(self.reopened()?)?.map_while(Result::ok);
        Ok(names.filter(|entry| entry.file_name().to_bytes().ends_with(suffix.as_bytes())).count())
    }
}
