//! Sums that merge in any order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rankfold_profile::{Note, NoteKind, Profile, RankTime, Spread, text};
use serde::{Deserialize, Serialize};

pub fn merge_maps<K: Ord, V>(all: &mut BTreeMap<K, V>, own: BTreeMap<K, V>, merge: impl Fn(&mut V, V)) {
    for (key, value) in own {
        match all.entry(key) {
            Entry::Occupied(mut known) => merge(known.get_mut(), value),
            Entry::Vacant(new) => drop(new.insert(value)),
        }
    }
}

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
