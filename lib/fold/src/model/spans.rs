//! Spans: whatever a track shows beside MPI calls.
//!
//! A new kind of span is a variant of [`SpanKind`], and perhaps a [`SpanCategory`]. Outputs go by the
//! category's fields alone, so none of them has to change.

use std::sync::Arc;

use rankfold_profile::summed;
use serde::{Deserialize, Serialize};

use super::ids::{SiteId, SubjectId};
use super::tree::NodeId;

/// How the spans of a category lie on their track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Nesting {
    /// They nest with each other and hold calls whole. Each has an [`super::Event::Begin`].
    AroundCalls,
    /// They take their turn among the calls, and hold nothing.
    AmongCalls,
    /// They nest with each other, but need not with calls.
    Apart,
    /// They may overlap anything.
    Overlapping,
    /// They have no length.
    Instant,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SpanCategory {
    /// As exports spell it.
    pub name: &'static str,
    /// The title of its row beneath a track of the timeline. Categories may share one.
    pub row: &'static str,
    pub nesting: Nesting,
}

impl SpanCategory {
    pub const REGION: Self = Self { name: "region", row: "regions", nesting: Nesting::AroundCalls };
    pub const MOMENT: Self = Self { name: "moment", row: "regions", nesting: Nesting::Instant };
    pub const RANGE: Self = Self { name: "range", row: "ranges", nesting: Nesting::Overlapping };
    pub const OPENMP: Self = Self { name: "openmp", row: "OpenMP", nesting: Nesting::Apart };
    pub const IO: Self = Self { name: "io", row: "file I/O", nesting: Nesting::AmongCalls };
    pub const GPU_CALL: Self = Self { name: "gpu_call", row: "GPU calls", nesting: Nesting::AmongCalls };
    /// The only category on a queue's track.
    pub const GPU: Self = Self { name: "gpu", row: "overlapping", nesting: Nesting::Overlapping };
}

/// The timeline shows rows in the order of their first kinds here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SpanKind {
    Region,
    Moment,
    Range,
    /// A thread's part in a parallel region.
    Parallel,
    BarrierWait,
    LockWait,
    FileOpen,
    FileClose,
    FileRead,
    FileWrite,
    FileSync,
    /// A call that enqueues work on a device.
    Launch,
    DeviceWait,
    Kernel,
    CopyToDevice,
    CopyToHost,
    CopyWithinDevice,
    CopyBetweenDevices,
    OtherCopy,
    Fill,
}

impl SpanKind {
    /// Its category, and the name that all its spans have, unless the program names them.
    const fn row(self) -> (&'static SpanCategory, Option<&'static str>) {
        match self {
            Self::Region => (&SpanCategory::REGION, None),
            Self::Moment => (&SpanCategory::MOMENT, None),
            Self::Range => (&SpanCategory::RANGE, None),
            Self::Parallel => (&SpanCategory::OPENMP, Some("parallel")),
            Self::BarrierWait => (&SpanCategory::OPENMP, Some("barrier wait")),
            Self::LockWait => (&SpanCategory::OPENMP, Some("lock wait")),
            Self::FileOpen => (&SpanCategory::IO, Some("open")),
            Self::FileClose => (&SpanCategory::IO, Some("close")),
            Self::FileRead => (&SpanCategory::IO, Some("read")),
            Self::FileWrite => (&SpanCategory::IO, Some("write")),
            Self::FileSync => (&SpanCategory::IO, Some("sync")),
            Self::Launch | Self::DeviceWait => (&SpanCategory::GPU_CALL, None),
            Self::Kernel => (&SpanCategory::GPU, None),
            Self::CopyToDevice => (&SpanCategory::GPU, Some("copy to device")),
            Self::CopyToHost => (&SpanCategory::GPU, Some("copy to host")),
            Self::CopyWithinDevice => (&SpanCategory::GPU, Some("copy within device")),
            Self::CopyBetweenDevices => (&SpanCategory::GPU, Some("copy between devices")),
            Self::OtherCopy => (&SpanCategory::GPU, Some("other copy")),
            Self::Fill => (&SpanCategory::GPU, Some("fill")),
        }
    }

    #[inline]
    pub const fn category(self) -> &'static SpanCategory {
        self.row().0
    }
}

/// What a span is of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub kind: SpanKind,
    /// The program's name for it, or the path of the file that it works on.
    pub label: Option<Arc<str>>,
    /// Its place in the source, if it has one.
    pub site: Option<SiteId>,
}

impl Subject {
    #[inline]
    pub fn category(&self) -> &'static SpanCategory {
        self.kind.category()
    }

    /// [`super::Definitions::name`] adds the source line.
    pub fn name(&self) -> &str {
        self.kind.row().1.or(self.label.as_deref()).unwrap_or_default()
    }

    /// The label, where that is not the name.
    pub fn file(&self) -> Option<&str> {
        self.kind.row().1.and(self.label.as_deref())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub track: u32,
    pub subject: SubjectId,
    pub enter_ns: u64,
    pub leave_ns: u64,
    /// Its part between the rank's `MPI_Init` and `MPI_Finalize`.
    pub measured_ns: u64,
    /// How many spans of its row lie around it.
    pub depth: u32,
    /// The path of regions around it, in [`super::RankDefinitions::regions`].
    pub outer: NodeId,
    /// For a region or range, the path that ends in it. With recursion that may be `outer` again.
    pub path: NodeId,
    /// It goes on from a span that was cut by the end of the region around it, and is not another call.
    pub is_resumed: bool,
    /// The same for a call that launched work on a device and for the first operation of that work.
    pub launch: Option<rankfold_rank_file::LaunchId>,
    pub bytes_read: u64,
    pub bytes_written: u64,
    /// For a region or range, what the thread that began it did meanwhile.
    pub within: Within,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Within {
    pub mpi_calls: u64,
    pub mpi_ns: u64,
    pub io_ns: u64,
}

summed! { Within: mpi_calls mpi_ns io_ns; }

impl Within {
    /// What was added since a thread's totals were `before`.
    pub(crate) fn since(&self, before: &Self) -> Self {
        Self {
            mpi_calls: self.mpi_calls - before.mpi_calls,
            mpi_ns: self.mpi_ns - before.mpi_ns,
            io_ns: self.io_ns - before.io_ns,
        }
    }
}
