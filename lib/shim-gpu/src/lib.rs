//! The names under which CUDA, NCCL and OpenCL look for a tool. Each hands over to the shim.
//!
//! The runtimes load this library by its path, outside the global scope. Every other tool of theirs defines the
//! same names, and its calls to its own functions would reach ours if the preloaded shim exported them.
//! `bin/build.rs` compiles this one file by itself, so it can use no other crate.
#![allow(non_snake_case, non_upper_case_globals)]

use std::ffi::{c_char, c_int, c_void};

unsafe extern "C" {
    safe fn rankfold_cuda_start();
    fn rankfold_opencl_start(
        entries: u32,
        next: *const usize,
        own_entries: *mut u32,
        own: *mut *const usize,
    ) -> c_int;
    safe fn rankfold_nccl_join(mask: &mut c_int, identity: u64, size: c_int, rank: c_int) -> usize;
    fn rankfold_nccl_event(communicator: usize, kind: u64, event: *const c_void);
}

/// The CUDA driver calls this as it starts.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    rankfold_cuda_start();
    1
}

#[unsafe(no_mangle)]
extern "C" fn clGetLayerInfo(
    what: u32,
    room: usize,
    value: Option<&mut u32>,
    size: Option<&mut usize>,
) -> c_int {
    const API_VERSION: u32 = 0x4240;
    const VERSION_1: u32 = 100;
    const INVALID_VALUE: c_int = -30;
    if what != API_VERSION || (value.is_some() && room < size_of::<u32>()) {
        return INVALID_VALUE;
    }
    value.into_iter().for_each(|value| *value = VERSION_1);
    size.into_iter().for_each(|size| *size = size_of::<u32>());
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    entries: u32,
    next: *const usize,
    own_entries: *mut u32,
    own: *mut *const usize,
) -> c_int {
    // SAFETY: the shim takes the loader's arguments as they are.
    unsafe { rankfold_opencl_start(entries, next, own_entries, own) }
}

/// ocl-icd 2.3.5 rejects a layer that lacks this function or the next.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    entries: u32,
    next: *const usize,
    own_entries: *mut u32,
    own: *mut *const usize,
    _properties: *const u64,
) -> c_int {
    // SAFETY: the shim takes the loader's arguments as they are.
    unsafe { rankfold_opencl_start(entries, next, own_entries, own) }
}

#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> c_int {
    0
}

/// NCCL's `ncclProfiler_t`. Its versions differ in the arguments of `init`, and in the width of an event's kind.
#[repr(C)]
struct Profiler<Init, Kind> {
    name: &'static u8,
    init: Init,
    start_event: unsafe extern "C" fn(usize, &mut usize, *const Kind) -> c_int,
    stop_event: extern "C" fn() -> c_int,
    record_event_state: extern "C" fn() -> c_int,
    finalize: extern "C" fn() -> c_int,
}

impl<Init, Kind: Copy + Into<u64>> Profiler<Init, Kind> {
    const fn new(init: Init) -> Self {
        extern "C" fn ignore() -> c_int {
            0
        }
        unsafe extern "C" fn start_event<Kind: Copy + Into<u64>>(
            communicator: usize,
            handle: &mut usize,
            event: *const Kind,
        ) -> c_int {
            // With no handle, NCCL says no more of the event.
            *handle = 0;
            // SAFETY: NCCL describes an event, and the description begins with its kind.
            unsafe { rankfold_nccl_event(communicator, event.read().into(), event.cast()) };
            0
        }
        let (name, start_event) = (&b"Rankfold\0"[0], start_event::<Kind>);
        Self { name, init, start_event, stop_event: ignore, record_event_state: ignore, finalize: ignore }
    }
}

type InitV4 = extern "C" fn(&mut usize, &mut c_int, *const c_char, u64, c_int, c_int, c_int) -> c_int;
type InitV5 = extern "C" fn(&mut usize, u64, &mut c_int, *const c_char, c_int, c_int, c_int) -> c_int;

extern "C" fn init_v4(
    communicator: &mut usize,
    mask: &mut c_int,
    _name: *const c_char,
    identity: u64,
    _hosts: c_int,
    size: c_int,
    rank: c_int,
) -> c_int {
    *communicator = rankfold_nccl_join(mask, identity, size, rank);
    0
}

extern "C" fn init_v5(
    communicator: &mut usize,
    identity: u64,
    mask: &mut c_int,
    name: *const c_char,
    hosts: c_int,
    size: c_int,
    rank: c_int,
) -> c_int {
    init_v4(communicator, mask, name, identity, hosts, size, rank)
}

/// For NCCL 2.27.
#[unsafe(no_mangle)]
static ncclProfiler_v4: Profiler<InitV4, u8> = Profiler::new(init_v4);

/// For NCCL 2.28, and for later ones, which fall back on it.
#[unsafe(no_mangle)]
static ncclProfiler_v5: Profiler<InitV5, u64> = Profiler::new(init_v5);
