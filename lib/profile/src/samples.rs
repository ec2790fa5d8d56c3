//! Where threads were when they were sampled. Times are CPU time, summed over a rank's threads.

use crate::{Location, RankSet, Spread};

model! {
    pub struct SampledFunction {
        /// In brackets where no function is known, as in `[libm.so.6]` or `[incomplete stack]`.
        pub function: String,
        /// File name of its executable or library.
        pub module: String,
        /// In the function itself, summed over ranks. An MPI function has all that it calls as its own.
        pub self_ns: u64,
        /// In it and in what it calls, summed over ranks. Recursion counts once.
        pub total_ns: u64,
        /// `self_ns` over the sampled ranks.
        pub self_by_rank: Spread,
        /// The ranks whose own time here is nearer to the largest than to the smallest. Only for the
        /// functions in which ranks differ most.
        pub slow_ranks: RankSet,
        /// Mean own time of `slow_ranks`, and of the other sampled ranks.
        pub slow_mean_ns: u64,
        pub others_mean_ns: u64,
    }

    pub struct Sampling {
        /// The CPU time of a thread from one sample to the next.
        pub period_ns: u64,
        /// Ranks that were sampled.
        pub ranks: u32,
        pub samples: u64,
        /// What all samples stand for.
        pub total_ns: u64,
        /// The part of that whose stacks could not be followed to their outermost frame.
        pub incomplete_ns: u64,
        /// The calling-context tree, depth first, with the largest of a function's callees first.
        pub tree: Vec<CallingContext>,
        /// The source lines with the most time of their own, largest first.
        pub lines: Vec<HotLine>,
    }

    /// A function as reached by one path of calls.
    pub struct CallingContext {
        /// Index of its caller in the tree. Null for an outermost frame.
        pub parent: Option<u32>,
        /// Index into `samples`.
        pub function: u32,
        /// Summed over ranks.
        pub self_ns: u64,
        /// With all that it calls, even callees that were cut from the tree.
        pub time_ns: Spread,
    }

    pub struct HotLine {
        #[serde(flatten)]
        pub location: Location,
        pub time_ns: Spread,
    }
}

impl SampledFunction {
    /// Stands for an MPI function that could not be named.
    pub const SOME_MPI: &str = "[MPI]";
    /// Stands for the tracer's own work.
    pub const TRACER: &str = "[rankfold]";
    /// Stands for the callers that a stack lacks.
    pub const INCOMPLETE: &str = "[incomplete stack]";

    /// Whether it stands for code that has no name, or for the tracer.
    pub fn is_stand_in(&self) -> bool {
        self.function.starts_with('[')
    }

    /// A sample has only a symbol to go by, and the standard reserves this prefix for MPI's own.
    pub fn is_mpi(&self) -> bool {
        self.function.starts_with("MPI_") || self.function == Self::SOME_MPI
    }
}
