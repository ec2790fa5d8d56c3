//! Stands in for `dlsym`, by which a program can reach the MPI library past our exports, as ctypes does, and
//! can find our exports in a process that has no MPI. A program also calls it to enter a plug-in.
//!
//! What `dlsym` finds depends on who called it. So ours only chooses the handle, and then jumps to the real
//! one with the program's return address in place.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::binding::{self, Wrapped};
use crate::fault::catch_panic;
use crate::guard::Local;
use crate::symbols::Scope;
use crate::{arch, state};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The definition that ours hides, once it is known.
static REAL: AtomicUsize = AtomicUsize::new(0);

/// Returned in two registers.
#[repr(C)]
struct Choice {
    real: usize,
    handle: *mut c_void,
}

#[unsafe(naked)]
#[unsafe(export_name = "dlsym")]
extern "C" fn stub() {
    arch::redirecting_body!(choose)
}

/// Other libraries look up the next `malloc` and the like before anything is set up, so for such calls this
/// takes no lock and allocates nothing.
unsafe extern "C" fn choose(handle: *mut c_void, name: *const c_char, return_address: usize) -> Choice {
    let is_library = handle != libc::RTLD_DEFAULT && handle != libc::RTLD_NEXT;
    // SAFETY: the real function reads the name too.
    let mpi_name = unsafe { binding::is_mpi_name(name.cast()).then(|| CStr::from_ptr(name)) };
    let mut chosen = None;
    if (is_library || mpi_name.is_some()) && !own_addresses().contains(&return_address) && state::is_on() {
        let _guard = Local::get().enter_own_work();
        chosen = catch_panic(|| {
            binding::correct_new_modules();
            scope_for(mpi_name?, is_library.then_some(Scope(handle)))
        })
        .flatten();
    }
    Choice { real: real(), handle: chosen.map_or(handle, |scope| scope.0) }
}

/// Where to look for an MPI name in place of where the program asked, which is `library` if it gave one.
fn scope_for(name: &CStr, library: Option<Scope>) -> Option<Scope> {
    let own = Scope::of(&binding::own_module()?.name)?;
    let export = own.find(name)?;
    match library.map(|library| library.find(name)) {
        Some(None) => None,
        Some(Some(found)) if found != export => Wrapped::find()?.leads_to(name, found).then_some(own),
        // The look-up may find our export. If nothing else has the name, it must fail, and set the error.
        _ => match Scope::providing(name) {
            Some(provider) => provider.find_and_release(name).and(None),
            None if Scope::GLOBAL.find(name) == Some(export) => Scope::of(c"libc.so.6"),
            None => None,
        },
    }
}

/// Those of this library, as the linker laid it out.
fn own_addresses() -> std::ops::Range<usize> {
    unsafe extern "C" {
        static __ehdr_start: u8;
    }
    // Data lies after all code.
    &raw const __ehdr_start as usize..&raw const REAL as usize
}

fn real() -> usize {
    if REAL.load(Ordering::Relaxed) == 0 {
        // SAFETY: every glibc defines this version of the function, with this type. It then finds the next
        // definition of any version, which may be another tool's.
        let next = unsafe {
            let oldest = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), arch::FIRST_GLIBC.as_ptr());
            std::mem::transmute::<*mut c_void, Dlsym>(oldest)(libc::RTLD_NEXT, c"dlsym".as_ptr())
        };
        REAL.store(next as usize, Ordering::Relaxed);
    }
    REAL.load(Ordering::Relaxed)
}
