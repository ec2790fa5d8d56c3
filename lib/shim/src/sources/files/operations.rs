//! Times and records the operations. `lib/shim-io` passes the POSIX calls here, each as the real function and
//! its arguments.

use std::ffi::c_int;

use rankfold_rank_file::{Label, Mark, Tick};

use super::descriptors;
use crate::recorder::{self, clock};
use crate::sources::events::{is_nested, record};
use crate::sources::source::Switch;

type Words = [usize; 6];
pub type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> isize;

pub static SWITCH: Switch = Switch::new(|options| options.io);

/// False beneath MPI-IO, whose calls have the bytes already, and for our own files.
fn is_programs() -> bool {
    descriptors::are_watched() && SWITCH.is_on() && recorder::is_on() && !is_nested()
}

pub fn file_of(descriptor: usize) -> Option<Label> {
    is_programs().then(|| descriptors::file(descriptor as c_int))?
}

/// Nothing here has a destructor while `real` runs, since a cancelled thread unwinds from there.
unsafe fn call(real: Real, &[a, b, c, d, e, f]: &Words) -> isize {
    // SAFETY: each of these functions takes at most six words, and ignores the rest.
    unsafe { real(a, b, c, d, e, f) }
}

fn commit(mark: Mark, file: Label, result: isize, enter: Tick, leave: Tick) {
    let mut shape = mark.shape(file, 0);
    match mark {
        Mark::Read => shape.received = result.max(0) as u64,
        Mark::Write => shape.bytes = result.max(0) as u64,
        _ => {}
    }
    record(&SWITCH, |writer| {
        if !writer.is_paused {
            writer.buffer.commit(shape, enter, leave);
        }
    });
}

/// Makes the call, and records it if it is on a file.
pub unsafe fn operate(mark: Mark, file: Option<Label>, real: Real, words: &Words) -> isize {
    let enter = file.map(|_| clock::now());
    // SAFETY: `real` and `words` are the call that the program made.
    let result = unsafe { call(real, words) };
    if let Some((file, enter)) = file.zip(enter) {
        commit(mark, file, result, enter, clock::now());
    }
    result
}

unsafe fn open(real: Real, words: &Words, descriptor_of: impl FnOnce(isize) -> Option<c_int>) -> isize {
    let enter = is_programs().then(clock::now);
    // SAFETY: `real` and `words` are the call that the program made.
    let result = unsafe { call(real, words) };
    let leave = clock::now();
    if let Some(descriptor) = descriptor_of(result) {
        descriptors::forget(descriptor);
        if let Some((enter, file)) = enter.and_then(|enter| Some((enter, descriptors::opened(descriptor)?))) {
            commit(Mark::Open, file, 0, enter, leave);
        }
    }
    result
}

/// The time of a copy within the kernel goes to its target, if that is a file.
unsafe fn copy(source: usize, target: usize, real: Real, words: &Words) -> isize {
    let (source, target) = (file_of(source), file_of(target));
    // SAFETY: `real` and `words` are the call that the program made.
    unsafe {
        let Some(source) = source.filter(|_| target.is_some()) else {
            return operate(
                if target.is_some() { Mark::Write } else { Mark::Read },
                target.or(source),
                real,
                words,
            );
        };
        let (result, now) = (operate(Mark::Write, target, real, words), clock::now());
        commit(Mark::Read, source, result, now, now);
        result
    }
}

macro_rules! entries {
    ($($name:ident($real:ident, $words:ident) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($real: Real, $words: &Words) -> isize {
            // SAFETY: `lib/shim-io` gives each the functions whose arguments are as it reads them.
            unsafe { $body }
        }
    )*};
}

entries! {
    rankfold_io_read(real, words) { operate(Mark::Read, file_of(words[0]), real, words) }
    rankfold_io_write(real, words) { operate(Mark::Write, file_of(words[0]), real, words) }
    rankfold_io_sync(real, words) { operate(Mark::Sync, file_of(words[0]), real, words) }
    rankfold_io_send(real, words) { copy(words[1], words[0], real, words) }
    rankfold_io_copy(real, words) { copy(words[0], words[2], real, words) }
    rankfold_io_open(real, words) { open(real, words, |result| Some(result as c_int).filter(|&number| number >= 0)) }
    rankfold_io_open_stream(real, words) { open(real, words, |stream| (stream != 0).then(|| libc::fileno(stream as _))) }
    rankfold_io_close(real, words) { operate(Mark::Close, closing(words[0] as c_int), real, words) }
    rankfold_io_replace(real, words) {
        let result = call(real, words);
        descriptors::forget(words[1] as c_int);
        result
    }
    rankfold_io_close_range(real, words) {
        descriptors::forget_all();
        call(real, words)
    }
}

/// Forgets the descriptor first, since another thread may get its number at once.
pub fn closing(descriptor: c_int) -> Option<Label> {
    descriptors::forget(descriptor).filter(|_| is_programs())
}
