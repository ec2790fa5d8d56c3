//! Findings: each names a loss of time, its evidence and what to do about it.

mod chains;
mod costly_calls;
mod extra_time;
mod gpu;
mod imbalance;
mod ledger;
mod marks;
mod shared_cores;
mod turns;

use std::cmp::Reverse;

use self::ledger::Ledger;
use crate::finding::{Finding, LEAST_SHARE, MOST_FINDINGS, SHORTEST_JUDGED_NS};
use crate::report::Report;

/// Each returns what it can show, however small; `find` ranks and cuts. Those that explain waits take
/// them from one ledger, in this order, so that none is explained twice.
const DETECTORS: &[fn(&Report, &mut Ledger) -> Vec<Finding>] = &[
    |report, ledger| imbalance::overall(report, ledger).into_iter().collect(),
    imbalance::in_phases,
    // Past the bound on disk waits are unknown, and would be taken for the cost of the calls.
    |report, ledger| match report.profile.job.detailed_ns {
        None => costly_calls::find(report, ledger),
        Some(_) => Vec::new(),
    },
    shared_cores::find,
    |report, ledger| turns::find(report, ledger).into_iter().collect(),
    |report, _| marks::idle_threads(report),
    |report, _| marks::files(report),
    |report, _| gpu::stragglers(report).into_iter().collect(),
];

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
