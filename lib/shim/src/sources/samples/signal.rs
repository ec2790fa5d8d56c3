//! The sampler's signal, which the program neither sees nor loses.
//!
//! `SIGURG` is ignored by default, so one that outlives our handler harms nothing; and hardly any program
//! uses it, so `SIGPROF` stays the program's. If the program does ask for it, sampling gives way.

use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU8, Ordering};

use libc::{sighandler_t, sigset_t};

use crate::sources::hidden::{PTHREAD_SIGMASK, SIGACTION, SIGNAL, SIGPROCMASK, SYSV_SIGNAL};
use crate::sources::threads;

pub const NUMBER: c_int = libc::SIGURG;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

const THE_PROGRAMS: u8 = 0;
const RESERVED: u8 = 1;
const INSTALLED: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(THE_PROGRAMS);

pub fn reserve() {
    STATE.store(RESERVED, Ordering::Relaxed);
}

pub fn is_ours() -> bool {
    STATE.load(Ordering::Relaxed) == INSTALLED
}

fn present_handler() -> sighandler_t {
    // SAFETY: all zeros is a valid action, and a valid place to write.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        SIGACTION.get()(NUMBER, null(), &mut action);
        action.sa_sigaction
    }
}

/// False if the program has a handler of its own.
pub fn install(handler: Handler) -> bool {
    let is_free = [libc::SIG_DFL, libc::SIG_IGN].contains(&present_handler());
    STATE.store(if is_free { INSTALLED } else { THE_PROGRAMS }, Ordering::Relaxed);
    // SAFETY: a valid action. With all signals blocked, no handler of the program's can jump out of ours.
    is_free
        && unsafe {
            let mut action: libc::sigaction = zeroed();
            (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO | libc::SA_RESTART);
            libc::sigfillset(&mut action.sa_mask);
            SIGACTION.get()(NUMBER, &action, null_mut()) == 0
        }
}

/// The program may also go past the functions below, by a system call.
pub fn is_still_installed(handler: Handler) -> bool {
    if present_handler() != handler as usize {
        STATE.store(THE_PROGRAMS, Ordering::Relaxed);
    }
    is_ours()
}

/// For the calling thread, if the program is to be sampled.
pub fn unblock() {
    if crate::settings::options().is_some_and(|options| options.sample_rate().is_some()) {
        // SAFETY: a valid set.
        unsafe { PTHREAD_SIGMASK.get()(libc::SIG_UNBLOCK, &crate::fault::signal_set([NUMBER]), null_mut()) };
    }
}

/// Before the program sets `handler` for `signal`: leaves things as if it had never been sampled.
fn give_way(signal: c_int, handler: sighandler_t) {
    /// This may be a signal handler on the very thread that holds the lock.
    const ATTEMPTS: usize = 10_000;
    let state = STATE.load(Ordering::Relaxed);
    let is_harmless = state == RESERVED && [libc::SIG_DFL, libc::SIG_IGN].contains(&handler);
    // A child of `vfork` shares our memory, but has handlers of its own and no timers.
    if signal != NUMBER || state == THE_PROGRAMS || is_harmless || !threads::is_our_process() {
        return;
    }
    if STATE.swap(THE_PROGRAMS, Ordering::Relaxed) == INSTALLED {
        let attempt = |_| {
            std::thread::yield_now();
            threads::try_lock()
        };
        if let Some(threads) = (0..ATTEMPTS).find_map(attempt) {
            threads.all.iter().for_each(|thread| thread.sampling.stop());
        }
        // SAFETY: the default action, which also discards any such signal that is pending.
        unsafe { SIGACTION.get()(NUMBER, &zeroed(), null_mut()) };
    }
}

/// Changes a mask, but leaves our signal out of it. Blocked, it would go unsampled, and then be taken
/// by a `sigwait` or interrupt a `ppoll`.
///
/// # Safety
/// `set` is null or valid.
unsafe fn sparing_ours(
    how: c_int,
    set: *const sigset_t,
    change: impl FnOnce(*const sigset_t) -> c_int,
) -> c_int {
    if STATE.load(Ordering::Relaxed) == THE_PROGRAMS || how == libc::SIG_UNBLOCK || set.is_null() {
        return change(set);
    }
    // SAFETY: by the contract.
    unsafe {
        let mut spared = *set;
        libc::sigdelset(&mut spared, NUMBER);
        change(&spared)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { sparing_ours(how, set, |set| PTHREAD_SIGMASK.get()(how, set, old)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { sparing_ours(how, set, |set| SIGPROCMASK.get()(how, set, old)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    action: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe {
        action.as_ref().inspect(|action| give_way(signal, action.sa_sigaction));
        SIGACTION.get()(signal, action, old)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    give_way(signal, handler);
    // SAFETY: the program's own arguments.
    unsafe { SIGNAL.get()(signal, handler) }
}

/// What `signal` becomes under a strict C standard.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    give_way(signal, handler);
    // SAFETY: the program's own arguments.
    unsafe { SYSV_SIGNAL.get()(signal, handler) }
}
