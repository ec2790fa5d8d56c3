//! The functions that enqueue work or wait for it.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};

use rankfold_rank_file::{DeviceOperation, Label, LaunchId, Mark};

use self::Size::{Bytes, Pixels};
use super::api::{Handle, Loader, Status, slot};
use super::completion::{self, Command};
use super::queues;
use crate::recorder::clock;
use crate::sources::events::as_own_work;
use crate::sources::gpu::calls;
use crate::sources::gpu::recording::{NAMES, is_on};

const KERNEL_NAME: u32 = 0x1190;
const IMAGE_ELEMENT_BYTES: u32 = 0x1111;

/// They begin above CUDA's, which have 32 bits.
static LAUNCHES: AtomicU64 = AtomicU64::new(1 << 32);

/// Makes the program's call through `call`, which is given the place for the command's event. The program's own
/// arguments are read by `size` only once the driver has accepted them.
fn enqueue<R>(
    loader: &'static Loader,
    queue: Handle,
    (mark, name): (Mark, &[u8]),
    event: *mut Handle,
    call: impl FnOnce(*mut Handle) -> R,
    size: impl FnOnce() -> Size,
) -> R {
    if !is_on() {
        return call(event);
    }
    let is_kernel = mark == Mark::Kernel;
    let entered = calls::enter(if is_kernel { Mark::KernelLaunch } else { Mark::CopyLaunch }, name);
    let (mut own_event, enter_ns) = (0, clock::host_ns());
    let result = call(&raw mut own_event);
    let enqueued_ns = enter_ns..clock::host_ns();
    let launch = (own_event != 0).then(|| LAUNCHES.fetch_add(1, Ordering::Relaxed)).and_then(LaunchId::new);
    calls::leave(entered, launch);
    if launch.is_none() {
        return result;
    }
    if !event.is_null() {
        loader.on_event(slot::RETAIN_EVENT, own_event);
        // SAFETY: the program asked for the event to be put here.
        unsafe { *event = own_event };
    }
    as_own_work(|| {
        let label = if is_kernel { NAMES.of(name) } else { Label::NONE };
        let operation = DeviceOperation {
            mark,
            label,
            queue: queues::find(queue).unwrap_or_default(),
            launch,
            bytes: size().bytes(loader),
        };
        completion::watch(own_event, Command { loader, operation, enqueued_ns });
        Some(())
    });
    result
}

enum Size {
    Bytes(usize),
    Pixels(Handle, usize),
}

impl Size {
    fn bytes(self, loader: &Loader) -> u64 {
        match self {
            Bytes(bytes) => bytes as u64,
            Pixels(image, pixels) => loader
                .number(slot::GET_IMAGE_INFO, image, IMAGE_ELEMENT_BYTES)
                .unwrap_or(0)
                .saturating_mul(pixels as u64),
        }
    }
}

/// The bytes in a box of a buffer, or the pixels in a box of an image.
unsafe fn volume(region: usize) -> usize {
    // SAFETY: the driver has accepted the call, so `region` points to three sizes.
    unsafe { *(region as *const [usize; 3]) }.into_iter().fold(1, usize::saturating_mul)
}

/// Every function here takes a queue, then its own arguments, then a list of events to wait for and the place
/// for its own. Those that return a pointer take a place for their status last. All are integer-class.
macro_rules! commands {
    ($($slot:literal $function:ident($($argument:ident)*) $(-> $status:ident)? : $mark:ident
       $(of $kernel:ident)?, $size:expr;)*) => {
        pub fn fill<const LOADER: usize>(table: &mut [usize]) {
            $(
                #[allow(non_snake_case, unused_unsafe, clippy::too_many_arguments)]
                unsafe extern "C" fn $function<const LOADER: usize>(
                    queue: Handle, $($argument: usize,)* waits: u32, list: *const Handle, event: *mut Handle,
                    $($status: *mut Status)?
                ) -> *mut c_void {
                    type Real = unsafe extern "C" fn(
                        Handle, $(commands!(@word $argument),)* u32, *const Handle, *mut Handle,
                        $(commands!(@status $status))?
                    ) -> *mut c_void;
                    let (loader, _name) = (Loader::at(LOADER), stringify!($function).as_bytes());
                    $(let room = &mut [0; 1024];
                    let _name = loader.text(slot::GET_KERNEL_INFO, $kernel, KERNEL_NAME, room);)?
                    // SAFETY: this is the function's type, and the arguments are the program's own.
                    let call = |event| unsafe { loader.function::<Real>($slot)(queue, $($argument,)* waits, list, event, $($status)?) };
                    // SAFETY: `enqueue` asks only once the driver has accepted the arguments.
                    enqueue(loader, queue, (Mark::$mark, _name), event, call, || unsafe { $size })
                }
                table[$slot] = $function::<LOADER> as *const () as usize;
            )*
            table[slot::FINISH] = finish::<LOADER> as *const () as usize;
            table[slot::WAIT_FOR_EVENTS] = wait_for_events::<LOADER> as *const () as usize;
        }
    };
    (@word $argument:ident) => { usize };
    (@status $status:ident) => { *mut Status };
}

