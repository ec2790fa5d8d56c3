//! The part of a thread's stack that can be read without a fault, whatever the unwind tables say.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// More than the kernel's signal frame and an unwinding take together.
const ROOM: usize = 48 << 10;
/// A function that calls no other may keep registers this far below its stack pointer.
const RED_ZONE: usize = 128;

pub struct Stack {
    bounds: Range<usize>,
    page_bytes: usize,
    /// All from here up is known to be mapped.
    proven_from: AtomicUsize,
}

pub struct Readable(Range<u64>);

impl Stack {
    pub fn new(bounds: Range<usize>) -> Self {
        Self { proven_from: AtomicUsize::new(bounds.end), page_bytes: rustix::param::page_size(), bounds }
    }

    /// `None` if the thread is near its stack's end, or on another stack, as in a coroutine.
    pub fn above(&self, stack_pointer: u64) -> Option<Readable> {
        let start = Some(stack_pointer as usize)
            .filter(|at| (self.bounds.start + ROOM..self.bounds.end).contains(at))?;
        let (start, end) = (start - RED_ZONE, self.bounds.end);
        // The bounds of an unlimited stack take in whatever is later mapped below it.
        if start < self.proven_from.load(Ordering::Relaxed) {
            let page = start - start % self.page_bytes;
            // SAFETY: with this flag it does nothing, but fails if the range has a hole.
            if unsafe { libc::syscall(libc::SYS_msync, page, end - page, libc::MS_ASYNC) } != 0 {
                return None;
            }
            self.proven_from.store(page, Ordering::Relaxed);
        }
        Some(Readable(start as u64..end as u64))
    }
}

impl Readable {
    pub fn word_at(&self, address: u64) -> Option<u64> {
        let is_within = self.0.contains(&address) && address + 8 <= self.0.end;
        // SAFETY: within the live part of this thread's stack.
        is_within.then(|| unsafe { (address as *const u64).read_unaligned() })
    }
}
