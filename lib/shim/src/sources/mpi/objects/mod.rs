//! What handles stand for: communicators, windows, files and datatypes.
//!
//! A process keeps one registry of each, and a thread a cache in front, which any free empties.

pub mod comms;
mod members;
mod types;

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rankfold_mpi_api::Role;
use rustc_hash::FxHashMap;

pub use comms::Comm;
pub use members::World;

use crate::fault::shielded;
use crate::recorder;
use crate::sources::mpi::call::Arguments;
use crate::sources::mpi::library::Library;

static COMMS_FREED: AtomicU64 = AtomicU64::new(0);
static TYPES_FREED: AtomicU64 = AtomicU64::new(0);

fn announce(frees: &AtomicU64) {
    frees.fetch_add(1, Ordering::Release);
    recorder::announce_change();
}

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
                shielded(|| find().map(|value| NonNull::from(&*self.all.entry(handle).or_insert(value))))??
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

/// May the library be asked about a handle that no registry has? Only once a call has succeeded with
/// it: asking about a bad one would raise an error of our making.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asking {
    Forbidden,
    Allowed,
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

/// Forgets what a call is about to free, since another thread may be given the handle at once.
/// Returns the handle and what it stood for, if that was a communicator, window or file.
#[inline(always)]
pub fn release(arguments: &Arguments) -> Option<(usize, Arc<Comm>)> {
    let library = Library::get().filter(|_| recorder::is_on())?;
    if let Some(handle) = arguments.handle_behind(library, Role::FreedType) {
        types::forget(handle);
    }
    let handle =
        arguments.first_handle_behind(library, [Role::FreedComm, Role::FreedWin, Role::FreedFile])?;
    Some((handle, comms::forget(handle)?))
}

/// For a communicator made in a callback. Numbering it at its first use would differ between ranks.
pub fn register_unrecorded(arguments: &Arguments) {
    if let Some(library) = Library::get().filter(|_| recorder::is_on()) {
        let parent =
            arguments.handle(library, Role::Comm).and_then(|parent| comms::find(parent, Asking::Allowed));
        register(library, arguments, parent.as_ref());
    }
}

/// Takes note of what a successful call has made or named. `parent` is what it was called on.
pub fn register(library: &'static Library, arguments: &Arguments, parent: Option<&Arc<Comm>>) {
    if let Some(handle) = arguments.handle_behind(library, Role::NewType) {
        types::size(handle, Asking::Allowed);
    }
    let made = arguments.first_handle_behind(library, [Role::NewComm, Role::NewWin, Role::NewFile]);
    let made = made.filter(|&handle| handle != library.handles.comm_null).and_then(|handle| {
        if arguments.row().kind == rankfold_mpi_api::Kind::Copy {
            return Some(comms::register_copy(handle, parent?));
        }
        let label = rankfold_launch::digest((arguments.int(Role::Tag), arguments.text(Role::Label)));
        comms::register(library, handle, parent, label)
    });
    if let Some((comm, name)) = made.as_ref().or(parent).zip(arguments.text(Role::Name)) {
        recorder::define(&rankfold_rank_file::Definition::Name { comm: comm.id, name });
    }
}
