//! Whether the process is being recorded. This takes no lock and allocates nothing, so that even the
//! allocator can stop the recording.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// Counts the changes that threads must take note of. Comparing it is all that gates a call.
static CHANGES: AtomicU64 = AtomicU64::new(1);
static IS_ON: AtomicBool = AtomicBool::new(true);
static IS_PAUSED: AtomicBool = AtomicBool::new(false);
static IS_ATTACHED_AT_EXIT: AtomicBool = AtomicBool::new(false);
static FAILURE: OnceLock<&'static str> = OnceLock::new();
static IS_FAILURE_UNREPORTED: AtomicBool = AtomicBool::new(false);

/// Never zero. A thread that reads a new value must read it again with `Acquire` before it acts on it.
#[inline(always)]
pub fn changes(ordering: Ordering) -> u64 {
    CHANGES.load(ordering)
}

pub fn announce_change() {
    CHANGES.fetch_add(1, Ordering::Release);
}

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Acquire)
}

/// Ends recording without a word or a write. Safe in a forked child.
pub fn turn_off() {
    IS_ON.store(false, Ordering::Release);
    announce_change();
}

pub fn set_paused(is_paused: bool) {
    IS_PAUSED.store(is_paused, Ordering::Release);
    announce_change();
}

/// The process gets its file only as it exits, so that whatever is measured from then on says nothing of its run.
pub fn set_attached_at_exit() {
    IS_ATTACHED_AT_EXIT.store(true, Ordering::Relaxed);
}

pub fn is_attached_at_exit() -> bool {
    IS_ATTACHED_AT_EXIT.load(Ordering::Relaxed)
}

pub fn is_paused() -> bool {
    IS_PAUSED.load(Ordering::Acquire)
}

/// Ends recording from a place where any lock may be held. The recorder reports `reason` at the next event,
/// the next beat or the end, whichever comes first.
pub fn fail(reason: &'static str) {
    if is_on() && FAILURE.set(reason).is_ok() {
        IS_FAILURE_UNREPORTED.store(true, Ordering::Release);
        turn_off();
    }
}

pub fn has_unreported_failure() -> bool {
    IS_FAILURE_UNREPORTED.load(Ordering::Acquire)
}

pub fn take_unreported_failure() -> Option<&'static str> {
    FAILURE.get().copied().filter(|_| IS_FAILURE_UNREPORTED.swap(false, Ordering::AcqRel))
}
