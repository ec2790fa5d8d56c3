//! The sampler's signal, which it shares with the program.
//!
//! `SIGURG` is ignored by default, so one that outlives our handler harms nothing, and `SIGPROF` stays the
//! program's. Our handler stays installed, and the signal stays unblocked. What the program asks of `sigaction`
//! and `sigprocmask` for it is kept here, shown back to it, and applied to each `SIGURG` that no timer of ours sent.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{SIG_BLOCK, SIG_DFL, SIG_IGN, SIG_SETMASK, SIG_UNBLOCK, sighandler_t, siginfo_t, sigset_t};

use crate::fault::{all_signals, change_mask, signal_set};
use crate::locked;
use crate::symbols::{NextDefinition, next_definitions};
use crate::threads::{self, PerThread};

pub const NUMBER: c_int = libc::SIGURG;

pub type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
type SetMask = unsafe extern "C" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;
type SetHandler = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;

next_definitions! {
    unsafe PTHREAD_SIGMASK = "pthread_sigmask" => SetMask;
    unsafe SIGPROCMASK = "sigprocmask" => SetMask;
    unsafe SIGSUSPEND = "sigsuspend" => unsafe extern "C-unwind" fn(*const sigset_t) -> c_int;
    unsafe SIGACTION = "sigaction" => unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    unsafe SIGNAL = "signal" => SetHandler;
    unsafe SYSV_SIGNAL = "__sysv_signal" => SetHandler;
}

struct Actions {
    ours: Handler,
    /// What the program believes is installed.
    programs: libc::sigaction,
}

/// Locked only while all signals are blocked, so a handler may lock it too.
static ACTIONS: Mutex<Option<Actions>> = Mutex::new(None);
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Whether the program believes that a thread has the signal blocked.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mask {
    Unblocked,
    Blocked,
    /// The thread's real mask is the program's again, and it is no longer sampled.
    #[default]
    Real,
}

#[derive(Default)]
struct ThreadMask(Cell<Mask>);

/// A thread that ends must not swallow a signal that the program has blocked.
impl Drop for ThreadMask {
    fn drop(&mut self) {
        if self.0.get() == Mask::Blocked {
            change_mask(SIG_BLOCK, &signal_set([NUMBER]));
        }
    }
}

static MASKS: PerThread<ThreadMask> = PerThread::new();

fn mask() -> Mask {
    MASKS.with(|mask| mask.0.get()).unwrap_or(Mask::Real)
}

fn set_mask(mask: Mask) {
    MASKS.with(|own| own.0.set(mask));
}

fn holds_ours(set: &sigset_t) -> bool {
    // SAFETY: it only reads the set.
    unsafe { libc::sigismember(set, NUMBER) == 1 }
}

/// Installs `action`, if given, and returns what was installed.
fn exchange_real_action(action: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: all zeros is the default action, and both pointers are valid or null.
    unsafe {
        let mut before = zeroed();
        SIGACTION
            .get()
            .map(|sigaction| sigaction(NUMBER, action.map_or(null(), |action| action), &mut before));
        before
    }
}

fn with_actions<T>(work: impl FnOnce(&mut Option<Actions>) -> T) -> T {
    let before = change_mask(SIG_BLOCK, &all_signals());
    let result = work(&mut locked(&ACTIONS));
    change_mask(SIG_SETMASK, &before);
    result
}

impl Actions {
    /// The kernel acts on two flags before any handler runs, so ours takes those from the program's.
    fn install(&self) {
        const KERNELS_FLAGS: c_int = libc::SA_RESTART | libc::SA_ONSTACK;
        let has_handler = ![SIG_DFL, SIG_IGN].contains(&self.programs.sa_sigaction);
        let mut action = self.programs;
        action.sa_flags =
            libc::SA_SIGINFO | if has_handler { action.sa_flags & KERNELS_FLAGS } else { libc::SA_RESTART };
        // With all signals blocked, no handler of the program's can jump out of ours.
        (action.sa_sigaction, action.sa_mask) = (self.ours as usize, all_signals());
        exchange_real_action(Some(&action));
    }
}

/// Takes the signal, unless it is ours already.
pub fn install(ours: Handler) {
    if !IS_INSTALLED.load(Ordering::Acquire) {
        with_actions(|actions| {
            if !IS_INSTALLED.swap(true, Ordering::AcqRel) {
                actions.insert(Actions { ours, programs: exchange_real_action(None) }).install();
            }
        });
    }
}

