//! What a source tells the table about itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use rankfold_launch::{Options, RunDirectory};
use rankfold_rank_file::{Definition, FileHeader};

use crate::settings::options;
use crate::{message, recorder};

/// A row of the table.
pub struct Source {
    pub switch: &'static Switch,
    pub hooks: Hooks,
}

/// The moments at which a source is called, if it is on. Each runs as work of our own, and a panic in it
/// stops the recording. A source sets those that it needs, and takes the rest from [`Hooks::NONE`].
pub struct Hooks {
    /// Once, as the library is loaded, or at the first MPI call if a library's constructor makes that sooner.
    pub load: fn(),
    /// As the process gets its rank file. A process that was recorded without MPI and then initialises it gets
    /// another file, with all that the first held, and this is called again.
    pub start: fn(&Start),
    /// If any source has this, threads are followed from `pthread_create`.
    pub thread_start: Option<ThreadStart>,
    /// Four times a second, on a thread of ours.
    pub beat: fn(),
    /// In a forked child, even if the source is off. Another thread may have held any lock, so take none.
    pub fork: fn(),
    /// Before the rank file is completed.
    pub finish: fn(Ending),
}

impl Hooks {
    pub const NONE: Self =
        Self { load: || {}, start: |_| {}, thread_start: None, beat: || {}, fork: || {}, finish: |_| {} };
}

#[derive(Clone, Copy)]
pub struct ThreadStart {
    /// On the thread that creates another: with true just before it does, and with false just after.
    pub set_creating: fn(bool),
    /// On the new thread, before the program's code. It is also called on the threads that run
    /// `load` and `start`, perhaps for a second time. State goes in a `PerThread`, which ends with the thread.
    pub begin: fn(),
}

pub struct Start<'a> {
    pub run: &'a Arc<RunDirectory>,
    pub file: &'a FileHeader,
    pub options: &'static Options,
}

impl Start<'_> {
    /// A notice that is also said at once, so that the user can stop a long job. One rank's line is enough.
    pub fn warn(&self, text: String) {
        if self.file.rank == 0 {
            message::say(&text);
        }
        notice(text);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Orderly,
    /// The process exits without finalising, perhaps in a signal handler, so no lock may be waited for.
    Abrupt,
}

const UNREAD: u8 = 0;
const OFF: u8 = 1;
const ON: u8 = 2;

/// Whether a source is on. It asks the options at its first use, since a library's constructor may come before ours.
pub struct Switch {
    is_wanted: fn(&Options) -> bool,
    position: AtomicU8,
}

impl Switch {
    pub const fn new(is_wanted: fn(&Options) -> bool) -> Self {
        Self { is_wanted, position: AtomicU8::new(UNREAD) }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        match self.position.load(Ordering::Relaxed) {
            ON => true,
            OFF => false,
            _ => self.follow_options(),
        }
    }

    #[cold]
    pub fn follow_options(&self) -> bool {
        let is_on = options().is_some_and(self.is_wanted);
        self.position.store(if is_on { ON } else { OFF }, Ordering::Relaxed);
        is_on
    }

    pub fn turn_off(&self) {
        self.position.store(OFF, Ordering::Relaxed);
    }
}

/// Puts a note for the user in the profile.
pub fn notice(text: impl Into<String>) {
    recorder::define(&Definition::Notice { text: text.into() });
}

/// Describes what later measurements refer to.
pub fn describe(subject: rankfold_rank_file::measure::Source) {
    recorder::define(&Definition::Source(subject));
}
