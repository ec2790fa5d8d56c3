//! Readings of meters: their totals for the profile, and their course for the timeline.

use rankfold_profile::{HostMeasure, HostMeter, Profile, RankResources};
use rankfold_rank_file::measure::{Measurement, Meter, Quantity, Source, UNREAD};
use serde::{Deserialize, Serialize};

use super::counts::{self, RankCounts};
use crate::pass::Pass;
use crate::timeline::Plot;
use crate::{Error, Team};

/// With more ranks on the timeline, only the first have their meters plotted.
const MOST_PLOTTED_RANKS: usize = 64;
const MOST_POINTS: usize = 1024;

/// What one meter read, and when by the common clock.
struct Series<'a> {
    meter: &'a Meter,
    readings: Vec<(u64, u64)>,
}

impl Series<'_> {
    /// A total's last reading, or a level's highest.
    fn largest(&self) -> Option<u64> {
        self.readings.iter().map(|(_, value)| *value).max()
    }

    fn elapsed_ns(&self) -> u64 {
        self.readings
            .first()
            .zip(self.readings.last())
            .map_or(0, |(first, last)| last.0.saturating_sub(first.0))
    }

    fn host_measure(&self) -> Option<HostMeasure> {
        match self.meter.quantity {
            Quantity::ReceivedBytes => Some(HostMeasure::ReceivedBytes),
            Quantity::SentBytes => Some(HostMeasure::SentBytes),
            Quantity::Millicelsius => Some(HostMeasure::PeakMillicelsius),
            Quantity::Microjoules => Some(HostMeasure::Microjoules),
            _ => None,
        }
    }

    /// `None` where there is too little to see a course in.
    fn plot(&self, rank: u32, host: &str, window: &std::ops::Range<u64>) -> Option<Plot> {
        let of = &self.meter.of;
        // Totals are shown by how much they grow in a nanosecond.
        let (title, is_total, scale) = match self.meter.quantity {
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
        let all = Some(&self.readings).filter(|all| all.len() > 2)?;
        let first = all.partition_point(|(ns, _)| *ns <= window.start).saturating_sub(1);
        let within = all.get(first..=all.partition_point(|(ns, _)| *ns < window.end).min(all.len() - 1))?;
        let (last, earlier) = within.split_last()?;
        let kept: Vec<_> =
            earlier.iter().step_by(earlier.len().div_ceil(MOST_POINTS).max(1)).chain([last]).collect();
        let point = |pair: &[&(u64, u64)]| {
            let (&(from_ns, before), &(to_ns, after)) = (pair[0], pair[1]);
            let growth = after.saturating_sub(before) as f64 / to_ns.saturating_sub(from_ns).max(1) as f64;
            (from_ns.clamp(window.start, window.end), scale * if is_total { growth } else { before as f64 })
        };
        let end =
            (last.0.clamp(window.start, window.end), if is_total { 0.0 } else { scale * last.1 as f64 });
        let label =
            if self.host_measure().is_some() { format!("{host} {of}") } else { format!("Rank {rank}") };
        Some(Plot { title, label, rank, points: kept.windows(2).map(point).chain([end]).collect() })
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    resources: Vec<RankResources>,
    hosts: Vec<HostMeter>,
    counts: counts::Sums,
}

impl Sums {
    fn merge(&mut self, other: Self) {
        self.resources.extend(other.resources);
        self.hosts.extend(other.hosts);
        self.counts.merge(other.counts);
    }

    fn add_rank(&mut self, rank: u32, host: &str, sources: &[Source], series: &[Series<'_>]) {
        let find = |quantity| series.iter().find(|series| series.meter.quantity == quantity);
        let largest = |quantity| find(quantity)?.largest();
        let mut resources = find(Quantity::CpuNs).map(|cpu| RankResources {
            rank,
            elapsed_ns: cpu.elapsed_ns(),
            peak_resident_bytes: largest(Quantity::PeakResidentBytes),
            cpu_ns: cpu.largest(),
            queued_ns: largest(Quantity::QueuedNs),
            voluntary_switches: largest(Quantity::VoluntarySwitches),
            involuntary_switches: largest(Quantity::InvoluntarySwitches),
            ..RankResources::default()
        });
        for source in sources {
            if let (Source::Binding { threads, cpus }, Some(resources)) = (source, &mut resources) {
                (resources.busy_threads, resources.cpus) = (*threads, cpus.iter().copied().collect());
            }
        }
        self.resources.extend(resources);
        self.hosts.extend(series.iter().filter_map(|series| {
            let (measure, value, device) =
                (series.host_measure()?, series.largest()?, series.meter.of.clone());
            Some(HostMeter { host: host.to_owned(), device, measure, value, elapsed_ns: series.elapsed_ns() })
        }));
    }
}

/// Returns the plots of this worker's ranks.
pub fn fill(team: &mut Team<'_>, pass: &mut Pass<'_, '_>, profile: &mut Profile) -> Result<Vec<Plot>, Error> {
    let (mut sums, mut plots, mut damage) = (Sums::default(), Vec::new(), Vec::new());
    let first_unplotted = match &pass.cx.canvas.shown {
        Some(shown) => shown.iter().nth(MOST_PLOTTED_RANKS).unwrap_or(u32::MAX),
        None => MOST_PLOTTED_RANKS as u32,
    };
    for (index, rank) in pass.ranks.iter().enumerate() {
        let (measurements, host) = (&rank.file.measurements, &rank.file.process.host);
        let series = measurements.sources.iter().filter_map(|source| match source {
            Source::Meter(meter) => Some(Series { meter, readings: Vec::new() }),
            _ => None,
        });
        let (mut series, mut counts) = (series.collect::<Vec<_>>(), RankCounts::new());
        damage.extend(measurements.read(|measurement| match measurement {
            Measurement::Reading { at_ns, values } if values.len() == series.len() => {
                let read = series.iter_mut().zip(values).filter(|(_, value)| **value != UNREAD);
                read.for_each(|(series, &value)| series.readings.push((pass.common_ns(index, at_ns), value)));
            }
            Measurement::Counts(last) => drop(counts.insert(last.scope, last.events.to_vec())),
            _ => {}
        }));
        sums.add_rank(rank.number, host, &measurements.sources, &series);
        sums.counts.add_rank(rank.number, &measurements.sources, counts);
        if rank.is_shown && rank.number < first_unplotted {
            plots.extend(
                series.iter().filter_map(|series| series.plot(rank.number, host, &pass.cx.canvas.window)),
            );
        }
    }
    pass.damage.extend(damage);
    let Some(mut sums) = team.reduce(sums, Sums::merge)? else { return Ok(plots) };

    sums.resources.sort_by_key(|resources| resources.rank);
    sums.hosts.sort_by(|a, b| a.host.cmp(&b.host));
    profile.resources = sums.resources;
    profile.system = sums.hosts;
    sums.counts.fill(profile);
    Ok(plots)
}
