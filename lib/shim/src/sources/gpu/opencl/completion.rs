//! Reads the times of each command as it completes, on whichever thread the driver reports that.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rankfold_rank_file::DeviceOperation;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::api::{Handle, Loader, Status, slot};
use crate::locked;
use crate::recorder::clock;
use crate::sources::events::as_own_work;
use crate::sources::gpu::operations;

const COMPLETE: Status = 0;
const QUEUED: u32 = 0x1280;
const START: u32 = 0x1282;
const END: u32 = 0x1283;
/// A driver may report a command's end after the program's wait for it has returned.
const LONGEST_DELAY: Duration = Duration::from_millis(200);

static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
/// For each device, what to add to its clock to get the host's.
static OFFSETS_NS: Mutex<FxHashMap<u32, i64>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

pub struct Command {
    pub loader: &'static Loader,
    pub operation: DeviceOperation,
    /// The call that enqueued it, by the host's clock.
    pub enqueued_ns: Range<u64>,
}

/// Takes over one reference to `event`. The command is recorded at once if it is complete already.
pub fn watch(event: Handle, command: Command) {
    type Callback = unsafe extern "C" fn(Handle, Status, *mut Command);
    type SetCallback = unsafe extern "C" fn(Handle, Status, Callback, *mut Command) -> Status;
    UNFINISHED.fetch_add(1, Ordering::Relaxed);
    let (loader, command) = (command.loader, Box::into_raw(Box::new(command)));
    // SAFETY: this is the function's type. Either the driver calls back once, or it fails and we do.
    unsafe {
        let status =
            loader.function::<SetCallback>(slot::SET_EVENT_CALLBACK)(event, COMPLETE, completed, command);
        if status != 0 {
            completed(event, status, command);
        }
    }
}

unsafe extern "C" fn completed(event: Handle, status: Status, command: *mut Command) {
    as_own_work(|| {
        // SAFETY: `watch` leaked this box for this one call.
        let command = unsafe { Box::from_raw(command) };
        match (status == COMPLETE).then(|| host_time(event, &command)).flatten() {
            Some(time) => {
                let scale = clock::scale();
                operations::store([(command.operation, scale.tick(time.start)..scale.tick(time.end))]);
            }
            None => operations::count_lost(1),
        }
        command.loader.on_event(slot::RELEASE_EVENT, event);
        Some(())
    });
    UNFINISHED.fetch_sub(1, Ordering::Release);
}

/// The device stamps a command as queued during the call that enqueues it, which bounds the offset between the
/// clocks. The offset moves only as far as those bounds force it to, so it follows drift and adds no noise.
fn host_time(event: Handle, command: &Command) -> Option<Range<u64>> {
    let device_ns = |what| command.loader.number(slot::GET_EVENT_PROFILING_INFO, event, what);
    let (queued, start, end) = (device_ns(QUEUED)?, device_ns(START)?, device_ns(END)?);
    let [least, most] =
        [command.enqueued_ns.start, command.enqueued_ns.end].map(|ns| ns.wrapping_sub(queued) as i64);
    let mut offsets = locked(&OFFSETS_NS);
    let offset = offsets.entry(command.operation.queue.device).or_default();
    *offset = (*offset).min(most).max(least);
    let host_ns = |ns: u64| ns.wrapping_add_signed(*offset);
    (queued <= start && start <= end && end != 0).then(|| host_ns(start)..host_ns(end))
}

/// Gives the driver a moment to report the last commands.
pub fn finish() {
    let start = Instant::now();
    while UNFINISHED.load(Ordering::Acquire) > 0 && start.elapsed() < LONGEST_DELAY {
        std::thread::sleep(Duration::from_millis(1));
    }
    operations::count_lost(UNFINISHED.load(Ordering::Acquire) as u64);
}
