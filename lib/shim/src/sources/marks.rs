//! The sources whose events share a thread's buffer with its MPI calls: regions, OpenMP and file I/O.
//!
//! Each only stores what it is told. The fold pairs beginnings with ends.

use std::sync::atomic::{AtomicU8, Ordering};

use rankfold_rank_file::{Definition, Shape};

use super::{files, openmp, regions};
use crate::fault::shielded;
use crate::guard::Local;
use crate::recorder::{self, Recording, Thread, clock};

#[derive(Clone, Copy)]
pub enum Source {
    Regions = 1,
    OpenMp = 2,
    Io = 4,
}

/// Another library's constructor may annotate before ours has run.
const UNREAD: u8 = 1 << 7;
/// The sources that are on, as bits.
static SOURCES: AtomicU8 = AtomicU8::new(UNREAD);

impl Source {
    #[inline(always)]
    pub fn is_on(self) -> bool {
        let sources = SOURCES.load(Ordering::Relaxed);
        (if sources == UNREAD { follow_options() } else { sources }) & self as u8 != 0
    }
}

#[cold]
pub fn follow_options() -> u8 {
    let sources = crate::settings::settings().map_or(0, |settings| {
        let options = &settings.options;
        [(Source::Regions, !options.no_regions), (Source::OpenMp, options.openmp), (Source::Io, options.io)]
            .into_iter()
            .fold(0, |sources, (source, is_on)| sources | (source as u8 * u8::from(is_on)))
    });
    SOURCES.store(sources, Ordering::Relaxed);
    sources
}

pub fn on_load() {
    let _guard = Local::get().enter_own_work();
    regions::kokkos::choose_variable();
    if Source::Io.is_on() {
        files::start();
    }
}

/// The process has become a rank.
pub fn on_start(rank: u32) {
    follow_options();
    openmp::on_start(rank);
}

pub fn on_finish() {
    openmp::explain(true);
}

/// Another thread may have held one of our locks, so a child records nothing unless it becomes a rank.
pub fn in_forked_child() {
    SOURCES.store(0, Ordering::Relaxed);
    files::in_forked_child();
}

/// Whether this thread is within an MPI call or work of ours, where marks are not the program's.
#[inline(always)]
pub fn is_nested() -> bool {
    let here = 0u8;
    Local::get().is_nested(&raw const here as usize)
}

/// Runs `work` as our own, and leaves `errno` as it was.
#[inline(always)]
pub fn unseen<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    let _guard = Local::get().enter_own_work();
    // SAFETY: this thread's own.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        let result = shielded(work).flatten();
        *errno = before;
        result
    }
}

/// Gives `work` this thread's recording, if an event of `source` is to be recorded.
#[inline(always)]
pub fn record(source: Source, work: impl FnOnce(&mut Thread)) {
    if source.is_on() && !is_nested() {
        unseen(|| Recording::current(false).map(|mut recording| work(recording.get())));
    }
}

#[inline(always)]
pub fn commit_now(thread: &mut Thread, shape: Shape) {
    let now = clock::now();
    thread.buffer.commit(shape.hidden_if(thread.is_paused), now, now);
}

pub fn notice(text: &str) {
    recorder::define(&Definition::Notice { text: text.to_owned() });
}
