//! What every finding, table and section of the page is made from.

use std::path::Path;

use rankfold_profile::Profile;
use rankfold_replay::CriticalPath;

use crate::figures::ratio;
use crate::finding::Finding;

/// One run, and what follows from it.
pub struct Report<'a> {
    pub profile: &'a Profile,
    pub(crate) critical: Option<&'a CriticalPath>,
    /// As the user named it.
    pub(crate) run: &'a Path,
    /// Ranks that left a record.
    pub(crate) recorded_ranks: u64,
    /// What holds up a job that has not finished.
    pub stalls: Vec<Finding>,
    /// Where time is lost, largest first.
    pub findings: Vec<Finding>,
}

impl Report<'_> {
    /// The measured time of all recorded ranks: what "a share of the run" is a share of.
    pub(crate) fn whole_ns(&self) -> u64 {
        self.profile.job.measured_ns.saturating_mul(self.recorded_ranks)
    }

    pub(crate) fn share(&self, summed_ns: u64) -> f64 {
        ratio(summed_ns, self.whole_ns())
    }

    pub(crate) fn per_rank(&self, summed: u64) -> u64 {
        summed / self.recorded_ranks.max(1)
    }

    /// How to get from a finding to its roots, as a sentence.
    pub(crate) fn toward_root_causes(&self) -> &'static str {
        match self.critical {
            Some(_) => "The root causes below say where it starts.",
            None => "To see where it starts, add --critical-path.",
        }
    }
}
