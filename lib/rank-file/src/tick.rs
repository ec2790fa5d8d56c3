//! Readings of the cycle counter, and their tie to the host's clock.

use bytemuck::{Pod, Zeroable};

/// A reading of the cycle counter, or of the clock itself where there is no steady counter.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Pod,
    Zeroable,
    serde::Serialize,
    serde::Deserialize,
)]
#[repr(transparent)]
pub struct Tick(pub u64);

/// One moment, by the counter and by `CLOCK_MONOTONIC_RAW`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Anchor {
    pub tick: Tick,
    pub ns: u64,
}

/// Turns ticks near an anchor into the host's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct TickScale {
    pub anchor: Anchor,
    /// Nanoseconds a tick, times 2⁴⁸.
    pub rate: u64,
}

impl TickScale {
    pub(crate) const SHIFT: u32 = 48;

    /// For ticks that are nanoseconds already.
    pub const NANOSECONDS: Self = Self { anchor: Anchor { tick: Tick(0), ns: 0 }, rate: 1 << Self::SHIFT };

    /// The line through two anchors, exact at `anchor`.
    pub fn through(anchor: Anchor, other: Anchor) -> Self {
        let ns = u128::from(anchor.ns.abs_diff(other.ns)) << Self::SHIFT;
        let ticks = anchor.tick.0.abs_diff(other.tick.0).max(1);
        Self { anchor, rate: (ns / u128::from(ticks)) as u64 }
    }

    #[inline]
    pub fn ns(&self, tick: Tick) -> u64 {
        self.anchor.ns.saturating_add_signed(self.span_ns(tick.0.wrapping_sub(self.anchor.tick.0) as i64))
    }

    /// The tick at which [`Self::ns`] gives `ns`, or nearly.
    pub fn tick(&self, ns: u64) -> Tick {
        let since_ns = i128::from(ns.wrapping_sub(self.anchor.ns) as i64);
        Tick(
            self.anchor
                .tick
                .0
                .saturating_add_signed(((since_ns << Self::SHIFT) / i128::from(self.rate.max(1))) as i64),
        )
    }

    #[inline]
    pub fn span_ns(&self, ticks: i64) -> i64 {
        ((i128::from(ticks) * i128::from(self.rate as i64)) >> Self::SHIFT) as i64
    }
}
