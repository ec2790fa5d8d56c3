//! Compares each host's clock with rank 0's. One rank of each host takes part, in a binomial tree, so
//! the time grows with the logarithm of the number of hosts.

use std::io;

use rankfold_rank_file::{ClockSync, Definition};
use rustc_hash::FxHashSet;

use super::team::Team;
use crate::recorder::{self, clock};

/// The shortest round trip bounds the error. The first few pay for setting up a connection.
const ROUND_TRIPS: usize = 24;

/// `domains` has each rank's clock domain.
pub fn compare(team: &Team, domains: &[u64]) -> io::Result<()> {
    let mut seen = FxHashSet::default();
    let leaders: Vec<usize> = (0..domains.len()).filter(|&rank| seen.insert(domains[rank])).collect();
    if leaders.len() == 1 {
        return Ok(());
    }
    let mut own = ClockSync::default();
    if let Ok(place) = leaders.binary_search(&team.rank) {
        let mut stride = 1;
        if let Some(level) = place.checked_ilog2() {
            own = measure(team, leaders[place - (1 << level)])?;
            stride = 2 << level;
        }
        while let Some(&child) = leaders.get(place + stride) {
            answer(team, child, &own)?;
            stride *= 2;
        }
    }
    // Every rank keeps its host's result, in case the leader's file is lost.
    let results = team.gather([own.at_ns, own.offset_ns as u64, own.uncertainty_ns])?;
    let leader = leaders.iter().copied().find(|&leader| domains[leader] == domains[team.rank]).unwrap_or(0);
    if leader != 0 {
        let [at_ns, offset_ns, uncertainty_ns] = results[leader];
        recorder::define(&Definition::ClockSync(ClockSync {
            at_ns,
            offset_ns: offset_ns as i64,
            uncertainty_ns,
        }));
    }
    Ok(())
}

/// Tells `child` rank 0's time, as well as this rank knows it.
fn answer(team: &Team, child: usize, own: &ClockSync) -> io::Result<()> {
    (0..ROUND_TRIPS).try_for_each(|_| {
        team.receive::<u8>(child)?;
        team.send(child, [clock::host_ns().wrapping_add_signed(own.offset_ns), own.uncertainty_ns])
    })
}

fn measure(team: &Team, parent: usize) -> io::Result<ClockSync> {
    let round_trip = |_| {
        let asked = clock::host_ns();
        team.send(parent, 0u8)?;
        let [reference_ns, inherited_ns]: [u64; 2] = team.receive(parent)?;
        let half = (clock::host_ns() - asked).div_ceil(2);
        let at_ns = asked + half;
        Ok(ClockSync {
            at_ns,
            offset_ns: reference_ns.wrapping_sub(at_ns) as i64,
            uncertainty_ns: half + inherited_ns,
        })
    };
    let trips: Vec<ClockSync> = (0..ROUND_TRIPS).map(round_trip).collect::<io::Result<_>>()?;
    Ok(trips.into_iter().min_by_key(|trip| trip.uncertainty_ns).unwrap_or_default())
}
