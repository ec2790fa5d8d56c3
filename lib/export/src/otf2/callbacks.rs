//! What the OTF2 library calls back: for errors, flushes, memory and locks.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

use super::library::{Code, FlushCallbacks, Handle, LockingCallbacks, MemoryCallbacks};

thread_local! {
    /// The first error that the library met on this thread. It does not return all of them, such as a write's at a close.
    pub static FIRST_ERROR: Cell<Option<Code>> = const { Cell::new(None) };
}

pub extern "C" fn note_error(
    _: Handle,
    _: *const c_char,
    _: u64,
    _: *const c_char,
    code: Code,
    _: *const c_char,
    _: Handle,
) -> Code {
    // Warnings have negative codes.
    if code.0 > 0 {
        FIRST_ERROR.set(FIRST_ERROR.get().or(Some(code)));
    }
    code
}

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    1
}

/// Gives each writer one chunk. Refusing the next makes the library flush, where it would gather 128 MiB.
unsafe extern "C" fn allocate(_: Handle, _: u8, _: u64, held: *mut Handle, bytes: u64) -> Handle {
    // SAFETY: `held` is the writer's place for a pointer of ours, at first null.
    let held = unsafe { &mut *held };
    if !held.is_null() {
        return null_mut();
    }
    let chunk = Box::leak(Box::new(Vec::<u64>::with_capacity(bytes.div_ceil(8) as usize)));
    let memory = chunk.as_mut_ptr().cast();
    *held = std::ptr::from_mut(chunk).cast();
    memory
}

unsafe extern "C" fn free_all(_: Handle, _: u8, _: u64, held: *mut Handle, _: bool) {
    // SAFETY: `held` is the writer's place for a pointer of ours, which only `allocate` sets, to a leaked box.
    unsafe {
        let chunk = held.replace(null_mut());
        if !chunk.is_null() {
            drop(Box::from_raw(chunk.cast::<Vec<u64>>()));
        }
    }
}

unsafe extern "C" fn create_lock(_: Handle, place: *mut Handle) -> c_int {
    // SAFETY: the library passes the place in which it keeps the lock.
    unsafe { *place = Box::into_raw(Box::new(libc::PTHREAD_MUTEX_INITIALIZER)).cast() };
    0
}

unsafe extern "C" fn destroy_lock(_: Handle, lock: Handle) -> c_int {
    // SAFETY: the library hands back what `create_lock` made, once no thread uses it.
    drop(unsafe { Box::from_raw(lock.cast::<libc::pthread_mutex_t>()) });
    0
}

unsafe extern "C" fn lock(_: Handle, lock: Handle) -> c_int {
    // SAFETY: it is a mutex that `create_lock` made, and that has not been destroyed.
    unsafe { libc::pthread_mutex_lock(lock.cast()) }
}

unsafe extern "C" fn unlock(_: Handle, lock: Handle) -> c_int {
    // SAFETY: the library only unlocks a mutex of `create_lock` that this thread holds.
    unsafe { libc::pthread_mutex_unlock(lock.cast()) }
}

pub static LOCKING: LockingCallbacks =
    LockingCallbacks { release: None, create: create_lock, destroy: destroy_lock, lock, unlock };
pub static FLUSH: FlushCallbacks = FlushCallbacks { before: always_flush, after: None };
pub static MEMORY: MemoryCallbacks = MemoryCallbacks { allocate, free_all };
