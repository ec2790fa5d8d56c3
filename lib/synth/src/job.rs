//! The description of a made-up job.

use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};
use rankfold_rank_file::MAX_RANKS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Pattern {
    /// Swap messages with both neighbours on a ring, then MPI_Allreduce
    Halo,
    /// Send to another rank in each step, and so in time to all, then MPI_Alltoall
    AllToAll,
    /// Rank 0 sends each other rank a task and collects its result
    MasterWorkers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Syncs {
    /// True comparisons with rank 0's clock, at the start and at the end
    Right,
    /// Only the first, as a killed job leaves
    StartOnly,
    /// Both, wrong by up to 10 ms although they claim to be good to the latency
    Wrong,
    /// None
    Missing,
}

/// A made-up job. Times are rounded down to multiples of 20 ns.
#[derive(Clone, Debug, Parser)]
pub struct Job {
    /// What the ranks do in each step
    #[arg(long, value_enum, default_value_t = Pattern::Halo)]
    pub pattern: Pattern,
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(2..=i64::from(MAX_RANKS)))]
    pub ranks: u32,
    #[arg(long, default_value_t = 100)]
    pub steps: u64,
    /// Bytes in each message
    #[arg(long, default_value_t = 1024)]
    pub bytes: u64,
    /// The least that a rank computes in a step
    #[arg(long, default_value_t = 50_000)]
    pub compute_ns: u64,
    /// Each computation takes up to this much longer, at random
    #[arg(long, default_value_t = 5_000)]
    pub jitter_ns: u64,
    /// The rank that always takes the most jitter, and --late-ns more
    #[arg(long, default_value_t = 1)]
    pub late_rank: u32,
    #[arg(long, default_value_t = 20_000)]
    pub late_ns: u64,
    /// The least time from a send's entry to its message's arrival
    #[arg(long, default_value_t = 2_000)]
    pub latency_ns: u64,
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..))]
    pub ranks_per_host: u32,
    /// Hosts' clocks are up to this far ahead of rank 0's or behind it
    #[arg(long, default_value_t = 0)]
    pub offset_ns: u64,
    /// Hosts' clocks run up to this much faster or slower than rank 0's
    #[arg(long, default_value_t = 0)]
    pub drift_ppm: u32,
    /// What the ranks recorded of their clocks
    #[arg(long, value_enum, default_value_t = Syncs::Right)]
    pub syncs: Syncs,
    /// Write a directory for each host, as on node-local storage
    #[arg(long)]
    pub node_local: bool,
    /// The most bytes of a rank file, past which its calls are summed
    #[arg(long)]
    pub max_disk: Option<u64>,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

impl Job {
    /// A job with the command's defaults otherwise.
    pub fn new(pattern: Pattern, ranks: u32, steps: u64) -> Self {
        Self { pattern, ranks, steps, ..Self::parse_from([""]) }
    }

    pub fn hosts(&self) -> u32 {
        self.ranks.div_ceil(self.ranks_per_host)
    }

    /// The directories that [`Self::write`] fills: `run`, or one inside it for each host.
    pub fn directories(&self, run: &Path) -> Vec<PathBuf> {
        let count = if self.node_local { self.hosts() } else { 1 };
        (0..count).map(|host| self.directory(run, host)).collect()
    }

    pub(crate) fn directory(&self, run: &Path, host: u32) -> PathBuf {
        if self.node_local { run.join(host_name(host)) } else { run.to_owned() }
    }

    /// A number up to `most` that depends only on the seed and the two keys.
    pub(crate) fn draw(&self, keys: (u32, u64), most: u64) -> u64 {
        let mix = |word: u64| {
            let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let word = mix(mix(mix(!self.seed) ^ u64::from(keys.0)) ^ keys.1);
        ((u128::from(mix(word)) * u128::from(most + 1)) >> 64) as u64
    }
}

pub(crate) fn host_name(host: u32) -> String {
    format!("node{host:04}")
}
