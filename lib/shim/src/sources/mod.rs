//! The table of sources. A source is a folder that turns one kind of activity into records or measurements.
//! [`source::Hooks`] says when it is called. The job calls the functions here, and they call each source.

pub mod counters;
mod events;
mod files;
mod gpu;
mod labels;
mod meters;
pub mod mpi;
mod openmp;
mod regions;
mod samples;
mod source;

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rankfold_launch::RunDirectory;
use rankfold_rank_file::FileHeader;
use source::{Ending, Hooks, Source, Start, ThreadStart};

use crate::fault::catch_panic;
use crate::guard::Local;
use crate::settings::options;
use crate::symbols::{NextDefinition, next_definitions};
use crate::{modules, recorder, threads};

/// Sources start in this order and finish in the reverse. Meters come after counters, which they read.
static SOURCES: [&Source; 8] = [
    &mpi::SOURCE,
    &regions::SOURCE,
    &openmp::SOURCE,
    &files::SOURCE,
    &gpu::SOURCE,
    &samples::SOURCE,
    &counters::SOURCE,
    &meters::SOURCE,
];

fn active() -> impl DoubleEndedIterator<Item = &'static Hooks> {
    SOURCES.iter().filter(|source| source.switch.is_on()).map(|source| &source.hooks)
}

fn call<T>(hooks: impl Iterator<Item = T>, call: impl Fn(T)) {
    let _guard = Local::get().enter_own_work();
    hooks.for_each(|hooks| _ = catch_panic(|| call(hooks)));
}

/// Only the first call does anything.
pub fn load() {
    static IS_LOADED: AtomicBool = AtomicBool::new(false);
    if !IS_LOADED.load(Ordering::Relaxed) && !IS_LOADED.swap(true, Ordering::Relaxed) {
        call(active(), |hooks| (hooks.load)());
        begin_thread();
    }
}

/// As the rank gets its file.
pub fn start(run: &Arc<RunDirectory>, file: &FileHeader) {
    let Some(options) = options() else { return };
    load();
    threads::adopt_process();
    SOURCES.iter().for_each(|source| _ = source.switch.follow_options());
    begin_thread();
    call(active(), |hooks| (hooks.start)(&Start { run, file, options }));
    recorder::on_each_beat(|| call(active(), |hooks| (hooks.beat)()));
}

/// Another thread may have held one of our locks, so a child records nothing unless it becomes a rank.
pub fn in_forked_child() {
    call(SOURCES.iter(), |source| {
        (source.hooks.fork)();
        source.switch.turn_off();
    });
}

/// Takes the last measurements, and completes the rank file.
pub fn finish() {
    let _guard = Local::get().enter_own_work();
    call(active().rev(), |hooks| (hooks.finish)(Ending::Orderly));
    catch_panic(modules::define_successors);
    recorder::finish();
}

/// For a process that exits without finalising, perhaps from a signal handler.
pub fn leave_unfinished() {
    if recorder::leave_unfinished() {
        call(active().rev(), |hooks| (hooks.finish)(Ending::Abrupt));
    }
}

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

fn thread_hooks() -> impl Iterator<Item = ThreadStart> {
    active().filter_map(|hooks| hooks.thread_start)
}

fn begin_thread() {
    call(thread_hooks(), |hooks| (hooks.begin)());
}

next_definitions! {
    unsafe PTHREAD_CREATE = "pthread_create" =>
        unsafe extern "C" fn(*mut libc::pthread_t, *const libc::pthread_attr_t, Routine, *mut c_void) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    type NewThread = (Routine, *mut c_void);
    // `pthread_exit` unwinds through this frame, so it holds nothing to drop.
    unsafe extern "C-unwind" fn begin(new: *mut c_void) -> *mut c_void {
        // SAFETY: the box is made below, and holds the program's own routine with its own argument.
        unsafe {
            let (routine, argument) = *Box::from_raw(new.cast::<NewThread>());
            begin_thread();
            routine(argument)
        }
    }
    let Some(create) = PTHREAD_CREATE.get() else { return libc::ENOSYS };
    let is_followed =
        !Local::get().is_in_own_work() && thread_hooks().next().is_some() && threads::is_our_process();
    // SAFETY: these are the program's own arguments, or a routine of ours with the box that it takes.
    unsafe {
        if !is_followed {
            return create(thread, attributes, routine, argument);
        }
        let new = Box::into_raw(Box::<NewThread>::new((routine, argument)));
        call(thread_hooks(), |hooks| (hooks.set_creating)(true));
        let error = create(thread, attributes, begin, new.cast());
        call(thread_hooks(), |hooks| (hooks.set_creating)(false));
        if error != 0 {
            drop(Box::from_raw(new));
        }
        error
    }
}
