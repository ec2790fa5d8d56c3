//! The driver's launches, copies and waits, as CUPTI announces them on the thread that makes them.
//!
//! The runtime library makes its calls through the driver, so these cover it too, even when it is static.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use rankfold_rank_file::{LaunchId, Mark};

use super::cupti::{self, Cupti, Subscriber};
use super::launch_times;
use crate::sources::gpu::calls::{self, HostCall};

const DRIVER_DOMAIN: u32 = 1;
const RESOURCE_DOMAIN: u32 = 3;
const GRAPH_NODE_CREATED: u32 = 13;
const ENTERING: u32 = 0;
/// CUDA 13 numbers about 850 functions.
const MOST_FUNCTIONS: u32 = 2048;

/// `CUpti_CallbackData`.
#[repr(C)]
struct Announcement {
    site: u32,
    function: *const c_char,
    arguments: *const c_void,
    /// Only valid on the way out.
    result: *const c_int,
    /// Only valid for the launch of a kernel.
    kernel: *const c_char,
    context: usize,
    context_number: u32,
    scratch: *mut u64,
    /// Also in the activity records of all that the call enqueues.
    correlation: u32,
}

/// By the function's callback id.
static MARKS: OnceLock<Vec<Option<Mark>>> = OnceLock::new();

thread_local! {
    static CALL: Cell<Option<HostCall>> = const { Cell::new(None) };
    /// The call in progress has added a node to a graph that is being captured, and so runs nothing.
    static IS_CAPTURED: Cell<bool> = const { Cell::new(false) };
}

/// Each function has several versions, such as `cuMemcpyHtoD_v2_ptds`.
fn mark_of(function: &CStr) -> Option<Mark> {
    match function.to_str().ok()?.split('_').next()? {
        "cuLaunchKernel" | "cuLaunchKernelEx" | "cuLaunchCooperativeKernel" => Some(Mark::KernelLaunch),
        "cuGraphLaunch" => Some(Mark::GraphLaunch),
        // Freeing memory waits for the whole device.
        "cuCtxSynchronize" | "cuStreamSynchronize" | "cuEventSynchronize" | "cuMemFree" => {
            Some(Mark::DeviceWait)
        }
        name if name.starts_with("cuMemcpy") || name.starts_with("cuMemset") => Some(Mark::CopyLaunch),
        _ => None,
    }
}

pub fn subscribe(cupti: &Cupti) -> Result<Subscriber, String> {
    let mark = |id| cupti::text(|name| (cupti.callback_name)(DRIVER_DOMAIN, id, name)).and_then(mark_of);
    let marks = MARKS.get_or_init(|| (0..MOST_FUNCTIONS).map(mark).collect());
    let mut subscriber = 0;
    cupti.check((cupti.subscribe)(&mut subscriber, announced, 0))?;
    for (id, _) in (0..).zip(marks).filter(|(_, mark)| mark.is_some()) {
        (cupti.enable_callback)(1, subscriber, DRIVER_DOMAIN, id);
    }
    (cupti.enable_callback)(1, subscriber, RESOURCE_DOMAIN, GRAPH_NODE_CREATED);
    Ok(subscriber)
}

unsafe extern "C" fn announced(_: usize, domain: u32, id: u32, data: *const c_void) {
    if domain != DRIVER_DOMAIN {
        return IS_CAPTURED.set(true);
    }
    let Some(&Some(mark)) = MARKS.get().and_then(|marks| marks.get(id as usize)) else { return };
    // SAFETY: CUPTI describes a call of the driver in this way, and each field is read only where it is valid.
    unsafe {
        let call = &*data.cast::<Announcement>();
        let launch = LaunchId::new(call.correlation.into());
        if call.site == ENTERING {
            let has_kernel = mark == Mark::KernelLaunch && !call.kernel.is_null();
            let name = CStr::from_ptr(if has_kernel { call.kernel } else { call.function });
            IS_CAPTURED.set(false);
            CALL.set(calls::enter(mark, name.to_bytes()));
            launch.zip(CALL.get()).inspect(|(launch, call)| launch_times::note(*launch, call.enter));
        } else {
            let has_enqueued = mark != Mark::DeviceWait && *call.result == 0 && !IS_CAPTURED.get();
            calls::leave(CALL.take(), launch.filter(|_| has_enqueued));
        }
    }
}
