//! What GPUs add to the findings.

use std::collections::BTreeMap;

use rankfold_profile::text::{counted, duration};
use rankfold_profile::{Profile, RankSet, RankTime};

use crate::figures::{percent, total};
use crate::finding::{Finding, FindingKind};
use crate::queries::{leading, main_causes};
use crate::report::Report;
use crate::wording::{agreeing, capitalised, short_kernel};

/// Names the kernel that holds much of the `extra_ns` for which each of the `slow` ranks is late.
pub fn slow_kernel(profile: &Profile, slow: &RankSet, extra_ns: u64) -> Option<String> {
    let kernels = profile.gpu.iter().flat_map(|gpu| &gpu.kernels);
    let (kernel, time) = leading(profile, slow, extra_ns, kernels.map(|kernel| (kernel, kernel.time_ns)))?;
    Some(format!(
        "The kernel {} runs for {} on rank {}, against a mean of {}.",
        short_kernel(&kernel.name),
        duration(time.max),
        time.max_rank,
        duration(time.mean)
    ))
}

/// The ranks that come last to NCCL's collectives, where a few of them cause most of the waiting.
pub fn stragglers(report: &Report) -> Option<Finding> {
    let collectives = &report.profile.gpu.as_ref()?.collectives;
    let mut by_rank = BTreeMap::<u32, u64>::new();
    for cause in collectives.iter().flat_map(|collective| &collective.waited_for) {
        let caused_ns = by_rank.entry(cause.rank).or_default();
        *caused_ns = caused_ns.saturating_add(cause.total_ns);
    }
    let mut causes: Vec<_> =
        by_rank.into_iter().map(|(rank, total_ns)| RankTime { rank, total_ns }).collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.total_ns));
    let ranks = main_causes(&causes);
    let caused_ns = |causes: &[RankTime]| {
        total(causes.iter().filter(|cause| ranks.contains(cause.rank)).map(|cause| cause.total_ns))
    };
    let stake_ns = caused_ns(&causes);
    let worst = collectives.iter().max_by_key(|collective| caused_ns(&collective.waited_for))?;
    let waited_ns = total(collectives.iter().filter_map(|collective| collective.wait_ns));
    // Where every rank is last in turn, none is the straggler.
    if stake_ns <= waited_ns / 2 || ranks.len() as u64 > report.recorded_ranks / 2 {
        return None;
    }
    let headline = format!(
        "{} {} late to NCCL's collectives: the others' GPUs wait for {} of the run.",
        capitalised(&ranks.phrase()),
        agreeing(&ranks, "comes", "come"),
        percent(report.share(stake_ns))
    );
    let waiting = format!(
        "In {} on {}, they wait {} of the {} that its kernels run.",
        worst.function,
        counted(worst.members.into(), "rank"),
        duration(caused_ns(&worst.waited_for)),
        duration(worst.time_ns)
    );
    let next_step = "Compare what the late ranks do before it: their kernels (--table kernels), or the host's work \
                     if their GPUs are the least busy (--table gpus).";
    let evidence = [Some(waiting), slow_kernel(report.profile, &ranks, report.per_rank(stake_ns))];
    let evidence = evidence.into_iter().flatten().collect();
    Some(Finding {
        stake_ns: Some(stake_ns),
        ranks,
        evidence,
        ..Finding::new(FindingKind::GpuStraggler, headline, next_step)
    })
}
