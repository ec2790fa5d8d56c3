//! Regions, from each API that programs annotate with, and from our own.

mod counted;
mod interposed;
pub mod kokkos;
mod nvtx;

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicU64, Ordering};

pub use counted::OpenRegions;
use rankfold_rank_file::{Label, Mark};

use super::labels::REGIONS;
use super::marks::{Source, commit_now, record, unseen};

#[derive(Clone, Copy)]
enum Api {
    Own,
    Nvtx,
    Roctx,
    Kokkos,
    KokkosKernel,
    Caliper,
    CaliperAttribute,
    CaliperNamed,
    Tau,
}

impl Api {
    /// Names a stack of regions, or a range. Those of different APIs have nothing to do with each other.
    const fn handle(self, number: u64) -> u64 {
        number << 4 | self as u64
    }
}

#[derive(Clone, Copy)]
enum Name<'a> {
    Text(&'a [u8]),
    Known(Label),
}

impl Name<'_> {
    /// For an end that does not say which region it ends.
    const ANY: Self = Self::Known(Label::NONE);

    /// # Safety
    /// `text` is null or a C string.
    unsafe fn at(text: *const c_char) -> Self {
        // SAFETY: by the contract.
        Self::Text(if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() })
    }

    /// # Safety
    /// `text` is null or has `length` bytes.
    unsafe fn counted(text: *const c_char, length: usize) -> Self {
        if text.is_null() {
            return Self::Text(b"");
        }
        // SAFETY: by the contract.
        Self::Text(unsafe { std::slice::from_raw_parts(text.cast(), length) })
    }

    #[inline(always)]
    fn label(self) -> Label {
        match self {
            Self::Known(label) => label,
            // Fortran pads with blanks.
            Self::Text(text) => REGIONS.of(text.trim_ascii()),
        }
    }

    /// A label to use later. It is also given within an MPI call, where a library may set itself up.
    fn register(self) -> Label {
        unseen(|| Source::Regions.is_on().then(|| self.label())).unwrap_or(Label::NONE)
    }
}

/// Every event of a region passes through here.
#[inline(always)]
fn annotate(mark: Mark, name: Name<'_>, handle: u64) {
    record(Source::Regions, |thread| {
        let label = name.label();
        commit_now(thread, mark.shape(label, handle));
        if crate::sources::counters::is_wanted() {
            thread.regions.follow(mark, label, handle, thread.is_paused);
        }
    });
}

/// Never zero, which APIs keep for no range.
fn new_range_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// What our own API looks up by name in each language. Programs are built against this, so it never changes.
#[unsafe(no_mangle)]
unsafe extern "C" fn rankfold_annotate(event: c_int, name: *const c_char, length: usize) {
    if let Some(&mark) = [Mark::Begin, Mark::End, Mark::Moment].get(event as usize) {
        // SAFETY: the caller gives that many bytes.
        annotate(mark, unsafe { Name::counted(name, length) }, Api::Own.handle(0));
    }
}
