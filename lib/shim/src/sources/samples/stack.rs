//! The part of a thread's stack that can be read without a fault, whatever the unwind tables say.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::unwind::LiveStack;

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

impl Stack {
    pub fn new(bounds: Range<usize>) -> Self {
        Self { proven_from: AtomicUsize::new(bounds.end), page_bytes: rustix::param::page_size(), bounds }
    }

    /// `None` if the thread is near its stack's end, or on another stack, as in a coroutine.
    pub fn above(&self, stack_pointer: u64) -> Option<LiveStack> {
        let start = Some(stack_pointer as usize)
            .filter(|at| (self.bounds.start + ROOM..self.bounds.end).contains(at))?;
        // The program may have asked for its handler, and so for ours, to run on a small stack of its own.
        self.bounds.contains(&(&raw const start as usize)).then_some(())?;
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
        // SAFETY: all of it has been shown to be mapped.
        Some(unsafe { LiveStack::new(start..end) })
    }
}
