//! Hosts, and the quickest message between each two at one time of the job.
//!
//! If the quickest from A to B took `t`, then A's clock can be put forward by at most `t` more than
//! B's. Such bounds add up along paths, so shortest paths solve them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// The host whose clock the others are set by.
pub(super) const REFERENCE: usize = 0;

/// What to make of two hosts of which only one sends to the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OneWay {
    Ignored,
    /// The quickest message is taken to have met a waiting receiver. A guess, so a last resort.
    Instant,
}

pub(super) struct Graph {
    /// For each host, the hosts that it sends to, in order, and the times taken.
    outward: Vec<Vec<(usize, i64)>>,
    inward: Vec<Vec<(usize, i64)>>,
}

impl Graph {
    /// `edges` are senders, receivers and times, ordered by the first two.
    pub fn new(hosts: usize, edges: impl Iterator<Item = (usize, usize, i64)>) -> Self {
        let mut graph = Self { outward: vec![Vec::new(); hosts], inward: vec![Vec::new(); hosts] };
        for (from, to, took_ns) in edges {
            graph.outward[from].push((to, took_ns));
            graph.inward[to].push((from, took_ns));
        }
        graph
    }

    /// Sets each host that is not fixed by a neighbour, going outward along the quickest round trips.
    /// Unlike [`Self::least_repair`], this finds a drifting clock's mean even if no constant would do.
    pub fn balance(&self, one_way: OneWay, is_fixed: impl Fn(usize) -> bool) -> Vec<i64> {
        let quickest = |edges: &[(usize, i64)], other| {
            edges.binary_search_by_key(&other, |edge| edge.0).ok().map(|at| edges[at].1)
        };
        let mut corrections = vec![None; self.outward.len()];
        let fixed = (0..corrections.len()).filter(|&host| is_fixed(host));
        let mut next: BinaryHeap<_> = fixed.map(|host| Reverse(((0, -1), host, 0))).collect();
        for root in REFERENCE..corrections.len() {
            next.push(Reverse(((0, -1), root, 0)));
            while let Some(Reverse(((guesses, trips_ns), host, correction))) = next.pop() {
                if corrections[host].is_some() {
                    continue;
                }
                corrections[host] = Some(correction);
                let (outward, inward) = (&self.outward[host], &self.inward[host]);
                for &(other, _) in outward.iter().chain(inward).filter(|edge| corrections[edge.0].is_none()) {
                    let out = quickest(outward, other).map(|took_ns| took_ns - correction);
                    let back = quickest(inward, other).map(|took_ns| took_ns + correction);
                    next.push(Reverse(match (out, back) {
                        (Some(out), Some(back)) => {
                            let trips_ns = (out + back).abs().saturating_add(trips_ns.max(0));
                            ((guesses, trips_ns), other, nudge(out, back))
                        }
                        _ if one_way == OneWay::Ignored => continue,
                        _ => ((guesses + 1, trips_ns), other, back.unwrap_or(0) - out.unwrap_or(0)),
                    }));
                }
            }
        }
        corrections.into_iter().flatten().collect()
    }

    /// Small corrections under which every message takes `margin_ns` or more, if there are any.
    pub fn least_repair(&self, margin_ns: i64) -> Option<Vec<i64>> {
        let zeros = vec![0; self.outward.len()];
        // Setting senders back would do, and so would setting receivers forward, and so does their mean.
        let back = shorten(&self.inward, zeros.clone(), margin_ns)?;
        let forward = shorten(&self.outward, zeros, margin_ns)?;
        let mean = |host: usize| (back[host] - forward[host]) >> 1;
        Some((0..back.len()).map(|host| mean(host) - mean(REFERENCE)).collect())
    }

    /// How far each host's clock can be from the reference's, if the messages bound it both ways.
    pub fn errors(&self) -> Vec<Option<u64>> {
        let mut start = vec![UNREACHED; self.outward.len()];
        start[REFERENCE] = 0;
        let [behind, ahead] = [&self.inward, &self.outward].map(|edges| shorten(edges, start.clone(), 0));
        let error = |host: usize| {
            let (behind, ahead) = (behind.as_ref()?[host], ahead.as_ref()?[host]);
            (behind.max(ahead) < UNREACHED).then(|| behind.unsigned_abs().max(ahead.unsigned_abs()))
        };
        (0..start.len()).map(error).collect()
    }
}

/// The correction to a host that the quickest messages to it and back from it suggest.
fn nudge(out_ns: i64, back_ns: i64) -> i64 {
    /// About the least that a network takes.
    const LATENCY_NS: i64 = 1000;
    let (halfway_ns, violation_ns) = ((back_ns - out_ns) / 2, -out_ns.min(back_ns));
    match violation_ns {
        ..=0 => 0,
        // The clock was so far out that only the messages are left to go by.
        _ if violation_ns > out_ns + back_ns => halfway_ns,
        // Messages to a host that is always late lie waiting, so halfway would halve its lateness.
        _ => halfway_ns.clamp(-violation_ns - LATENCY_NS, violation_ns + LATENCY_NS),
    }
}

const UNREACHED: i64 = i64::MAX;

/// Bellman and Ford's shortest paths from these first distances, with each edge shorter by `margin_ns`.
/// `None` if a cycle is negative.
fn shorten(edges: &[Vec<(usize, i64)>], mut distances: Vec<i64>, margin_ns: i64) -> Option<Vec<i64>> {
    let mut queue: VecDeque<usize> = (0..edges.len()).filter(|&host| distances[host] < UNREACHED).collect();
    let mut is_queued: Vec<bool> = distances.iter().map(|&distance| distance < UNREACHED).collect();
    let mut parents = vec![None; edges.len()];
    let mut turns = 0;
    while let Some(host) = queue.pop_front() {
        is_queued[host] = false;
        for &(other, took_ns) in &edges[host] {
            let distance = distances[host].checked_add(took_ns - margin_ns)?;
            if distance < distances[other] {
                (distances[other], parents[other]) = (distance, Some(host));
                if !std::mem::replace(&mut is_queued[other], true) {
                    queue.push_back(other);
                }
            }
        }
        turns += 1;
        if turns % edges.len() == 0 && has_cycle(&parents) {
            return None;
        }
    }
    Some(distances)
}

/// Paths' parents form a cycle only if it is negative, and do so long before the hosts² turns are up.
fn has_cycle(parents: &[Option<usize>]) -> bool {
    let mut walked_from = vec![None; parents.len()];
    (0..parents.len()).any(|start| {
        let mut next = Some(start);
        while let Some(host) = next.filter(|&host| walked_from[host].is_none()) {
            (walked_from[host], next) = (Some(start), parents[host]);
        }
        next.is_some_and(|host| walked_from[host] == Some(start))
    })
}
