//! The shim's own heap. The program's allocator may be the very thing that is calling us.
//!
//! Rust aborts the process when an allocation fails, so ours must not fail. When the system has no more
//! memory, recording stops, and a reserve serves the work that is under way and the orderly end.
//!
//! The reserve covers small blocks, and the doubling of any table. A block whose size the program chooses
//! at one stroke, such as a copy of its array of requests, must be asked for with `try_reserve`.

mod c_code;
mod thread_locals;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::Mutex;

pub use c_code::with_own_allocator;
use dlmalloc::Dlmalloc;

use crate::{locked, state};

pub const OUT_OF_MEMORY: &str = "the process ran out of memory";
const SMALLEST_RESERVE: usize = 4 << 20;
/// Tells dlmalloc never to give a segment back.
const KEEP_SEGMENT: u32 = 1;

#[repr(align(4096))]
struct FirstReserve(#[expect(dead_code, reason = "only its address is used")] [u8; SMALLEST_RESERVE]);

/// Comes with the library, so it cannot be refused later. Like every reserve, it takes no RAM until it is used.
static mut FIRST_RESERVE: FirstReserve = FirstReserve([0; SMALLEST_RESERVE]);

/// Where dlmalloc gets its segments.
struct Segments {
    /// The start and the length of what is left of the reserve.
    reserve: Cell<(*mut u8, usize)>,
}

// SAFETY: the reserve is plain memory that no thread owns.
unsafe impl Send for Segments {}

fn map(bytes: usize) -> Option<*mut u8> {
    let (rights, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel picks an address that nothing uses, and `errno` is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        let start = libc::mmap(null_mut(), bytes, rights, flags, -1, 0);
        *libc::__errno_location() = errno;
        (start != libc::MAP_FAILED).then_some(start.cast())
    }
}

impl Segments {
    /// Makes sure that a table of `bytes` could double. `None` if the system refuses.
    fn prepare_for_doubling(&self, bytes: usize) -> Option<()> {
        let (old, old_bytes) = self.reserve.get();
        let needed = 2 * bytes + SMALLEST_RESERVE / 2;
        if needed > old_bytes && state::is_on() {
            self.reserve.set((map(needed)?, needed));
            if old != (&raw mut FIRST_RESERVE).cast() {
                // While recording is on, no part of a reserve has been given out.
                dlmalloc::Allocator::free(self, old, old_bytes);
            }
        }
        Some(())
    }
}

// SAFETY: each segment is a new mapping, or a part of the reserve that is never given out again.
unsafe impl dlmalloc::Allocator for Segments {
    fn alloc(&self, bytes: usize) -> (*mut u8, usize, u32) {
        let mapped = map(bytes);
        if mapped.and_then(|_| self.prepare_for_doubling(bytes)).is_none() {
            state::fail(OUT_OF_MEMORY);
        }
        match (mapped, self.reserve.get()) {
            (Some(start), _) => (start, bytes, 0),
            (None, (start, left)) if bytes <= left => {
                self.reserve.set((start.wrapping_add(bytes), left - bytes));
                (start, bytes, KEEP_SEGMENT)
            }
            (None, _) => (null_mut(), 0, 0),
        }
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, start: *mut u8, bytes: usize, kept_bytes: usize) -> bool {
        self.free(start.wrapping_add(kept_bytes), bytes - kept_bytes)
    }

    fn free(&self, start: *mut u8, bytes: usize) -> bool {
        // SAFETY: these are pages that `map` gave, and that hold no block any more.
        unsafe { libc::munmap(start.cast(), bytes) == 0 }
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        4096
    }
}

struct Heap(Mutex<Dlmalloc<Segments>>);

#[global_allocator]
static HEAP: Heap = Heap(Mutex::new(Dlmalloc::new_with_allocator(Segments {
    reserve: Cell::new(((&raw mut FIRST_RESERVE).cast(), SMALLEST_RESERVE)),
})));

// SAFETY: dlmalloc's functions have the contracts of these, and the lock gives them one caller at a time.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe { locked(&self.0).malloc(layout.size(), layout.align()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller got the block from this heap, with this layout.
        unsafe { locked(&self.0).free(block, layout.size(), layout.align()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller got the block from this heap, with this layout.
        unsafe { locked(&self.0).realloc(block, layout.size(), layout.align(), bytes) }
    }
}
