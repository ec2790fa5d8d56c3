//! Writes runs of any size, through the real writer, whose figures are known by construction.
//!
//! For tests and benchmarks. Knows nothing of the fold: every time is a formula of rank and step, so
//! each rank is written alone and the [`Answers`] owe nothing to the code that they check.
#![forbid(unsafe_code)]

mod answers;
mod clocks;
mod job;
mod patterns;
mod rank;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::Path;

use rankfold_rank_file::RunId;
use rayon::prelude::*;

pub use answers::{Answers, FunctionAnswers};
pub use job::{Job, Pattern, Syncs};

impl Job {
    /// The same job, with as many steps as make at least `calls` calls.
    #[must_use]
    pub fn with_calls(self, calls: u64) -> Self {
        Self { steps: calls.div_ceil(self.pattern.calls_per_step(self.ranks)), ..self }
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
}
