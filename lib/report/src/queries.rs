//! Questions about a profile that both findings and tables ask.

use rankfold_mpi_api::{Category, Function};
use rankfold_profile::{CallSite, Profile, RankSet, RankTime, SampledFunction, Spread};

use crate::figures::total;

/// `None` for a function that this release does not know, as in a later release's profile.
pub fn category(function: &str) -> Option<Category> {
    Some(Function::named(function)?.row()?.category)
}

/// Whether a function's time lies outside the measured time.
pub fn is_start_or_end(function: &str) -> bool {
    matches!(category(function), Some(Category::Start | Category::End))
}

pub fn waited_ns(site: &CallSite) -> u64 {
    total(site.waits.iter().map(|found| found.wait.total_ns))
}

/// The ranks with at least a tenth of the largest time.
pub fn main_causes(causes: &[RankTime]) -> RankSet {
    let largest = causes.iter().map(|cause| cause.total_ns).max().unwrap_or(0);
    causes.iter().filter(|cause| cause.total_ns >= largest / 10).map(|cause| cause.rank).collect()
}

/// The function's hottest line, if that holds a fair part of its time.
pub fn hot_line(profile: &Profile, function: &SampledFunction) -> Option<String> {
    let line =
        profile.sampling.as_ref()?.lines.iter().find(|line| line.location.caller == function.function)?;
    (line.time_ns.total >= function.self_ns / 4).then(|| line.location.short())
}

/// The one of `parts` that holds most of the `extra_ns` by which each of the `slow` ranks is behind, if it holds much.
pub fn leading<T>(
    profile: &Profile,
    slow: &RankSet,
    extra_ns: u64,
    parts: impl Iterator<Item = (T, Spread)>,
) -> Option<(T, Spread)> {
    let others = (profile.ranks.len() as u64).checked_sub(slow.len() as u64).filter(|&others| others > 0)?;
    // Over the other ranks' mean, if the slow ranks are alike.
    let lead_ns = |(_, time): &(T, Spread)| {
        time.max.saturating_sub(time.mean).saturating_mul(profile.ranks.len() as u64) / others
    };
    parts
        .filter(|(_, time)| slow.contains(time.max_rank))
        .max_by_key(lead_ns)
        .filter(|part| lead_ns(part) > extra_ns / 5)
}
