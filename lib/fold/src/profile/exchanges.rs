//! The collectives that libraries such as NCCL run on devices, and who kept whom waiting in them.
//!
//! The members of a collective without a root end together, so the one with the shortest kernel came last, and
//! each other waited for as long as its own kernel outlasted that. This needs no common clock.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use rankfold_profile::{GpuCollective, Profile, StalledGpuCollective};
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::spread::largest;
use crate::error::Error;
use crate::model::{CollectiveSeries, Definitions, DeviceExchange, RankDefinitions};
use crate::workers::{Team, merge_maps};

/// A collective that some member never reports would otherwise stay for good.
const MOST_GATHERINGS: usize = 1 << 16;
const MOST_CAUSES: usize = 8;

/// A function, and the size of its communicator.
type Kind = (Arc<str>, u32);

/// Names one collective on all its members.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
struct CollectiveKey {
    /// First, so that the lowest keys are of the oldest collectives.
    sequence: u64,
    identity: u64,
    kind: Kind,
}

impl CollectiveKey {
    fn of(exchange: &DeviceExchange) -> Option<Self> {
        let kind = (exchange.function.clone(), exchange.communicator.size);
        Some(Self { sequence: exchange.sequence?, identity: exchange.communicator.identity, kind })
    }
}

/// The kernels of some of a collective's members.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Gathering {
    members: u32,
    total_ns: u64,
    /// With its rank.
    shortest: (u64, u32),
}

impl Gathering {
    fn merge(&mut self, other: Self) {
        self.members += other.members;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.shortest = self.shortest.min(other.shortest);
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Sum {
    calls: u64,
    bytes: u64,
    time_ns: u64,
    untimed_calls: u64,
    has_waits: bool,
    /// By the rank that came last.
    waits_ns: BTreeMap<u32, u64>,
}

impl Sum {
    fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.time_ns = self.time_ns.saturating_add(other.time_ns);
        self.untimed_calls += other.untimed_calls;
        self.has_waits |= other.has_waits;
        merge_maps(&mut self.waits_ns, other.waits_ns, |all, own| *all = all.saturating_add(own));
    }
}

#[derive(Default)]
pub struct Exchanges {
    sums: BTreeMap<Kind, Sum>,
    /// What this worker's ranks have reported in this round.
    reported: Vec<(CollectiveKey, Gathering)>,
    /// Those that this worker gathers, and that still lack members.
    gatherings: BTreeMap<CollectiveKey, Gathering>,
}

impl Exchanges {
    #[inline(never)]
    pub fn add(&mut self, rank: &RankDefinitions, exchange: &DeviceExchange) {
        let DeviceExchange { bytes, kernel_ns, ends_together, .. } = *exchange;
        let (time_ns, untimed_calls) = (kernel_ns.unwrap_or(0), kernel_ns.is_none().into());
        let sum = Sum { calls: 1, bytes, time_ns, untimed_calls, has_waits: ends_together, ..Sum::default() };
        self.sums.entry((exchange.function.clone(), exchange.communicator.size)).or_default().merge(sum);
        let key = CollectiveKey::of(exchange).filter(|_| ends_together && kernel_ns.is_some());
        let gathering = Gathering { members: 1, total_ns: time_ns, shortest: (time_ns, rank.number) };
        self.reported.extend(key.map(|key| (key, gathering)));
    }

    /// Sends each report to the worker that gathers its collective.
    pub fn end_round(&mut self, team: &mut Team<'_>) -> Result<(), Error> {
        let workers = team.workers() as u64;
        let worker_of = |(key, _): &(CollectiveKey, _)| (FxBuildHasher.hash_one(key) % workers) as usize;
        for (key, part) in team.route(self.reported.drain(..), worker_of)? {
            let all = *self.gatherings.entry(key.clone()).and_modify(|all| all.merge(part)).or_insert(part);
            if all.members >= key.kind.1 {
                self.gatherings.remove(&key);
                let (shortest_ns, last_rank) = all.shortest;
                let waited_ns = self.sums.entry(key.kind).or_default().waits_ns.entry(last_rank).or_default();
                *waited_ns = waited_ns.saturating_add(
                    all.total_ns.saturating_sub(shortest_ns.saturating_mul(all.members.into())),
                );
            } else if self.gatherings.len() > MOST_GATHERINGS {
                self.gatherings.pop_first();
            }
        }
        Ok(())
    }

