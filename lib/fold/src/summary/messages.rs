//! Point-to-point traffic, and what went through each communicator.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::{CommunicatorProfile, Messages, Pair, Profile, SizeClass, Traffic, TrafficMatrix};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::gauge::{merge_maps, note_cut};
use crate::context::MessageCounts;
use crate::pass::Pass;
use crate::sites::Tally;
use crate::{Error, Team};

const MOST_PAIRS: usize = 50_000;
const MOST_COMMUNICATORS: usize = 1000;
/// The matrix has at most this many rows and columns.
const MATRIX_CELLS: u32 = 128;

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    counts: MessageCounts,
    within_hosts: Traffic,
    between_hosts: Traffic,
    cells: FxHashMap<(u32, u32), Traffic>,
    all_pairs: u64,
    pairs: Vec<Pair>,
    /// With the size of the largest.
    communicators: BTreeMap<String, (u32, Tally)>,
}

impl Sums {
    fn of(pass: &Pass<'_, '_>, ranks_per_cell: u32) -> Self {
        let mut sums = Self { counts: pass.cx.counts.clone(), ..Self::default() };
        let mut communicators: FxHashMap<u32, (u32, Tally)> = FxHashMap::default();
        for rank in &pass.ranks {
            let to = rank.number;
            for (from, traffic) in rank.received_from.iter() {
                let traffic = traffic.unpacked();
                let is_within = pass.cx.roster.share_a_host(from, to);
                *(if is_within { &mut sums.within_hosts } else { &mut sums.between_hosts }) += traffic;
                *sums.cells.entry((from / ranks_per_cell, to / ranks_per_cell)).or_default() += traffic;
                sums.all_pairs += 1;
                sums.pairs.push(Pair { from, to, count: traffic.count, bytes: traffic.bytes });
            }
            if sums.pairs.len() > 2 * MOST_PAIRS {
                sums.cut_pairs();
            }
            for comm in &rank.comms.all {
                let Tally { calls, bytes_sent, bytes_received, .. } = comm.tally;
                if let Some(label) = comm.label.filter(|_| calls | bytes_sent | bytes_received != 0) {
                    merge_communicator(
                        communicators.entry(label).or_default(),
                        (comm.group.size, comm.tally),
                    );
                }
            }
        }
        let name = |label: u32| pass.cx.groups.labels.values[label as usize].clone();
        sums.communicators = communicators.into_iter().map(|(label, sum)| (name(label), sum)).collect();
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
        let (counts, more) = (&mut self.counts, other.counts);
        counts.unmatched_sends += more.unmatched_sends;
        counts.unmatched_receives += more.unmatched_receives;
        counts.cut_by_pause += more.cut_by_pause;
        counts.other_worlds += more.other_worlds;
        counts.violations += more.violations;
        counts.sizes.iter_mut().zip(more.sizes).for_each(|(sum, traffic)| *sum += traffic);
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

pub fn fill(team: &mut Team<'_>, pass: &Pass<'_, '_>, profile: &mut Profile) -> Result<(), Error> {
    let ranks = pass.cx.roster.ranks();
    let ranks_per_cell = ranks.div_ceil(MATRIX_CELLS);
    let Some(sums) = team.reduce(Sums::of(pass, ranks_per_cell), Sums::merge)? else { return Ok(()) };
    let Sums { counts, within_hosts, between_hosts, cells, all_pairs, mut pairs, communicators } = sums;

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
        sizes: (0..).zip(counts.sizes).filter_map(size_class).collect(),
        matrix: TrafficMatrix {
            ranks_per_cell,
            bytes: grid(|cell| cell.bytes),
            count: grid(|cell| cell.count),
        },
        pairs_cut: pairs.iter().fold(all, cut),
        pairs,
    };
    note_cut(profile, "messages.pairs", MOST_PAIRS, all_pairs, "bytes");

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
