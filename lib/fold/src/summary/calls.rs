//! Functions, call sites, waits and the computation between calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_mpi_api::Function;
use rankfold_profile::{
    CallSite, FunctionProfile, Profile, RankSet, SiteWait, Spread, Stretch, StretchEnd, WaitKind, WaitProfile,
};
use serde::{Deserialize, Serialize};

use super::atlas::{Atlas, Key};
use super::gauge::{Gauge, largest, merge_maps, note_cut};
use crate::pass::Pass;
use crate::rank::Rank;
use crate::sites::{NO_SITE, Site, Tally};
use crate::{Error, Team};

const MOST_SITES: usize = 5000;
const MOST_CAUSES: usize = 1024;
const MOST_CAUSES_AT_SITE: usize = 64;
/// As many stretches are kept for their total, and as many again for their longest rank.
const MOST_STRETCHES: usize = 100;
const KINDS: usize = WaitKind::ALL.len();

/// The calls of a function or at a site, over ranks.
#[derive(Default, Serialize, Deserialize)]
struct CallSum {
    tally: Tally,
    messages_sent: u64,
    time: Gauge,
    /// Of any one rank, by kind.
    longest_wait_ns: [u64; KINDS],
}

impl CallSum {
    fn of(rank: u32, site: &Site) -> Self {
        let Site { tally, messages_sent, wait_ns, .. } = *site;
        Self { tally, messages_sent, time: Gauge::of(rank, tally.time_ns), longest_wait_ns: wait_ns }
    }

    fn merge(&mut self, other: Self) {
        self.tally.add(&other.tally);
        self.messages_sent += other.messages_sent;
        self.time.merge(other.time);
        self.longest_wait_ns.iter_mut().zip(other.longest_wait_ns).for_each(|(own, ns)| *own = ns.max(*own));
    }
}

/// The time by the rank that caused it.
type Causes = BTreeMap<u32, u64>;

fn merge_causes(all: &mut Causes, own: Causes) {
    merge_maps(all, own, |sum, ns| *sum += ns);
}

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    functions: BTreeMap<u16, CallSum>,
    sites: BTreeMap<Key, CallSum>,
    causes: BTreeMap<(Key, WaitKind), Causes>,
    /// With how often each was passed.
    stretches: BTreeMap<(Key, Key), (u64, Gauge)>,
}

impl Sums {
    fn merge(&mut self, other: Self) {
        merge_maps(&mut self.functions, other.functions, CallSum::merge);
        merge_maps(&mut self.sites, other.sites, CallSum::merge);
        merge_maps(&mut self.causes, other.causes, merge_causes);
        merge_maps(&mut self.stretches, other.stretches, |sum, (count, time)| {
            sum.0 += count;
            sum.1.merge(time);
        });
    }
}

/// A rank's sites that had a call return, summed by `key`.
fn sites_by<K: Ord>(rank: &Rank<'_>, key: impl Fn(&Site) -> K) -> BTreeMap<K, Site> {
    let mut sums = BTreeMap::new();
    for site in rank.sites.sites.iter().filter(|site| site.tally.calls > 0) {
        let sum: &mut Site = sums.entry(key(site)).or_default();
        sum.tally.add(&site.tally);
        sum.messages_sent += site.messages_sent;
        sum.wait_ns.iter_mut().zip(site.wait_ns).for_each(|(sum, ns)| *sum += ns);
    }
    sums
}

/// A rank's stretches, with their count and time.
fn stretches_of(rank: &Rank<'_>, atlas: &Atlas) -> BTreeMap<(Key, Key), (u64, u64)> {
    let key = |site: u32| atlas.key(rank.sites.sites[site as usize].id);
    let mut sums = BTreeMap::new();
    for step in rank.sites.steps.iter().filter(|step| step.from != NO_SITE) {
        let sum: &mut (u64, u64) = sums.entry((key(step.from), key(step.to))).or_default();
        *sum = (sum.0 + step.count, sum.1 + step.time_ns);
    }
    sums
}

