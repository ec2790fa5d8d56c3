//! Stdio, seen where a stream's buffer meets its file.
//!
//! glibc makes those system calls through tables of functions, in which ours take three places. So
//! `fprintf`, `fscanf` and an inlined `getc` all count exactly, and cost nothing while they stay in the buffer.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

use rankfold_rank_file::Mark;

use super::operations::{Real, closing, file_of, operate};
use crate::modules::while_writable;
use crate::symbols::Scope;

/// Of `struct _IO_jump_t`, which is part of glibc's ABI.
const TABLE_WORDS: usize = 21;
const TABLES: [&CStr; 2] = [c"_IO_file_jumps", c"_IO_wfile_jumps"];
const HOOKS: [(&CStr, Mark); 3] =
    [(c"_IO_file_read", Mark::Read), (c"_IO_file_write", Mark::Write), (c"_IO_file_close", Mark::Close)];

static REALS: [AtomicUsize; HOOKS.len()] = [const { AtomicUsize::new(0) }; HOOKS.len()];

unsafe extern "C-unwind" fn hook<const AT: usize>(
    stream: *mut libc::FILE,
    data: usize,
    bytes: usize,
) -> isize {
    // SAFETY: glibc gives an open stream, and this stands in for the function that `attach` stored.
    unsafe {
        let (mark, descriptor) = (HOOKS[AT].1, libc::fileno(stream));
        let file = if mark == Mark::Close { closing(descriptor) } else { file_of(descriptor as usize) };
        let real = std::mem::transmute::<usize, Real>(REALS[AT].load(Ordering::Acquire));
        operate(mark, file, real, &[stream as usize, data, bytes, 0, 0, 0])
    }
}

/// `None` if the C library is not as expected.
pub fn attach() -> Option<()> {
    let hooks = [hook::<0> as *const (), hook::<1> as _, hook::<2> as _];
    for table in TABLES {
        let table = Scope::AFTER_US.find(table)?;
        let library = crate::modules::containing(table)?;
        // SAFETY: aligned words, written only while they are writable.
        let slots = unsafe { &*(table as *const [AtomicUsize; TABLE_WORDS]) };
        for (((name, _), kept), hook) in HOOKS.into_iter().zip(&REALS).zip(hooks) {
            let real = Scope::AFTER_US.find(name)?;
            let slot = slots.iter().find(|slot| slot.load(Ordering::Relaxed) == real)?;
            kept.store(real, Ordering::Release);
            let replace = || slot.store(hook as usize, Ordering::Release);
            while_writable(&library, slot.as_ptr() as usize, size_of::<usize>(), replace)?;
        }
    }
    Some(())
}
