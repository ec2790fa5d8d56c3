//! Parallel regions, and the hybrid efficiency.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::{OpenMp, ParallelRegion, Profile, RankProfile, ThreadTime};
use serde::{Deserialize, Serialize};

use crate::marks::openmp::Teams;
use crate::summary::atlas::{Atlas, Key};
use crate::summary::gauge::{Gauge, merge_maps, note_cut};

const MOST_CONSTRUCTS: usize = 5000;

#[derive(Default, Serialize, Deserialize)]
struct ConstructSum {
    calls: u64,
    threads: u32,
    time: Gauge,
    thread_time: ThreadTime,
}

impl ConstructSum {
    fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.threads = self.threads.max(other.threads);
        self.time.merge(other.time);
        self.thread_time.add(&other.thread_time);
    }
}

/// As in [`Teams`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct RankSum {
    threads: u32,
    parallel_ns: u64,
    parallel_mpi_ns: u64,
    seated: ThreadTime,
}

impl RankSum {
    /// Divides the rank's time, as many times over as it had threads.
    fn thread_time(self, rank: &RankProfile) -> ThreadTime {
        let threads = u64::from(self.threads.max(1));
        let serial_ns = rank.useful_ns.saturating_sub(self.parallel_ns.saturating_sub(self.parallel_mpi_ns));
        let mut time = ThreadTime {
            useful_ns: serial_ns,
            mpi_ns: rank.mpi_ns.saturating_sub(self.parallel_mpi_ns).saturating_mul(threads),
            serial_ns: serial_ns.saturating_mul(threads - 1),
            other_ns: self.parallel_ns.saturating_mul(threads).saturating_sub(self.seated.total_ns()),
            ..ThreadTime::default()
        };
        time.add(&self.seated);
        time
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sums {
    constructs: BTreeMap<Key, ConstructSum>,
    ranks: BTreeMap<u32, RankSum>,
}

impl Sums {
    pub fn add(&mut self, rank: u32, teams: &Teams, atlas: &Atlas) {
        // Addresses on one line count as one, so their times add up before ranks are compared.
        let mut lines: BTreeMap<Key, ConstructSum> = BTreeMap::new();
        for (&site, construct) in &teams.constructs {
            let (calls, threads, thread_time) = (construct.calls, construct.threads, construct.thread_time);
            let time = Gauge::of(rank, construct.time_ns);
            lines.entry(atlas.key(site)).or_default().merge(ConstructSum {
                calls,
                threads,
                time,
                thread_time,
            });
        }
        lines.values_mut().for_each(|sum| sum.time = Gauge::of(rank, sum.time.total));
        merge_maps(&mut self.constructs, lines, ConstructSum::merge);
        if teams.most_threads > 0 {
            let &Teams { most_threads: threads, parallel_ns, parallel_mpi_ns, thread_time: seated, .. } =
                teams;
            self.ranks.insert(rank, RankSum { threads, parallel_ns, parallel_mpi_ns, seated });
        }
    }

    pub fn merge(&mut self, other: Self) {
        merge_maps(&mut self.constructs, other.constructs, ConstructSum::merge);
        self.ranks.extend(other.ranks);
    }

    pub fn fill(self, recorded: u32, atlas: &Atlas, profile: &mut Profile) {
        let Some(threads) = self.ranks.values().map(|rank| rank.threads).max() else { return };
        let mut time = ThreadTime::default();
        for rank in &profile.ranks {
            time.add(&self.ranks.get(&rank.rank).copied().unwrap_or_default().thread_time(rank));
        }
        let describe = |(key, ConstructSum { calls, threads, time, thread_time })| ParallelRegion {
            location: atlas.end(key).location,
            calls,
            threads,
            time_ns: time.spread(recorded),
            thread_time,
        };
        let mut regions: Vec<_> = self.constructs.into_iter().map(describe).collect();
        regions.sort_by_key(|region| Reverse(region.time_ns.total));
        note_cut(profile, "openmp.regions", MOST_CONSTRUCTS, regions.len() as u64, "time");
        regions.truncate(MOST_CONSTRUCTS);
        let share = |part: u64, whole: u64| if whole > 0 { part as f64 / whole as f64 } else { 1.0 };
        let outside_mpi_ns = time.total_ns() - time.mpi_ns;
        profile.openmp = Some(OpenMp {
            threads,
            hybrid_efficiency: share(time.useful_ns, time.total_ns()),
            mpi_efficiency: share(outside_mpi_ns, time.total_ns()),
            thread_efficiency: share(time.useful_ns, outside_mpi_ns),
            thread_time: time,
            regions,
        });
    }
}