fn own_sums(pass: &Pass<'_, '_>, atlas: &Atlas) -> Sums {
    let mut sums = Sums::default();
    for rank in &pass.ranks {
        for (function, site) in sites_by(rank, |site| atlas.key(site.id).1) {
            sums.functions.entry(function).or_default().merge(CallSum::of(rank.number, &site));
        }
        for (key, site) in sites_by(rank, |site| atlas.key(site.id)) {
            sums.sites.entry(key).or_default().merge(CallSum::of(rank.number, &site));
        }
        for (ends, (count, time_ns)) in stretches_of(rank, atlas) {
            let sum = sums.stretches.entry(ends).or_default();
            sum.0 += count;
            sum.1.merge(Gauge::of(rank.number, time_ns));
        }
    }
    for (site, kind, causes) in pass.cx.causes() {
        let causes: Causes = causes.iter().collect();
        if !causes.is_empty() {
            merge_causes(sums.causes.entry((atlas.key(site), kind)).or_default(), causes);
        }
    }
    sums
}

/// The times from which a rank counts among the waiters at a site, or the slow ranks of a stretch.
#[derive(Serialize, Deserialize)]
struct Bars {
    waits: BTreeMap<(Key, WaitKind), u64>,
    stretches: BTreeMap<(Key, Key), u64>,
}

/// The ranks that reach their [`Bars`], and for stretches their summed time.
#[derive(Default, Serialize, Deserialize)]
struct Standouts {
    waiters: BTreeMap<(Key, WaitKind), Vec<u32>>,
    slow: BTreeMap<(Key, Key), (Vec<u32>, u64)>,
}

impl Standouts {
    fn find(pass: &Pass<'_, '_>, atlas: &Atlas, bars: &Bars) -> Self {
        let mut found = Self::default();
        for rank in &pass.ranks {
            for (key, site) in sites_by(rank, |site| atlas.key(site.id)) {
                for (kind, ns) in WaitKind::ALL.into_iter().zip(site.wait_ns) {
                    if ns > 0 && bars.waits.get(&(key, kind)).is_some_and(|&bar| ns >= bar) {
                        found.waiters.entry((key, kind)).or_default().push(rank.number);
                    }
                }
            }
            for (ends, (_, ns)) in stretches_of(rank, atlas) {
                if bars.stretches.get(&ends).is_some_and(|&bar| ns >= bar) {
                    let slow = found.slow.entry(ends).or_default();
                    slow.0.push(rank.number);
                    slow.1 += ns;
                }
            }
        }
        found
    }

    fn merge(&mut self, other: Self) {
        merge_maps(&mut self.waiters, other.waiters, Vec::extend);
        merge_maps(&mut self.slow, other.slow, |all, (ranks, ns)| {
            all.0.extend(ranks);
            all.1 += ns;
        });
    }
}

/// The `most` keys whose values have the largest `size`, largest first.
fn top<K: Ord + Copy, V>(map: &BTreeMap<K, V>, most: usize, size: impl Fn(&V) -> u64) -> Vec<K> {
    let mut keys: Vec<_> = map.iter().map(|(key, value)| (Reverse(size(value)), *key)).collect();
    keys.sort_unstable();
    keys.into_iter().take(most).map(|(_, key)| key).collect()
}

fn wait_profile(kind: WaitKind, causes: &Causes, most: usize) -> WaitProfile {
    let total_ns = causes.values().sum();
    let causes = largest(causes.iter().map(|(&rank, &ns)| (rank, ns)), most);
    let other_causes_ns = total_ns - causes.iter().map(|cause| cause.total_ns).sum::<u64>();
    WaitProfile { kind, total_ns, causes, other_causes_ns }
}

