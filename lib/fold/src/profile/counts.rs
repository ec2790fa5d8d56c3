//! Counted events by region, inside and outside MPI, over ranks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::text::percent;
use rankfold_profile::{CountedScope, EventCount, Note, NoteKind, Part, Profile};
use rankfold_rank_file::measure::{Count, Source};
use serde::{Deserialize, Serialize};

use super::spread::{Gauge, note_cut};
use crate::workers::merge_maps;

const MOST_REGIONS: usize = 200;
const CYCLES: [&str; 2] = ["cycles", "PAPI_TOT_CYC"];
const INSTRUCTIONS: [&str; 2] = ["instructions", "PAPI_TOT_INS"];

#[derive(Default, Serialize, Deserialize)]
struct Sum {
    count: Gauge,
    enabled_ns: u64,
    running_ns: u64,
}

impl Sum {
    fn merge(&mut self, other: Self) {
        self.count.merge(other.count);
        self.enabled_ns = self.enabled_ns.saturating_add(other.enabled_ns);
        self.running_ns = self.running_ns.saturating_add(other.running_ns);
    }

    fn running_share(&self) -> f64 {
        if self.running_ns < self.enabled_ns { self.running_ns as f64 / self.enabled_ns as f64 } else { 1.0 }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct CountSums {
    scopes: BTreeMap<(Option<String>, Part), BTreeMap<String, Sum>>,
    /// How many ranks counted each event.
    ranks: BTreeMap<String, u32>,
}

impl CountSums {
    pub fn add_rank(&mut self, rank: u32, sources: &[Source], counts: &BTreeMap<u32, Vec<[Count; 2]>>) {
        let (mut events, mut regions) = (Vec::new(), vec![None]);
        for source in sources {
            match source {
                Source::Event { name } => events.push(name),
                Source::Region { name } => regions.push(Some(name)),
                _ => {}
            }
        }
        events.iter().for_each(|&event| *self.ranks.entry(event.clone()).or_default() += 1);
        // A definition lost to damage would give each later count another's name.
        for (&scope, counts) in counts.iter().filter(|(_, counts)| counts.len() == events.len()) {
            let Some(region) = regions.get(scope as usize) else { continue };
            for (&event, &[all, in_mpi]) in events.iter().zip(counts) {
                for (part, count) in [(Part::Computation, all.less(in_mpi)), (Part::Mpi, in_mpi)] {
                    let Count { enabled_ns, running_ns, .. } = count;
                    let sum = self
                        .scopes
                        .entry((region.cloned(), part))
                        .or_default()
                        .entry(event.clone())
                        .or_default();
                    sum.merge(Sum { count: Gauge::of(rank, count.scaled()), enabled_ns, running_ns });
                }
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        merge_maps(&mut self.scopes, other.scopes, |all, own| merge_maps(all, own, Sum::merge));
        merge_maps(&mut self.ranks, other.ranks, |all, own| *all += own);
    }

    pub fn fill(self, profile: &mut Profile) {
        let mut scopes: Vec<_> = self.scopes.iter().collect();
        let time_ns =
            |events: &BTreeMap<String, Sum>| events.values().map(|sum| sum.enabled_ns).max().unwrap_or(0);
        scopes.retain(|((region, _), events)| region.is_none() || time_ns(events) > 0);
        scopes.sort_by_key(|((region, _), events)| region.as_ref().map(|_| Reverse(time_ns(events))));
        for ((region, part), events) in scopes.iter().copied().take(2 * (1 + MOST_REGIONS)) {
            let total =
                |names: [&str; 2]| names.iter().find_map(|&name| Some(events.get(name)?.count.total as f64));
            let count = |(name, sum): (&String, &Sum)| {
                (
                    name.clone(),
                    EventCount {
                        count: sum.count.spread(self.ranks[name]),
                        running_share: sum.running_share(),
                    },
                )
            };
            let ipc = total(INSTRUCTIONS)
                .zip(total(CYCLES).filter(|&cycles| cycles > 0.0))
                .map(|(done, cycles)| done / cycles);
            profile.counters.push(CountedScope {
                region: region.clone(),
                part: *part,
                events: events.iter().map(count).collect(),
                ipc,
            });
        }
        note_cut(profile, "counters", profile.counters.len(), scopes.len() as u64, "CPU time");

        let whole = self.scopes.get(&(None, Part::Computation)).into_iter().flatten();
        let shared: Vec<_> = (whole.filter(|(_, sum)| sum.running_share() < 0.999))
            .map(|(name, sum)| format!("{name} {}", percent(sum.running_ns, sum.enabled_ns)))
            .collect();
        if !shared.is_empty() {
            let text = format!(
                "Counts were multiplexed, and are scaled up from these shares of the time: {}. For exact counts, ask for fewer events.",
                shared.join(", ")
            );
            profile.notes.push(Note { kind: NoteKind::Measurement, text });
        }
    }
}
