//! Keeps Rust's library from registering destructors of thread-local values, as it does in each thread that it
//! starts. glibc takes the memory for that from the program's `malloc`, and aborts the program if there is none.
//!
//! So no `thread_local!` of the shim is ever dropped: state that must end with its thread goes in a `PerThread`.
//! The linker sends this library's own calls here, and no one else's.

use std::ffi::c_int;

std::arch::global_asm!(".hidden __wrap___cxa_thread_atexit_impl");

#[unsafe(no_mangle)]
extern "C" fn __wrap___cxa_thread_atexit_impl(_destructor: usize, _value: usize, _library: usize) -> c_int {
    0
}
