//! What the timeline shows beside calls and spans: samples, and quantities over time.

use std::ops::Range;

use rankfold_rank_file::measure::Quantity;

use crate::model::{NodeId, RankDefinitions, Reading, Series};

const MOST_POINTS: usize = 1024;

/// Samples on the timeline all stand for the same CPU time, since a viewer only counts them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShownSample {
    pub thread: u32,
    pub at_ns: u64,
    pub stack: NodeId,
}

/// A quantity's mean over each of a row of equal stretches of time.
pub struct Counter {
    pub name: &'static str,
    pub is_bytes: bool,
    pub start_ns: u64,
    pub end_ns: u64,
    pub step_ns: u64,
    pub means: Vec<f64>,
}

/// One meter of one rank, or of its host.
pub struct Plot {
    /// What is measured, and in which unit. Plots of one title go together.
    pub title: String,
    /// Whose it is.
    pub label: String,
    pub rank: u32,
    /// Each value holds from its time to the next.
    pub points: Vec<(u64, f64)>,
}

impl Plot {
    /// `None` where there is too little to see a course in.
    pub(super) fn of(series: &Series<'_>, rank: &RankDefinitions, window: &Range<u64>) -> Option<Self> {
        let of = &series.meter.of;
        // Totals are shown by how much they grow in a nanosecond.
        let (title, is_total, scale) = match series.meter.quantity {
            Quantity::ResidentBytes => ("Resident memory, MB".to_owned(), false, 1e-6),
            Quantity::PeakResidentBytes => return None,
            Quantity::CpuNs => ("CPU use, %".to_owned(), true, 100.0),
            Quantity::QueuedNs => ("Waiting for a CPU, %".to_owned(), true, 100.0),
            Quantity::VoluntarySwitches => ("Voluntary switches/s".to_owned(), true, 1e9),
            Quantity::InvoluntarySwitches => ("Involuntary switches/s".to_owned(), true, 1e9),
            Quantity::Events => (format!("{of}/s"), true, 1e9),
            Quantity::ReceivedBytes => ("Network, MB/s received".to_owned(), true, 1e3),
            Quantity::SentBytes => ("Network, MB/s sent".to_owned(), true, 1e3),
            Quantity::Millicelsius => ("Temperature, °C".to_owned(), false, 1e-3),
            Quantity::Microjoules => ("Power, W".to_owned(), true, 1e3),
        };
        let all = Some(&series.readings).filter(|all| all.len() > 2)?;
        let first = all.partition_point(|reading| reading.ns <= window.start).saturating_sub(1);
        let within =
            all.get(first..=all.partition_point(|reading| reading.ns < window.end).min(all.len() - 1))?;
        let (last, earlier) = within.split_last()?;
        let kept: Vec<_> =
            earlier.iter().step_by(earlier.len().div_ceil(MOST_POINTS).max(1)).chain([last]).collect();
        let at = |reading: &Reading, value: f64| (reading.ns.clamp(window.start, window.end), scale * value);
        let point = |pair: &[&Reading]| {
            let (from, to) = (pair[0], pair[1]);
            let growth =
                to.value.saturating_sub(from.value) as f64 / to.ns.saturating_sub(from.ns).max(1) as f64;
            at(from, if is_total { growth } else { from.value as f64 })
        };
        let end = at(last, if is_total { 0.0 } else { last.value as f64 });
        let label = match series.host_measure() {
            Some(_) => format!("{} {of}", rank.file.process.host),
            None => format!("Rank {}", rank.number),
        };
        Some(Self {
            title,
            label,
            rank: rank.number,
            points: kept.windows(2).map(point).chain([end]).collect(),
        })
    }
}
