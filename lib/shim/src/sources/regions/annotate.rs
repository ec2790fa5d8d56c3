//! What every API of regions comes down to, and our own API.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicU64, Ordering};

use rankfold_rank_file::{Label, Mark};

use super::nesting;
use crate::sources::counters;
use crate::sources::events::{as_own_work, record};
use crate::sources::labels::{Labels, labels_for};
use crate::sources::source::Switch;

pub static SWITCH: Switch = Switch::new(|options| !options.no_regions);
static REGIONS: Labels = labels_for!("regions");

#[derive(Clone, Copy)]
pub enum Api {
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
    pub const fn handle(self, number: u64) -> u64 {
        number << 4 | self as u64
    }
}

#[derive(Clone, Copy)]
pub enum Name<'a> {
    Text(&'a [u8]),
    Known(Label),
}

impl Name<'_> {
    /// For an end that does not say which region it ends.
    pub const ANY: Self = Self::Known(Label::NONE);

    /// # Safety
    /// `text` is null or a C string.
    pub unsafe fn at(text: *const c_char) -> Self {
        // SAFETY: the caller gives a C string, and null is ruled out.
        Self::Text(if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() })
    }

    /// # Safety
    /// `text` is null or has `length` bytes.
    pub unsafe fn counted(text: *const c_char, length: usize) -> Self {
        if text.is_null() {
            return Self::Text(b"");
        }
        // SAFETY: the caller gives that many bytes, and null is ruled out.
        Self::Text(unsafe { std::slice::from_raw_parts(text.cast(), length) })
    }

    #[inline(always)]
    pub fn label(self) -> Label {
        match self {
            Self::Known(label) => label,
            // Fortran pads with blanks.
            Self::Text(text) => REGIONS.of(text.trim_ascii()),
        }
    }

    /// A label to use later. It is also given within an MPI call, where a library may set itself up.
    pub fn register(self) -> Label {
        as_own_work(|| SWITCH.is_on().then(|| self.label())).unwrap_or(Label::NONE)
    }
}

/// Every event of a region passes through here.
#[inline(always)]
pub fn annotate(mark: Mark, name: Name<'_>, handle: u64) {
    record(&SWITCH, |writer| {
        let label = name.label();
        writer.commit_now(mark.shape(label, handle));
        if counters::is_wanted() {
            nesting::follow(mark, label, handle, writer.is_paused, counters::region);
        }
    });
}

/// Never zero, which APIs keep for no range.
pub fn new_range_number() -> u64 {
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
