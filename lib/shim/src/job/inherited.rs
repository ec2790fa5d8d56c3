//! What a process tells those that it starts, through its environment.

use std::ffi::CString;

use rankfold_launch::NESTED_VARIABLE;

/// Whether a rank started this process. From now on, those that it starts are told so.
pub fn pass_on_nesting() -> bool {
    let name = CString::new(NESTED_VARIABLE).unwrap_or_default();
    // SAFETY: one byte of the value changes in place, which unlike `setenv` is safe beside other threads.
    unsafe {
        let value = libc::getenv(name.as_ptr()).cast::<u8>().as_mut();
        value.filter(|value| **value != 0).is_some_and(|value| std::mem::replace(value, b'1') == b'1')
    }
}
