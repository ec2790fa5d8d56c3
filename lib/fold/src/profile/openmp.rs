//! Parallel regions, and the hybrid efficiency.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::{OpenMp, ParallelRegion, Profile, RankProfile, ThreadTime};
use serde::{Deserialize, Serialize};

use super::spread::{Gauge, note_cut};
use crate::error::Error;
use crate::model::{Construct, Definitions, OpenMpTimes};
use crate::workers::{Team, merge_maps};

const MOST_CONSTRUCTS: usize = 5000;

#[derive(Default, Serialize, Deserialize)]
struct ConstructSum {
    construct: Construct,
    time: Gauge,
}

impl ConstructSum {
    fn merge(&mut self, other: Self) {
        self.construct.add(&other.construct);
        self.time.merge(other.time);
    }
}

/// Divides a rank's time, as many times over as it had threads.
fn thread_time(times: &OpenMpTimes, rank: &RankProfile) -> ThreadTime {
    let threads = u64::from(times.most_threads.max(1));
    let serial_ns = rank.useful_ns.saturating_sub(times.parallel_ns.saturating_sub(times.parallel_mpi_ns));
    let mut time = ThreadTime {
        useful_ns: serial_ns,
        mpi_ns: rank.mpi_ns.saturating_sub(times.parallel_mpi_ns).saturating_mul(threads),
        serial_ns: serial_ns.saturating_mul(threads - 1),
        other_ns: times.parallel_ns.saturating_mul(threads).saturating_sub(times.thread_time.total_ns()),
        ..ThreadTime::default()
    };
    time.add(&times.thread_time);
    time
}

pub fn fill(team: &mut Team<'_>, definitions: &Definitions, profile: &mut Profile) -> Result<(), Error> {
    let (mut constructs, mut ranks) = (BTreeMap::<u32, ConstructSum>::new(), BTreeMap::new());
    for rank in &definitions.ranks {
        let times = &rank.outcome.openmp;
        // Addresses on one line count as one, so their times add up before ranks are compared.
        let mut by_location = BTreeMap::<u32, Construct>::new();
        for (&site, construct) in &times.constructs {
            by_location.entry(rank[site].line.location).or_default().add(construct);
        }
        for (location, construct) in by_location {
            let time = Gauge::of(rank.number, construct.time_ns);
            constructs.entry(location).or_default().merge(ConstructSum { construct, time });
        }
        if times.most_threads > 0 {
            ranks.insert(rank.number, OpenMpTimes { constructs: BTreeMap::new(), ..*times });
        }
    }
    let sums = team.reduce((constructs, ranks), |all, own| {
        merge_maps(&mut all.0, own.0, ConstructSum::merge);
        all.1.extend(own.1);
    })?;
    let (constructs, ranks) = sums.unwrap_or_default();
    let Some(threads) = ranks.values().map(|rank| rank.most_threads).max() else { return Ok(()) };

    let (mut time, none) = (ThreadTime::default(), OpenMpTimes::default());
    profile
        .ranks
        .iter()
        .for_each(|rank| time.add(&thread_time(ranks.get(&rank.rank).unwrap_or(&none), rank)));
    let describe = |(location, ConstructSum { construct, time }): (u32, _)| ParallelRegion {
        location: definitions.locations[location as usize].clone(),
        calls: construct.calls,
        threads: construct.threads,
        time_ns: time.spread(definitions.job.roster.recorded()),
        thread_time: construct.thread_time,
    };
    let mut regions: Vec<_> = constructs.into_iter().map(describe).collect();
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
    Ok(())
}
