//! Keeps our own faults, and the side effects of our system calls, away from the program.

use std::ffi::c_int;
use std::mem::zeroed;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use crate::state;

/// Runs `work`. If it panics, recording stops and says so.
#[inline(always)]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(stop_after).ok()
}

#[cold]
#[inline(never)]
fn stop_after(panic: Box<dyn std::any::Any + Send>) {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    if state::is_on() {
        state::fail(format!("Rankfold failed ({})", text.unwrap_or("no reason given")).leak());
    }
}

/// Whether `RANKFOLD_TEST_FAULT=POINT` or `POINT:RANK` asks for a fault here. Nothing else lets a test
/// see what a real one would do to a job.
pub fn is_planted(point: &str, rank: u32) -> bool {
    static FAULT: std::sync::OnceLock<Option<String>> = std::sync::OnceLock::new();
    let fault = FAULT.get_or_init(|| std::env::var("RANKFOLD_TEST_FAULT").ok());
    fault.as_ref().is_some_and(|fault| fault == point || *fault == format!("{point}:{rank}"))
}

/// While this lives, a write past the file size limit or into a closed pipe fails without a signal, and
/// the thread cannot be cancelled. Afterwards `errno` is as it was.
pub struct SideEffectGuard {
    errno: c_int,
    mask: libc::sigset_t,
    cancel_state: c_int,
}

const WRITE_SIGNALS: [c_int; 2] = [libc::SIGXFSZ, libc::SIGPIPE];
const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

pub fn signal_set(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set.
    unsafe {
        let mut set = zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// All but those that the C library keeps for itself.
pub fn all_signals() -> libc::sigset_t {
    let mut set = signal_set([]);
    // SAFETY: it only writes the set.
    unsafe { libc::sigfillset(&mut set) };
    set
}

/// Changes the calling thread's real mask, and returns the one before. The C library's functions would
/// lead to the sampler's, which keep the mask that the program believes it has.
pub fn change_mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    const KERNELS_SET_BYTES: usize = 8;
    let mut before = signal_set([]);
    // SAFETY: both sets are larger than the kernel's.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, set, &raw mut before, KERNELS_SET_BYTES) };
    before
}

impl SideEffectGuard {
    pub fn begin() -> Self {
        Self::blocking(&signal_set(WRITE_SIGNALS))
    }

    /// For a short while with a lock held: no handler of the program's runs on this thread, to call us again.
    pub fn without_handlers() -> Self {
        Self::blocking(&all_signals())
    }

    fn blocking(signals: &libc::sigset_t) -> Self {
        let mut cancel_state = 0;
        // SAFETY: `errno` and the state of cancellation are this thread's own.
        let errno = unsafe {
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
            *libc::__errno_location()
        };
        Self { errno, mask: change_mask(libc::SIG_BLOCK, signals), cancel_state }
    }
}

impl Drop for SideEffectGuard {
    fn drop(&mut self) {
        // SAFETY: each call is given valid sets, and may be given null for what it writes.
        unsafe {
            let ours = signal_set(
                WRITE_SIGNALS.into_iter().filter(|&signal| libc::sigismember(&self.mask, signal) == 0),
            );
            while libc::sigtimedwait(&ours, null_mut(), &zeroed()) > 0 {}
            change_mask(libc::SIG_SETMASK, &self.mask);
            pthread_setcancelstate(self.cancel_state, &mut 0);
            *libc::__errno_location() = self.errno;
        }
    }
}
