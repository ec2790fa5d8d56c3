//! NCCL's collectives, sends and receives, through its profiler plug-in. RCCL has the same interface.
//!
//! NCCL says what it has enqueued, but not when the device ran it. It says so right after it launches the kernel
//! that does the work, and on the same thread, so that kernel gives the times. Work that is replayed from a graph
//! is announced from a thread of the driver, and has no launch.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

use rankfold_rank_file::{Definition, DeviceCommunicator, DeviceExchange, LaunchId, Mark, Peer};

use super::calls;
use super::recording::{NAMES, is_on};
use crate::recorder;
use crate::sources::events::as_own_work;

/// The work of one kernel is announced next.
const GROUP: u64 = 1 << 0;
const COLLECTIVE: u64 = 1 << 1;
const TRANSFER: u64 = 1 << 2;

/// The start of `ncclProfilerEventDescr_t`, in versions 4 and 5.
#[repr(C)]
struct Event<Details> {
    kind: u64,
    parent: *const c_void,
    rank: c_int,
    details: Details,
}

#[repr(C)]
struct Collective {
    /// Each function has its own count on each communicator.
    sequence: u64,
    function: *const c_char,
    buffers: [*const c_void; 2],
    count: u64,
    root: c_int,
    datatype: *const c_char,
}

#[repr(C)]
struct Transfer {
    function: *const c_char,
    buffer: *const c_void,
    datatype: *const c_char,
    count: u64,
    peer: c_int,
}

thread_local! {
    static GROUP_LAUNCH: Cell<Option<LaunchId>> = const { Cell::new(None) };
}

/// NCCL 2.27 and 2.28 have no name for their unsigned byte, and call it "Unknown".
fn element_bytes(datatype: &CStr) -> u64 {
    match datatype.to_bytes() {
        b"ncclInt64" | b"ncclUint64" | b"ncclFloat64" => 8,
        b"ncclInt32" | b"ncclUint32" | b"ncclFloat32" => 4,
        b"ncclFloat16" | b"ncclBfloat16" => 2,
        _ => 1,
    }
}

/// The process has joined a communicator. Returns its number, or zero if nothing is recorded.
#[unsafe(no_mangle)]
extern "C" fn rankfold_nccl_join(
    wanted_events: &mut c_int,
    identity: u64,
    size: c_int,
    rank: c_int,
) -> usize {
    static COMMUNICATORS: AtomicU32 = AtomicU32::new(1);
    let define = || {
        let number = COMMUNICATORS.fetch_add(1, Ordering::Relaxed);
        let (size, rank) = (size as u32, rank as u32);
        recorder::define(&Definition::DeviceCommunicator(DeviceCommunicator {
            number,
            identity,
            size,
            rank,
        }));
        *wanted_events = (GROUP | COLLECTIVE | TRANSFER) as c_int;
        number as usize
    };
    as_own_work(|| is_on().then(define)).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankfold_nccl_event(communicator: usize, kind: u64, event: *const c_void) {
    // SAFETY: NCCL's description has the details of its kind, and its names are constant C strings.
    let (mark, function, sequence, peer, bytes) = unsafe {
        let bytes = |count: u64, datatype| count.saturating_mul(element_bytes(CStr::from_ptr(datatype)));
        match kind {
            GROUP => return GROUP_LAUNCH.set(calls::take_last_kernel()),
            COLLECTIVE => {
                let Collective { sequence, function, count, root, datatype, .. } =
                    (*event.cast::<Event<_>>()).details;
                let function = CStr::from_ptr(function);
                // NCCL gives every collective a root. It turns gathers and scatters into sends and receives.
                let root = if matches!(function.to_bytes(), b"Broadcast" | b"Reduce") {
                    Peer(root)
                } else {
                    Peer::NONE
                };
                (Mark::DeviceCollective, function, sequence, root, bytes(count, datatype))
            }
            TRANSFER => {
                let Transfer { function, datatype, count, peer, .. } = (*event.cast::<Event<_>>()).details;
                (Mark::DeviceTransfer, CStr::from_ptr(function), 0, Peer(peer), bytes(count, datatype))
            }
            _ => return,
        }
    };
    calls::note(|| {
        let (communicator, launch) = (communicator as u32, GROUP_LAUNCH.get());
        DeviceExchange { communicator, sequence, peer, bytes, launch }
            .shape(mark, NAMES.of(function.to_bytes()))
    });
}
