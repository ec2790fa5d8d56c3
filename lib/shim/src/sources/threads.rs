//! Follows each of the program's threads from its start to its end, if it is to be sampled or counted.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::hidden::{PTHREAD_CREATE, Routine};
use super::{counters, samples};
use crate::fault::{Unnoticed, shielded};
use crate::guard::Local;
use crate::{locked, recorder};

pub struct Watched {
    process: u32,
    pub id: libc::pid_t,
    pub number: u32,
    pub sampling: samples::OfThread,
    pub counting: Mutex<counters::OfThread>,
}

pub struct Threads {
    pub all: Vec<Arc<Watched>>,
    started: u32,
    is_measuring: bool,
}

static THREADS: Mutex<Threads> = Mutex::new(Threads { all: Vec::new(), started: 0, is_measuring: false });
/// The process whose threads are followed. A forked copy may have been made while any lock was held.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

pub fn lock() -> MutexGuard<'static, Threads> {
    locked(&THREADS)
}

pub fn try_lock() -> Option<MutexGuard<'static, Threads>> {
    THREADS.try_lock().ok()
}

pub fn is_free() -> bool {
    try_lock().is_some() && with_this(|thread| thread.counting.try_lock().is_ok()) != Some(false)
}

pub fn is_our_process() -> bool {
    let _ = PROCESS.compare_exchange(0, std::process::id(), Ordering::Relaxed, Ordering::Relaxed);
    PROCESS.load(Ordering::Relaxed) == std::process::id()
}

fn is_wanted() -> bool {
    recorder::is_on()
        && crate::settings::options()
            .is_some_and(|options| options.sample_rate().is_some() || options.is_counting())
        && is_our_process()
}

/// Safe in a signal handler, which Rust's own thread-locals are not: they may call the loader.
pub fn with_this<T>(work: impl FnOnce(&Watched) -> T) -> Option<T> {
    // SAFETY: null, or a counted reference that this thread gives up only after it is null again.
    unsafe { libc::pthread_getspecific((*KEY.get()?)?).cast::<Watched>().as_ref().map(work) }
}

fn own_stack() -> Range<usize> {
    // SAFETY: valid places to write. All zeros is an empty stack, in which nothing is read.
    unsafe {
        let (mut attributes, mut start, mut bytes) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut bytes);
            libc::pthread_attr_destroy(&mut attributes);
        }
        start as usize..start as usize + bytes
    }
}

pub fn watch_this() {
    let process = std::process::id();
    if !is_wanted() || with_this(|thread| thread.process) == Some(process) {
        return;
    }
    let (_guard, _unnoticed) = (Local::get().enter_own_work(), Unnoticed::begin());
    let mut key = 0;
    // SAFETY: `forget` takes what is set below.
    let key =
        KEY.get_or_init(|| (unsafe { libc::pthread_key_create(&mut key, Some(forget)) } == 0).then_some(key));
    let Some(key) = *key else { return };
    // SAFETY: it has no arguments.
    let id = unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t;
    let sampling = samples::OfThread::new(own_stack());
    let mut threads = lock();
    threads.started += u32::from(id as u32 != process);
    let number = if id as u32 == process { 0 } else { threads.started };
    let thread = Arc::new(Watched { process, id, number, sampling, counting: Mutex::default() });
    // SAFETY: a key of ours.
    unsafe { libc::pthread_setspecific(key, Arc::into_raw(thread.clone()).cast()) };
    if threads.is_measuring {
        thread.start();
    }
    threads.all.push(thread);
}

/// Runs as a thread ends.
unsafe extern "C" fn forget(thread: *mut c_void) {
    if is_our_process() {
        let (_guard, _unnoticed) = (Local::get().enter_own_work(), Unnoticed::begin());
        // SAFETY: `watch_this` made it so.
        let thread = unsafe { Arc::from_raw(thread.cast::<Watched>()) };
        shielded(|| {
            let mut threads = lock();
            thread.stop();
            threads.all.retain(|other| !Arc::ptr_eq(other, &thread));
        });
    }
}

impl Watched {
    fn start(&self) {
        self.sampling.start(self.id);
        locked(&self.counting).start(self.id);
    }

    fn stop(&self) {
        self.sampling.stop();
        locked(&self.counting).stop();
    }
}

pub fn start_all() {
    // This may be a forked copy that has become a rank.
    PROCESS.store(std::process::id(), Ordering::Relaxed);
    watch_this();
    let mut threads = lock();
    threads.all.retain(|thread| thread.process == std::process::id());
    threads.all.iter().for_each(|thread| thread.start());
    threads.is_measuring = true;
}

pub fn stop_all() {
    let mut threads = lock();
    threads.all.iter().for_each(|thread| thread.stop());
    threads.is_measuring = false;
}

/// The kernel's number for a clock of one thread's CPU time, as in its `posix-timers_types.h`.
pub fn cpu_clock(thread: libc::pid_t, counts_kernel: bool) -> libc::clockid_t {
    const OF_THREAD: i32 = 4;
    const USER_TIME: i32 = 1;
    const ALL_TIME: i32 = 2;
    !thread << 3 | OF_THREAD | if counts_kernel { ALL_TIME } else { USER_TIME }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // `pthread_exit` unwinds through this frame, so it holds nothing to drop.
    unsafe extern "C-unwind" fn begin(start: *mut c_void) -> *mut c_void {
        // SAFETY: boxed below, and the program's own routine for its own argument.
        unsafe {
            let (routine, argument) = *Box::from_raw(start.cast::<(Routine, *mut c_void)>());
            shielded(watch_this);
            routine(argument)
        }
    }
    // SAFETY: the program's own arguments, or a routine of ours with the box that it takes.
    unsafe {
        if Local::get().is_in_own_work() || !is_wanted() {
            return PTHREAD_CREATE.get()(thread, attributes, routine, argument);
        }
        let start = Box::into_raw(Box::new((routine, argument)));
        let error = PTHREAD_CREATE.get()(thread, attributes, begin, start.cast());
        if error != 0 {
            drop(Box::from_raw(start));
        }
        error
    }
}
