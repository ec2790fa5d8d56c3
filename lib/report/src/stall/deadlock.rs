//! Cycles of ranks that wait for each other.

use std::collections::{BTreeMap, BTreeSet};

use rankfold_profile::{Direction, OpenCall, Profile, RankProfile, RankSet};

use super::groups;
use super::waiting::{LONG_NS, has_left, is_telling, members_in};
use crate::finding::{Finding, FindingKind};
use crate::wording::capitalised;

/// Ranks as they are sorted into those that can go on and those that cannot.
struct Graph<'a> {
    profile: &'a Profile,
    stuck: BTreeSet<u32>,
    /// Those that may yet act. Ranks that have left are in neither set.
    free: BTreeSet<u32>,
}

impl<'a> Graph<'a> {
    /// A stuck rank that keeps `call` from returning.
    fn blocker(&self, call: &OpenCall) -> Option<u32> {
        // A short send or collective may be about to return by itself.
        let has_settled = call.elapsed_ns >= LONG_NS || call.direction == Some(Direction::Receive);
        let has_way_out = call.any_will_do && members_in(&self.free, &call.waiting_for).next().is_some();
        let can_block = has_settled && is_telling(self.profile, call) && !has_way_out;
        members_in(&self.stuck, self.profile.waiting_for(call)).next().filter(|_| can_block)
    }

    fn rank(&self, rank: u32) -> &'a RankProfile {
        &self.profile.ranks[rank as usize]
    }

    /// Frees every rank that can go on, and maps each of the rest to one that it waits for.
    fn reduce(&mut self) -> BTreeMap<u32, u32> {
        let mut waits_for = BTreeMap::new();
        // Freeing a rank reopens the ranks that waited for it. Wildcards need another round.
        loop {
            let stuck_before = self.stuck.len();
            let mut waiters: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
            let mut unsure: Vec<u32> = self.stuck.iter().copied().collect();
            while let Some(rank) = unsure.pop() {
                if !self.stuck.contains(&rank) {
                    continue;
                }
                let blockers: Option<Vec<u32>> =
                    self.rank(rank).open_calls.iter().map(|call| self.blocker(call)).collect();
                if let Some(blockers @ [first, ..]) = blockers.as_deref() {
                    waits_for.insert(rank, *first);
                    blockers.iter().for_each(|&blocker| waiters.entry(blocker).or_default().push(rank));
                } else {
                    waits_for.remove(&rank);
                    self.stuck.remove(&rank);
                    self.free.insert(rank);
                    unsure.extend(waiters.remove(&rank).unwrap_or_default());
                }
            }
            if self.stuck.len() == stuck_before {
                return waits_for;
            }
        }
    }
}

/// Each cycle starts at its lowest rank.
fn cycles(mut waits_for: BTreeMap<u32, u32>) -> Vec<Vec<u32>> {
    let mut cycles = Vec::new();
    while let Some((first, mut next)) = waits_for.pop_first() {
        let mut walk = vec![first];
        while let Some(after) = waits_for.remove(&next) {
            walk.push(std::mem::replace(&mut next, after));
        }
        if let Some(start) = walk.iter().position(|&rank| rank == next) {
            let mut cycle = walk.split_off(start);
            let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap_or(0);
            cycle.rotate_left(lowest);
            cycles.push(cycle);
        }
    }
    cycles
}

/// One finding for all cycles: a symmetric fault makes thousands of like ones.
pub fn find(profile: &Profile) -> Option<Finding> {
    let present = (0..).zip(&profile.ranks).filter(|(_, rank)| !has_left(rank));
    let (stuck, free): (Vec<_>, Vec<_>) = present.partition(|(_, rank)| !rank.open_calls.is_empty());
    let numbers = |ranks: Vec<(u32, _)>| ranks.into_iter().map(|(number, _)| number).collect();
    let mut graph = Graph { profile, stuck: numbers(stuck), free: numbers(free) };
    let cycles = cycles(graph.reduce());
    let first = cycles.first()?;
    let ranks: RankSet = cycles.iter().flatten().copied().collect();
    let calls = || first.iter().flat_map(|&rank| &graph.rank(rank).open_calls);

    let mut evidence = groups::sentences_on(profile, &first.iter().copied().collect());
    if cycles.len() > 1 {
        evidence.push(format!("There are {} such cycles, among {}.", cycles.len(), ranks.phrase()));
    }
    let behind: RankSet = graph.stuck.iter().copied().filter(|&rank| !ranks.contains(rank)).collect();
    if !behind.is_empty() {
        evidence.push(format!("Stuck behind that: {}.", behind.phrase()));
    }
    let has_free_threads =
        first.iter().map(|&rank| graph.rank(rank)).any(|rank| rank.threads as usize > rank.open_calls.len());
    let doubt = match () {
        () if calls().any(|call| call.polling) => Some("a polling loop could still give up"),
        () if has_free_threads => Some("a thread outside MPI could still break the cycle"),
        () => None,
    };
    evidence.extend(doubt.map(|doubt| format!("{}.", capitalised(doubt))));
    let all_go = |direction| calls().all(|call| call.direction == Some(direction));
    let next_step = match () {
        () if all_go(Direction::Send) => {
            "A send may block until its receive is posted. Use MPI_Sendrecv, or post MPI_Irecv before sending."
        }
        () if all_go(Direction::Receive) => {
            "Each receives before it sends. Use MPI_Sendrecv or MPI_Irecv, and check that tags and peers match."
        }
        () => "Make these ranks reach their messages and collectives in the same order.",
    };
    Some(Finding {
        kind: FindingKind::Deadlock,
        headline: format!(
            "{}: {}.",
            if doubt.is_some() { "Likely deadlock" } else { "Deadlock" },
            describe(first)
        ),
        location: calls().next().map(|call| call.location.clone()),
        next_step: next_step.to_owned(),
        stake_ns: None,
        evidence,
        ranks,
    })
}

fn describe(cycle: &[u32]) -> String {
    match cycle {
        [only] => format!("rank {only} waits for itself"),
        [first, second, third, _, _, .., last] => format!(
            "a cycle of {} ranks, in which {first} waits for {second}, {second} for {third}, and so on, and \
             {last} for {first}",
            cycle.len()
        ),
        _ => {
            let rest: Vec<String> =
                cycle[1..].iter().chain(&cycle[..1]).map(|rank| format!("rank {rank}")).collect();
            format!("rank {} waits for {}", cycle[0], rest.join(", which waits for "))
        }
    }
}
