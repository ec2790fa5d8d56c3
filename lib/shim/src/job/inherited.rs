//! What a process tells those that it starts, through variables that `rankfold-run` has set.

use std::ffi::{CStr, CString};

use rankfold_launch::{NESTED_VARIABLE, NO_PROGRAM, PROGRAM_VARIABLE, Place, digest};

/// Overwrites a value with one of the same length, which unlike `setenv` is safe beside other threads.
fn overwrite(name: &str, value: &str) {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: `getenv` gives null or a string of the environment, and no byte beyond that is written.
    unsafe {
        let old = libc::getenv(name.as_ptr());
        if !old.is_null() && CStr::from_ptr(old).count_bytes() == value.len() {
            old.copy_from(value.as_ptr().cast(), value.len());
        }
    }
}

/// Whether an ancestor has started MPI, or this process did before it called `exec`.
pub fn is_nested() -> bool {
    std::env::var_os(NESTED_VARIABLE).is_some_and(|value| value == "1")
}

/// Returns [`is_nested`], and makes it true from now on.
pub fn pass_on_nesting() -> bool {
    let was_nested = is_nested();
    overwrite(NESTED_VARIABLE, "1");
    was_nested
}

/// Whether another program of the user's has started this process, other than as a rank of a new job.
pub fn is_helper(place: Option<Place>) -> bool {
    let inherited = std::env::var(PROGRAM_VARIABLE).unwrap_or_default();
    let (own, is_set) = (program_value(place), inherited != NO_PROGRAM);
    let parts = own.split_once('-').zip(inherited.split_once('-'));
    parts.is_none_or(|((own_pid, own_place), (pid, place))| is_set && pid != own_pid && place == own_place)
}

/// Makes [`is_helper`] true for the descendants of this process.
pub fn pass_on_program(place: Option<Place>) {
    overwrite(PROGRAM_VARIABLE, &program_value(place));
}

fn program_value(place: Option<Place>) -> String {
    format!("{:08x}-{:016x}", std::process::id(), digest(place))
}