/// `profile.ranks` must be there already.
pub fn fill(
    team: &mut Team<'_>,
    pass: &Pass<'_, '_>,
    atlas: &Atlas,
    profile: &mut Profile,
) -> Result<(), Error> {
    let recorded = pass.cx.roster.recorded();
    let sums = team.reduce(own_sums(pass, atlas), Sums::merge)?;
    let bars = sums.as_ref().map(|sums| {
        let by_total = top(&sums.stretches, MOST_STRETCHES, |(_, time)| time.total);
        let by_longest = top(&sums.stretches, MOST_STRETCHES, |(_, time)| time.max);
        let midway = |ends| {
            let Spread { min, max, .. } = sums.stretches[&ends].1.spread(recorded);
            (max > 0).then(|| (ends, (min.midpoint(max) + 1).min(max)))
        };
        let tenth = |&(key, kind): &(Key, WaitKind)| {
            Some(((key, kind), sums.sites.get(&key)?.longest_wait_ns[kind as usize].div_ceil(10)))
        };
        let stretches = by_total.into_iter().chain(by_longest).filter_map(midway).collect();
        Bars { waits: sums.causes.keys().filter_map(tenth).collect(), stretches }
    });
    let bars = team.broadcast(bars)?;
    let standouts = team.reduce(Standouts::find(pass, atlas, &bars), Standouts::merge)?;
    if let Some((sums, standouts)) = sums.zip(standouts) {
        fill_calls(&sums, &standouts, atlas, recorded, profile);
        fill_computation(&sums, standouts, atlas, recorded, profile);
        fill_waits(sums, profile);
    }
    Ok(())
}

fn fill_calls(sums: &Sums, standouts: &Standouts, atlas: &Atlas, recorded: u32, profile: &mut Profile) {
    for function in top(&sums.functions, usize::MAX, |sum| sum.time.total) {
        let CallSum { tally: Tally { calls, bytes_sent, bytes_received, .. }, time, .. } =
            sums.functions[&function];
        let (name, time_ns) = (Function(function).name().to_owned(), time.spread(recorded));
        profile.functions.push(FunctionProfile { name, calls, bytes_sent, bytes_received, time_ns });
    }
    for key in top(&sums.sites, MOST_SITES, |sum| sum.time.total) {
        let site_wait = |kind| {
            let wait = wait_profile(kind, sums.causes.get(&(key, kind))?, MOST_CAUSES_AT_SITE);
            Some(SiteWait { wait, waiters: standouts.waiters.get(&(key, kind))?.iter().copied().collect() })
        };
        let mut waits: Vec<_> = WaitKind::ALL.into_iter().filter_map(site_wait).collect();
        waits.sort_by_key(|site| Reverse(site.wait.total_ns));
        let CallSum { tally: Tally { calls, bytes_sent, bytes_received, .. }, messages_sent, time, .. } =
            sums.sites[&key];
        let (StretchEnd { function, location }, time_ns) = (atlas.end(key), time.spread(recorded));
        let site =
            CallSite { function, location, calls, messages_sent, bytes_sent, bytes_received, time_ns, waits };
        profile.call_sites.push(site);
    }
    note_cut(profile, "call_sites", MOST_SITES, sums.sites.len() as u64, "time");
}

fn fill_computation(sums: &Sums, standouts: Standouts, atlas: &Atlas, recorded: u32, profile: &mut Profile) {
    for (ends, (slow, slow_ns)) in standouts.slow {
        let (count, time) = sums.stretches[&ends];
        let (slow_count, other_count) = (slow.len() as u64, u64::from(recorded) - slow.len() as u64);
        profile.computation.push(Stretch {
            after: atlas.end(ends.0),
            before: atlas.end(ends.1),
            count,
            time_ns: time.spread(recorded),
            slow_ranks: RankSet::from_iter(slow),
            slow_mean_ns: slow_ns / slow_count,
            others_mean_ns: time.total.saturating_sub(slow_ns) / other_count.max(1),
        });
    }
    profile.computation.sort_by_key(|stretch| Reverse(stretch.time_ns.total));
}

fn fill_waits(sums: Sums, profile: &mut Profile) {
    let mut by_kind: BTreeMap<WaitKind, Causes> = BTreeMap::new();
    for ((_, kind), causes) in sums.causes {
        merge_causes(by_kind.entry(kind).or_default(), causes);
    }
    for (kind, causes) in by_kind {
        causes.iter().for_each(|(&rank, ns)| profile.ranks[rank as usize].caused_ns += ns);
        profile.waits.push(wait_profile(kind, &causes, MOST_CAUSES));
    }
    profile.waits.sort_by_key(|wait| Reverse(wait.total_ns));
}
