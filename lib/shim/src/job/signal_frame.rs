//! Tells whether this thread is in a signal handler.

use std::ffi::{c_int, c_void};

const GO_ON: c_int = 0;
const STOP: c_int = 4;

unsafe extern "C" {
    #[allow(clashing_extern_declarations, reason = "its second argument is of any type")]
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut c_int) -> c_int, found: &mut c_int) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, was_interrupted: &mut c_int) -> usize;
}

/// Only the stack shows this: a handler need neither block its signal nor stay installed.
pub fn is_in_signal_handler() -> bool {
    extern "C" fn visit(frame: *mut c_void, was_interrupted: &mut c_int) -> c_int {
        // SAFETY: the unwinder has just passed this frame.
        unsafe { _Unwind_GetIPInfo(frame, was_interrupted) };
        if *was_interrupted == 0 { GO_ON } else { STOP }
    }
    let mut was_interrupted = 0;
    // SAFETY: `visit` takes the argument that is given here.
    unsafe { _Unwind_Backtrace(visit, &mut was_interrupted) };
    was_interrupted != 0
}
