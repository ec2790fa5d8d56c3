//! Functions, call sites, waits and the computation between calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_mpi_api::Function;
use rankfold_profile::{
    CallSite, FunctionProfile, Profile, RankSet, SiteWait, Stretch, StretchEnd, WaitKind, WaitProfile,
};
use serde::{Deserialize, Serialize};

use super::spread::{Gauge, Standouts, largest, note_cut, top};
use super::tallies::{RankTallies, SiteTally, StretchTally, Tallies, Tally, WAIT_KINDS};
use crate::error::Error;
use crate::model::{Definitions, Line, RankDefinitions};
use crate::workers::{Team, merge_maps};

const MOST_SITES: usize = 5000;
const MOST_CAUSES: usize = 1024;
const MOST_CAUSES_AT_SITE: usize = 64;
/// As many stretches are kept for their total, and as many again for their longest rank.
const MOST_STRETCHES: usize = 100;
/// A rank is among a site's waiters if it waited at least this part of the longest that any rank did.
const WAITER_PART: u64 = 10;

/// The calls of a function or at a site, over ranks.
#[derive(Default, Serialize, Deserialize)]
struct CallSum {
    tally: Tally,
    messages_sent: u64,
    time: Gauge,
    /// Of any one rank, by kind.
    longest_wait_ns: [u64; WAIT_KINDS],
}

impl CallSum {
    fn of(rank: u32, SiteTally { tally, messages_sent, wait_ns }: SiteTally) -> Self {
        Self { tally, messages_sent, time: Gauge::of(rank, tally.time_ns), longest_wait_ns: wait_ns }
    }

    fn merge(&mut self, other: Self) {
        self.tally.add(&other.tally);
        self.messages_sent += other.messages_sent;
        self.time.merge(other.time);
        self.longest_wait_ns.iter_mut().zip(other.longest_wait_ns).for_each(|(own, ns)| *own = ns.max(*own));
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct StretchSum {
    count: u64,
    time: Gauge,
}

impl StretchSum {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.time.merge(other.time);
    }
}

/// The time by the rank that caused it.
type Causes = BTreeMap<u32, u64>;
/// The calls before and after a stretch.
type Ends = (Line, Line);

fn merge_causes(all: &mut Causes, own: Causes) {
    merge_maps(all, own, |sum, ns| *sum += ns);
}

#[derive(Default, Serialize, Deserialize)]
struct CallSums {
    functions: BTreeMap<Option<Function>, CallSum>,
    sites: BTreeMap<Line, CallSum>,
    causes: BTreeMap<(Line, WaitKind), Causes>,
    stretches: BTreeMap<Ends, StretchSum>,
}

/// A rank's sites that had a call return, summed by `key`.
fn sites_by<K: Ord>(
    rank: &RankDefinitions,
    own: &RankTallies,
    key: impl Fn(Line) -> K,
) -> BTreeMap<K, SiteTally> {
    let mut sums = BTreeMap::new();
    for (site, own) in rank.sites.iter().zip(&own.sites).filter(|(_, own)| own.tally.calls > 0) {
        let sum: &mut SiteTally = sums.entry(key(site.line)).or_default();
        sum.tally.add(&own.tally);
        sum.messages_sent += own.messages_sent;
        sum.wait_ns.iter_mut().zip(own.wait_ns).for_each(|(sum, ns)| *sum += ns);
    }
    sums
}

fn stretches_of(rank: &RankDefinitions, own: &RankTallies) -> BTreeMap<Ends, StretchTally> {
    let mut sums = BTreeMap::new();
    for stretch in own.stretches.iter().chain(own.between_polls.values()) {
        if let Some((after, before)) = stretch.sites {
            let sum: &mut StretchTally = sums.entry((rank[after].line, rank[before].line)).or_default();
            (sum.count, sum.time_ns) = (sum.count + stretch.count, sum.time_ns + stretch.time_ns);
        }
    }
    sums
}

impl CallSums {
    fn of(definitions: &Definitions, tallies: &Tallies) -> Self {
        let (mut sums, mut lines) = (Self::default(), vec![Line::default(); tallies.causes.len()]);
        for (rank, own) in definitions.ranks.iter().zip(&tallies.ranks) {
            for (function, site) in sites_by(rank, own, |line| line.function) {
                sums.functions.entry(function).or_default().merge(CallSum::of(rank.number, site));
            }
            for (line, site) in sites_by(rank, own, |line| line) {
                sums.sites.entry(line).or_default().merge(CallSum::of(rank.number, site));
            }
            for (ends, StretchTally { count, time_ns, .. }) in stretches_of(rank, own) {
                let time = Gauge::of(rank.number, time_ns);
                sums.stretches.entry(ends).or_default().merge(StretchSum { count, time });
            }
            for site in &rank.sites {
                lines.get_mut(site.shared as usize).into_iter().for_each(|line| *line = site.line);
            }
        }
        for (line, kinds) in lines.into_iter().zip(&tallies.causes) {
            for (kind, causes) in WaitKind::ALL.into_iter().zip(kinds) {
                let causes: Causes = causes.iter().collect();
                if !causes.is_empty() {
                    merge_causes(sums.causes.entry((line, kind)).or_default(), causes);
                }
            }
        }
        sums
    }

    fn merge(&mut self, other: Self) {
        merge_maps(&mut self.functions, other.functions, CallSum::merge);
        merge_maps(&mut self.sites, other.sites, CallSum::merge);
        merge_maps(&mut self.causes, other.causes, merge_causes);
        merge_maps(&mut self.stretches, other.stretches, StretchSum::merge);
    }

