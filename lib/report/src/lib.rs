//! Turns a profile into answers: findings, tables, a screen of text and an HTML page.
//!
//! Knows nothing of rank files. A new analysis is a module and a line in one of three lists:
//! `findings::DETECTORS`, `tables::ALL` or `html::SECTIONS`.
#![forbid(unsafe_code)]

mod diff;
mod figures;
mod finding;
mod findings;
pub mod html;
mod overview;
mod places;
mod queries;
mod report;
mod screen;
mod stall;
mod table;
pub mod tables;
mod terminal;
mod wording;

use std::path::Path;

use rankfold_profile::{Profile, RankState};
use rankfold_replay::CriticalPath;

pub use diff::Diff;
pub use finding::{Finding, FindingKind};
pub use report::Report;
pub use table::Table;

impl<'a> Report<'a> {
    /// Works out the findings. `run` is the path by which the user named the run.
    pub fn new(profile: &'a Profile, critical: Option<&'a CriticalPath>, run: &'a Path) -> Self {
        let recorded = profile.ranks.iter().filter(|rank| rank.state != RankState::Missing);
        let recorded_ranks = recorded.count() as u64;
        let mut report =
            Self { profile, critical, run, recorded_ranks, stalls: Vec::new(), findings: Vec::new() };
        report.stalls = stall::diagnose(&report);
        if !stall::fills_the_run(&report) {
            report.findings = findings::find(&report);
        }
        report
    }
}
