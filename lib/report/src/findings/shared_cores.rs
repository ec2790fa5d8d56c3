//! Ranks, or a rank's threads, that take turns on too few CPUs.

use std::collections::{BTreeMap, BTreeSet};

use rankfold_profile::text::{counted, duration};
use rankfold_profile::{RankResources, RankSet};

use super::ledger::Ledger;
use crate::figures::{percent, ratio, total};
use crate::finding::{Finding, FindingKind};
use crate::report::Report;
use crate::wording::{agreeing, capitalised};

/// Ranks of one host whose busy threads outnumber the CPUs that they may all use.
struct Oversubscribed<'a> {
    host: &'a str,
    cpus: RankSet,
    members: Vec<&'a RankResources>,
}

impl Oversubscribed<'_> {
    fn threads(&self) -> u64 {
        total(self.members.iter().map(|member| member.busy_threads.into()))
    }

    fn sentence(&self) -> String {
        let members: RankSet = self.members.iter().map(|rank| rank.rank).collect();
        let queued_ns = total(self.members.iter().filter_map(|rank| rank.queued_ns)) / members.len() as u64;
        format!(
            "{} {} {} on {} {} of {}, and {} {} for a turn. Other findings may follow from this.",
            capitalised(&members.phrase()),
            agreeing(&members, "runs", "run"),
            counted(self.threads(), "busy thread"),
            agreeing(&self.cpus, "CPU", "CPUs"),
            self.cpus,
            self.host,
            agreeing(&members, "waited", "each waited"),
            duration(queued_ns),
        )
    }

    /// Whether its computing alone nearly fills its CPUs. Ranks that take turns anyway do not.
    fn is_saturated(&self, report: &Report) -> bool {
        let useful_ns =
            total(self.members.iter().map(|member| report.profile.ranks[member.rank as usize].useful_ns));
        self.members.len() > 1
            && ratio(useful_ns, report.profile.job.measured_ns) >= 0.75 * self.cpus.len() as f64
    }
}

/// A rank that mostly sleeps, as a coordinator may, takes no CPU from the others.
fn is_awake(rank: &RankResources) -> bool {
    total(rank.cpu_ns.into_iter().chain(rank.queued_ns)) >= rank.elapsed_ns / 2
}

fn oversubscribed<'a>(report: &Report<'a>) -> Vec<Oversubscribed<'a>> {
    let mut hosts: BTreeMap<&str, Vec<&RankResources>> = BTreeMap::new();
    for rank in report.profile.resources.iter().filter(|rank| is_awake(rank) && !rank.cpus.is_empty()) {
        if let Some(described) = report.profile.ranks.get(rank.rank as usize) {
            hosts.entry(&described.host).or_default().push(rank);
        }
    }
    let mut groups = Vec::new();
    for (host, ranks) in hosts {
        let mut seen = BTreeSet::new();
        for rank in ranks.iter().filter(|rank| seen.insert(rank.cpus.to_string())) {
            let is_within = |other: &&RankResources| {
                let holders = rank.cpus.ranges();
                let is_held = |cpus: &std::ops::RangeInclusive<u32>| {
                    holders.iter().any(|holder| holder.contains(cpus.start()) && holder.contains(cpus.end()))
                };
                other.cpus.ranges().iter().all(is_held)
            };
            let members = ranks.iter().copied().filter(is_within).collect();
            let group = Oversubscribed { host, cpus: rank.cpus.clone(), members };
            groups.extend(Some(group).filter(|group| group.threads() > group.cpus.len() as u64));
        }
    }
    groups
}

pub fn find(report: &Report, ledger: &mut Ledger) -> Vec<Finding> {
    let groups = oversubscribed(report);
    let sharing: BTreeMap<_, _> =
        groups.iter().flat_map(|group| &group.members).map(|rank| (rank.rank, *rank)).collect();
    let Some(worst) =
        groups.iter().rev().max_by_key(|group| group.threads() * 1024 / group.cpus.len() as u64)
    else {
        return Vec::new();
    };
    // A turn that a rank misses while it waits for another is no loss of its own.
    let lost_ns = |rank: &&RankResources| {
        let waiting = ratio(report.profile.ranks[rank.rank as usize].wait_ns, rank.elapsed_ns).min(1.0);
        (rank.queued_ns.unwrap_or(0) as f64 * (1.0 - waiting)) as u64
    };
    let own_ns = total(sharing.values().map(lost_ns));
    // But where CPUs are short, waiting for a rank is waiting for its turn.
    let short = groups.iter().filter(|group| group.is_saturated(report));
    let short: RankSet = short.flat_map(|group| &group.members).map(|rank| rank.rank).collect();
    let all_queued_ns = total(sharing.values().filter_map(|rank| rank.queued_ns));
    let waits =
        ledger.claim(all_queued_ns.saturating_sub(own_ns), |_, cause| f64::from(short.contains(cause)));
    let stake_ns = own_ns.saturating_add(waits.total_ns).min(report.whole_ns());
    let ranks: RankSet = sharing.keys().copied().collect();
    let is_threads = groups.iter().all(|group| group.members.len() == 1);
    let (who, next_step) = if is_threads {
        (
            format!("the threads of {} share cores", ranks.phrase()),
            "Give each rank a core for each thread (mpirun --map-by slot:PE=N, srun --cpus-per-task N), or lower OMP_NUM_THREADS.",
        )
    } else {
        (
            format!("{} share cores", ranks.phrase()),
            "Start no more ranks and threads than there are cores, and bind them apart (mpirun --bind-to core, srun --cpu-bind=cores).",
        )
    };
    vec![Finding {
        kind: FindingKind::SharedCores,
        stake_ns: Some(stake_ns),
        headline: format!(
            "{} of the run is waiting for a CPU, because {who}. A core for each would save about {}.",
            percent(report.share(stake_ns)),
            duration(report.per_rank(stake_ns))
        ),
        ranks,
        location: None,
        evidence: vec![worst.sentence()],
        next_step: next_step.to_owned(),
    }]
}
