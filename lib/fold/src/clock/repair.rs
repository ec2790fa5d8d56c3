//! Finds the simplest corrections to the hosts' clocks under which no message arrives before it is sent.
//!
//! A straight line is tried first, then lines of ever more pieces, as a clock whose rate follows the
//! temperature needs: each first through the host's syncs, then without them. Whole clocks are corrected,
//! never single events, so that calls keep their lengths.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::evidence::{Flight, Link};
use super::graph::{Graph, OneWay};
use super::host::{Curve, MOST_DRIFT};

const MOST_STEPS: usize = 256;
/// Each round of balancing halves what is left of a drift, so this is enough for a day's.
const MOST_ROUNDS: usize = 32;
/// Repaired messages take at least this long where they can, so that rounding cannot turn them back.
const MARGIN_NS: i64 = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Corrections {
    pub offsets_ns: Vec<i64>,
    /// Functions of the time with its offset. All have the same knots.
    pub curves: Vec<Curve>,
}

impl Corrections {
    /// No correction to hosts whose calls lie in these spans.
    pub fn none(spans_ns: &[Range<i64>]) -> Self {
        Self::constant(vec![0; spans_ns.len()], spans_ns)
    }

    /// The best that can be found, which leaves violations if the messages contradict each other.
    /// `syncs` says how many comparisons each host made: none, one at the start, or one at each end.
    pub fn find(links: &[Link], spans_ns: &[Range<i64>], syncs: &[u8]) -> Self {
        let none = Self::none(spans_ns);
        let shifted = Self::constant(none.whole_job(links).balance(OneWay::Ignored, |_| false), spans_ns);
        let mut best = (none.harm(links), none.clone());
        let mut is_enough = |fitted: &Self| {
            let candidate = fitted.repaired(links);
            let harm = candidate.harm(links);
            if harm < best.0 && candidate.curves.iter().all(Curve::is_gentle) {
                best = (harm, candidate);
            }
            best.0 == 0.0
        };
        'search: for one_way in [OneWay::Ignored, OneWay::Instant] {
            let (mut trusting, mut doubting) = (none.clone(), shifted.clone());
            while trusting.steps() <= MOST_STEPS {
                trusting.balance(links, one_way, syncs);
                if is_enough(&trusting) || (doubting.steps() == 1 && is_enough(&shifted)) {
                    break 'search;
                }
                doubting.balance(links, one_way, &vec![0; syncs.len()]);
                if is_enough(&doubting) {
                    break 'search;
                }
                for fitted in [&mut trusting, &mut doubting] {
                    fitted.curves = fitted.curves.iter().map(Curve::refined).collect();
                }
            }
        }
        best.1
    }

    /// How far each corrected clock can be from the reference, between the first message and the last.
    pub fn errors(&self, links: &[Link]) -> Vec<Option<u64>> {
        let times_ns = || self.all_corrected(links).map(|(_, flight)| flight.sent_ns);
        let start_ns = times_ns().min().unwrap_or(0);
        let length_ns = (times_ns().max().unwrap_or(0) - start_ns) as f64;
        let parts = (2 * self.steps()).max(4);
        let part = |ns: i64| (((ns - start_ns) as f64 / length_ns * parts as f64) as usize).min(parts - 1);
        let errors: Vec<_> = self
            .graphs(links, parts, |_, flight| [part(flight.sent_ns); 2])
            .iter()
            .map(Graph::errors)
            .collect();
        let error = |host: usize| {
            let bounded = || (0..parts).filter_map(|part| Some((part, errors[part][host]?)));
            let (first, last) = (bounded().next()?.0, bounded().next_back()?.0);
            let worst_ns = bounded().map(|(_, error_ns)| error_ns).max()?;
            // A line that is within bounds at two times strays further before the first and after the last.
            let outside = (first + 1).max(parts - last);
            let strayed_ns = match last - first {
                0 | 1 => (MOST_DRIFT * length_ns) as u64,
                apart => worst_ns.saturating_mul((2 * outside).div_ceil(apart - 1) as u64),
            };
            Some(worst_ns.saturating_add(strayed_ns))
        };
        (0..self.curves.len()).map(error).collect()
    }

    /// The most that any time of `host` is moved.
    pub fn largest_ns(&self, host: usize) -> u64 {
        let moves = self.curves[host].knots.iter().map(|&knot| knot as i64 + self.offsets_ns[host]);
        moves.map(i64::unsigned_abs).max().unwrap_or(0)
    }

    fn constant(offsets_ns: Vec<i64>, spans_ns: &[Range<i64>]) -> Self {
        let moved = || spans_ns.iter().zip(&offsets_ns);
        let start_ns = moved().map(|(span, offset)| span.start + offset).min().unwrap_or(0);
        let end_ns = moved().map(|(span, offset)| span.end + offset).max().unwrap_or(0);
        let zero = Curve { start_ns, step_ns: (end_ns - start_ns).max(1) as f64, knots: vec![0.0; 2] };
        Self { curves: vec![zero; offsets_ns.len()], offsets_ns }
    }

    fn steps(&self) -> usize {
        self.curves[0].knots.len() - 1
    }

    /// Where on its sender's curve the message lies, and the message by the corrected clocks.
    fn corrected(&self, link: &Link, flight: Flight) -> (f64, Flight) {
        let (sender, receiver) = (&self.curves[link.from], &self.curves[link.to]);
        let sent_ns = flight.sent_ns + self.offsets_ns[link.from];
        let received_ns = flight.sent_ns + flight.took_ns + self.offsets_ns[link.to];
        let (place, sent_ns) = (sender.place(sent_ns), sent_ns + sender.at(sent_ns));
        (place, Flight { sent_ns, took_ns: received_ns + receiver.at(received_ns) - sent_ns })
    }

    fn all_corrected(&self, links: &[Link]) -> impl Iterator<Item = (f64, Flight)> {
        links
            .iter()
            .flat_map(move |link| link.flights.iter().map(move |&flight| self.corrected(link, flight)))
    }

    /// By how much messages arrive before they are sent, in all.
    fn harm(&self, links: &[Link]) -> f64 {
        self.all_corrected(links).map(|(_, flight)| (-flight.took_ns).max(0) as f64).sum()
    }

    /// `count` graphs, with each message in those that `numbers` gives for it once corrected.
    fn graphs(
        &self,
        links: &[Link],
        count: usize,
        numbers: impl Fn(f64, Flight) -> [usize; 2],
    ) -> Vec<Graph> {
        let mut edges: Vec<Vec<(usize, usize, i64)>> = vec![Vec::new(); count];
        for link in links {
            for &flight in &link.flights {
                let (place, flight @ Flight { took_ns, .. }) = self.corrected(link, flight);
                for number in numbers(place, flight) {
                    match edges[number].last_mut() {
                        Some(edge) if (edge.0, edge.1) == (link.from, link.to) => {
                            edge.2 = edge.2.min(took_ns)
                        }
                        _ => edges[number].push((link.from, link.to, took_ns)),
                    }
                }
            }
        }
        edges.into_iter().map(|edges| Graph::new(self.curves.len(), edges.into_iter())).collect()
    }

    fn whole_job(&self, links: &[Link]) -> Graph {
        self.graphs(links, 1, |_, _| [0; 2]).remove(0)
    }

    /// Moves each knot until the messages nearest to it are in order, except where a sync holds it.
    fn balance(&mut self, links: &[Link], one_way: OneWay, syncs: &[u8]) {
        let last = self.steps();
        for _ in 0..MOST_ROUNDS {
            let graphs = self.graphs(links, last + 1, |place, _| [place.round() as usize; 2]);
            let moves = graphs.iter().enumerate().map(|(knot, graph)| {
                graph.balance(one_way, |host| {
                    (knot == 0 && syncs[host] > 0) || (knot == last && syncs[host] > 1)
                })
            });
            if self.move_knots(moves) <= MARGIN_NS {
                break;
            }
        }
    }

    /// Moves each knot as the messages on both sides of it demand. If all can be, no violation is left.
    fn repaired(&self, links: &[Link]) -> Self {
        let around = |place: f64, _| [place.floor() as usize, place.ceil() as usize];
        let graphs = self.graphs(links, self.steps() + 1, around);
        let repair = |graph: &Graph| graph.least_repair(MARGIN_NS).or_else(|| graph.least_repair(0));
        let mut repaired = self.clone();
        repaired.move_knots(graphs.iter().map(|graph| repair(graph).unwrap_or_default()));
        repaired
    }

    /// Takes each knot's moves by host, and returns the largest.
    fn move_knots(&mut self, moves: impl Iterator<Item = Vec<i64>>) -> i64 {
        let mut largest_ns = 0;
        for (knot, moves) in moves.enumerate() {
            for (curve, move_ns) in self.curves.iter_mut().zip(moves) {
                curve.knots[knot] += move_ns as f64;
                largest_ns = largest_ns.max(move_ns.abs());
            }
        }
        largest_ns
    }
}
