//! Collectives that ranks were still inside at the end, and who never joined them.

use std::collections::BTreeMap;

use rankfold_mpi_api::Function;
use rankfold_profile::{OpenCall, RankSet, StalledCollective};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::model::{Definitions, Meeting, RankDefinitions, Stall};
use crate::workers::{Team, merge_maps};

/// Each member's open call repeats the absent ranks only while they make no more ranges than this.
/// Beyond that it has the first of them, or else a profile would grow with the square of the ranks.
const MOST_RANGES_REPEATED: usize = 16;

/// Ranks that meet in different functions have not met.
type Key = (Meeting, Function);

/// A stalled collective's communicator, as the lowest rank inside knows it.
#[derive(Serialize, Deserialize)]
struct Naming {
    rank: u32,
    name: String,
    members: RankSet,
}

pub struct Stalls(Vec<(Key, StalledCollective)>);

fn stalls_of(rank: &RankDefinitions) -> impl Iterator<Item = Stall> {
    rank.outcome.stuck.iter().filter_map(|stuck| stuck.stall)
}

fn unite(all: &mut RankSet, own: &RankSet) {
    *all = RankSet::from_ranges([all.ranges(), own.ranges()].concat());
}

impl Stalls {
    pub fn agree(team: &mut Team<'_>, definitions: &Definitions) -> Result<Self, Error> {
        let mut own = BTreeMap::new();
        for rank in &definitions.ranks {
            for Stall { meeting, function, communicator } in stalls_of(rank) {
                let (name, group) = (&rank[communicator].name, &rank[communicator].group);
                let naming =
                    || Naming { rank: rank.number, name: name.to_string(), members: group.members.clone() };
                own.entry((meeting, function)).or_insert_with(naming);
            }
        }
        let keep_lowest = |kept: &mut Naming, other: Naming| {
            if other.rank < kept.rank {
                *kept = other;
            }
        };
        let stalls = team.all_reduce(own, |all, own| merge_maps(all, own, keep_lowest))?;
        if stalls.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let joined = team.all_reduce(joined(stalls.keys(), &definitions.ranks), |all, own| {
            all.iter_mut().zip(&own).for_each(|(all, own)| unite(all, own));
        })?;
        // Of a rank whose calls are partly lost, it cannot be told that it did not join.
        let unknown = definitions.ranks.iter().filter(|rank| {
            rank.is_damaged() || (rank.file.stopped.is_some() && rank.outcome.stuck.is_empty())
        });
        let mut unknown =
            team.all_reduce(unknown.map(|rank| rank.number).collect(), |all, own| unite(all, &own))?;
        unite(&mut unknown, &definitions.job.roster.missing);

        let stalled = stalls.into_iter().zip(joined).map(|((key, Naming { name, members, .. }), joined)| {
            let absent =
                members.iter().filter(|&rank| !(joined.contains(rank) || unknown.contains(rank))).collect();
            (key, StalledCollective { function: key.1.name().to_owned(), communicator: name, joined, absent })
        });
        Ok(Self(stalled.collect()))
    }

    /// Adds to an open call what is known of the collective that it is in.
    pub fn complete(&self, stall: Stall, call: &mut OpenCall) {
        if let Ok(index) = self.0.binary_search_by_key(&(stall.meeting, stall.function), |(key, _)| *key) {
            call.collective = Some(index as u32);
            if call.direction.is_none() {
                let absent = self.0[index].1.absent.ranges();
                call.waiting_for = RankSet::from_ranges(absent.iter().take(MOST_RANGES_REPEATED).cloned());
            }
        }
    }

    pub fn into_list(self) -> Vec<StalledCollective> {
        self.0.into_iter().map(|(_, stalled)| stalled).collect()
    }
}

/// For each of `stalls`, those of `ranks` that entered it.
fn joined<'a>(stalls: impl ExactSizeIterator<Item = &'a Key>, ranks: &[RankDefinitions]) -> Vec<RankSet> {
    let mut joined = vec![Vec::new(); stalls.len()];
    // `MPI_Finalize` has no identity, and is the first collective of its kind.
    let mut by_identity: FxHashMap<Option<u64>, Vec<_>> = FxHashMap::default();
    for (index, &(meeting, function)) in stalls.enumerate() {
        let (identity, ordinal) = match meeting {
            Meeting::Collective { identity, ordinal } => (Some(identity), ordinal),
            Meeting::Finalize => (None, 0),
        };
        by_identity.entry(identity).or_default().push((index, ordinal, meeting, function));
    }
    for rank in ranks {
        let has_finalized = rank.is_finished() || rank.outcome.lifetime.finalize_ns.is_some();
        let entered = rank.outcome.collectives.iter().map(|&(identity, count)| (Some(identity), count));
        for (identity, entered) in entered.chain([(None, has_finalized.into())]) {
            for &(index, ordinal, meeting, function) in by_identity.get(&identity).into_iter().flatten() {
                let is_in_another =
                    stalls_of(rank).any(|own| own.meeting == meeting && own.function != function);
                joined[index].extend((entered > ordinal && !is_in_another).then_some(rank.number));
            }
        }
    }
    joined.into_iter().map(RankSet::from_iter).collect()
}
