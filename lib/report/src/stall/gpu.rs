//! What the GPUs of an unfinished job are held up by.

use std::collections::BTreeMap;

use rankfold_profile::text::{count, duration};
use rankfold_profile::{Profile, RankGpu, RankSet, StalledGpuCollective};

use super::groups;
use super::waiting::LONG_NS;
use crate::finding::{Finding, FindingKind};
use crate::wording::{agreeing, capitalised, short_kernel};

/// CUDA reports finished work a quarter of a second late, so only a longer silence says anything.
const SHORTEST_TELLING_NS: u64 = 10 * LONG_NS;

/// The NCCL collectives that some members never enqueued, and then the kernels that other ranks wait for.
pub fn find(profile: &Profile) -> Vec<Finding> {
    let Some(gpu) = &profile.gpu else { return Vec::new() };
    let is_deserted = |stall: &&StalledGpuCollective| stall.elapsed_ns >= SHORTEST_TELLING_NS;
    let deserted: Vec<_> = gpu.stalled_collectives.iter().filter(is_deserted).collect();
    let is_explained = |rank: &RankGpu| deserted.iter().any(|stall| stall.joined.contains(rank.rank));

    let mut by_kernels = BTreeMap::<Vec<&str>, (Vec<u32>, u64)>::new();
    for rank in gpu.ranks.iter().filter(|rank| !is_explained(rank)) {
        let launches = &rank.unfinished_launches;
        if let Some(first) = launches.first().filter(|launch| launch.elapsed_ns >= SHORTEST_TELLING_NS) {
            let (ranks, elapsed_ns) =
                by_kernels.entry(launches.iter().map(|launch| &*launch.name).collect()).or_default();
            ranks.push(rank.rank);
            *elapsed_ns = first.elapsed_ns.max(*elapsed_ns);
        }
    }
    let unfinished = by_kernels
        .into_iter()
        .map(|(names, (ranks, elapsed_ns))| unfinished(profile, &names, ranks, elapsed_ns));
    deserted.iter().map(|stall| never_enqueued(profile, stall)).chain(unfinished).collect()
}

fn never_enqueued(profile: &Profile, stall: &StalledGpuCollective) -> Finding {
    let headline = format!(
        "{} never enqueued NCCL's {} number {}, which {} launched up to {} before the record ends.",
        capitalised(&stall.absent.phrase()),
        stall.function,
        count(stall.sequence.saturating_add(1)),
        stall.joined.phrase(),
        duration(stall.elapsed_ns)
    );
    let next_step = format!(
        "Find what kept {} from that call: every member must make the same collectives in the same order.",
        stall.absent.phrase()
    );
    let (ranks, evidence) = (stall.absent.clone(), groups::sentences_on(profile, &stall.absent));
    Finding { ranks, evidence, ..Finding::new(FindingKind::NeverJoined, headline, &next_step) }
}

fn unfinished(profile: &Profile, kernels: &[&str], ranks: Vec<u32>, elapsed_ns: u64) -> Finding {
    const MOST_NAMED: usize = 4;
    let ranks = RankSet::from_iter(ranks);
    let named: Vec<_> = kernels.iter().take(MOST_NAMED).map(|kernel| short_kernel(kernel)).collect();
    let headline = format!(
        "{} {} not seen GPU work finish that was launched up to {} before the record ends: {}{}.",
        capitalised(&ranks.phrase()),
        agreeing(&ranks, "has", "have"),
        duration(elapsed_ns),
        named.join(", then "),
        if kernels.len() > MOST_NAMED { ", and more" } else { "" }
    );
    let next_step = if kernels.len() == 1 {
        "Look for an endless loop in it, or for an event or another rank that it waits for."
    } else {
        "Look for an endless loop in one of these, or for an event or another rank that it waits for. CUDA reports \
         kernels in batches, so there the first may have finished: CUDA_LAUNCH_BLOCKING=1 shows which has not."
    };
    let evidence = groups::sentences_on(profile, &ranks);
    Finding { ranks, evidence, ..Finding::new(FindingKind::UnfinishedKernel, headline, next_step) }
}
