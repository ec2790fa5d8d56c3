//! A thread that renews the live files, so that a dead job's report can say how long each call had lasted.

use std::time::Duration;

use super::output::Output;
use crate::fault::shielded;
use crate::guard::Local;

const INTERVAL: Duration = Duration::from_millis(250);
const STACK_BYTES: usize = 256 << 10;

/// If the thread cannot be had, a dead job's open calls merely show less time.
pub fn start() {
    spawn(|| {
        while shielded(|| Output::with(|output| output.beat(false))) == Some(true) {
            std::thread::sleep(INTERVAL);
            shielded(crate::sources::beat);
        }
    });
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
