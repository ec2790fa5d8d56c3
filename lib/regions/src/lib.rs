//! Names parts of a Rust program for Rankfold. Untraced, these calls do nothing.
//!
//! ```
//! let _solve = rankfold_regions::region("solve");
//! rankfold_regions::mark("converged");
//! ```

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::LazyLock;

type Annotate = unsafe extern "C" fn(event: c_int, name: *const u8, length: usize);

// SAFETY: null, or the function that `rankfold-run` preloads under this name.
static ANNOTATE: LazyLock<Option<Annotate>> = LazyLock::new(|| unsafe {
    std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"rankfold_annotate".as_ptr()))
});

fn annotate(event: c_int, name: &str) {
    if let Some(annotate) = *ANNOTATE {
        // SAFETY: it reads that many bytes, and keeps a copy.
        unsafe { annotate(event, name.as_ptr(), name.len()) };
    }
}

/// Ends its region when dropped. It stays on the thread that began it.
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a> {
    name: &'a str,
    thread: PhantomData<*const ()>,
}

/// Begins a region on this thread.
pub fn region(name: &str) -> Region<'_> {
    annotate(0, name);
    Region { name, thread: PhantomData }
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        annotate(1, self.name);
    }
}

/// Marks a moment on the timeline.
pub fn mark(name: &str) {
    annotate(2, name);
}
