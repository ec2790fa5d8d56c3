//! The timeline: what each thread's track shows, within a budget of slices for the whole job.

mod bars;
mod canvas;
mod measured;
mod track;

pub use bars::{Band, Bar, Subject};
pub(crate) use canvas::{Canvas, Cost};
pub use measured::{FunctionName, Plot, ShownSample, StackId, Stacks};
use rankfold_profile::RankSet;
pub use track::{ArrowEnd, ArrowPart, Content, FunctionShare, Slice, Track, WaitMark};

/// One worker's part of the timeline. Times are on the job's common clock.
#[derive(Default)]
pub struct Timeline {
    pub ranks: Vec<RankTracks>,
    /// What [`Content::Call`] numbers its communicator by.
    pub communicators: Vec<String>,
    /// Calls shorter than this may be within summaries. Zero in full detail.
    pub grain_ns: u64,
    /// The time shown.
    pub window: std::ops::Range<u64>,
    /// Worker 0 has them for the whole job.
    pub counters: Vec<Counter>,
    pub plots: Vec<Plot>,
    /// The ranks shown, over all workers, if not all.
    pub shown: Option<RankSet>,
}

impl Timeline {
    /// How many calls it shows only within summaries.
    pub fn summarised_calls(&self) -> u64 {
        self.ranks.iter().flat_map(|rank| &rank.threads).map(Track::summarised_calls).sum()
    }
}

pub struct RankTracks {
    pub rank: u32,
    /// By thread number.
    pub threads: Vec<Track>,
    /// By thread, then by time.
    pub samples: Vec<ShownSample>,
}

/// A quantity's mean over each of a row of equal stretches of time.
pub struct Counter {
    pub name: &'static str,
    pub is_bytes: bool,
    pub start_ns: u64,
    pub end_ns: u64,
    pub step_ns: u64,
    pub means: Vec<f64>,
}
