//! Finds the definitions of symbols, above all those that our exports of the same names hide.

use std::ffi::{CStr, c_void};

use crate::modules;

/// Where the loader looks for a name.
#[derive(Clone, Copy)]
pub struct Scope(pub *mut c_void);

impl Scope {
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);
    pub const AFTER_US: Self = Self(libc::RTLD_NEXT);

    /// A loaded module and those it needs. They now stay loaded, until [`Self::release`].
    pub fn of(module: &CStr) -> Option<Self> {
        // SAFETY: this loads nothing. It only runs the constructors of a module that is still being loaded.
        let handle = unsafe { libc::dlopen(module.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!module.is_empty() && !handle.is_null()).then_some(Self(handle))
    }

    /// Lets the program unload a scope that [`Self::of`] or [`Self::providing`] gave.
    pub fn release(self) {
        if self.0 != Self::AFTER_US.0 {
            // SAFETY: this gives back the reference that was taken with the scope.
            unsafe { libc::dlclose(self.0) };
        }
    }

    pub fn find_and_release(self, name: &CStr) -> Option<usize> {
        let found = self.find(name);
        self.release();
        found
    }

    /// Loads a library for good, outside the global scope.
    pub fn load(path: &CStr) -> Option<Self> {
        // SAFETY: the path is a C string. `dlerror` clears the failure that the program might see.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
            libc::dlerror();
            (!handle.is_null()).then_some(Self(handle))
        }
    }

    pub fn find(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open, and the name is a C string. `dlerror` clears the failure that the program might see.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr()) as usize;
            libc::dlerror();
            (address != 0).then_some(address)
        }
    }

    /// Python loads MPI outside the global scope, so each module is tried in turn.
    pub fn providing(name: &CStr) -> Option<Self> {
        if Self::AFTER_US.find(name).is_some() {
            return Some(Self::AFTER_US);
        }
        let mut others = Vec::new();
        modules::for_each(|module| {
            others.extend(module.segment_at(Self::of as *const () as usize).is_none().then_some(module.name))
        });
        others.iter().filter_map(|module| Self::of(module)).find(|scope| {
            let provides = scope.find(name).is_some();
            if !provides {
                scope.release();
            }
            provides
        })
    }
}
