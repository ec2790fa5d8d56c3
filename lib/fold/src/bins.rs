//! A quantity over time, such as the ranks in MPI, summed from intervals that come in any order.

use std::ops::Range;

#[derive(Clone, Copy, Default)]
struct Bin {
    /// The integral over this bin of what intervals that start or end in it add to the level.
    area: i128,
    /// How the level after this bin differs from that before.
    step: i128,
}

pub struct TimeBins {
    span: Range<u64>,
    /// Bins are a power of two wide, so that finding one is a shift.
    shift: u32,
    bins: Vec<Bin>,
    /// The time of the bin that was last added to, and an area that it has yet to be given.
    current: Range<u64>,
    current_area: u128,
}

impl TimeBins {
    /// Covers `span` with more than half of `most` bins, which take no memory before the first use.
    pub fn new(span: Range<u64>, most: u64) -> Self {
        let span = span.start..span.end.max(span.start);
        let shift = (span.end - span.start).div_ceil(most).next_power_of_two().ilog2();
        Self { span, shift, bins: Vec::new(), current: 0..0, current_area: 0 }
    }

    pub fn start_ns(&self) -> u64 {
        self.span.start
    }

    pub fn width_ns(&self) -> u64 {
        1 << self.shift
    }

    /// Raises the level by `weight` from one time to another.
    #[inline(always)]
    pub fn add(&mut self, from_ns: u64, to_ns: u64, weight: u64) {
        // Most intervals are short, and lie in the same bin as the one before.
        if self.current.start <= from_ns && from_ns <= to_ns && to_ns <= self.current.end {
            self.current_area =
                self.current_area.wrapping_add(u128::from(to_ns - from_ns) * u128::from(weight));
        } else if from_ns < self.span.end && to_ns > self.span.start {
            self.add_elsewhere(from_ns, to_ns, weight);
        }
    }

    fn add_elsewhere(&mut self, from_ns: u64, to_ns: u64, weight: u64) {
        let (from, to) =
            (from_ns.saturating_sub(self.span.start), to_ns.min(self.span.end) - self.span.start);
        if from < to {
            self.add_steps(from, to, weight.into());
            self.store_current();
            let start_ns = self.span.start + (to >> self.shift << self.shift);
            self.current = start_ns..self.span.end.min(start_ns + self.width_ns());
        }
    }

    fn store_current(&mut self) {
        let at = self.current.start.saturating_sub(self.span.start) >> self.shift;
        if let Some(bin) = self.bins.get_mut(at as usize) {
            bin.area = bin.area.wrapping_add(std::mem::take(&mut self.current_area) as i128);
        }
    }

    fn add_steps(&mut self, from: u64, to: u64, weight: i128) {
        let length = ((self.span.end - self.span.start) >> self.shift) as usize + 1;
        self.bins.resize(length, Bin::default());
        for (at, step) in [(from, weight), (to, -weight)] {
            let rest_of_bin = self.width_ns() - at % self.width_ns();
            let bin = &mut self.bins[(at >> self.shift) as usize];
            bin.area = bin.area.wrapping_add(step * i128::from(rest_of_bin));
            bin.step += step;
        }
    }

    /// The integral of the level over each bin. Empty if nothing was added.
    pub fn areas(&self) -> Vec<u128> {
        let mut level: i128 = 0;
        let current = (self.current.start.saturating_sub(self.span.start) >> self.shift) as usize;
        let area = |(at, bin): (usize, &Bin)| {
            let unstored = if at == current { self.current_area as i128 } else { 0 };
            let area = bin.area.wrapping_add(unstored).wrapping_add(level << self.shift);
            level += bin.step;
            area as u128
        };
        self.bins.iter().enumerate().map(area).collect()
    }
}

/// Adds `other` to `sum`, item by item.
pub fn add_areas(sum: &mut Vec<u128>, other: Vec<u128>) {
    sum.resize(sum.len().max(other.len()), 0);
    sum.iter_mut().zip(other).for_each(|(sum, area)| *sum = sum.wrapping_add(area));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_clipped_and_shared_among_bins() {
        let mut bins = TimeBins::new(100..130, 4);
        bins.add(90, 118, 2);
        bins.add(101, 103, 10);
        bins.add(102, 104, 1);
        bins.add(125, 200, 1);
        bins.add(126, 130, 2);
        bins.add(140, 150, 7);
        assert_eq!((bins.width_ns(), bins.areas()), (8, vec![16 + 20 + 2, 16, 4, 5 + 8]));
    }
}
