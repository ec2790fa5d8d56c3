//! Writes runs of any size, through the real writer, whose figures are known by construction.
//!
//! For tests and benchmarks. Knows nothing of the fold: every time is a formula of rank and step, so
//! each rank is written alone and the [`Answers`] owe nothing to the code that they check.
#![forbid(unsafe_code)]

mod answers;
mod clocks;
mod patterns;
mod rank;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::{Path, PathBuf};

use clap::Parser;
use rankfold_rank_file::{MAX_RANKS, RunId};
use rayon::prelude::*;

pub use answers::{Answers, FunctionAnswers};
pub use clocks::Syncs;
pub use patterns::Pattern;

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
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

impl Job {
    /// A job with the command's defaults otherwise.
    pub fn new(pattern: Pattern, ranks: u32, steps: u64) -> Self {
        Self { pattern, ranks, steps, ..Self::parse_from([""]) }
    }

    /// The same job, with as many steps as make at least `calls` calls.
    #[must_use]
    pub fn with_calls(self, calls: u64) -> Self {
        Self { steps: calls.div_ceil(self.pattern.calls_per_step(self.ranks)), ..self }
    }

    pub fn hosts(&self) -> u32 {
        self.ranks.div_ceil(self.ranks_per_host)
    }

    /// The directories that [`Self::write`] fills: `run`, or one inside it for each host.
    pub fn directories(&self, run: &Path) -> Vec<PathBuf> {
        let count = if self.node_local { self.hosts() } else { 1 };
        (0..count).map(|host| self.directory(run, host)).collect()
    }

    /// Writes the job's rank files into `run`, which must hold none yet.
    pub fn write(&self, run: &Path) -> io::Result<Answers> {
        if self.late_rank >= self.ranks {
            return Err(io::Error::other("the late rank is not in the job: choose a lower one"));
        }
        let id = RunId(BuildHasherDefault::<DefaultHasher>::new().hash_one(format!("{self:?}")));
        let write_rank = |number| {
            let mut rank = rank::Rank::start(self, id, number, run)?;
            let end_ns = self.pattern.play(self, &mut rank)?;
            rank.finish(end_ns)
        };
        (0..self.ranks).into_par_iter().map(write_rank).try_reduce(Answers::default, |a, b| Ok(a.plus(b)))
    }

    fn directory(&self, run: &Path, host: u32) -> PathBuf {
        if self.node_local { run.join(host_name(host)) } else { run.to_owned() }
    }

    /// A number up to `most` that depends only on the seed and the two keys.
    fn draw(&self, keys: (u32, u64), most: u64) -> u64 {
        let mix = |word: u64| {
            let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let word = mix(mix(mix(!self.seed) ^ u64::from(keys.0)) ^ keys.1);
        ((u128::from(mix(word)) * u128::from(most + 1)) >> 64) as u64
    }
}

fn host_name(host: u32) -> String {
    format!("node{host:04}")
}
