//! A thread that renews the live files, so that a dead job's report can say how long each call had lasted.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::output::Output;
use super::thread::has_threads;
use crate::fault::shielded;
use crate::guard::Local;

const INTERVAL: Duration = Duration::from_millis(250);
const STACK_BYTES: usize = 256 << 10;

static IS_BEATING: AtomicBool = AtomicBool::new(false);

/// If the thread cannot be had, a dead job's open calls merely show less time. It ends with the last
/// recording thread, or it would keep alive a process whose `main` has left by `pthread_exit`.
pub fn start() {
    let beat = || Output::with(|output| output.beat(false));
    if !IS_BEATING.swap(true, Ordering::SeqCst) {
        spawn(move || {
            while shielded(beat) == Some(true) {
                std::thread::sleep(INTERVAL);
                shielded(crate::sources::beat);
                if !has_threads() {
                    IS_BEATING.store(false, Ordering::SeqCst);
                    // A thread that began just now may have found this one still beating.
                    if !has_threads() || IS_BEATING.swap(true, Ordering::SeqCst) {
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
    // SAFETY: valid sets. The thread inherits the full mask, so no signal of the program's goes to it.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned =
            std::thread::Builder::new().name("rankfold".to_owned()).stack_size(STACK_BYTES).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned.ok().map(|handle| handle.thread().clone())
    }
}