commands! {
    48 clEnqueueReadBuffer(buffer blocking offset bytes host): CopyToHost, Bytes(bytes);
    49 clEnqueueWriteBuffer(buffer blocking offset bytes host): CopyToDevice, Bytes(bytes);
    50 clEnqueueCopyBuffer(from to from_offset to_offset bytes): CopyWithinDevice, Bytes(bytes);
    51 clEnqueueReadImage(image blocking origin region row slice host): CopyToHost, Pixels(image, volume(region));
    52 clEnqueueWriteImage(image blocking origin region row slice host): CopyToDevice, Pixels(image, volume(region));
    53 clEnqueueCopyImage(from to from_origin to_origin region): CopyWithinDevice, Pixels(from, volume(region));
    54 clEnqueueCopyImageToBuffer(image buffer origin region offset): CopyWithinDevice, Pixels(image, volume(region));
    55 clEnqueueCopyBufferToImage(buffer image offset origin region): CopyWithinDevice, Pixels(image, volume(region));
    56 clEnqueueMapBuffer(buffer blocking flags offset bytes) -> status: OtherCopy, Bytes(bytes);
    57 clEnqueueMapImage(image blocking flags origin region row slice) -> status: OtherCopy, Pixels(image, volume(region));
    58 clEnqueueUnmapMemObject(object host): OtherCopy, Bytes(0);
    59 clEnqueueNDRangeKernel(kernel dimensions offset global local): Kernel of kernel, Bytes(0);
    60 clEnqueueTask(kernel): Kernel of kernel, Bytes(0);
    61 clEnqueueNativeKernel(function arguments argument_bytes objects object_list places): Kernel, Bytes(0);
    86 clEnqueueReadBufferRect(buffer blocking origin host_origin region row slice host_row host_slice host):
        CopyToHost, Bytes(volume(region));
    87 clEnqueueWriteBufferRect(buffer blocking origin host_origin region row slice host_row host_slice host):
        CopyToDevice, Bytes(volume(region));
    88 clEnqueueCopyBufferRect(from to from_origin to_origin region from_row from_slice to_row to_slice):
        CopyWithinDevice, Bytes(volume(region));
    102 clEnqueueFillBuffer(buffer pattern pattern_bytes offset bytes): Fill, Bytes(bytes);
    103 clEnqueueFillImage(image colour origin region): Fill, Pixels(image, volume(region));
    104 clEnqueueMigrateMemObjects(objects object_list flags): OtherCopy, Bytes(0);
    129 clEnqueueSVMMemcpy(blocking to from bytes): OtherCopy, Bytes(bytes);
    130 clEnqueueSVMMemFill(memory pattern pattern_bytes bytes): Fill, Bytes(bytes);
    131 clEnqueueSVMMap(blocking flags memory bytes): OtherCopy, Bytes(bytes);
    132 clEnqueueSVMUnmap(memory): OtherCopy, Bytes(0);
    139 clEnqueueSVMMigrateMem(blocks block_list sizes flags): OtherCopy, Bytes(0);
}

fn wait(function: &str, call: impl FnOnce() -> Status) -> Status {
    let entered = calls::enter(Mark::DeviceWait, function.as_bytes());
    let status = call();
    calls::leave(entered, None);
    status
}

unsafe extern "C" fn finish<const LOADER: usize>(queue: Handle) -> Status {
    // SAFETY: this is the function's type, and the argument is the program's own.
    wait("clFinish", || unsafe {
        Loader::at(LOADER).function::<unsafe extern "C" fn(Handle) -> Status>(slot::FINISH)(queue)
    })
}

unsafe extern "C" fn wait_for_events<const LOADER: usize>(count: u32, events: *const Handle) -> Status {
    type Real = unsafe extern "C" fn(u32, *const Handle) -> Status;
    // SAFETY: this is the function's type, and the arguments are the program's own.
    wait("clWaitForEvents", || unsafe {
        Loader::at(LOADER).function::<Real>(slot::WAIT_FOR_EVENTS)(count, events)
    })
}
