//! Keeps our own faults, and the side effects of our system calls, away from the program.

use std::ffi::c_int;
use std::mem::zeroed;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use crate::recorder;

/// Runs `work`. If it panics, recording stops and says so.
#[inline(always)]
pub fn shielded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(stop_after).ok()
}

#[cold]
#[inline(never)]
fn stop_after(panic: Box<dyn std::any::Any + Send>) {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    let _ =
        catch_unwind(|| recorder::stop(&format!("Rankfold failed ({})", text.unwrap_or("no reason given"))));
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
pub struct Unnoticed {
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

impl Unnoticed {
    pub fn begin() -> Self {
        // SAFETY: each call is given valid places to write.
        unsafe {
            let mut saved = Self { errno: *libc::__errno_location(), mask: zeroed(), cancel_state: 0 };
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut saved.cancel_state);
            libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set(WRITE_SIGNALS), &mut saved.mask);
            saved
        }
    }
}

impl Drop for Unnoticed {
    fn drop(&mut self) {
        // SAFETY: each call is given valid sets, and may be given null for what it writes.
        unsafe {
            let ours = signal_set(
                WRITE_SIGNALS.into_iter().filter(|&signal| libc::sigismember(&self.mask, signal) == 0),
            );
            while libc::sigtimedwait(&ours, null_mut(), &zeroed()) > 0 {}
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &ours, null_mut());
            pthread_setcancelstate(self.cancel_state, &mut 0);
            *libc::__errno_location() = self.errno;
        }
    }
}
