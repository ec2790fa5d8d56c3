//! How a time spreads over ranks, and which of them stand out. All of it merges in any order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::{Note, NoteKind, Profile, RankTime, Spread, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::workers::{Team, merge_maps};

/// A time of each of some ranks, on its way to becoming a [`Spread`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Gauge {
    pub total: u64,
    min: u64,
    pub max: u64,
    max_rank: u32,
    ranks: u32,
}

impl Gauge {
    pub fn of(rank: u32, ns: u64) -> Self {
        Self { total: ns, min: ns, max: ns, max_rank: rank, ranks: 1 }
    }

    pub fn merge(&mut self, other: Self) {
        if self.ranks == 0 {
            *self = other;
        } else if other.ranks > 0 {
            if (other.max, Reverse(other.max_rank)) > (self.max, Reverse(self.max_rank)) {
                (self.max, self.max_rank) = (other.max, other.max_rank);
            }
            self.total = self.total.saturating_add(other.total);
            (self.min, self.ranks) = (self.min.min(other.min), self.ranks + other.ranks);
        }
    }

    /// Over `recorded` ranks, of which those not met count as zero.
    pub fn spread(&self, recorded: u32) -> Spread {
        let Self { total, max, max_rank, .. } = *self;
        let min = if self.ranks < recorded { 0 } else { self.min };
        Spread { total, min, mean: total / u64::from(recorded.max(1)), max, max_rank }
    }

    /// A rank is slow if its time is nearer to the longest than to the shortest. `None` if none took any.
    pub fn slow_from(&self, recorded: u32) -> Option<u64> {
        let Spread { min, max, .. } = self.spread(recorded);
        (max > 0).then(|| (min.midpoint(max) + 1).min(max))
    }
}

/// The ranks whose time in something reaches a threshold.
#[derive(Default, Serialize, Deserialize)]
pub struct Standouts {
    pub ranks: Vec<u32>,
    total_ns: u64,
}

impl Standouts {
    /// Worker 0 alone gives `thresholds`, and alone gets a result. `times` has each of this worker's ranks with
    /// its time in each thing.
    pub fn find<K: Ord + Serialize + DeserializeOwned>(
        team: &mut Team<'_>,
        thresholds: Option<BTreeMap<K, u64>>,
        times: impl Iterator<Item = (u32, K, u64)>,
    ) -> Result<BTreeMap<K, Self>, Error> {
        let (thresholds, mut found) = (team.broadcast(thresholds)?, BTreeMap::<K, Self>::new());
        for (rank, key, ns) in times.filter(|(_, key, ns)| thresholds.get(key).is_some_and(|from| ns >= from))
        {
            let own = found.entry(key).or_default();
            own.ranks.push(rank);
            own.total_ns += ns;
        }
        let merge = |all: &mut Self, own: Self| {
            all.ranks.extend(own.ranks);
            all.total_ns += own.total_ns;
        };
        Ok(team.reduce(found, |all, own| merge_maps(all, own, merge))?.unwrap_or_default())
    }

    /// Their mean time and that of the others, where all `recorded` ranks took `total_ns`.
    pub fn means(&self, total_ns: u64, recorded: u32) -> (u64, u64) {
        let count = self.ranks.len() as u64;
        let others = u64::from(recorded).saturating_sub(count);
        (self.total_ns / count.max(1), total_ns.saturating_sub(self.total_ns) / others.max(1))
    }
}

/// The `most` keys with the largest sizes, largest first.
pub fn top<K: Ord>(sizes: impl Iterator<Item = (K, u64)>, most: usize) -> Vec<K> {
    let mut keys: Vec<_> = sizes.map(|(key, size)| (Reverse(size), key)).collect();
    keys.sort_unstable();
    keys.into_iter().take(most).map(|(_, key)| key).collect()
}

/// The `most` largest of some ranks' times, largest first.
pub fn largest(times: impl Iterator<Item = (u32, u64)>, most: usize) -> Vec<RankTime> {
    let mut times: Vec<_> = times.map(|(rank, total_ns)| RankTime { rank, total_ns }).collect();
    let order = |time: &RankTime| (Reverse(time.total_ns), time.rank);
    if times.len() > most {
        times.select_nth_unstable_by_key(most, order);
        times.truncate(most);
        times.shrink_to_fit();
    }
    times.sort_unstable_by_key(order);
    times
}

/// Says in `profile` that the list `name` holds only the `kept` of `all` that have `most` of something.
pub fn note_cut(profile: &mut Profile, name: &str, kept: usize, all: u64, most: &str) {
    if (kept as u64) < all {
        let (kept, all) = (text::count(kept as u64), text::count(all));
        let text = format!("`{name}` lists the {kept} of {all} with the most {most}. Totals count them all.");
        profile.notes.push(Note { kind: NoteKind::Cut, text });
    }
}
