//! Which file each descriptor is open on. The kernel is asked once, at its first use.

use std::ffi::c_int;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use rankfold_rank_file::Label;
use rustix::fs::FileType;

use crate::sources::events::as_own_work;
use crate::sources::labels::{Labels, labels_for};

static FILES: Labels = labels_for!("files");

const UNKNOWN: u32 = 0;
/// A pipe, a socket, a terminal or a file of the kernel's.
const NO_FILE: u32 = u32::MAX;

/// A label plus one. Higher descriptors are looked up each time.
static KNOWN: [AtomicU32; 1 << 16] = [const { AtomicU32::new(UNKNOWN) }; 1 << 16];
static USED: AtomicUsize = AtomicUsize::new(0);
/// The process whose descriptors these are. A child of `vfork` shares this memory, but not those.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub fn adopt() {
    forget_all_unchecked();
    OWNER.store(std::process::id(), Relaxed);
}

pub fn are_watched() -> bool {
    OWNER.load(Relaxed) != 0
}

fn is_owner() -> bool {
    OWNER.load(Relaxed) == std::process::id()
}

fn as_label(known: u32) -> Option<Label> {
    (known != UNKNOWN && known != NO_FILE).then(|| Label(known - 1))
}

#[inline]
pub fn file(descriptor: c_int) -> Option<Label> {
    match KNOWN.get(descriptor as usize).map_or(UNKNOWN, |known| known.load(Relaxed)) {
        UNKNOWN => as_label(remember(descriptor, ask(descriptor)?)),
        known => as_label(known),
    }
}

/// Only a file is remembered here: a directory is closed in a way that we do not see.
pub fn opened(descriptor: c_int) -> Option<Label> {
    as_label(remember(descriptor, ask(descriptor).filter(|&known| known != NO_FILE)?))
}

fn remember(descriptor: c_int, known: u32) -> u32 {
    if let Some(slot) = KNOWN.get(descriptor as usize) {
        USED.fetch_max(descriptor as usize + 1, Relaxed);
        slot.store(known, Relaxed);
    }
    known
}

/// `None` if it is not open.
#[cold]
fn ask(descriptor: c_int) -> Option<u32> {
    if descriptor < 0 || !is_owner() {
        return None;
    }
    as_own_work(|| {
        // SAFETY: it is only asked about, which fails if it is not open.
        let status = rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(descriptor) }).ok()?;
        if FileType::from_raw_mode(status.st_mode) != FileType::RegularFile {
            return Some(NO_FILE);
        }

        let link = rustix::fs::readlink(format!("/proc/self/fd/{descriptor}"), Vec::new());
        let path = link.as_ref().map_or(&b"(unknown files)"[..], |path| path.to_bytes());
        let is_kernels = [&b"/proc/"[..], b"/sys/", b"/memfd:"].iter().any(|start| path.starts_with(start));
        Some(if is_kernels { NO_FILE } else { FILES.of(path).0 + 1 })
    })
}

/// Returns the file that it was open on, if that was known.
pub fn forget(descriptor: c_int) -> Option<Label> {
    let slot = KNOWN.get(descriptor as usize).filter(|slot| slot.load(Relaxed) != UNKNOWN && is_owner())?;
    as_label(slot.swap(UNKNOWN, Relaxed))
}

pub fn forget_all() {
    if is_owner() {
        forget_all_unchecked();
    }
}

fn forget_all_unchecked() {
    KNOWN[..USED.load(Relaxed)].iter().for_each(|slot| slot.store(UNKNOWN, Relaxed));
}
