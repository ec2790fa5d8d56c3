//! A thread that renews the live files, so that a dead job's report can say how long each call had lasted.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::output::Output;
use crate::fault::{all_signals, catch_panic, change_mask};
use crate::guard::Local;
use crate::threads;

const INTERVAL: Duration = Duration::from_millis(250);
const STACK_BYTES: usize = 256 << 10;

static IS_BEATING: AtomicBool = AtomicBool::new(false);
static EACH_BEAT: OnceLock<fn()> = OnceLock::new();

/// Has the heartbeat call `work` from now on, outside any lock.
pub fn on_each_beat(work: fn()) {
    EACH_BEAT.get_or_init(|| work);
}

/// If the thread cannot be had, a dead job's open calls merely show less time. It ends with the last
/// recording thread, or it would keep alive a process whose `main` has left by `pthread_exit`.
pub fn start() {
    let beat = || Output::with(|output| output.beat(false));
    if !IS_BEATING.swap(true, Ordering::SeqCst) {
        spawn(move || {
            while catch_panic(beat) == Some(true) {
                std::thread::sleep(INTERVAL);
                EACH_BEAT.get().inspect(|work| work());
                if !threads::any_left() {
                    IS_BEATING.store(false, Ordering::SeqCst);
                    // A thread that began just now may have found this one still beating.
                    if !threads::any_left() || IS_BEATING.swap(true, Ordering::SeqCst) {
                        return;
                    }
                }
            }
        });
    }
}

/// Starts a thread of our own, which the program does not notice.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Option<std::thread::Thread> {
    let _guard = Local::get().enter_own_work();
    let work = || {
        let _guard = Local::get().enter_own_work();
        work();
    };
    // The thread inherits the full mask, so no signal of the program's goes to it.
    let before = change_mask(libc::SIG_SETMASK, &all_signals());
    let spawned = std::thread::Builder::new().name("rankfold".to_owned()).stack_size(STACK_BYTES).spawn(work);
    change_mask(libc::SIG_SETMASK, &before);
    spawned.ok().map(|handle| handle.thread().clone())
}
