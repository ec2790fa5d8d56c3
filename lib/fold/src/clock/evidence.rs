//! What messages say about clocks, in a size that does not grow with their number.
//!
//! A correction that is linear over a stretch of time keeps all its messages in order if it keeps those
//! on the lower convex hull of time in flight over time of sending. So only the hulls are kept.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Stretches in a job, at most, as a power of two.
const STRETCH_BITS: u32 = 10;
/// Beyond this many hulls, stretches are made longer. About 10 MiB.
const MOST_HULLS: usize = 1 << 16;

/// A message, by the clocks as they stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Flight {
    pub sent_ns: i64,
    /// Negative if it seems to arrive before it was sent.
    pub took_ns: i64,
}

/// Sending host, receiving host and stretch.
type Key = (u32, u32, u32);

/// The same flights give the same hulls, in whatever order and groups they are added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Hulls {
    /// A stretch is two to the power of this many nanoseconds long.
    shift: u32,
    hulls: FxHashMap<Key, Vec<Flight>>,
    pub has_violation: bool,
}

impl Hulls {
    pub fn over(span_ns: u64) -> Self {
        Self { shift: (span_ns | 1).ilog2().saturating_sub(STRETCH_BITS - 1), ..Self::default() }
    }

    /// Adds a message that was sent `elapsed_ns` after its host's first call.
    #[inline]
    pub fn add(&mut self, from: u32, to: u32, elapsed_ns: u64, flight: Flight) {
        self.has_violation |= flight.took_ns < 0;
        let stretch = (elapsed_ns >> self.shift).min(1 << STRETCH_BITS) as u32;
        insert(self.hulls.entry((from, to, stretch)).or_default(), flight);
        self.fit();
    }

    pub fn absorb(&mut self, other: Self) {
        self.has_violation |= other.has_violation;
        while self.shift < other.shift {
            self.lengthen_stretches();
        }
        self.take_in(other.hulls, self.shift - other.shift);
        self.fit();
    }

    /// For each sending and receiving host, in order, the flights that bound their clocks.
    pub fn into_links(self) -> Vec<Link> {
        let mut hulls: Vec<_> = self.hulls.into_iter().collect();
        hulls.sort_unstable();
        let links = hulls.chunk_by(|(a, _), (b, _)| (a.0, a.1) == (b.0, b.1));
        links
            .map(|hulls| Link {
                from: hulls[0].0.0 as usize,
                to: hulls[0].0.1 as usize,
                flights: hulls.iter().flat_map(|(_, hull)| hull).copied().collect(),
            })
            .collect()
    }

    #[inline]
    fn fit(&mut self) {
        while self.hulls.len() > MOST_HULLS && self.shift < u64::BITS - 1 {
            self.lengthen_stretches();
        }
    }

    #[cold]
    fn lengthen_stretches(&mut self) {
        self.shift += 1;
        let hulls = std::mem::take(&mut self.hulls);
        self.take_in(hulls, 1);
    }

    fn take_in(&mut self, hulls: FxHashMap<Key, Vec<Flight>>, shift: u32) {
        for ((from, to, stretch), flights) in hulls {
            let hull = self.hulls.entry((from, to, stretch.unbounded_shr(shift))).or_default();
            flights.into_iter().for_each(|flight| insert(hull, flight));
        }
    }
}

pub(super) struct Link {
    pub from: usize,
    pub to: usize,
    pub flights: Vec<Flight>,
}

/// Whether `middle` lies strictly below the line from `left` to `right`.
#[inline]
fn is_corner(left: Flight, middle: Flight, right: Flight) -> bool {
    let rise = |to: Flight| i128::from(to.took_ns - left.took_ns);
    let run = |to: Flight| i128::from(to.sent_ns - left.sent_ns);
    rise(middle) * run(right) < rise(right) * run(middle)
}

#[inline]
fn insert(hull: &mut Vec<Flight>, flight: Flight) {
    let mut at = hull.partition_point(|known| known.sent_ns < flight.sent_ns);
    match hull.get(at) {
        Some(same) if same.sent_ns == flight.sent_ns && same.took_ns <= flight.took_ns => return,
        Some(same) if same.sent_ns == flight.sent_ns => hull[at] = flight,
        Some(&right) if at > 0 && !is_corner(hull[at - 1], flight, right) => return,
        _ => hull.insert(at, flight),
    }
    while at >= 2 && !is_corner(hull[at - 2], hull[at - 1], flight) {
        at -= 1;
        hull.remove(at);
    }
    while at + 2 < hull.len() && !is_corner(flight, hull[at + 1], hull[at + 2]) {
        hull.remove(at + 1);
    }
}
