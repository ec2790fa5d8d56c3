//! Questions about a profile that both findings and tables ask.

use rankfold_mpi_api::{Category, Function};
use rankfold_profile::{CallSite, Profile, RankSet, RankTime, SampledFunction};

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
