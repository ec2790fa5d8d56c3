//! Takes the calls with which another profiler in the program claims CUPTI, so that the shim can step aside.
//!
//! CUPTI serves one tool at a time, and `torch.profiler` would see no kernels while the shim held it.
//! This is a library of its own so that these names appear only under `--gpu`.
//! `bin/build.rs` compiles this one file by itself, so it can use no other crate.

use std::ffi::{c_char, c_int};

const NOT_INITIALIZED: c_int = 15;

/// None of the functions has more than four arguments, and all are integer-class.
type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> c_int;

unsafe extern "C" {
    /// Ends the shim's use of CUPTI, and returns CUPTI's own function of this name.
    fn rankfold_cuda_step_aside(name: *const c_char) -> Option<Function>;
}

macro_rules! interpose {
    ($($name:ident)*) => {$(const _: () = {
        #[unsafe(export_name = stringify!($name))]
        unsafe extern "C" fn ours(a: usize, b: usize, c: usize, d: usize) -> c_int {
            let name = concat!(stringify!($name), "\0").as_ptr().cast();
            // SAFETY: the name is a C string, and its function gets the arguments that the program meant for it.
            unsafe { rankfold_cuda_step_aside(name).map_or(NOT_INITIALIZED, |real| real(a, b, c, d)) }
        }
    };)*};
}

interpose! {
    cuptiSubscribe cuptiSubscribe_v2 cuptiActivityRegisterCallbacks cuptiActivityRegisterTimestampCallback
    cuptiFinalize
}
