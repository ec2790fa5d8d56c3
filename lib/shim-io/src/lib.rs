//! Takes the C library's file functions, and hands each call to the shim.
//!
//! It is a library of its own so that, without `--io`, a program's calls do not pass through us at all.
//! It knows nothing of recording. All arguments are integer-class, and travel as six words.
//! `bin/build.rs` compiles it without cargo, so it can use no other crate.

#[path = "../../shim/src/symbols/next.rs"]
mod next;

use std::ffi::c_int;

use next::{NextDefinition, next_definitions};

const ENOSYS: c_int = 38;

type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> isize;

unsafe extern "C" {
    fn __errno_location() -> *mut c_int;
}

/// For a function that is newer than the C library.
fn absent() -> isize {
    // SAFETY: this thread's own.
    unsafe { *__errno_location() = ENOSYS };
    -1
}

macro_rules! interpose {
    ($($entry:ident: $($name:ident)*;)*) => {$(
        unsafe extern "C-unwind" {
            fn $entry(real: Real, words: &[usize; 6]) -> isize;
        }
        $(const _: () = {
            next_definitions! { unsafe REAL = stringify!($name) => Real; }

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn ours(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                // SAFETY: the program's own call, of a function that this entry knows.
                REAL.get().map_or_else(absent, |real| unsafe { $entry(real, &[a, b, c, d, e, f]) })
            }
        };)*
    )*};
}

interpose! {
    rankfold_io_open: open open64 __open_2 __open64_2 openat openat64 __openat_2 __openat64_2 creat creat64
        mkstemp mkstemp64 mkostemp mkostemp64;
    rankfold_io_open_stream: fopen fopen64 freopen freopen64 tmpfile tmpfile64;
    rankfold_io_read: read __read_chk pread pread64 __pread_chk __pread64_chk readv preadv preadv64 preadv2 preadv64v2;
    rankfold_io_write: write pwrite pwrite64 writev pwritev pwritev64 pwritev2 pwritev64v2;
    rankfold_io_send: sendfile sendfile64;
    rankfold_io_copy: copy_file_range;
    rankfold_io_sync: fsync fdatasync;
    rankfold_io_close: close;
    rankfold_io_close_range: close_range;
    rankfold_io_replace: dup2 dup3;
}
