//! Command queues. Each is made with profiling on, since only then do its events have times.

use std::sync::Mutex;

use rankfold_rank_file::{Definition, Device, Queue};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::api::{Handle, Loader, Status, slot};
use crate::sources::events::as_own_work;
use crate::{locked, recorder};

const PROFILING: u64 = 1 << 1;
const QUEUE_PROPERTIES: u64 = 0x1093;
const DEVICE_NAME: u32 = 0x102B;
/// Keeps OpenCL's devices apart from CUDA's in a program that has both.
const FIRST_DEVICE: u32 = 1 << 16;

struct Known {
    devices: Vec<Handle>,
    /// A queue that has been released stays until its handle is used again.
    queues: FxHashMap<Handle, Queue>,
    made: u32,
}

static KNOWN: Mutex<Known> =
    Mutex::new(Known { devices: Vec::new(), queues: FxHashMap::with_hasher(FxBuildHasher), made: 0 });

pub fn find(queue: Handle) -> Option<Queue> {
    locked(&KNOWN).queues.get(&queue).copied()
}

fn remember(loader: &Loader, queue: Handle, device: Handle) {
    let mut known = locked(&KNOWN);
    let index = known.devices.iter().position(|&other| other == device).unwrap_or(known.devices.len());
    let number = FIRST_DEVICE + index as u32;
    if index == known.devices.len() {
        known.devices.push(device);
        let name =
            String::from_utf8_lossy(loader.text(slot::GET_DEVICE_INFO, device, DEVICE_NAME, &mut [0; 256]))
                .into();
        recorder::define(&Definition::Device(Device { number, name }));
    }
    known.made += 1;
    let made = Queue { device: number, number: known.made };
    known.queues.insert(queue, made);
}

/// Makes the queue with profiling, and as the program asked if that fails, so that any error is the program's own.
fn create(
    loader: &Loader,
    device: Handle,
    profiled: impl FnOnce() -> Handle,
    as_asked: impl FnOnce() -> Handle,
) -> Handle {
    let queue = Some(profiled()).filter(|&queue| queue != 0).unwrap_or_else(as_asked);
    as_own_work(|| (queue != 0).then(|| remember(loader, queue, device)));
    queue
}

pub unsafe extern "C" fn create_queue<const LOADER: usize>(
    context: Handle,
    device: Handle,
    flags: u64,
    status: *mut Status,
) -> Handle {
    // SAFETY: this is the function's type, and the arguments are the program's own.
    let with = |flags| unsafe {
        Loader::at(LOADER)
            .function::<unsafe extern "C" fn(Handle, Handle, u64, *mut Status) -> Handle>(slot::CREATE_QUEUE)(
            context, device, flags, status,
        )
    };
    create(Loader::at(LOADER), device, || with(flags | PROFILING), || with(flags))
}

pub unsafe extern "C" fn create_queue_with_properties<const LOADER: usize>(
    context: Handle,
    device: Handle,
    properties: *const u64,
    status: *mut Status,
) -> Handle {
    /// More pairs than OpenCL and all its extensions define.
    const MOST_PAIRS: usize = 32;
    type Create = unsafe extern "C" fn(Handle, Handle, *const u64, *mut Status) -> Handle;
    // SAFETY: this is the function's type, and the arguments are the program's own or a list like its own.
    let with = |list| unsafe {
        Loader::at(LOADER).function::<Create>(slot::CREATE_QUEUE_WITH_PROPERTIES)(
            context, device, list, status,
        )
    };
    // SAFETY: the list is null, or pairs of a name and a value up to a name of zero.
    let pair = |at: usize| unsafe {
        (!properties.is_null() && *properties.add(2 * at) != 0)
            .then(|| *properties.cast::<[u64; 2]>().add(at))
    };
    let mut profiled = [[0; 2]; MOST_PAIRS + 2];
    profiled[0] = [QUEUE_PROPERTIES, PROFILING];
    let mut pairs = 1;
    for [name, value] in (0..MOST_PAIRS).map_while(pair) {
        if name == QUEUE_PROPERTIES {
            profiled[0][1] |= value;
        } else {
            profiled[pairs] = [name, value];
            pairs += 1;
        }
    }
    create(Loader::at(LOADER), device, || with(profiled.as_flattened().as_ptr()), || with(properties))
}
