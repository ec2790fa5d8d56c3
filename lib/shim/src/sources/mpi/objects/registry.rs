//! What the registries of communicators and of datatypes have in common.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::recorder;

/// May the library be asked about a handle that no registry has? Only once a call has succeeded with
/// it: asking about a bad one would raise an error of our making.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asking {
    Forbidden,
    Allowed,
}

pub static COMMS_FREED: AtomicU64 = AtomicU64::new(0);
pub static TYPES_FREED: AtomicU64 = AtomicU64::new(0);

/// Makes each thread empty its cache before its next call.
pub fn announce(frees: &AtomicU64) {
    frees.fetch_add(1, Ordering::Release);
    recorder::announce_change();
}
