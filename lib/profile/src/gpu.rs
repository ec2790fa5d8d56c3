//! What GPUs did, and how long ranks waited for them.

use crate::{RankSet, RankTime, Spread};

model! {
    pub struct Gpu {
        /// Largest total time first.
        pub kernels: Vec<KernelProfile>,
        /// Copies by direction, and fills. Largest total time first.
        pub copies: Vec<CopyProfile>,
        /// NCCL's collectives, sends and receives, by function and size of communicator. Largest time first.
        pub collectives: Vec<GpuCollective>,
        /// Collectives that some members were waiting in when the recording ended, and others had not enqueued.
        pub stalled_collectives: Vec<StalledGpuCollective>,
        /// One entry for each rank that used a device, in order.
        pub ranks: Vec<RankGpu>,
    }

    pub struct KernelProfile {
        pub name: String,
        /// How many ranks ran it.
        pub ranks: u32,
        pub calls: u64,
        /// By the device's own clock.
        pub time_ns: Spread,
        /// Of one call.
        pub longest_ns: u64,
    }

    pub struct CopyProfile {
        /// Such as "copy to device" or "fill".
        pub name: String,
        pub calls: u64,
        pub bytes: u64,
        pub time_ns: Spread,
    }

    pub struct GpuCollective {
        pub function: String,
        /// Of the communicator.
        pub members: u32,
        /// Summed over ranks, as are the other figures.
        pub calls: u64,
        /// The calls' counts, times the size of their types.
        pub bytes: u64,
        /// Of the kernels that did the work.
        pub time_ns: u64,
        /// Calls with no kernel of their own: those in a graph, and all but the first that share a kernel.
        pub untimed_calls: u64,
        /// The part of `time_ns` by which each member's kernel outlasted the shortest, which is that of the member
        /// that came last. Null for a function with a root or a peer, whose members need not end together.
        pub wait_ns: Option<u64>,
        /// The few ranks that were waited for longest, largest first.
        pub waited_for: Vec<RankTime>,
    }

    pub struct StalledGpuCollective {
        pub function: String,
        /// How many of this function the communicator had before.
        pub sequence: u64,
        /// Members that enqueued it.
        pub joined: RankSet,
        /// Recorded members that never did.
        pub absent: RankSet,
        /// From the first unfinished launch of this function on the communicator, to that rank's last sign of life.
        pub elapsed_ns: u64,
    }

    pub struct RankGpu {
        pub rank: u32,
        /// The models of the devices that it used.
        pub devices: Vec<String>,
        /// Measured time during which some operation of this rank's ran.
        pub busy_ns: u64,
        /// Measured time in calls that waited for a device, summed over threads.
        pub wait_ns: u64,
        /// Measured time in calls that launched work, less their waiting.
        pub launch_ns: u64,
        /// Operations that the driver dropped or gave no times. No figure includes them.
        pub lost_operations: u64,
        /// For an unfinished rank, the first few kernels and graphs that it launched and did not see finish, each
        /// once and in order. CUDA reports kernels in batches, so the first of them may have finished.
        pub unfinished_launches: Vec<UnfinishedWork>,
        /// For an unfinished rank, the longest launch or wait that had not returned.
        pub open_call: Option<UnfinishedWork>,
    }

    pub struct UnfinishedWork {
        /// The kernel, or else the function.
        pub name: String,
        /// From the call's entry to the rank's last sign of life.
        pub elapsed_ns: u64,
    }
}