/// False if the program has gone past the functions below, by a system call. The signal is then its own.
pub fn is_still_installed(ours: Handler) -> bool {
    let is_ours = exchange_real_action(None).sa_sigaction == ours as usize;
    IS_INSTALLED.fetch_and(is_ours, Ordering::AcqRel) && is_ours
}

/// A child has no timers, so it gets the action and the mask that the program asked for.
pub fn give_back_in_child() {
    if IS_INSTALLED.swap(false, Ordering::AcqRel)
        && let Ok(actions) = ACTIONS.try_lock()
    {
        exchange_real_action(actions.as_ref().map(|actions| &actions.programs));
    }
    if mask() == Mask::Blocked {
        change_mask(SIG_BLOCK, &signal_set([NUMBER]));
    }
    set_mask(Mask::Real);
}

/// While `is_shown`, the real mask is what the program believes it is, so that a new thread inherits that.
pub fn show_programs_mask(is_shown: bool) {
    if mask() == Mask::Blocked {
        change_mask(if is_shown { SIG_BLOCK } else { SIG_UNBLOCK }, &signal_set([NUMBER]));
    }
}

/// Unblocks the signal on the calling thread.
pub fn unblock() {
    MASKS.with_or_default(|mask| {
        if mask.0.get() == Mask::Real {
            let is_blocked = holds_ours(&change_mask(SIG_BLOCK, &signal_set([])));
            mask.0.set(if is_blocked { Mask::Blocked } else { Mask::Unblocked });
            change_mask(SIG_UNBLOCK, &signal_set([NUMBER]));
        }
    });
}

/// Does with a signal of the program's what the kernel would have done. If the program has it blocked on this
/// thread, then it must stay pending, for `sigwait`, a `signalfd` or another thread. That takes a real block,
/// before which `stop_timer` is called.
///
/// # Safety
/// Our handler is running, and these are its arguments.
pub unsafe fn deliver(info: *mut siginfo_t, context: *mut libc::ucontext_t, stop_timer: impl FnOnce()) {
    // SAFETY: the kernel filled in both structures, and restores the context's mask when the handler returns.
    // The handler that is called is the program's, and both kinds accept these three arguments.
    unsafe {
        if mask() == Mask::Blocked {
            let errno = *libc::__errno_location();
            stop_timer();
            // A last signal of the timer's would hide the program's, since only one can be pending.
            libc::sigtimedwait(&signal_set([NUMBER]), null_mut(), &zeroed());
            set_mask(Mask::Real);
            libc::sigaddset(&raw mut (*context).uc_sigmask, NUMBER);
            // The kernel lets a sender keep the details only if it names itself, and takes that for its process.
            match (*info).si_code {
                libc::SI_TKILL => libc::syscall(
                    libc::SYS_rt_tgsigqueueinfo,
                    libc::getpid(),
                    threads::own_id(),
                    NUMBER,
                    info,
                ),
                _ => libc::syscall(libc::SYS_rt_sigqueueinfo, threads::own_id(), NUMBER, info),
            };
            *libc::__errno_location() = errno;
            return;
        }
        let Some(action) = take_action_for_one_signal() else { return };
        change_mask(SIG_SETMASK, &mask_for_handler(&action, &(*context).uc_sigmask));
        std::mem::transmute::<usize, Handler>(action.sa_sigaction)(NUMBER, info, context.cast());
    }
}

/// `None` if the program has no handler.
fn take_action_for_one_signal() -> Option<libc::sigaction> {
    let mut actions = locked(&ACTIONS);
    let actions =
        actions.as_mut().filter(|actions| ![SIG_DFL, SIG_IGN].contains(&actions.programs.sa_sigaction))?;
    let action = actions.programs;
    if action.sa_flags & libc::SA_RESETHAND != 0 {
        actions.programs.sa_sigaction = SIG_DFL;
        actions.install();
    }
    Some(action)
}

fn mask_for_handler(action: &libc::sigaction, interrupted: &sigset_t) -> sigset_t {
    /// The kernel's sets have only this many bits.
    const LAST_SIGNAL: c_int = 64;
    // SAFETY: it only reads the sets.
    let is_in = |set, signal| unsafe { libc::sigismember(set, signal) == 1 };
    signal_set((1..=LAST_SIGNAL).filter(|&signal| {
        is_in(interrupted, signal)
            || is_in(&action.sa_mask, signal)
            || (signal == NUMBER && action.sa_flags & libc::SA_NODEFER == 0)
    }))
}

