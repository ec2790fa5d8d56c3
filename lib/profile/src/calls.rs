//! Time by function, by call site and between calls.

use crate::{RankSet, SiteWait};

model! {
    /// A time summed within each rank, then compared over the recorded ranks.
    #[derive(Copy)]
    pub struct Spread {
        pub total: u64,
        /// Zero if some rank never made the call.
        pub min: u64,
        pub mean: u64,
        pub max: u64,
        /// The lowest rank whose time is `max`.
        pub max_rank: u32,
    }

    pub struct FunctionProfile {
        /// The C name. Large-count calls count under their plain name.
        pub name: String,
        /// Calls that returned.
        pub calls: u64,
        /// Bytes belong to the call that starts the transfer, not to the wait that ends it.
        pub bytes_sent: u64,
        pub bytes_received: u64,
        pub time_ns: Spread,
    }

    /// A place in the program.
    #[derive(Eq, Hash, PartialOrd, Ord)]
    pub struct Location {
        /// The calling function, or `module+0xoffset` where it has no symbol.
        pub caller: String,
        /// Null without debug information.
        pub file: Option<String>,
        pub line: Option<u32>,
    }

    pub struct CallSite {
        /// The MPI function called.
        pub function: String,
        #[serde(flatten)]
        pub location: Location,
        pub calls: u64,
        /// Messages sent from here.
        pub messages_sent: u64,
        pub bytes_sent: u64,
        pub bytes_received: u64,
        pub time_ns: Spread,
        /// Largest first.
        pub waits: Vec<SiteWait>,
    }

    /// An MPI call that bounds a stretch of computation.
    pub struct StretchEnd {
        pub function: String,
        #[serde(flatten)]
        pub location: Location,
    }

    /// The time outside MPI between two consecutive calls of a thread.
    pub struct Stretch {
        pub after: StretchEnd,
        pub before: StretchEnd,
        pub count: u64,
        pub time_ns: Spread,
        /// The ranks whose time here is nearer to the largest than to the smallest.
        pub slow_ranks: RankSet,
        /// Mean time of `slow_ranks`.
        pub slow_mean_ns: u64,
        /// Mean time of the other recorded ranks. Zero if there are none.
        pub others_mean_ns: u64,
    }

    /// Communicators of one name, or unnamed ones of the same members, count as one.
    pub struct CommunicatorProfile {
        /// The name given by the program, or one made from the members.
        pub name: String,
        /// Members of the largest communicator under this name.
        pub size: u32,
        pub calls: u64,
        pub bytes_sent: u64,
        pub bytes_received: u64,
        /// Summed over ranks. A wait counts toward the communicator of the last request that it ends.
        pub time_ns: u64,
    }
}
