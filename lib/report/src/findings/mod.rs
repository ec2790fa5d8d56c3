//! Findings: each names a loss of time, its evidence and what to do about it.

mod chains;
mod costly_calls;
mod extra_time;
mod imbalance;
mod ledger;
mod marks;
mod shared_cores;
mod turns;

use std::cmp::Reverse;

use rankfold_profile::{CallSite, Location, RankSet, RankTime};

use self::ledger::Ledger;
use crate::{Report, total};

/// Each returns what it can show, however small; `find` ranks and cuts. Those that explain waits take
/// them from one ledger, in this order, so that none is explained twice.
const DETECTORS: &[fn(&Report, &mut Ledger) -> Vec<Finding>] = &[
    |report, ledger| imbalance::overall(report, ledger).into_iter().collect(),
    imbalance::in_phases,
    costly_calls::find,
    shared_cores::find,
    |report, ledger| turns::find(report, ledger).into_iter().collect(),
    |report, _| marks::idle_threads(report),
    |report, _| marks::files(report),
];

pub(crate) const MOST_FINDINGS: usize = 5;
/// Of the run. Less than this is seldom worth a change to the program.
const LEAST_SHARE: f64 = 0.05;
/// Every program has some transfer time and some jitter, so these need a larger share.
const LEAST_ORDINARY_SHARE: f64 = 0.10;
pub(crate) const ACCEPTABLE_EFFICIENCY: f64 = 0.8;
/// In less time than this, start-up noise outweighs anything that the program does.
pub(crate) const SHORTEST_JUDGED_NS: u64 = 10_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    /// A fixed word for scripts, such as `imbalance`.
    pub kind: &'static str,
    /// The most that a fix could save, summed over ranks. None for what stops a job altogether.
    pub stake_ns: Option<u64>,
    /// The ranks at fault, if some are.
    pub ranks: RankSet,
    /// The call at which the loss shows.
    pub location: Option<Location>,
    pub headline: String,
    /// Sentences.
    pub evidence: Vec<String>,
    pub next_step: String,
}

pub(crate) fn find(report: &Report) -> Vec<Finding> {
    if report.profile.job.measured_ns < SHORTEST_JUDGED_NS {
        return Vec::new();
    }
    let mut ledger = Ledger::new(report.profile);
    let mut findings: Vec<Finding> =
        DETECTORS.iter().flat_map(|detect| detect(report, &mut ledger)).collect();
    findings.retain(|found| found.stake_ns.is_none_or(|stake| report.share(stake) >= LEAST_SHARE));
    findings.sort_by_key(|found| Reverse(found.stake_ns));
    findings.truncate(MOST_FINDINGS);
    findings
}

/// Whether a function's time lies outside the measured time.
pub(crate) fn is_start_or_end(function: &str) -> bool {
    matches!(
        function,
        "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize" | "MPI_Session_init" | "MPI_Session_finalize"
    )
}

pub(crate) fn waited_ns(site: &CallSite) -> u64 {
    total(site.waits.iter().map(|found| found.wait.total_ns))
}

/// The ranks with at least a tenth of the largest time.
pub(crate) fn main_causes(causes: &[RankTime]) -> RankSet {
    let largest = causes.iter().map(|cause| cause.total_ns).max().unwrap_or(0);
    causes.iter().filter(|cause| cause.total_ns >= largest / 10).map(|cause| cause.rank).collect()
}