    /// Must follow the making of `profile.gpu`.
    pub fn fill(
        self,
        team: &mut Team<'_>,
        definitions: &Definitions,
        profile: &mut Profile,
    ) -> Result<(), Error> {
        let sums = team.reduce(self.sums, |all, own| merge_maps(all, own, Sum::merge))?;
        let stalled = stalled(team, definitions)?;
        let Some((gpu, sums)) = profile.gpu.as_mut().zip(sums) else { return Ok(()) };
        let collective = |((function, members), sum): (Kind, Sum)| GpuCollective {
            function: function.to_string(),
            members,
            calls: sum.calls,
            bytes: sum.bytes,
            time_ns: sum.time_ns,
            untimed_calls: sum.untimed_calls,
            wait_ns: sum.has_waits.then(|| sum.waits_ns.values().copied().fold(0, u64::saturating_add)),
            waited_for: largest(sum.waits_ns.into_iter().filter(|&(_, ns)| ns > 0), MOST_CAUSES),
        };
        gpu.collectives = sums.into_iter().map(collective).collect();
        gpu.collectives.sort_by_key(|collective| Reverse(collective.time_ns));
        gpu.stalled_collectives = stalled;
        Ok(())
    }
}

/// For each series that some rank was stuck in, the first collective that not all its members enqueued.
fn stalled(team: &mut Team<'_>, definitions: &Definitions) -> Result<Vec<StalledGpuCollective>, Error> {
    let outcomes = || definitions.ranks.iter().filter_map(|rank| rank.outcome.devices.as_ref());
    let keep_longest = |all: &mut BTreeMap<CollectiveSeries, u64>, own| {
        merge_maps(all, own, |all, own| *all = own.max(*all))
    };
    let mut own = BTreeMap::new();
    outcomes().for_each(|outcome| keep_longest(&mut own, outcome.stalled_ns.clone()));
    let stalls = team.all_reduce(own, keep_longest)?;

    // For each of those series, its members by how many they enqueued and whether they are waiting in one.
    let mut members = BTreeMap::<CollectiveSeries, BTreeMap<(u64, bool), Vec<u32>>>::new();
    for rank in definitions.ranks.iter().filter(|rank| !stalls.is_empty() && rank.has_every_record()) {
        for communicator in rank.file.device_communicators.values() {
            let own_series = stalls.range((communicator.identity, "".into())..).map(|(series, _)| series);
            for series in own_series.take_while(|(identity, _)| *identity == communicator.identity) {
                let count = rank.outcome.devices.as_ref().and_then(|own| own.enqueued.get(series).copied());
                let is_waiting =
                    rank.outcome.devices.as_ref().is_some_and(|own| own.stalled_ns.contains_key(series));
                members
                    .entry(series.clone())
                    .or_default()
                    .entry((count.unwrap_or(0), is_waiting))
                    .or_default()
                    .push(rank.number);
            }
        }
    }
    let members =
        team.reduce(members, |all, own| merge_maps(all, own, |all, own| merge_maps(all, own, Vec::extend)))?;
    let stall = |(series, mut by_count): (CollectiveSeries, BTreeMap<(u64, bool), Vec<u32>>)| {
        // A member that is itself held up in an earlier one is not to blame for lacking the next.
        let ((sequence, _), absent) = by_count.pop_first().filter(|((_, is_waiting), _)| !is_waiting)?;
        by_count.remove(&(sequence, true));
        by_count.first_key_value()?;
        let (absent, joined) = (absent.into_iter().collect(), by_count.into_values().flatten().collect());
        Some(StalledGpuCollective {
            function: series.1.to_string(),
            sequence,
            joined,
            absent,
            elapsed_ns: stalls[&series],
        })
    };
    let mut stalled: Vec<_> = members.into_iter().flatten().filter_map(stall).collect();
    stalled.sort_by_key(|stall| Reverse(stall.elapsed_ns));
    Ok(stalled)
}
