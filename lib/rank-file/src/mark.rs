//! Marks: the records of every source but MPI.

use serde::{Deserialize, Serialize};
use strum::{FromRepr, VariantArray};

use crate::record::{Domain, Shape};

/// The most regions open on a thread. Those within them are left out.
pub const MAX_REGION_DEPTH: usize = 1024;

/// The number of a name that a [`crate::Definition::Label`] gives. Each rank numbers its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Label(pub u32);

impl Label {
    pub const NONE: Self = Self(u32::MAX);
}

/// A mark's number holds its domain above its id.
const fn number(domain: Domain, id: u16) -> u32 {
    (domain as u32) << u16::BITS | id as u32
}

/// What a mark is. Its `tag` is a [`Label`]. Those that say nothing of time are moments.
/// Files store their ids, so a new one goes last in its domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromRepr, VariantArray, Serialize, Deserialize)]
#[repr(u32)]
pub enum Mark {
    /// A region begins, on the thread's stack that `handle` names.
    Begin = number(Domain::Region, 0),
    /// Ends the innermost region of stack `handle` that has this label, or any with [`Label::NONE`].
    End,
    /// As an end, but it is no mistake if there is no such region.
    EndIfOpen,
    /// A range begins. It may overlap others and end on any thread, so `handle` names it in the rank.
    RangeBegin,
    RangeEnd,
    /// A named moment.
    Moment,
    /// The thread starts the team `handle` for the parallel construct at `site`.
    Fork = number(Domain::OpenMp, 0),
    /// The team `handle` has ended, and with it the waits of its threads.
    Join,
    /// The thread starts its part of the work of team `handle`.
    Work,
    /// The thread starts to wait at a barrier, or for tasks.
    Wait,
    /// That wait ends, or gives way to a task. It may come after the team's join.
    Resume,
    /// The time in which the thread waited for a lock, or a critical or ordered section.
    LockWait,
    /// The time of an operation on the file that the label names, as are those that follow.
    Open = number(Domain::File, 0),
    Close,
    /// `received` bytes came.
    Read,
    /// `bytes` went.
    Write,
    Sync,
    /// The time of a call that launches the kernel that the label names. `handle` is its [`crate::LaunchId`].
    KernelLaunch = number(Domain::Device, 0),
    /// As that, for a copy or a fill. The label is the function, as it is for the next two.
    CopyLaunch,
    /// As that, for a graph of any number of operations.
    GraphLaunch,
    /// The time of a call that waits for a device.
    DeviceWait,
    /// The time for which a device ran a [`crate::DeviceOperation`], as are those up to `Fill`.
    Kernel,
    CopyToDevice,
    CopyToHost,
    CopyWithinDevice,
    CopyBetweenDevices,
    /// A mapping, a migration, or a copy whose direction is not known.
    OtherCopy,
    Fill,
    /// `bytes` counts operations that a driver dropped or gave no times.
    LostOperations,
    /// A [`crate::DeviceExchange`] was enqueued, whose function the label names.
    DeviceCollective,
    /// As that, for a send or a receive.
    DeviceTransfer,
}

impl Mark {
    #[inline]
    pub const fn domain(self) -> Domain {
        Domain::from_repr((self as u32 >> u16::BITS) as u8).expect("a mark's number holds a domain")
    }

    #[inline]
    pub const fn shape(self, label: Label, handle: u64) -> Shape {
        Shape { tag: label.0 as i32, handle, ..Shape::in_domain(self.domain(), self as u16, 0) }
    }

    /// `None` for an MPI call, and for a mark that this release does not know.
    #[inline]
    pub fn of(shape: &Shape) -> Option<(Self, Label)> {
        Some((Self::from_repr(number(shape.domain(), shape.id))?, Label(shape.tag as u32)))
    }
}
