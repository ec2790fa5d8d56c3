//! Corrects how the loader has bound the program's MPI names, in two ways.
//!
//! Programs test for MPI, or for a newer function, through a weak reference. Where the process would lack
//! that name, the reference must not find ours. And a plug-in that was loaded with `RTLD_DEEPBIND` looks in its
//! own libraries first, so it must be bound to our exports by hand.

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rankfold_mpi_api::abi::{LANDMARK, PLUGIN_LIBRARIES};
use rustc_hash::FxHashSet;

use super::Library;
use crate::locked;
use crate::modules::{self, Loaded, while_writable};
use crate::symbols::Scope;
use crate::symbols::dynamic::{self, Reference};
use crate::unwind::is_under_loader;

/// What [`modules::loader_changes`] said at the last correction. Zero before the first.
static CHANGES_SEEN: AtomicU64 = AtomicU64::new(0);
/// The biases of the modules that were loaded then.
static SEEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub fn own_module() -> Option<Loaded> {
    modules::containing(&raw const SEEN as usize)
}

/// This reads no more than six bytes, and calls no function that a sanitizer could have replaced.
///
/// # Safety
/// `name` is a C string.
#[inline]
pub unsafe fn is_mpi_name(name: *const u8) -> bool {
    // SAFETY: no byte is read after one that differs, as the string's last byte does.
    let begins_with =
        |prefix: &[u8]| (0..prefix.len()).all(|at| unsafe { name.add(at).read_volatile() } == prefix[at]);
    begins_with(b"MPI_") || begins_with(b"PMPI_")
}

/// Tells which definitions our exports can stand for.
pub struct Wrapped {
    /// The addresses of the MPI library that our exports lead to, or will at the first call.
    library: Range<usize>,
}

impl Wrapped {
    /// `None` if no MPI library is loaded.
    pub fn find() -> Option<Self> {
        let unidentified = || {
            let landmark = Scope::providing(LANDMARK)?.find_and_release(LANDMARK)?;
            Some(modules::containing(landmark)?.range())
        };
        let library = Library::get().map(|library| library.addresses.clone()).or_else(unidentified)?;
        Some(Self { library })
    }

    /// Whether a call of our export `name` goes straight to `definition`. If another tool lay between, that
    /// tool might be the one that is asking, and would then call itself for ever.
    pub fn leads_to(&self, name: &CStr, definition: usize) -> bool {
        self.library.contains(&definition) && Scope::AFTER_US.find(name).is_none_or(|next| next == definition)
    }
}

/// Withdraws the exports that the real library lacks.
pub fn withdraw(absent: &FxHashSet<CString>) {
    if let Some(own) = own_module() {
        // SAFETY: this library is never unloaded, and its build asks for that hash table.
        unsafe { dynamic::undefine(&own, |name| absent.contains(name)) };
    }
    correct_new_modules();
}

/// For the modules that the process began with, none of which is bound deeply.
pub fn correct_first_modules() {
    correct_modules(|reference| reference.is_weak);
}

/// Does nothing before [`correct_first_modules`], and little if no module has come or gone.
pub fn correct_new_modules() {
    let seen = CHANGES_SEEN.load(Ordering::Acquire);
    // Opening a module runs its constructors if they are still due, so from within another's it must wait.
    if seen != 0 && seen != modules::loader_changes() && !is_under_loader() {
        correct_modules(|_| true);
    }
}

fn correct_modules(matters: fn(&Reference) -> bool) {
    let Some(own) = own_module() else { return };
    let mut found = Vec::new();
    // The lock is given up before the loader is called, since a constructor may come here with the loader's.
    {
        let (mut seen, mut loaded) = (locked(&SEEN), Vec::new());
        modules::for_each(|module| loaded.push(module.bias));
        // Unless each change added a module, one may have taken another's place.
        let changes = modules::loader_changes();
        if changes - CHANGES_SEEN.swap(changes, Ordering::AcqRel)
            != loaded.len().saturating_sub(seen.len()) as u64
        {
            seen.clear();
        }
        modules::for_each(|module| {
            if seen.binary_search(&module.bias).is_err() && !module.is_named(PLUGIN_LIBRARIES) {
                // SAFETY: no module is unloaded while it is visited, and a name is a C string.
                let mut references =
                    unsafe { dynamic::references(&module, |name| is_mpi_name(name.as_ptr().cast())) };
                references.retain(matters);
                found.extend((!references.is_empty()).then_some((module, references)));
            }
        });
        loaded.sort_unstable();
        *seen = loaded;
    }
    found.iter().for_each(|(module, references)| correct(module, references, &own.range()));
}

fn correct(module: &Loaded, references: &[Reference], own: &Range<usize>) {
    // Opening a library waits until it is wholly loaded, and keeps it so. The executable has no scope.
    let scope = Scope::of(&module.name);
    let is_there = |now: Loaded| now.bias == module.bias && now.name == module.name;
    if (scope.is_some() || module.name.is_empty())
        && modules::containing(module.range().start).is_some_and(is_there)
    {
        let wrapped = std::cell::LazyCell::new(Wrapped::find);
        for Reference { name, place, is_weak, is_lazy } in references {
            // SAFETY: the loader itself writes this aligned word of the module, which is still loaded.
            let bound = unsafe { place.read_volatile() };
            let nearest = || scope?.find(name).filter(|address| !own.contains(address));
            let right = if own.contains(&bound) {
                (*is_weak && Scope::AFTER_US.find(name).or_else(nearest).is_none()).then_some(0)
            } else {
                let is_unbound = *is_lazy && module.range().contains(&bound);
                let is_wrapped =
                    |definition| wrapped.as_ref().is_some_and(|wrapped| wrapped.leads_to(name, definition));
                // If the program defines the name itself, an unbound reference may be meant for that.
                nearest()
                    .filter(|&definition| (is_unbound || bound == definition) && is_wrapped(definition))
                    .and_then(|_| Scope::GLOBAL.find(name))
                    .filter(|export| own.contains(export))
            };
            if let Some(right) = right {
                // Two threads must not make one page writable and seal it again at the same time.
                let _lock = locked(&SEEN);
                // SAFETY: as for the read, and one store changes it for a thread that calls through it meanwhile.
                while_writable(module, *place as usize, size_of::<usize>(), || unsafe {
                    place.write_volatile(right)
                });
            }
        }
    }
    scope.into_iter().for_each(Scope::release);
}
