//! A thread's live buffer: the hot path, which only stores.
//!
//! The process may die between any two stores, so each change takes effect with the store of one word.

use rankfold_rank_file::{LiveHeader, LiveState, Record, Shape, Tick};

use super::output;
use super::polls::PollLoop;
use super::view::BufferView;

pub struct Buffer {
    pub(super) view: BufferView,
    pub(super) number: u16,
    polls: PollLoop,
}

impl Buffer {
    pub(super) fn new(view: BufferView, number: u16) -> Self {
        Self { view, number, polls: PollLoop::new() }
    }

    #[inline(always)]
    pub fn open(&mut self, shape: Shape, enter: Tick) {
        let header = self.view.header();
        // SAFETY: this thread alone writes these.
        unsafe { ((*header).open, (*header).open_enter) = (shape, enter) };
        self.view.set_state(self.view.state().opened());
    }

    #[inline(always)]
    pub fn open_pair(&mut self, send: Shape, receive: Shape, enter: Tick) {
        // SAFETY: this thread alone writes it.
        unsafe { (*self.view.header()).open_second = receive };
        self.open(send.with_more(), enter);
    }

    /// Names up to `most` of the requests that the call about to be opened waits for.
    #[inline(always)]
    pub fn set_awaited(&mut self, handles: &[u64], most: usize) {
        let header = self.view.header();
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
        self.view.set_state(self.view.state().closed());
    }

    /// Adds a record of the open call that is not its last.
    #[inline(always)]
    pub fn push_part(&mut self, shape: Shape) {
        self.push(self.view.state(), Record { shape: shape.with_more(), enter: Tick(0), leave: Tick(0) });
    }

    /// Adds a call's last record, and closes the call in the same store.
    #[inline(always)]
    pub fn commit(&mut self, shape: Shape, enter: Tick, leave: Tick) {
        self.push(self.view.state().closed(), Record { shape, enter, leave });
    }

    /// Commits a poll that found nothing new, most often by adding it to an earlier record.
    #[inline(always)]
    pub fn commit_poll(&mut self, shape: Shape, enter: Tick, leave: Tick) {
        if !self.polls.add_quickly(self.view, &Record { shape, enter, leave }) {
            self.commit_other_poll(Record { shape, enter, leave });
        }
    }

    #[inline(never)]
    fn commit_other_poll(&mut self, poll: Record) {
        let before = self.view.state();
        if let Some(run) = self.polls.add(self.view, &poll) {
            self.commit(run, poll.enter, poll.leave);
            self.polls.note_run(self.view, before, poll.leave);
        }
    }

    /// Whether the current loop of polls has already found what `key` stands for. If not, the caller
    /// commits the call that found it, and then calls [`Self::go_on_polling`].
    #[inline(always)]
    pub fn has_found_before(&mut self, enter: Tick, key: impl FnOnce() -> u64) -> bool {
        self.polls.has_found_before(self.view, enter, key)
    }

    #[inline(always)]
    pub fn go_on_polling(&mut self, leave: Tick) {
        self.polls.go_on(self.view, leave);
    }

    #[inline(always)]
    fn push(&mut self, state: LiveState, record: Record) {
        // The buffer stays full only once recording has ended.
        let Some(slot) = self.view.record(state.records()) else { return self.view.set_state(state) };
        // SAFETY: nobody reads it until the state counts it.
        unsafe { slot.write(record) };
        self.view.set_state(state.with_one_more());
        if state.records() + 1 == self.view.capacity() {
            self.seal();
        }
    }

    #[cold]
    #[inline(never)]
    fn seal(&mut self) {
        self.view = output::seal(self.view, self.number);
    }
}
