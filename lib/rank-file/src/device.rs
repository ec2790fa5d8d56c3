//! What the marks of [`crate::Domain::Device`] refer to. They are the same for every vendor.
//!
//! A thread's stream has the calls that launch work and wait for it. The operations that a device ran are in
//! streams of their own, as many as it takes to keep each in order of time, and name their queue and launch.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::mark::{Label, Mark};
use crate::record::{CommId, Peer, Shape};

/// Ties an operation to the call that launched it. It is unique within a rank, and later launches have higher ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LaunchId(pub NonZeroU64);

impl LaunchId {
    #[inline]
    pub fn new(number: u64) -> Option<Self> {
        NonZeroU64::new(number).map(Self)
    }

    /// A shape's `handle`, in which zero means that nothing was launched.
    #[inline]
    pub fn handle(launch: Option<Self>) -> u64 {
        launch.map_or(0, |launch| launch.0.get())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// The rank's own.
    pub number: u32,
    /// The model, as its driver gives it.
    pub name: String,
}

/// A stream of CUDA, or a command queue of OpenCL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Queue {
    pub device: u32,
    pub number: u32,
}

/// A kernel, copy or fill that a device ran.
#[derive(Clone, Copy, Debug)]
pub struct DeviceOperation {
    pub mark: Mark,
    /// Only a kernel has one.
    pub label: Label,
    pub queue: Queue,
    pub launch: Option<LaunchId>,
    pub bytes: u64,
}

impl DeviceOperation {
    #[inline]
    pub fn shape(&self) -> Shape {
        let (comm, peer) = (CommId(self.queue.number), Peer(self.queue.device as i32));
        Shape { comm, peer, bytes: self.bytes, ..self.mark.shape(self.label, LaunchId::handle(self.launch)) }
    }

    #[inline]
    pub fn of(mark: Mark, label: Label, shape: &Shape) -> Self {
        let queue = Queue { device: shape.peer.0 as u32, number: shape.comm.0 };
        Self { mark, label, queue, launch: LaunchId::new(shape.handle), bytes: shape.bytes }
    }
}

/// A communicator of a library such as NCCL, whose members are devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceCommunicator {
    /// The rank's own. A rank that drives several devices has one for each.
    pub number: u32,
    /// The same on all members.
    pub identity: u64,
    pub size: u32,
    /// Among the members.
    pub rank: u32,
}

/// A collective, send or receive that was enqueued on a [`DeviceCommunicator`].
#[derive(Clone, Copy, Debug)]
pub struct DeviceExchange {
    pub communicator: u32,
    /// For a collective, how many of its function the communicator had before, not counting those in graphs.
    pub sequence: u64,
    /// The other end or the root, among the members.
    pub peer: Peer,
    /// The call's count, times the size of its type.
    pub bytes: u64,
    /// Of the kernel that does the work, if that is known.
    pub launch: Option<LaunchId>,
}

impl DeviceExchange {
    pub fn shape(&self, mark: Mark, function: Label) -> Shape {
        let Self { communicator, sequence, peer, bytes, launch } = *self;
        let shape = mark.shape(function, LaunchId::handle(launch));
        Shape { comm: CommId(communicator), peer, bytes, received: sequence, ..shape }
    }

    pub fn of(shape: &Shape) -> Self {
        let Shape { comm, peer, bytes, received, handle, .. } = *shape;
        Self { communicator: comm.0, sequence: received, peer, bytes, launch: LaunchId::new(handle) }
    }
}
