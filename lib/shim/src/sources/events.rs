//! For the sources whose events share a thread's buffer with its MPI calls.
//!
//! Each only stores what it is told. The fold pairs beginnings with ends.

use super::source::Switch;
use crate::fault::catch_panic;
use crate::guard::Local;
use crate::recorder::Writer;

/// Whether this thread is within an MPI call or work of ours, where events are not the program's.
#[inline(always)]
pub fn is_nested() -> bool {
    let here = 0u8;
    Local::get().is_nested(&raw const here as usize)
}

/// Runs `work` as our own, and leaves `errno` as it was.
#[inline(always)]
pub fn as_own_work<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    let _guard = Local::get().enter_own_work();
    // SAFETY: `errno` is this thread's own.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        let result = catch_panic(work).flatten();
        *errno = before;
        result
    }
}

/// Gives `work` this thread's writer, if an event of `source` is to be recorded.
#[inline(always)]
pub fn record(source: &Switch, work: impl FnOnce(&mut Writer)) {
    if source.is_on() && !is_nested() {
        // SAFETY: the writer is this thread's, and as own work the thread cannot come here again.
        as_own_work(|| Writer::current(false).map(|mut writer| work(unsafe { writer.as_mut() })));
    }
}
