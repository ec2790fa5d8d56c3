//! Writes a run in the formats of other tools. The shim must not depend on this crate.
//!
//! The fold does all matching and sets the clocks. `watch` turns what it shows into [`event`]s. Profiles
//! sum those in a `tree`; timelines `spill` them to disk, and write one thread after another once
//! the call sites have names. A format is one module and one row of [`FORMATS`].
#![deny(unsafe_code)]

mod chrome;
mod comms;
mod event;
mod folded;
mod hatchet;
#[allow(unsafe_code)]
mod otf2;
mod parquet;
mod tau;
mod thread_log;
mod tree;
mod watch;

use std::ops::Range;
use std::path::{Path, PathBuf};

use rankfold_files::{Product, Target};
use rankfold_profile::{Profile, RankSet};
use rankfold_rank_file::Run;

/// Names the writer in each export, which is also how an earlier export is told from other files.
const CREATOR: &str = "Rankfold";

#[derive(Debug)]
pub struct Format {
    pub name: &'static str,
    pub about: &'static str,
    /// It can be of some ranks or of a stretch of time.
    pub takes_selection: bool,
    pub product: Product,
    write: fn(&Task<'_>, &Target) -> anyhow::Result<Exported>,
}

pub static FORMATS: [Format; 6] =
    [otf2::FORMAT, tau::FORMAT, hatchet::FORMAT, folded::FORMAT, chrome::FORMAT, parquet::FORMAT];

/// The part of a run to export.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// `None` for all.
    pub ranks: Option<RankSet>,
    /// Since the job's first call.
    pub window_ns: Range<u64>,
}

impl Selection {
    pub const ALL: Self = Self { ranks: None, window_ns: 0..u64::MAX };

    fn has_rank(&self, rank: u32) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank))
    }

    fn touches(&self, time: &Range<u64>) -> bool {
        time.start < self.window_ns.end && time.end >= self.window_ns.start
    }
}

pub struct Task<'a> {
    pub run: &'a Run,
    pub selection: Selection,
    /// Told how much of the work is done, from 0 to 1.
    pub progress: &'a dyn Fn(f64),
}

pub struct Exported {
    /// Of the whole run. Its notes hold for the export too.
    pub profile: Profile,
    /// A sentence for each thing that the format could not hold.
    pub remarks: Vec<String>,
    /// What to give the other tool. `None` for a stream.
    pub path: Option<PathBuf>,
}

impl Format {
    /// Writes `output`, whole or not at all. It replaces an earlier export of this format, and nothing else.
    /// `-` is standard output.
    pub fn export(&self, task: &Task<'_>, output: &Path) -> anyhow::Result<Exported> {
        (self.write)(task, &Target::prepare(output, self.product)?)
    }
}
