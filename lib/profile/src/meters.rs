//! What ranks and hosts used, and what the processor counted, from the end of MPI_Init on.

use std::collections::BTreeMap;

use crate::{RankSet, Spread};

model! {
    /// A figure is null where the kernel does not offer it.
    pub struct RankResources {
        pub rank: u32,
        /// The time that the totals here cover.
        pub elapsed_ns: u64,
        /// Since the process began.
        pub peak_resident_bytes: Option<u64>,
        /// Of all threads, the kernel's work for them included.
        pub cpu_ns: Option<u64>,
        /// Time for which the thread that initialised MPI was ready to run, but had no CPU.
        pub queued_ns: Option<u64>,
        pub voluntary_switches: Option<u64>,
        pub involuntary_switches: Option<u64>,
        /// Threads that were busy together, when there were the most for each of `cpus`.
        pub busy_threads: u32,
        /// The CPUs that those threads could run on, written as ranks are.
        pub cpus: RankSet,
    }

    /// The counts of all threads in one part of the run, or of one region.
    pub struct CountedScope {
        /// Null for the whole run. A region's counts include those of the regions within it.
        pub region: Option<String>,
        pub part: Part,
        pub events: BTreeMap<String, EventCount>,
        /// Instructions a cycle, if both were counted.
        pub ipc: Option<f64>,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum Part {
        /// Outside MPI calls.
        #[default]
        Computation,
        Mpi,
    }

    pub struct EventCount {
        /// Over the ranks that counted the event.
        pub count: Spread,
        /// Below 1, the event took turns with others on the processor's counters, and `count` is scaled up
        /// from this share of the time.
        pub running_share: f64,
    }

    /// One of a host's own counters. It also counts what other jobs do there.
    pub struct HostMeter {
        pub host: String,
        pub device: String,
        pub measure: HostMeasure,
        pub value: u64,
        pub elapsed_ns: u64,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum HostMeasure {
        #[default]
        ReceivedBytes,
        SentBytes,
        PeakMillicelsius,
        Microjoules,
        // A measure that a later release added. It is only read, never written.
        #[serde(other)]
        #[cfg_attr(test, schemars(skip))]
        Other,
    }
}
