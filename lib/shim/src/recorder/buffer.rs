//! A thread's live buffer: the hot path, which only stores.
//!
//! The process may die between any two stores, so each change takes effect with the store of one word.

use std::sync::atomic::{Ordering, compiler_fence};

use rankfold_rank_file::{LiveHeader, LiveState, Record, Shape, Tick};

use super::image::Image;
use super::{clock, output};

/// Polls further apart than this have work between them, and are recorded one by one.
const TIGHT_POLL_NS: u64 = 2000;

pub struct Buffer {
    pub(super) image: Image,
    pub(super) number: u16,
    tight_poll_ticks: u64,
}

impl Buffer {
    pub(super) fn new(image: Image, number: u16) -> Self {
        Self { image, number, tight_poll_ticks: clock::ticks_in(TIGHT_POLL_NS) }
    }

    #[inline(always)]
    pub fn open(&mut self, shape: Shape, enter: Tick) {
        let header = self.image.header();
        // SAFETY: this thread alone writes these.
        unsafe { ((*header).open, (*header).open_enter) = (shape, enter) };
        self.image.set_state(self.image.state().opened());
    }

    #[inline(always)]
    pub fn open_pair(&mut self, send: Shape, receive: Shape, enter: Tick) {
        // SAFETY: this thread alone writes it.
        unsafe { (*self.image.header()).open_second = receive };
        self.open(send.with_more(), enter);
    }

    /// Names up to `most` of the requests that the call about to be opened waits for.
    #[inline(always)]
    pub fn set_awaited(&mut self, handles: &[u64], most: usize) {
        let header = self.image.header();
        // SAFETY: this thread alone writes these. Volatile, or a copy of two words becomes a call.
        unsafe {
            (*header).awaited_count = handles.len().min(most) as u64;
            for (at, &handle) in handles.iter().enumerate().take(most.min(LiveHeader::AWAITED)) {
                (&raw mut (*header).awaited[at]).write_volatile(handle);
            }
        }
    }

    #[inline(always)]
    pub fn close(&mut self) {
        self.image.set_state(self.image.state().closed());
    }

    /// Adds a record of the open call that is not its last.
    #[inline(always)]
    pub fn push_part(&mut self, shape: Shape) {
        self.push(self.image.state(), Record { shape: shape.with_more(), enter: Tick(0), leave: Tick(0) });
    }

    /// Adds a call's last record, and closes the call in the same store.
    #[inline(always)]
    pub fn commit(&mut self, shape: Shape, enter: Tick, leave: Tick) {
        self.push(self.image.state().closed(), Record { shape, enter, leave });
    }

    /// Commits a poll that found nothing, into the record before if that is a run of the same.
    #[inline(always)]
    pub fn commit_poll(&mut self, mut shape: Shape, enter: Tick, leave: Tick) {
        let (state, inside) = (self.image.state(), leave.0.saturating_sub(enter.0));
        if let Some(last) = self.image.record(state.records().wrapping_sub(1)) {
            // SAFETY: this thread alone writes records.
            let last = unsafe { &mut *last };
            if last.shape.is_like(&shape) && enter.0.wrapping_sub(last.leave.0) < self.tight_poll_ticks {
                (last.leave, last.shape.received) = (leave, last.shape.received + inside);
                // Closed first: a kill may then miss a poll that has not returned, but never counts it twice.
                self.image.set_state(state.closed());
                compiler_fence(Ordering::SeqCst);
                last.shape.bytes += 1;
                return;
            }
        }
        (shape.bytes, shape.received) = (1, inside);
        self.commit(shape, enter, leave);
    }

    #[inline(always)]
    fn push(&mut self, state: LiveState, record: Record) {
        // The buffer stays full only once recording has ended.
        let Some(slot) = self.image.record(state.records()) else { return self.image.set_state(state) };
        // SAFETY: nobody reads it until the state counts it.
        unsafe { slot.write(record) };
        self.image.set_state(state.with_one_more());
        if state.records() + 1 == self.image.capacity() {
            self.seal();
        }
    }

    #[cold]
    #[inline(never)]
    fn seal(&mut self) {
        self.image = output::seal(self.image, self.number);
    }
}
