//! What an open call says about whom its rank is waiting for.

use std::collections::BTreeSet;

use rankfold_mpi_api::Category;
use rankfold_profile::{OpenCall, Profile, RankProfile, RankSet, RankState};

use crate::queries::category;

/// A call open for less than this may just have been caught in passing.
pub const LONG_NS: u64 = 100_000_000;

/// Whether a rank will make no more calls that another could be waiting for.
pub fn has_left(rank: &RankProfile) -> bool {
    let is_end = |call: &OpenCall| category(&call.function) == Some(Category::End);
    rank.state == RankState::Finished || rank.open_calls.iter().any(is_end)
}

/// In a live job ranks wait for each other all the time, so only a long wait says anything.
pub fn is_telling(profile: &Profile, call: &OpenCall) -> bool {
    !profile.job.running || call.elapsed_ns >= 10 * LONG_NS
}

pub fn members_in<'a>(ranks: &'a BTreeSet<u32>, set: &'a RankSet) -> impl Iterator<Item = u32> + 'a {
    set.ranges().iter().flat_map(|range| ranks.range(range.clone()).copied())
}
