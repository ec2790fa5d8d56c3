//! The totals of meters.

use rankfold_profile::{HostMeter, Profile, RankResources};
use rankfold_rank_file::measure::{Quantity, Source};
use serde::{Deserialize, Serialize};

use super::counts::CountSums;
use crate::error::Error;
use crate::model::{RankDefinitions, Readings, Series};
use crate::workers::Team;

/// A total's last reading, or a level's highest.
fn largest(series: &Series<'_>) -> Option<u64> {
    series.readings.iter().map(|reading| reading.value).max()
}

fn elapsed_ns(Series { readings, .. }: &Series<'_>) -> u64 {
    readings.first().zip(readings.last()).map_or(0, |(first, last)| last.ns.saturating_sub(first.ns))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Meters {
    resources: Vec<RankResources>,
    hosts: Vec<HostMeter>,
    counts: CountSums,
}

impl Meters {
    pub fn add(&mut self, rank: &RankDefinitions, Readings { series, counts }: &Readings<'_>) {
        let (sources, host) = (&rank.file.measurements.sources, &rank.file.process.host);
        let find = |quantity| series.iter().find(|series| series.meter.quantity == quantity);
        let largest_of = |quantity| largest(find(quantity)?);
        let mut resources = find(Quantity::CpuNs).map(|cpu| RankResources {
            rank: rank.number,
            elapsed_ns: elapsed_ns(cpu),
            peak_resident_bytes: largest_of(Quantity::PeakResidentBytes),
            cpu_ns: largest(cpu),
            queued_ns: largest_of(Quantity::QueuedNs),
            voluntary_switches: largest_of(Quantity::VoluntarySwitches),
            involuntary_switches: largest_of(Quantity::InvoluntarySwitches),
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
                (series.host_measure()?, largest(series)?, series.meter.of.clone());
            Some(HostMeter { host: host.clone(), device, measure, value, elapsed_ns: elapsed_ns(series) })
        }));
        self.counts.add_rank(rank.number, sources, counts);
    }

    fn merge(&mut self, other: Self) {
        self.resources.extend(other.resources);
        self.hosts.extend(other.hosts);
        self.counts.merge(other.counts);
    }

    pub fn fill(self, team: &mut Team<'_>, profile: &mut Profile) -> Result<(), Error> {
        let Some(mut all) = team.reduce(self, Self::merge)? else { return Ok(()) };
        all.resources.sort_by_key(|resources| resources.rank);
        all.hosts.sort_by(|a, b| a.host.cmp(&b.host));
        (profile.resources, profile.system) = (all.resources, all.hosts);
        all.counts.fill(profile);
        Ok(())
    }
}
