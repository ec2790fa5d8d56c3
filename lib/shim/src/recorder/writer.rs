//! The two ways to a [`Buffer`]: that of the calling thread, and a track that belongs to no thread.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use rankfold_rank_file::{MAX_THREADS, Shape};

use super::buffer::Buffer;
use super::output::{self, Output};
use super::{clock, heartbeat};
use crate::fault::catch_panic;
use crate::state;
use crate::threads::{self, PerThread};

static WRITERS: PerThread<Writer> = PerThread::new();

/// A buffer, with what its one writer has seen of the state of the recording.
pub struct Writer {
    pub buffer: Buffer,
    pub is_paused: bool,
    changes_seen: u64,
    /// Which of the rank's files, counted from one, the buffer has been moved beside.
    file_seen: u32,
}

impl Writer {
    /// The calling thread's, or `None` if nothing is being recorded. Call it only under the thread's guard,
    /// and hold no reference to it across a call that may come back into the shim.
    #[inline(always)]
    pub fn current(initialises_mpi: bool) -> Option<NonNull<Self>> {
        // SAFETY: it is this thread's, which the guard keeps from being in here twice.
        let is_current = |writer: &NonNull<Self>| unsafe { writer.as_ref() }.is_current();
        WRITERS.pointer().filter(is_current).or_else(|| Self::make_current(initialises_mpi))
    }

    #[inline(always)]
    fn is_current(&self) -> bool {
        self.changes_seen == state::changes(Ordering::Relaxed)
    }

    #[cold]
    #[inline(never)]
    fn make_current(initialises_mpi: bool) -> Option<NonNull<Self>> {
        catch_panic(|| {
            let open = || {
                let number = threads::lock().own_number(initialises_mpi);
                Some(WRITERS.set(Box::new(Self::open(number)?)))
            };
            let mut writer = is_on().then(|| WRITERS.pointer().or_else(open))??;
            // SAFETY: it is this thread's, which the guard keeps from being in here twice.
            unsafe { writer.as_mut() }.take_note_of_changes().then_some(writer)
        })?
    }

    fn open(number: Option<u16>) -> Option<Self> {
        let (buffer, file_seen) = Output::with(|output| {
            let Some(number) = number else {
                output.stop(&format!("it has more than {MAX_THREADS} recording threads at one time"));
                return None;
            };
            let (view, file_seen) = output.open_buffer(number)?;
            Some((Buffer::new(view, number), file_seen))
        })?;
        if file_seen > 0 {
            heartbeat::start();
        }
        Some(Self { buffer, is_paused: false, changes_seen: 0, file_seen })
    }

    /// False if recording has ended.
    fn take_note_of_changes(&mut self) -> bool {
        let changes = state::changes(Ordering::Acquire);
        if !is_on() {
            return false;
        }
        (self.changes_seen, self.is_paused) = (changes, state::is_paused());
        if self.file_seen != Output::files_attached()
            && let Some(moved) = Output::with(|output| output.move_to_file(self.buffer.number))
        {
            (self.buffer.view, self.file_seen) = moved;
            heartbeat::start();
        }
        true
    }

    /// Stores an event that takes no time.
    #[inline(always)]
    pub fn commit_now(&mut self, shape: Shape) {
        let now = clock::now();
        self.buffer.commit(shape.hidden_if(self.is_paused), now, now);
    }
}

/// As [`state::is_on`], at a place where a failure can be reported.
fn is_on() -> bool {
    let is_on = state::is_on();
    if !is_on && state::has_unreported_failure() && threads::is_our_process() {
        Output::with(|_| ());
    }
    is_on
}

impl Drop for Writer {
    fn drop(&mut self) {
        if state::is_on() {
            // A cancelled thread never returns from its call.
            self.buffer.close();
            output::release(self.buffer.view, self.buffer.number);
        }
    }
}

/// A source's way to its thread's buffer, which it may keep until the thread ends.
#[derive(Clone, Copy)]
pub struct BufferOfThread(NonNull<Writer>);

impl BufferOfThread {
    /// # Safety
    /// `writer` is the calling thread's, and this is used only under that thread's guard.
    pub unsafe fn new(writer: NonNull<Writer>) -> Self {
        Self(writer)
    }
}

impl Deref for BufferOfThread {
    type Target = Buffer;

    #[inline(always)]
    fn deref(&self) -> &Buffer {
        // SAFETY: the guard keeps the thread from using its writer twice at once.
        unsafe { &self.0.as_ref().buffer }
    }
}

impl DerefMut for BufferOfThread {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Buffer {
        // SAFETY: the guard keeps the thread from using its writer twice at once.
        unsafe { &mut self.0.as_mut().buffer }
    }
}

/// A stream of records with a number of its own, such as a device's. Any one thread at a time may write to it.
pub struct Track(Writer);

impl Track {
    /// `None` if nothing is being recorded. Call this and `writer` only as work of our own.
    pub fn new() -> Option<Self> {
        let number = is_on().then(|| threads::lock().fresh_number())?;
        Writer::open(number).map(Self)
    }

    /// `None` once recording has ended.
    pub fn writer(&mut self) -> Option<&mut Writer> {
        (self.0.is_current() || self.0.take_note_of_changes()).then_some(&mut self.0)
    }
}
