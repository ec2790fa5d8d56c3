//! The OpenCL functions beneath our layer.

use std::ffi::c_int;
use std::sync::OnceLock;

/// An object of the driver's.
pub type Handle = usize;
/// Zero is success.
pub type Status = c_int;

/// Places in the loader's table of functions, `cl_icd_dispatch`, which only ever grows at its end.
pub mod slot {
    pub const GET_DEVICE_INFO: usize = 3;
    pub const CREATE_QUEUE: usize = 9;
    pub const GET_IMAGE_INFO: usize = 21;
    pub const GET_KERNEL_INFO: usize = 39;
    pub const WAIT_FOR_EVENTS: usize = 41;
    pub const RETAIN_EVENT: usize = 43;
    pub const RELEASE_EVENT: usize = 44;
    pub const GET_EVENT_PROFILING_INFO: usize = 45;
    pub const FINISH: usize = 47;
    pub const SET_EVENT_CALLBACK: usize = 81;
    pub const CREATE_QUEUE_WITH_PROPERTIES: usize = 123;
    /// As of OpenCL 3.0.
    pub const COUNT: usize = 149;
}

/// A process may have several loaders: PyPI's pyopencl brings its own, and Open MPI uses the system's.
pub static LOADERS: [OnceLock<Loader>; 4] = [const { OnceLock::new() }; 4];

/// The functions to which one loader has us pass calls on: the next layer's, or its own.
pub struct Loader(pub Vec<usize>);

impl Loader {
    #[inline(always)]
    pub fn at(index: usize) -> &'static Self {
        LOADERS[index].get().expect("a loader calls a layer only after it has started it")
    }

    /// # Safety
    /// `F` is the type of the function in `slot`.
    #[inline(always)]
    pub unsafe fn function<F: Copy>(&self, slot: usize) -> F {
        // SAFETY: the caller names the function's type, which is the size of an address.
        unsafe { std::mem::transmute_copy(&self.0[slot]) }
    }

    /// Asks one of the `clGet...Info` functions. Returns how many bytes of `room` it filled.
    fn ask(&self, slot: usize, object: Handle, what: u32, room: &mut [u8]) -> Option<usize> {
        type Ask = unsafe extern "C" fn(Handle, u32, usize, *mut u8, &mut usize) -> Status;
        let mut bytes = 0;
        // SAFETY: all these functions have this type, and write no more than the room that they are given.
        let status =
            unsafe { self.function::<Ask>(slot)(object, what, room.len(), room.as_mut_ptr(), &mut bytes) };
        (status == 0).then_some(bytes)
    }

    /// For a time or a size.
    pub fn number(&self, slot: usize, object: Handle, what: u32) -> Option<u64> {
        let mut room = [0; size_of::<u64>()];
        self.ask(slot, object, what, &mut room).map(|_| u64::from_ne_bytes(room))
    }

    pub fn text<'a>(&self, slot: usize, object: Handle, what: u32, room: &'a mut [u8]) -> &'a [u8] {
        let text = self.ask(slot, object, what, room).and_then(|bytes| room.get(..bytes.checked_sub(1)?));
        text.unwrap_or(b"(unnamed)")
    }

    /// Retains or releases an event.
    pub fn on_event(&self, slot: usize, event: Handle) {
        // SAFETY: both functions have this type, and callers hold a reference to the event.
        unsafe { self.function::<unsafe extern "C" fn(Handle) -> Status>(slot)(event) };
    }
}
