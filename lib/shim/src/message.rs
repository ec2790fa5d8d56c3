//! Our few lines on standard error.

use std::io::{Write, stderr};
use std::sync::{Mutex, OnceLock};

use rankfold_text::printable;

use crate::fault::SideEffectGuard;
use crate::kept_file::{KeptFile, identity};

/// What descriptor 2 was when the process began. If it is another file now, that is the program's.
static ORIGINAL: OnceLock<Option<(u64, u64)>> = OnceLock::new();
static COPY: Mutex<Option<KeptFile>> = Mutex::new(None);

pub fn note_original_stream() {
    ORIGINAL.get_or_init(|| identity(stderr()).ok());
}

/// Many programs close standard error before they exit, which is when we may have something to say.
pub fn keep_stream() {
    *crate::locked(&COPY) = KeptFile::copy_of(stderr()).ok();
}

/// For a forked child, which must not keep the launcher waiting for the stream to close.
pub fn release_stream() {
    if let Ok(mut copy) = COPY.try_lock() {
        *copy = None;
    }
}

pub fn say(text: &str) {
    print(&format!("rankfold: {}\n", printable(text)));
}

pub fn print(lines: &str) {
    let _side_effects = SideEffectGuard::begin();
    if ORIGINAL.get() == Some(&identity(stderr()).ok()) {
        let _ = stderr().write_all(lines.as_bytes());
    } else if let Some(mut copy) = COPY.try_lock().ok().as_deref().and_then(|copy| copy.as_ref()?.get()) {
        let _ = copy.write_all(lines.as_bytes());
    }
}
