//! Gives zstd our allocator while it compresses. It would call `malloc`, and the event that filled a
//! buffer may have come from inside the program's `malloc`, or from a signal handler.
//!
//! The linker sends this library's own calls of these functions here, and no one else's.

use std::alloc::{Layout, alloc, dealloc};

use crate::guard::Local;
use crate::state;

/// Room before each block for its size, which keeps the alignment of `malloc`.
const HEADER: usize = 16;

unsafe extern "C" {
    fn __real_malloc(bytes: usize) -> *mut u8;
    fn __real_calloc(count: usize, bytes: usize) -> *mut u8;
    fn __real_free(block: *mut u8);
}

// A program may have functions of these names itself.
std::arch::global_asm!(".hidden __wrap_malloc", ".hidden __wrap_calloc", ".hidden __wrap_free");

/// What C code allocates during `work` must be freed during such work, or never.
pub fn with_own_allocator<T>(work: impl FnOnce() -> T) -> T {
    struct Ending;
    impl Drop for Ending {
        fn drop(&mut self) {
            Local::get().is_compressing.set(false);
        }
    }
    Local::get().is_compressing.set(true);
    let _ending = Ending;
    work()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_malloc(bytes: usize) -> *mut u8 {
    // SAFETY: the block has room for its header.
    unsafe {
        if !Local::get().is_compressing.get() {
            return __real_malloc(bytes);
        }
        // zstd can do without, so it gets none of the reserve once recording has stopped.
        let layout =
            Layout::from_size_align(bytes.saturating_add(HEADER), HEADER).ok().filter(|_| state::is_on());
        let Some((layout, block)) =
            layout.map(|layout| (layout, alloc(layout))).filter(|(_, at)| !at.is_null())
        else {
            return std::ptr::null_mut();
        };
        block.cast::<usize>().write(layout.size());
        block.add(HEADER)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_calloc(count: usize, bytes: usize) -> *mut u8 {
    // SAFETY: only a block of that size is cleared.
    unsafe {
        if !Local::get().is_compressing.get() {
            return __real_calloc(count, bytes);
        }
        let block = __wrap_malloc(count.saturating_mul(bytes));
        if !block.is_null() {
            block.write_bytes(0, count * bytes);
        }
        block
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_free(block: *mut u8) {
    // SAFETY: while compressing, only blocks from `__wrap_malloc` are freed, each with its size before it.
    unsafe {
        if !Local::get().is_compressing.get() {
            __real_free(block);
        } else if !block.is_null() {
            let block = block.sub(HEADER);
            dealloc(block, Layout::from_size_align_unchecked(block.cast::<usize>().read(), HEADER));
        }
    }
}
