//! CUDA, through CUPTI. The driver starts this source as it starts itself.

mod activity;
mod cupti;
mod driver_calls;
mod launch_times;

use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use self::cupti::{Cupti, Subscriber};
use super::recording::{is_on, say_unseen};
use crate::guard::Local;
use crate::sources::events::as_own_work;
use crate::{locked, recorder};

/// CUPTI hands back only full buffers by itself, so a kill would lose all work since the last.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
const COMPLETE_BUFFERS: u32 = 0;
const ALL_BUFFERS: u32 = 1;

enum State {
    Idle,
    Tracing(&'static Cupti, Subscriber),
    /// Another profiler claimed CUPTI before the driver started.
    Claimed,
    Ended,
}

/// Held during a flush, so that none runs once tracing has ended.
static STATE: Mutex<State> = Mutex::new(State::Idle);
/// The process in which the driver started us, or zero. Its forked child can use neither CUDA nor that lock.
static STARTED_IN: AtomicU32 = AtomicU32::new(0);

#[unsafe(no_mangle)]
extern "C" fn rankfold_cuda_start() {
    if !is_on() {
        return;
    }
    STARTED_IN.store(std::process::id(), Ordering::Relaxed);
    as_own_work(|| {
        let mut state = locked(&STATE);
        let started = match *state {
            State::Idle => start(),
            State::Claimed => Err("another profiler is using CUPTI".to_owned()),
            State::Tracing(..) | State::Ended => return None,
        };
        *state = started.unwrap_or_else(|reason| {
            say_unseen(format!("CUDA work is not recorded: {reason}."));
            State::Ended
        });
        Some(())
    });
}

fn start() -> Result<State, String> {
    extern "C" fn at_exit() {
        as_own_work(|| is_on().then(stop));
    }
    let cupti = Cupti::open()?;
    // This comes first, as it is what fails when another profiler is there.
    let subscriber = driver_calls::subscribe(cupti)?;
    cupti
        .check((cupti.register_buffers)(activity::requested, activity::completed))
        .and_then(|()| {
            activity::KINDS.into_iter().try_for_each(|kind| cupti.check((cupti.enable_activity)(kind)))
        })
        .inspect_err(|_| release(cupti, subscriber))?;
    // SAFETY: the handler is in the shim, which is never unloaded. Registered now, it runs before the driver's own.
    unsafe { libc::atexit(at_exit) };
    // The heartbeat cannot do this, since a flush may block for as long as the driver does.
    recorder::spawn(|| {
        loop {
            std::thread::sleep(FLUSH_INTERVAL);
            let state = locked(&STATE);
            let State::Tracing(cupti, _) = *state else { return };
            (cupti.flush)(COMPLETE_BUFFERS);
        }
    });
    Ok(State::Tracing(cupti, subscriber))
}

/// Whether the driver has ever called us.
pub fn has_called() -> bool {
    STARTED_IN.load(Ordering::Relaxed) != 0
}

fn release(cupti: &Cupti, subscriber: Subscriber) {
    activity::KINDS.into_iter().for_each(|kind| _ = (cupti.disable_activity)(kind));
    (cupti.unsubscribe)(subscriber);
}

/// Collects what CUPTI still holds, and leaves it free. False if it was not in use.
pub fn stop() -> bool {
    if STARTED_IN.load(Ordering::Relaxed) != std::process::id() {
        return false;
    }
    let mut state = locked(&STATE);
    let State::Tracing(cupti, subscriber) = *state else { return false };
    *state = State::Ended;
    release(cupti, subscriber);
    (cupti.flush)(ALL_BUFFERS);
    true
}

/// The program's own profiler is about to call CUPTI's function `name`, whose address this returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn rankfold_cuda_step_aside(name: *const c_char) -> usize {
    // SAFETY: `lib/shim-cupti` gives a C string.
    let name = unsafe { CStr::from_ptr(name) };
    if is_on() && !Local::get().is_in_own_work() {
        as_own_work(|| {
            if stop() {
                say_unseen("CUDA work is recorded only until the program started a profiler of its own.");
            }
            let mut state = locked(&STATE);
            matches!(*state, State::Idle).then(|| *state = State::Claimed)
        });
    }
    as_own_work(|| cupti::loaded()?.find(name)).unwrap_or(0)
}
