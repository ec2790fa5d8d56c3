//! What samples say of the time that slow ranks take beyond the others.

use std::cmp::Reverse;

use rankfold_profile::text::duration;
use rankfold_profile::{Profile, RankSet, SampledFunction};

use crate::figures::{ratio, total};
use crate::queries::hot_line;
use crate::report::Report;
use crate::wording::{agreeing, shortened};

const MOST_NAMED: usize = 3;
const LONGEST_NAME: usize = 60;
/// A difference of fewer samples than this may be chance.
const FEWEST_SAMPLES: u64 = 4;

/// Where the ranks `ahead` each spend `gap_ns` more than the rest, how much more the `slow` ranks do.
pub fn part_of_gap(profile: &Profile, slow: &RankSet, ahead: &RankSet, gap_ns: u64) -> u64 {
    let shared = slow.iter().filter(|&rank| ahead.contains(rank)).count();
    let inside = shared as f64 / slow.len() as f64;
    let outside = ratio((ahead.len() - shared) as u64, profile.ranks.len().saturating_sub(slow.len()) as u64);
    (gap_ns as f64 * (inside - outside)) as u64
}

/// The functions in which each of the `slow` ranks spends most of its `extra_ns`, as a phrase, and whether
/// samples account for that time at all. `None` if they are too few to tell.
fn search(report: &Report, slow: &RankSet, extra_ns: u64) -> Option<(String, bool)> {
    let profile = report.profile;
    let sampling =
        profile.sampling.as_ref().filter(|sampling| u64::from(sampling.ranks) == report.recorded_ranks)?;
    let least_ns = sampling.period_ns.saturating_mul(FEWEST_SAMPLES);
    if extra_ns < least_ns.saturating_mul(2) {
        return None;
    }
    let extra = |function: &SampledFunction| {
        let gap_ns = function.slow_mean_ns.saturating_sub(function.others_mean_ns);
        part_of_gap(profile, slow, &function.slow_ranks, gap_ns)
    };
    let own_work = profile.samples.iter().filter(|function| !function.is_mpi());
    let mut found: Vec<_> = own_work.map(|function| (extra(function), function)).collect();
    found.sort_by_key(|(ns, _)| Reverse(*ns));
    let explained_ns = total(found.iter().map(|(ns, _)| *ns));
    // A count of n samples varies by about its root.
    let is_clear = |(ns, function): &&(u64, &SampledFunction)| {
        let variance =
            sampling.period_ns as f64 * (function.slow_mean_ns as f64 + function.others_mean_ns as f64);
        *ns >= least_ns.max(explained_ns / 10) && *ns as f64 >= 2.0 * variance.sqrt()
    };
    let named: Vec<_> = (found.iter().filter(is_clear).take(MOST_NAMED))
        .map(|(ns, function)| {
            let (name, line) = (shortened(&function.function, LONGEST_NAME), hot_line(profile, function));
            format!(
                "{} in {name}{}",
                duration(*ns),
                line.map(|line| format!(" ({line})")).unwrap_or_default()
            )
        })
        .collect();
    Some((named.join(", "), explained_ns >= extra_ns / 2))
}

/// A sentence on where the `slow` ranks spend their `extra_ns` each, over the whole run.
pub fn functions(report: &Report, slow: &RankSet, extra_ns: u64) -> Option<String> {
    let ((named, is_explained), its) = (search(report, slow, extra_ns)?, agreeing(slow, "its", "their"));
    let queued =
        report.profile.resources.iter().filter(|rank| slow.contains(rank.rank)).map(|rank| rank.queued_ns);
    let queued_ns =
        queued.collect::<Option<Vec<_>>>().and_then(|all| total(all.clone()).checked_div(all.len() as u64));
    let off_cpu = match queued_ns {
        Some(ns) if ns >= extra_ns / 2 => "waiting for a CPU",
        Some(ns) if ns < extra_ns / 10 => "asleep or blocked on I/O",
        _ => "asleep, blocked on I/O or waiting for a CPU",
    };
    Some(match (named.is_empty(), is_explained) {
        (false, true) => format!("Of {its} extra time, samples put {named}."),
        (false, false) => {
            format!("Of {its} extra time, samples put {named}; the rest may be time {off_cpu}.")
        }
        (true, false) => {
            format!("Samples show little of {its} extra time on a CPU, which suggests time {off_cpu}.")
        }
        (true, true) => format!("Samples spread {its} extra time over many functions."),
    })
}

/// As [`functions`], for one phase of the run.
pub fn named_functions(report: &Report, slow: &RankSet, extra_ns: u64) -> Option<String> {
    let (named, _) = search(report, slow, extra_ns).filter(|(named, _)| !named.is_empty())?;
    Some(format!("Over the whole run, samples give {} an extra {named}.", agreeing(slow, "it", "each")))
}
