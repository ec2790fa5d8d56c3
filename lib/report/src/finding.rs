//! A finding, and the thresholds from which one is worth showing.

use rankfold_profile::{Location, RankSet};

pub(crate) const MOST_FINDINGS: usize = 5;
/// Of the run. Less than this is seldom worth a change to the program.
pub(crate) const LEAST_SHARE: f64 = 0.05;
/// Every program has some transfer time and some jitter, so these need a larger share.
pub(crate) const LEAST_ORDINARY_SHARE: f64 = 0.10;
pub(crate) const ACCEPTABLE_EFFICIENCY: f64 = 0.8;
/// In less time than this, start-up noise outweighs anything that the program does.
pub(crate) const SHORTEST_JUDGED_NS: u64 = 10_000_000;

/// Scripts know a kind by its name in snake case, and the manual says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[strum(serialize_all = "snake_case")]
pub enum FindingKind {
    Imbalance,
    PhaseImbalance,
    MovingImbalance,
    Serialisation,
    TinyMessages,
    SmallCollectives,
    Transfer,
    LargeCollectives,
    SlowCalls,
    OneSided,
    /// Time in MPI's own file calls. Scripts know it by the same name as the next kind.
    #[strum(to_string = "file_io")]
    MpiIo,
    /// Time in the program's POSIX and stdio calls.
    FileIo,
    SetUp,
    SharedCores,
    OpenmpSerial,
    OpenmpBarrier,
    OpenmpLock,
    GpuStraggler,
    Abort,
    Deadlock,
    NeverJoined,
    PartnerLeft,
    OutsideMpi,
    UnfinishedKernel,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: FindingKind,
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

impl Finding {
    /// A finding with no stake, ranks, place or evidence, for the detector to fill in.
    pub(crate) fn new(kind: FindingKind, headline: String, next_step: &str) -> Self {
        let (ranks, evidence, next_step) = (RankSet::default(), Vec::new(), next_step.to_owned());
        Self { kind, stake_ns: None, ranks, location: None, headline, evidence, next_step }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    #[test]
    fn the_manual_explains_each_kind_under_the_name_that_scripts_see() {
        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
        let manual: String =
            pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()).collect();
        for kind in super::FindingKind::VARIANTS {
            assert!(manual.contains(&format!("`{kind}`")), "{kind}");
        }
    }
}
