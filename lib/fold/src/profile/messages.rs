//! Point-to-point traffic, and what went through each communicator.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::text::counted;
use rankfold_profile::{
    CommunicatorProfile, Messages, Note, NoteKind, Pair, Profile, SizeClass, Traffic, TrafficMatrix,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::spread::note_cut;
use super::tallies::{MessageCounts, Tallies, Tally};
use crate::error::Error;
use crate::model::Definitions;
use crate::workers::{Team, merge_maps};

const MOST_PAIRS: usize = 50_000;
const MOST_COMMUNICATORS: usize = 1000;
/// The matrix has at most this many rows and columns.
const MATRIX_CELLS: u32 = 128;

#[derive(Default, Serialize, Deserialize)]
struct MessageSums {
    counts: MessageCounts,
    sizes: Vec<Traffic>,
    within_hosts: Traffic,
    between_hosts: Traffic,
    cells: FxHashMap<(u32, u32), Traffic>,
    all_pairs: u64,
    pairs: Vec<Pair>,
    /// With the size of the largest.
    communicators: BTreeMap<String, (u32, Tally)>,
}

impl MessageSums {
    fn of(definitions: &Definitions, tallies: &Tallies, ranks_per_cell: u32) -> Self {
        let mut sums =
            Self { counts: tallies.counts.clone(), sizes: tallies.sizes.clone(), ..Self::default() };
        let mut communicators: FxHashMap<&str, (u32, Tally)> = FxHashMap::default();
        for (rank, own) in definitions.ranks.iter().zip(&tallies.ranks) {
            let to = rank.number;
            for (from, traffic) in own.received_from.iter() {
                let traffic = traffic.unpacked();
                let is_within = definitions.job.roster.share_a_host(from, to);
                *(if is_within { &mut sums.within_hosts } else { &mut sums.between_hosts }) += traffic;
                *sums.cells.entry((from / ranks_per_cell, to / ranks_per_cell)).or_default() += traffic;
                sums.all_pairs += 1;
                sums.pairs.push(Pair { from, to, count: traffic.count, bytes: traffic.bytes });
            }
            if sums.pairs.len() > 2 * MOST_PAIRS {
                sums.cut_pairs();
            }
            // The first stands for no communicator.
            for (communicator, &tally) in rank.communicators.iter().zip(&own.communicators).skip(1) {
                if tally.calls | tally.bytes_sent | tally.bytes_received != 0 {
                    let sum = communicators.entry(&communicator.name).or_default();
                    merge_communicator(sum, (communicator.group.size, tally));
                }
            }
        }
        sums.communicators = communicators.into_iter().map(|(name, sum)| (name.to_owned(), sum)).collect();
        sums.cut_pairs();
        sums
    }

    fn cut_pairs(&mut self) {
        if self.pairs.len() > MOST_PAIRS {
            let order = |pair: &Pair| (Reverse((pair.bytes, pair.count)), pair.from, pair.to);
            self.pairs.select_nth_unstable_by_key(MOST_PAIRS, order);
            self.pairs.truncate(MOST_PAIRS);
        }
    }

    fn merge(&mut self, other: Self) {
        self.counts.add(&other.counts);
        self.sizes.iter_mut().zip(other.sizes).for_each(|(sum, traffic)| *sum += traffic);
        self.within_hosts += other.within_hosts;
        self.between_hosts += other.between_hosts;
        other.cells.into_iter().for_each(|(cell, traffic)| *self.cells.entry(cell).or_default() += traffic);
        self.all_pairs += other.all_pairs;
        self.pairs.extend(other.pairs);
        self.cut_pairs();
        merge_maps(&mut self.communicators, other.communicators, merge_communicator);
    }
}

fn merge_communicator(sum: &mut (u32, Tally), (size, tally): (u32, Tally)) {
    sum.0 = sum.0.max(size);
    sum.1.add(&tally);
}

pub fn fill(
    team: &mut Team<'_>,
    definitions: &Definitions,
    tallies: &Tallies,
    profile: &mut Profile,
) -> Result<(), Error> {
    let ranks = definitions.job.roster.ranks();
    let ranks_per_cell = ranks.div_ceil(MATRIX_CELLS);
    let Some(sums) =
        team.reduce(MessageSums::of(definitions, tallies, ranks_per_cell), MessageSums::merge)?
    else {
        return Ok(());
    };
    let MessageSums {
        counts,
        sizes,
        within_hosts,
        between_hosts,
        cells,
        all_pairs,
        mut pairs,
        communicators,
    } = sums;

    let side = ranks.div_ceil(ranks_per_cell);
    let grid = |figure: fn(&Traffic) -> u64| {
        (0..side).map(|from| (0..side).map(|to| cells.get(&(from, to)).map_or(0, figure)).collect()).collect()
    };
    let size_class = |(bits, Traffic { count, bytes }): (u32, Traffic)| {
        let max_bytes = u64::MAX.checked_shr(u64::BITS - bits).unwrap_or(0);
        (count > 0).then_some(SizeClass { min_bytes: max_bytes - max_bytes / 2, max_bytes, count, bytes })
    };
    let mut all = within_hosts;
    all += between_hosts;
    let cut = |rest: Traffic, pair: &Pair| Traffic {
        count: rest.count - pair.count,
        bytes: rest.bytes.saturating_sub(pair.bytes),
    };
    pairs.sort_unstable_by_key(|pair| (pair.from, pair.to));
    profile.clock.violations = counts.violations;
    profile.messages = Messages {
        matched: all.count,
        unmatched_sends: counts.unmatched_sends,
        unmatched_receives: counts.unmatched_receives,
        cut_by_pause: counts.cut_by_pause,
        other_worlds: counts.other_worlds,
        within_hosts,
        between_hosts,
        sizes: (0..).zip(sizes).filter_map(size_class).collect(),
        matrix: TrafficMatrix {
            ranks_per_cell,
            bytes: grid(|cell| cell.bytes),
            count: grid(|cell| cell.count),
        },
        pairs_cut: pairs.iter().fold(all, cut),
        pairs,
    };
    note_cut(profile, "messages.pairs", MOST_PAIRS, all_pairs, "bytes");
    if counts.guessed > 0 {
        let text = format!(
            "The program freed or left {} from MPI_ANY_SOURCE without asking what came. Each is taken to have got \
             the first message that fitted; if another overtook that, later waits may be wrong.",
            counted(counts.guessed, "receive")
        );
        profile.notes.push(Note { kind: NoteKind::Measurement, text });
    }

    note_cut(profile, "communicators", MOST_COMMUNICATORS, communicators.len() as u64, "time");
    for (name, (size, Tally { calls, time_ns, bytes_sent, bytes_received })) in communicators {
        profile.communicators.push(CommunicatorProfile {
            name,
            size,
            calls,
            bytes_sent,
            bytes_received,
            time_ns,
        });
    }
    profile.communicators.sort_by_key(|communicator| Reverse(communicator.time_ns));
    profile.communicators.truncate(MOST_COMMUNICATORS);
    Ok(())
}
