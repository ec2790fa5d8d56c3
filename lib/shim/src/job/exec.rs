//! Warns when a wrapper becomes the program, but has taken this library out of `LD_PRELOAD`.
//!
//! Nothing of ours would then be left to say that nothing was recorded. The library is not put back, since
//! the wrapper may have its reasons, such as a container with another C library.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering};

use rankfold_launch::{RunDirectory, is_first_process};

use super::inherited;
use super::state::{Stage, is_launched_process};
use crate::fault::{SideEffectGuard, catch_panic};
use crate::guard::Local;
use crate::message;
use crate::settings::settings;
use crate::symbols::{NextDefinition, next_definitions};

type Words = *const *const c_char;
type Exec = unsafe extern "C" fn(*const c_char, Words, Words) -> c_int;

next_definitions! {
    unsafe EXECVE = "execve" => Exec;
    unsafe EXECVPE = "execvpe" => Exec;
}

unsafe extern "C" {
    static environ: Words;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, arguments: Words, environment: Words) -> c_int {
    // SAFETY: these are the program's own arguments.
    unsafe { execute(&EXECVE, path, arguments, environment) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: Words) -> c_int {
    // SAFETY: this is how POSIX defines the function.
    unsafe { execute(&EXECVE, path, arguments, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, arguments: Words) -> c_int {
    // SAFETY: this is how glibc defines the function.
    unsafe { execute(&EXECVPE, name, arguments, environ) }
}

/// # Safety
/// The arguments must be sound for `next`.
unsafe fn execute(
    next: &NextDefinition<Exec>,
    path: *const c_char,
    arguments: Words,
    environment: Words,
) -> c_int {
    // A shell tries each directory of its PATH in turn.
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let Some(next) = next.get() else { return -1 };
    // Any other process may be a child of `fork` or `vfork`, which must neither allocate nor lock.
    if is_launched_process()
        && Stage::get() == Stage::BeforeMpi
        // SAFETY: the caller vouches for the list.
        && !unsafe { preloads_us(environment) }
        && !HAS_WARNED.swap(true, Ordering::Relaxed)
    {
        catch_panic(warn);
    }
    // SAFETY: the caller vouches for the arguments.
    unsafe { next(path, arguments, environment) }
}

/// # Safety
/// `environment` must be null, or a list of C strings that ends with null.
unsafe fn preloads_us(environment: Words) -> bool {
    const NAME: &[u8] = b"/librankfold-";
    // SAFETY: nothing past the list's null is read.
    let entries = (0..).map_while(|index| unsafe {
        let entry = if environment.is_null() { std::ptr::null() } else { *environment.add(index) };
        (!entry.is_null()).then(|| CStr::from_ptr(entry).to_bytes())
    });
    let mut lists = entries.filter_map(|entry| entry.strip_prefix(b"LD_PRELOAD="));
    lists.any(|list| list.windows(NAME.len()).any(|part| part == NAME))
}

fn warn() {
    let (_guard, _side_effects) = (Local::get().enter_own_work(), SideEffectGuard::begin());
    let Some(settings) = settings().filter(|_| is_first_process() && !inherited::is_nested()) else { return };
    if RunDirectory::all_of_launch(settings).is_empty() {
        message::say(&format!(
            "The program runs untraced: {} has taken Rankfold out of LD_PRELOAD. Have it add to that variable, \
             or put rankfold-run inside it, right in front of the program.",
            settings.launched_program
        ));
    }
}
