//! The calls with which a thread launches work on a device, or waits for it.
//!
//! Each is in the thread's buffer from its entry, so that the record of a hung job shows which never returned.

use std::cell::Cell;

use rankfold_rank_file::{Label, LaunchId, Mark, Shape, Tick};

use super::recording::{NAMES, SWITCH};
use crate::recorder::clock;
use crate::sources::events;

#[derive(Clone, Copy)]
pub struct HostCall {
    mark: Mark,
    /// The kernel that it launches, or else the function.
    label: Label,
    pub enter: Tick,
}

thread_local! {
    static LAST_KERNEL: Cell<Option<LaunchId>> = const { Cell::new(None) };
}

/// `None` if the call is not recorded, as is one that the MPI library makes.
pub fn enter(mark: Mark, name: &[u8]) -> Option<HostCall> {
    let mut entered = None;
    events::record(&SWITCH, |writer| {
        let call = entered.insert(HostCall { mark, label: NAMES.of(name), enter: clock::now() });
        writer.buffer.open(mark.shape(call.label, 0).hidden_if(writer.is_paused), call.enter);
    });
    entered
}

/// `launch` is `None` if the call enqueued nothing.
pub fn leave(call: Option<HostCall>, launch: Option<LaunchId>) {
    let Some(HostCall { mark, label, enter }) = call else { return };
    if mark == Mark::KernelLaunch {
        LAST_KERNEL.set(launch);
    }
    events::record(&SWITCH, |writer| {
        let shape = mark.shape(label, LaunchId::handle(launch));
        writer.buffer.commit(shape.hidden_if(writer.is_paused), enter, clock::now());
    });
}

/// The kernel that this thread launched last, unless it has been taken already.
pub fn take_last_kernel() -> Option<LaunchId> {
    LAST_KERNEL.take()
}

/// Records something that takes no time.
pub fn note(shape: impl FnOnce() -> Shape) {
    events::record(&SWITCH, |writer| writer.commit_now(shape()));
}
