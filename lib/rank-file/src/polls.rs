//! Runs of fruitless polls: what they keep of the time between polls, and how the runs of a loop that
//! polls at several sites are put one after another.

use crate::limits::RESOLUTION_NS;
use crate::record::{Op, Record, Shape};
use crate::tick::{Tick, TickScale};

/// A longer gap between two polls holds something besides the loop itself: work, sleep or a yield.
pub const TIGHT_POLL_NS: u64 = 2000;
/// A loop that on average takes no longer than this between polls does nothing else.
pub const SPIN_GAP_NS: u64 = 200;

/// What a thread did between the polls of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BetweenPolls {
    /// The sum of the run's gaps that were longer than [`TIGHT_POLL_NS`].
    pub apart_ns: u64,
    /// The thread had no CPU for at least this long, since it slept or had yielded. It is measured about
    /// once a millisecond, so it may lie just before the run: sum it over the runs of one loop.
    pub off_cpu_ns: u64,
}

impl BetweenPolls {
    /// As a record's `handle` holds it: two counts of [`RESOLUTION_NS`], which stop at 43 seconds.
    pub fn packed(self) -> u64 {
        let units = |ns: u64| (ns.saturating_add(RESOLUTION_NS / 2) / RESOLUTION_NS).min(u32::MAX.into());
        units(self.off_cpu_ns) << u32::BITS | units(self.apart_ns)
    }

    /// The sum of this and a packed one, packed.
    pub fn added_to(self, handle: u64) -> u64 {
        let Self { apart_ns, off_cpu_ns } = Self::unpacked(handle);
        Self { apart_ns: apart_ns + self.apart_ns, off_cpu_ns: off_cpu_ns + self.off_cpu_ns }.packed()
    }

    #[inline]
    pub fn unpacked(handle: u64) -> Self {
        let ns = |units: u64| u64::from(units as u32) * RESOLUTION_NS;
        Self { apart_ns: ns(handle), off_cpu_ns: ns(handle >> u32::BITS) }
    }
}

/// How many of the first records are runs of polls that overlap in time, as those of one loop do.
pub(crate) fn interleaved(records: &[Record]) -> usize {
    let mut end = None;
    let overlaps = |record: &&Record| {
        let is_run = record.shape.op() == Op::Polls && !record.shape.has_more();
        let joins = is_run && end.is_none_or(|end| record.enter < end);
        end = end.max(Some(record.leave));
        joins
    };
    records.iter().take_while(overlaps).count()
}

/// Gives each of a loop's runs a part of the loop's time, so that a thread's calls never overlap. A part
/// is the run's time inside its polls, its long gaps, and a share of the short gaps by its count.
pub(crate) fn in_turn<'a>(runs: &'a [Record], scale: &TickScale) -> impl Iterator<Item = Record> + 'a {
    let rate = u128::from(scale.rate.max(1));
    let own_ticks = move |run: &Record| {
        let apart_ns = BetweenPolls::unpacked(run.shape.handle).apart_ns;
        u128::from(run.shape.received) + (u128::from(apart_ns) << TickScale::SHIFT) / rate
    };
    let start = runs.first().map_or(0, |run| run.enter.0);
    let end = runs.iter().map(|run| run.leave.0).fold(start, u64::max);
    let mut gap_ticks = u128::from(end - start).saturating_sub(runs.iter().map(own_ticks).sum());
    let mut polls: u128 = runs.iter().map(|run| u128::from(run.shape.bytes)).sum();
    let mut now = start;
    runs.iter().map(move |run| {
        let count = u128::from(run.shape.bytes);
        let share = gap_ticks * count / polls.max(1);
        (gap_ticks, polls) = (gap_ticks - share, polls - count);
        let enter = Tick(now);
        now = (u128::from(now) + own_ticks(run) + share).min(end.into()) as u64;
        Record { shape: run.shape, enter, leave: Tick(now) }
    })
}

/// The part of the time `between_ns` a run's polls in which the thread did more than spin.
#[inline]
pub(crate) fn work_ns(between_ns: u64, apart_ns: u64, inside_ns: u64, polls: u64) -> u64 {
    let short_gaps_ns = between_ns.saturating_sub(apart_ns);
    let only_spins = short_gaps_ns <= inside_ns || short_gaps_ns / polls.max(1) <= SPIN_GAP_NS;
    if only_spins { between_ns - short_gaps_ns } else { between_ns }
}

/// One run for each site, in place of these, which follow one another and whose times are nanoseconds.
pub(crate) fn merged(runs: &[Record]) -> Vec<Record> {
    let mut sites: Vec<Record> = Vec::new();
    let mut now = runs.first().map_or(Tick(0), |run| run.enter);
    for run in runs {
        let place = sites.iter().position(|site| site.shape.is_like(&run.shape)).unwrap_or_else(|| {
            sites.push(Record { shape: Shape { bytes: 0, received: 0, handle: 0, ..run.shape }, ..*run });
            sites.len() - 1
        });
        let site = &mut sites[place];
        let mut between = BetweenPolls::unpacked(run.shape.handle);
        between.apart_ns += run.enter.0.saturating_sub(std::mem::replace(&mut now, run.leave).0);
        site.shape.widen(&run.shape);
        site.shape.handle = between.added_to(site.shape.handle);
        site.shape.bytes = site.shape.bytes.saturating_add(run.shape.bytes);
        site.shape.received = site.shape.received.saturating_add(run.shape.received);
        site.leave = run.leave;
    }
    in_turn(&sites, &TickScale::NANOSECONDS).collect()
}