/// A child of `vfork` shares our memory, but has actions and a mask of its own, and no timers.
fn is_shared() -> bool {
    IS_INSTALLED.load(Ordering::Acquire) && threads::is_our_process()
}

/// Changes a mask, but leaves our signal out of it. Really blocked, the thread would go unsampled, and the
/// timer's signal would be taken by a `sigwait` or interrupt a `ppoll`.
///
/// # Safety
/// The last three are sound arguments for the first.
unsafe fn change_programs_mask(
    next: Option<SetMask>,
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    let (Some(next), before) = (next, mask()) else { return -1 };
    // SAFETY: the program's pointers are null or valid, and `old` is changed only after the C library filled it.
    unsafe {
        if before == Mask::Real || !is_shared() {
            return next(how, set, old);
        }
        let mut spared = set.as_ref().copied();
        let after = match (how, spared.as_ref().map(holds_ours)) {
            (SIG_BLOCK | SIG_SETMASK, Some(true)) => Mask::Blocked,
            (SIG_UNBLOCK, Some(true)) | (SIG_SETMASK, Some(false)) => Mask::Unblocked,
            _ => before,
        };
        if how != SIG_UNBLOCK {
            spared.as_mut().map(|set| libc::sigdelset(set, NUMBER));
        }
        set_mask(after);
        let result = next(how, spared.as_ref().map_or(null(), |set| set), old);
        if result == 0 && before == Mask::Blocked && !old.is_null() {
            libc::sigaddset(old, NUMBER);
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: these are the program's own arguments.
    unsafe { change_programs_mask(PTHREAD_SIGMASK.get(), how, set, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: these are the program's own arguments.
    unsafe { change_programs_mask(SIGPROCMASK.get(), how, set, old) }
}

/// Its mask is a real one while it waits, so a signal that comes then is one that the program has unblocked.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigsuspend(set: *const sigset_t) -> c_int {
    let before = mask();
    set_mask(Mask::Real);
    // SAFETY: this is the program's own argument.
    let result = SIGSUSPEND.get().map_or(-1, |next| unsafe { next(set) });
    set_mask(before);
    result
}

/// Stands in for the kernel's `sigaction` on our signal.
fn exchange_programs_action(action: Option<libc::sigaction>) -> Option<libc::sigaction> {
    with_actions(|actions| {
        let actions = actions.as_mut()?;
        let before = actions.programs;
        actions.programs = action.unwrap_or(before);
        actions.install();
        Some(before)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    action: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: these are the program's own arguments, each null or valid.
    unsafe {
        if signal == NUMBER
            && is_shared()
            && let Some(before) = exchange_programs_action(action.as_ref().copied())
        {
            old.as_mut().map(|old| *old = before).unwrap_or_default();
            return 0;
        }
        SIGACTION.get().map_or(-1, |next| next(signal, action, old))
    }
}

/// The forms of `signal`, which differ in the flags that they imply.
macro_rules! signal_functions {
    ($($name:ident => $next:ident, $flags:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(signal: c_int, handler: sighandler_t) -> sighandler_t {
            // SAFETY: all zeros is a valid action, and the C library gets the program's own arguments.
            unsafe {
                let action = libc::sigaction { sa_sigaction: handler, sa_flags: $flags, ..zeroed() };
                let is_ours = signal == NUMBER && handler != libc::SIG_ERR && is_shared();
                match is_ours.then(|| exchange_programs_action(Some(action))).flatten() {
                    Some(before) => before.sa_sigaction,
                    None => $next.get().map_or(libc::SIG_ERR, |next| next(signal, handler)),
                }
            }
        }
    )*};
}

signal_functions! {
    signal => SIGNAL, libc::SA_RESTART;
    bsd_signal => SIGNAL, libc::SA_RESTART;
    sysv_signal => SYSV_SIGNAL, libc::SA_RESETHAND | libc::SA_NODEFER;
    // What `signal` becomes under a strict C standard.
    __sysv_signal => SYSV_SIGNAL, libc::SA_RESETHAND | libc::SA_NODEFER;
}
