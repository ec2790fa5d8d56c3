//! The sizes of datatypes. A derived one is measured when it is committed, since another thread may
//! free it while a call still uses it.

use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::registry::{Asking, TYPES_FREED, announce};
use crate::locked;
use crate::sources::mpi::library::{Library, Own};

static SIZES: Mutex<FxHashMap<usize, u64>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

pub fn size(handle: usize, asking: Asking) -> Option<u64> {
    let known = locked(&SIZES).get(&handle).copied();
    if known.is_some() || asking == Asking::Forbidden {
        return known;
    }
    // SAFETY: a call has just accepted the handle.
    let size = unsafe { Library::get()?.ask::<i64>(Own::Type_size_c, &[handle]) }.ok()?.try_into().ok()?;
    locked(&SIZES).insert(handle, size);
    Some(size)
}

pub fn forget(handle: usize) {
    if locked(&SIZES).remove(&handle).is_some() {
        announce(&TYPES_FREED);
    }
}