    /// For each site and kind of wait, the time from which a rank counts among its waiters.
    fn waiter_thresholds(&self) -> BTreeMap<(Line, WaitKind), u64> {
        let threshold = |&(line, kind): &(Line, WaitKind)| {
            let longest_ns = self.sites.get(&line)?.longest_wait_ns[kind as usize];
            Some(((line, kind), longest_ns.div_ceil(WAITER_PART).max(1)))
        };
        self.causes.keys().filter_map(threshold).collect()
    }

    /// For the stretches that the profile lists, the time from which a rank counts as slow.
    fn slow_thresholds(&self, recorded: u32) -> BTreeMap<Ends, u64> {
        let top_by = |size: fn(&Gauge) -> u64| {
            top(self.stretches.iter().map(|(&ends, sum)| (ends, size(&sum.time))), MOST_STRETCHES)
        };
        let listed = top_by(|time| time.total).into_iter().chain(top_by(|time| time.max));
        listed.filter_map(|ends| Some((ends, self.stretches[&ends].time.slow_from(recorded)?))).collect()
    }
}

fn wait_profile(kind: WaitKind, causes: &Causes, most: usize) -> WaitProfile {
    let total_ns = causes.values().sum();
    let causes = largest(causes.iter().map(|(&rank, &ns)| (rank, ns)), most);
    let other_causes_ns = total_ns - causes.iter().map(|cause| cause.total_ns).sum::<u64>();
    WaitProfile { kind, total_ns, causes, other_causes_ns }
}

pub fn fill(
    team: &mut Team<'_>,
    definitions: &Definitions,
    tallies: &Tallies,
    profile: &mut Profile,
) -> Result<(), Error> {
    let recorded = definitions.job.roster.recorded();
    let sums = team.reduce(CallSums::of(definitions, tallies), CallSums::merge)?;
    let ranks = || definitions.ranks.iter().zip(&tallies.ranks);
    let waits = ranks().flat_map(|(rank, own)| {
        sites_by(rank, own, |line| line).into_iter().flat_map(move |(line, site)| {
            let waits = WaitKind::ALL.into_iter().zip(site.wait_ns).filter(|&(_, ns)| ns > 0);
            waits.map(move |(kind, ns)| (rank.number, (line, kind), ns))
        })
    });
    let waiters = Standouts::find(team, sums.as_ref().map(CallSums::waiter_thresholds), waits)?;
    let stretches = ranks().flat_map(|(rank, own)| {
        stretches_of(rank, own).into_iter().map(|(ends, stretch)| (rank.number, ends, stretch.time_ns))
    });
    let slow = Standouts::find(team, sums.as_ref().map(|sums| sums.slow_thresholds(recorded)), stretches)?;
    let Some(sums) = sums else { return Ok(()) };

    fill_calls(&sums, &waiters, definitions, profile);
    for (ends, slow) in slow {
        let StretchSum { count, time } = sums.stretches[&ends];
        let (slow_mean_ns, others_mean_ns) = slow.means(time.total, recorded);
        profile.computation.push(Stretch {
            after: definitions.describe(ends.0),
            before: definitions.describe(ends.1),
            count,
            time_ns: time.spread(recorded),
            slow_ranks: RankSet::from_iter(slow.ranks),
            slow_mean_ns,
            others_mean_ns,
        });
    }
    profile.computation.sort_by_key(|stretch| Reverse(stretch.time_ns.total));
    fill_waits(sums, profile);
    Ok(())
}

fn fill_calls(
    sums: &CallSums,
    waiters: &BTreeMap<(Line, WaitKind), Standouts>,
    definitions: &Definitions,
    profile: &mut Profile,
) {
    let recorded = definitions.job.roster.recorded();
    for function in top(sums.functions.iter().map(|(&function, sum)| (function, sum.time.total)), usize::MAX)
    {
        let CallSum { tally: Tally { calls, bytes_sent, bytes_received, .. }, time, .. } =
            sums.functions[&function];
        let (name, time_ns) = (function.map_or("", Function::name).to_owned(), time.spread(recorded));
        profile.functions.push(FunctionProfile { name, calls, bytes_sent, bytes_received, time_ns });
    }
    for line in top(sums.sites.iter().map(|(&line, sum)| (line, sum.time.total)), MOST_SITES) {
        let site_wait = |kind| {
            let wait = wait_profile(kind, sums.causes.get(&(line, kind))?, MOST_CAUSES_AT_SITE);
            Some(SiteWait { wait, waiters: waiters.get(&(line, kind))?.ranks.iter().copied().collect() })
        };
        let mut waits: Vec<_> = WaitKind::ALL.into_iter().filter_map(site_wait).collect();
        waits.sort_by_key(|site| Reverse(site.wait.total_ns));
        let CallSum { tally: Tally { calls, bytes_sent, bytes_received, .. }, messages_sent, time, .. } =
            sums.sites[&line];
        let (StretchEnd { function, location }, time_ns) =
            (definitions.describe(line), time.spread(recorded));
        let site =
            CallSite { function, location, calls, messages_sent, bytes_sent, bytes_received, time_ns, waits };
        profile.call_sites.push(site);
    }
    note_cut(profile, "call_sites", MOST_SITES, sums.sites.len() as u64, "time");
}

fn fill_waits(sums: CallSums, profile: &mut Profile) {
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
