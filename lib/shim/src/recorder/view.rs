//! A view of a live buffer's memory: a header, and then its records.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use rankfold_rank_file::{LiveHeader, LiveState, Record};

/// Memory that one thread writes, while others may copy the records that its state counts.
#[derive(Clone, Copy)]
pub struct BufferView {
    header: NonNull<LiveHeader>,
    /// How many records there is room for after the header.
    capacity: usize,
}

// SAFETY: other threads read only the records that the state counts, and hold the lock of the output, without
// which none of those is overwritten.
unsafe impl Send for BufferView {}

impl BufferView {
    /// # Safety
    /// `memory` is aligned, holds `bytes` initialised bytes, and stays mapped while this or a copy is used.
    pub unsafe fn at(memory: *mut u8, bytes: usize) -> Self {
        let capacity = (bytes - size_of::<LiveHeader>()) / size_of::<Record>();
        Self { header: NonNull::new(memory.cast()).expect("a mapping is never at zero"), capacity }
    }

    #[inline(always)]
    pub fn header(self) -> *mut LiveHeader {
        self.header.as_ptr()
    }

    #[inline(always)]
    pub fn capacity(self) -> usize {
        self.capacity
    }

    #[inline(always)]
    fn first_record(self) -> *mut Record {
        self.header().wrapping_add(1).cast()
    }

    #[inline(always)]
    pub fn record(self, index: usize) -> Option<*mut Record> {
        (index < self.capacity).then(|| self.first_record().wrapping_add(index))
    }

    /// It may be followed only if `index` is below the capacity.
    #[inline(always)]
    pub fn record_unchecked(self, index: usize) -> *mut Record {
        self.first_record().wrapping_add(index)
    }

    #[inline(always)]
    fn state_word(&self) -> &AtomicU64 {
        // SAFETY: the word is aligned, and is only ever accessed through this atomic.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.header()).state.0) }
    }

    #[inline(always)]
    pub fn state(self) -> LiveState {
        LiveState(self.state_word().load(Ordering::Acquire))
    }

    #[inline(always)]
    pub fn set_state(self, state: LiveState) {
        self.state_word().store(state.0, Ordering::Release);
    }

    /// The records that `state` counts.
    pub fn records(&self, state: LiveState) -> &[Record] {
        // SAFETY: they lie within the capacity, and the writer has finished with them.
        unsafe { std::slice::from_raw_parts(self.first_record(), state.records().min(self.capacity)) }
    }
}
