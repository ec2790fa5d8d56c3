//! The map from one host's clock to the job's.

use std::sync::Arc;

use rankfold_rank_file::ClockSync;
use serde::{Deserialize, Serialize};

/// Five times what two quartz oscillators differ by. A greater drift is a measuring error.
pub(super) const MOST_DRIFT: f64 = 1e-3;
/// Added to all times when there are several clocks, so that no correction takes one below zero.
const HEADROOM_NS: i64 = 1 << 50;

/// Turns a host's times into the job's. Never turns a later time into an earlier one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostClock {
    /// What to add to the time `at_ns`.
    pub(super) offset_ns: i64,
    at_ns: i64,
    drift: f64,
    /// What to add after that, as the messages demand.
    curve: Option<Arc<Curve>>,
}

impl HostClock {
    /// The clock that has rank 0's times, among several.
    pub(super) fn reference() -> Self {
        Self { offset_ns: HEADROOM_NS, ..Self::default() }
    }

    /// The clock of a host that made these comparisons, and how wrong it can be up to `end_ns`, if they agree.
    pub(super) fn from_syncs(first: ClockSync, last: ClockSync, end_ns: u64) -> (Self, Option<u64>) {
        let through = |sync: ClockSync, drift| Self {
            offset_ns: sync.offset_ns + HEADROOM_NS,
            at_ns: sync.at_ns as i64,
            drift,
            curve: None,
        };
        let span_ns = last.at_ns.saturating_sub(first.at_ns) as f64;
        let change_ns = (last.offset_ns - first.offset_ns) as f64;
        let best = if first.uncertainty_ns <= last.uncertainty_ns { first } else { last };
        let most_change_ns = MOST_DRIFT * span_ns;
        if span_ns == 0.0 {
            let drifted_ns = MOST_DRIFT * end_ns.saturating_sub(best.at_ns) as f64;
            (through(best, 0.0), Some(best.uncertainty_ns + drifted_ns as u64))
        } else if change_ns.abs() <= most_change_ns {
            (through(first, change_ns / span_ns), Some(first.uncertainty_ns.max(last.uncertainty_ns)))
        } else {
            // In a short job the comparisons' own errors outweigh any drift.
            let agree =
                change_ns.abs() <= most_change_ns + (first.uncertainty_ns + last.uncertainty_ns) as f64;
            (through(best, 0.0), agree.then_some(best.uncertainty_ns + most_change_ns as u64))
        }
    }

    pub(super) fn correct(&mut self, offset_ns: i64, curve: &Curve) {
        self.offset_ns += offset_ns;
        self.curve = Some(Arc::new(curve.clone()));
    }

    #[inline(always)]
    pub fn common(&self, host_ns: u64) -> u64 {
        if self.drift == 0.0 && self.curve.is_none() {
            host_ns.saturating_add_signed(self.offset_ns)
        } else {
            self.drifted(host_ns)
        }
    }

    #[inline]
    fn drifted(&self, host_ns: u64) -> u64 {
        let host_ns = host_ns as i64;
        let ns = host_ns + self.offset_ns + ((host_ns - self.at_ns) as f64 * self.drift) as i64;
        (ns + self.curve.as_ref().map_or(0, |curve| curve.at(ns))).max(0) as u64
    }
}

/// A function of time that is linear between evenly spaced knots, and level beyond them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Curve {
    pub start_ns: i64,
    pub step_ns: f64,
    /// At least two.
    pub knots: Vec<f64>,
}

impl Curve {
    #[inline]
    pub fn at(&self, ns: i64) -> i64 {
        let place = self.place(ns);
        let before = (place as usize).min(self.knots.len() - 2);
        let (left, right) = (self.knots[before], self.knots[before + 1]);
        (left + (right - left) * (place - before as f64)) as i64
    }

    /// The time counted in steps, from zero to the last knot's number.
    #[inline]
    pub fn place(&self, ns: i64) -> f64 {
        ((ns - self.start_ns) as f64 / self.step_ns).clamp(0.0, (self.knots.len() - 1) as f64)
    }

    /// The same function with twice as many steps.
    pub fn refined(&self) -> Self {
        let halves = self.knots.windows(2).flat_map(|pair| [pair[0], f64::midpoint(pair[0], pair[1])]);
        let knots = halves.chain(self.knots.last().copied()).collect();
        Self { start_ns: self.start_ns, step_ns: self.step_ns / 2.0, knots }
    }

    /// Whether it changes no duration by more than a hundredth, and so keeps times in order too.
    pub fn is_gentle(&self) -> bool {
        self.knots.windows(2).all(|pair| (pair[1] - pair[0]).abs() <= self.step_ns / 100.0)
    }
}
