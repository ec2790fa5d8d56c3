//! The job as a whole, its hosts and its ranks.

use crate::{Location, RankSet, RankTime};

model! {
    pub struct Job {
        /// File name of the program that the lowest recorded rank ran.
        pub program: String,
        /// First line of the MPI library's own version text.
        pub mpi_library: String,
        /// Size of MPI_COMM_WORLD.
        pub ranks: u32,
        /// Every rank finished, and nothing that it recorded was lost.
        pub complete: bool,
        /// Some rank was still alive when this profile was made.
        pub running: bool,
        /// Seconds since 1970 at which the job started.
        pub started_unix_s: u64,
        /// From the first call's entry to the last sign of life of any rank.
        pub wall_ns: u64,
        /// From the earliest end of MPI_Init to the latest start of MPI_Finalize.
        pub measured_ns: u64,
        /// Null unless a rank reached its bound on disk. Waits, messages, stretches of computing, regions and
        /// samples are then whole only for this long after the first call's entry.
        pub detailed_ns: Option<u64>,
        /// Calls that returned, over all ranks.
        pub calls: u64,
        /// Estimate of the time that recording added, summed over ranks.
        pub tracer_cost_ns: u64,
        /// A short list of scheduler and MPI variables.
        pub environment: std::collections::BTreeMap<String, String>,
    }

    pub struct Note {
        pub kind: NoteKind,
        /// One sentence for the reader.
        pub text: String,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum NoteKind {
        /// A file is truncated, corrupt or from another run.
        #[default]
        Damaged,
        /// Ranks left no file.
        Missing,
        /// Ranks stopped recording before they ended, as on a full disk.
        Lost,
        /// Ranks reached their bound on disk, after which their calls were only summed by site.
        Summed,
        /// The program never started MPI. Its time is measured from its start to its exit.
        NoMpi,
        /// MPI_Pcontrol paused the recording.
        Paused,
        /// The hosts' clocks could not be made to agree.
        Clock,
        /// Source lines could not be had, as for a rebuilt program.
        Symbols,
        /// What a source other than MPI was asked to record is missing, partial or estimated.
        Measurement,
        /// Work of a GPU is not recorded, so that waiting for it passes for computing.
        Gpu,
        /// Regions were unbalanced, or still open at the end.
        Regions,
        /// A list was cut to keep this file small. Totals stay exact.
        Cut,
        /// A kind that a later release added. It is only read, never written.
        #[serde(other)]
        #[cfg_attr(test, schemars(skip))]
        Other,
    }

    /// The POP model, over `job.measured_ns` and the recorded ranks. Each is 0 to 1.
    #[derive(Copy)]
    pub struct Efficiency {
        /// Mean useful time over measured time.
        pub parallel: f64,
        /// Mean useful time over the largest useful time.
        pub load_balance: f64,
        /// Largest useful time over measured time.
        pub communication: f64,
    }

    pub struct HostProfile {
        pub name: String,
        pub ranks: RankSet,
        pub calls: u64,
        /// Summed over the host's ranks, as are the other times.
        pub mpi_ns: u64,
        pub useful_ns: u64,
        pub wait_ns: u64,
        pub bytes_sent: u64,
        pub bytes_received: u64,
    }

    /// How the hosts' clocks were brought onto one timeline.
    pub struct Clock {
        /// How far apart two hosts' times may still be. Zero on one host; null if nothing bounds it.
        pub uncertainty_ns: Option<u64>,
        /// Hosts whose clocks were set from the order of their messages.
        pub repaired_hosts: u32,
        /// Messages that still seem to arrive before they were sent. They have no arrow.
        pub violations: u64,
    }

    pub struct RankProfile {
        pub rank: u32,
        /// Empty for a missing rank.
        pub host: String,
        pub state: RankState,
        /// Calls that returned.
        pub calls: u64,
        /// Threads that called MPI.
        pub threads: u32,
        /// Measured time during which some thread was inside MPI or spinning on a poll.
        pub mpi_ns: u64,
        /// Measured time outside MPI.
        pub useful_ns: u64,
        /// Time in wait states, summed over threads.
        pub wait_ns: u64,
        /// Time that others waited with this rank as the direct cause.
        pub caused_ns: u64,
        /// The few ranks that this one waited for longest, largest first.
        pub waited_for: Vec<RankTime>,
        /// The call that each thread was inside when the recording ended.
        pub open_calls: Vec<OpenCall>,
        /// For an unfinished rank, the last call that returned.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub last_call: Option<LastCall>,
        /// Part of its record is lost or damaged, so it may have made later calls.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub lost_calls: bool,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum RankState {
        Finished,
        Unfinished,
        #[default]
        Missing,
    }

    pub struct OpenCall {
        pub function: String,
        /// The rank at the other end, or the root. Null for a wildcard or where there is none.
        pub peer: Option<u32>,
        /// Null for a wildcard or where there is none.
        pub tag: Option<i32>,
        pub thread: u32,
        pub communicator: Option<String>,
        #[serde(flatten)]
        pub location: Location,
        /// From the call's entry, or the start of its polling loop, to the rank's last sign of life.
        pub elapsed_ns: u64,
        /// The call is one of a loop of fruitless polls.
        pub polling: bool,
        /// Whether the call waits to send, to receive, or both. Null if it waits for no message.
        pub direction: Option<Direction>,
        /// The ranks that have yet to act for the call to return. Of those absent from a collective it has
        /// the first 16 ranges, and `stalled_collectives` has all.
        pub waiting_for: RankSet,
        /// Any one of `waiting_for` would do, as for a wildcard or MPI_Waitany.
        pub any_will_do: bool,
        /// Index into `stalled_collectives`.
        pub collective: Option<u32>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Direction {
        #[default]
        Send,
        Receive,
        Both,
    }

    pub struct LastCall {
        pub function: String,
        #[serde(flatten)]
        pub location: Location,
        /// From the call's return to the rank's last sign of life.
        pub since_ns: u64,
    }

    pub struct StalledCollective {
        pub function: String,
        pub communicator: String,
        /// Members that are inside it or have passed it.
        pub joined: RankSet,
        /// Recorded members that never entered it.
        pub absent: RankSet,
    }

    /// The share of time in MPI by rank and time, over `job.measured_ns`.
    pub struct Activity {
        pub ranks_per_row: u32,
        pub ns_per_column: u64,
        /// Rows of percentages.
        pub mpi_percent: Vec<Vec<u8>>,
    }
}
