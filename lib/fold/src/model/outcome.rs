//! What is known of a rank once all of it has been read.

use std::collections::BTreeMap;
use std::ops::Range;

use rankfold_mpi_api::Function;
use rankfold_profile::{OpenCall, RegionMistakes, ThreadTime};
use serde::{Deserialize, Serialize};

use super::ids::{CommunicatorId, SiteId, SubjectId};

/// A fold that reads only a window is sure of no more than the first three fields.
#[derive(Clone, Default)]
pub struct Outcome {
    pub lifetime: Lifetime,
    /// By thread, the time from its first event to its last. It is empty for one that has none.
    pub extents: Vec<Range<u64>>,
    /// When it reached its bound on disk, if it did.
    pub bounded_ns: Option<u64>,
    /// Records are missing through damage that only showed as they were read.
    pub has_gap: bool,
    /// How many events of sources other than MPI it recorded.
    pub marks: u64,
    /// The last call that returned, and when it did.
    pub last_call: Option<(SiteId, u64)>,
    /// In order of their threads.
    pub stuck: Vec<Stuck>,
    /// By identity, how many collectives it entered on each communicator that it still had, or freed of late.
    pub collectives: Vec<(u64, u64)>,
    pub mistakes: Mistakes,
    pub openmp: OpenMpTimes,
    /// `None` for a rank that used no device.
    pub devices: Option<Box<super::devices::DeviceOutcome>>,
}

/// A rank's time from the end of its `MPI_Init` to the start of its `MPI_Finalize`, or to its silence.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Lifetime {
    pub start_ns: u64,
    pub finalize_ns: Option<u64>,
    pub end_ns: u64,
    /// Its last sign of life.
    pub alive_ns: u64,
    /// During which some thread was in MPI.
    pub mpi_ns: u64,
    /// Of which the record is lost.
    pub lost_ns: u64,
}

impl Lifetime {
    /// The part of `time` between `MPI_Init` and `MPI_Finalize`.
    #[inline]
    pub fn measured_ns(&self, time: Range<u64>) -> u64 {
        time.end.min(self.finalize_ns.unwrap_or(u64::MAX)).saturating_sub(time.start.max(self.start_ns))
    }
}

/// A thread that was in MPI, or polling, when its rank fell silent.
#[derive(Clone)]
pub struct Stuck {
    pub site: SiteId,
    /// All but its function, its location and what other ranks must tell of its collective.
    pub call: OpenCall,
    pub stall: Option<Stall>,
}

/// The collective that a thread is stuck in.
#[derive(Clone, Copy)]
pub struct Stall {
    pub meeting: Meeting,
    /// The function that entered it: for a non-blocking one, not the wait.
    pub function: Function,
    pub communicator: CommunicatorId,
}

/// Names one collective on all its members. Unlike a [`super::CollectiveId`], it counts those without a role.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Meeting {
    Collective { identity: u64, ordinal: u64 },
    Finalize,
}

/// The mistakes in a rank's use of regions, each with a region that shows it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mistakes {
    pub counts: RegionMistakes,
    pub stray_end: Option<SubjectId>,
    pub missing_end: Option<SubjectId>,
    pub open_at_end: Option<SubjectId>,
    /// Regions past the limits below.
    pub left_out: u64,
}

impl Mistakes {
    pub const MOST_DEPTH: usize = rankfold_rank_file::MAX_REGION_DEPTH;
    pub const MOST_PATHS: usize = 1 << 17;
    pub const MOST_OPEN_RANGES: usize = 1 << 16;
}

/// How the threads' time in OpenMP teams divides. All of it is within the measured time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OpenMpTimes {
    pub constructs: BTreeMap<SiteId, Construct>,
    /// The most threads that were in teams at once.
    pub most_threads: u32,
    /// The time with some team open, and the rank's time in MPI within it.
    pub parallel_ns: u64,
    pub parallel_mpi_ns: u64,
    /// Of threads while they were in a team.
    pub thread_time: ThreadTime,
}

/// All runs of one parallel construct.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Construct {
    pub calls: u64,
    pub threads: u32,
    pub time_ns: u64,
    pub thread_time: ThreadTime,
}

impl Construct {
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.threads = self.threads.max(other.threads);
        self.time_ns = self.time_ns.saturating_add(other.time_ns);
        self.thread_time.add(&other.thread_time);
    }
}
