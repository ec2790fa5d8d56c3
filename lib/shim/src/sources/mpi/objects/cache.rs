//! A thread's caches in front of the registries.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

use super::comms::{self, Comm};
use super::registry::{Asking, COMMS_FREED, TYPES_FREED};
use super::types;
use crate::fault::catch_panic;

struct Cache<T> {
    /// Programs use the same handle many times in a row. It points into `all`, and is set anew
    /// whenever that changes.
    last: Option<(usize, NonNull<T>)>,
    all: FxHashMap<usize, T>,
    frees_seen: u64,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { last: None, all: FxHashMap::default(), frees_seen: 0 }
    }
}

impl<T> Cache<T> {
    #[inline(always)]
    fn get(&mut self, handle: usize, find: impl FnOnce() -> Option<T>) -> Option<&T> {
        let value = match self.last {
            Some((last, value)) if last == handle => value,
            _ => self.fetch(handle, find)?,
        };
        // SAFETY: see `last`.
        Some(unsafe { value.as_ref() })
    }

    #[inline(never)]
    fn fetch(&mut self, handle: usize, find: impl FnOnce() -> Option<T>) -> Option<NonNull<T>> {
        self.last = None;
        let value = match self.all.get(&handle) {
            Some(value) => NonNull::from(value),
            None => {
                catch_panic(|| find().map(|value| NonNull::from(&*self.all.entry(handle).or_insert(value))))??
            }
        };
        self.last = Some((handle, value));
        Some(value)
    }

    fn refresh(&mut self, frees: &AtomicU64) {
        let frees = frees.load(Ordering::Acquire);
        if std::mem::replace(&mut self.frees_seen, frees) != frees {
            self.last = None;
            self.all.clear();
        }
    }
}

#[derive(Default)]
pub struct CommCache(Cache<Arc<Comm>>);

impl CommCache {
    #[inline(always)]
    pub fn get(&mut self, handle: usize, asking: Asking) -> Option<&Arc<Comm>> {
        self.0.get(handle, move || comms::find(handle, asking))
    }
}

#[derive(Default)]
pub struct TypeCache(Cache<u64>);

impl TypeCache {
    #[inline(always)]
    pub fn size(&mut self, handle: usize, asking: Asking) -> Option<u64> {
        self.0.get(handle, move || types::size(handle, asking)).copied()
    }
}

#[derive(Default)]
pub struct Caches {
    pub comms: CommCache,
    pub types: TypeCache,
}

impl Caches {
    pub fn refresh(&mut self) {
        self.comms.0.refresh(&COMMS_FREED);
        self.types.0.refresh(&TYPES_FREED);
    }
}
