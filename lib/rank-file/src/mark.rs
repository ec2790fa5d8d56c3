//! The records of [`Mode::Mark`] that regions, OpenMP and file I/O make.

use serde::{Deserialize, Serialize};

use crate::record::byte_enum;
use crate::{Mode, Op, Shape};

/// The most regions open on a thread. Those within them are left out.
pub const MAX_REGION_DEPTH: usize = 1024;

/// The number of a name that a [`crate::Definition::Label`] gives. Each rank numbers its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Label(pub u32);

impl Label {
    pub const NONE: Self = Self(u32::MAX);
}

byte_enum! {
    /// What a mark's `function` holds. Its `tag` is a [`Label`]. Those that say nothing of time are moments.
    Mark {
        /// A region begins, on the thread's stack that `handle` names.
        Begin,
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
        Fork,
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
        Open,
        Close,
        /// `received` bytes came.
        Read,
        /// `bytes` went.
        Write,
        Sync,
    }
}

impl Mark {
    #[inline]
    pub const fn shape(self, label: Label, handle: u64) -> Shape {
        Shape { tag: label.0 as i32, handle, ..Shape::new(self as u16, 0).doing(Op::Plain, Mode::Mark) }
    }

    /// `None` for an MPI call, and for a mark of another source.
    #[inline]
    pub fn of(shape: &Shape) -> Option<(Self, Label)> {
        let mark = Self::ALL.get(usize::from(shape.function)).filter(|_| shape.mode() == Mode::Mark)?;
        Some((*mark, Label(shape.tag as u32)))
    }
}
