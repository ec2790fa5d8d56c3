//! Takes the C library's file functions, and hands each call to the shim.
//!
//! It is a library of its own so that, without `--io`, a program's calls do not pass through us at all.
//! It knows nothing of recording. All arguments are integer-class, and travel as six words.
//! `bin/build.rs` compiles this one file by itself, so it can use no other crate.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};

const RTLD_NEXT: isize = -1;
const ENOSYS: c_int = 38;

unsafe extern "C" {
    fn dlsym(scope: isize, name: *const c_char) -> usize;
    fn dlerror() -> *const c_char;
    fn __errno_location() -> *mut c_int;
}

fn next(name: &[u8], known: &AtomicUsize) -> Option<usize> {
    if known.load(Ordering::Relaxed) == 0 {
        let name = CStr::from_bytes_with_nul(name).ok()?;
        // SAFETY: a valid name.
        known.store(unsafe { dlsym(RTLD_NEXT, name.as_ptr()) }, Ordering::Relaxed);
    }
    Some(known.load(Ordering::Relaxed)).filter(|&address| address != 0)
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
            fn $entry(real: usize, words: &[usize; 6]) -> isize;
        }
        $(const _: () = {
            static REAL: AtomicUsize = AtomicUsize::new(0);
            const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();

            // The first call may come from a signal handler, where looking up a name is not safe.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static ON_LOAD: extern "C" fn() = {
                extern "C" fn on_load() {
                    if next(NAME, &REAL).is_none() {
                        // SAFETY: it clears the failure that the program might see.
                        unsafe { dlerror() };
                    }
                }
                on_load
            };

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn ours(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                // SAFETY: the program's own call, of a function that this entry knows.
                next(NAME, &REAL).map_or_else(absent, |real| unsafe { $entry(real, &[a, b, c, d, e, f]) })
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
