//! Reads a rank's meters and counters.

use std::collections::BTreeMap;

use rankfold_rank_file::measure::{Measurement, Source, UNREAD};

use crate::clock::HostClock;
use crate::model::{Event, RankDefinitions, Reading, Readings, Series, Sink};

/// Returns a sentence if the rank's measurements turn out damaged.
pub fn read_meters(rank: &RankDefinitions, clock: &HostClock, sink: &mut impl Sink) -> Option<String> {
    let measurements = &rank.file.measurements;
    let series = measurements.sources.iter().filter_map(|source| match source {
        Source::Meter(meter) => Some(Series { meter, readings: Vec::new() }),
        _ => None,
    });
    let (mut series, mut counts) = (series.collect::<Vec<_>>(), BTreeMap::new());
    let damage = measurements.read(|measurement| match measurement {
        Measurement::Reading { at_ns, values } if values.len() == series.len() => {
            let read = series.iter_mut().zip(values).filter(|(_, value)| **value != UNREAD);
            read.for_each(|(series, &value)| {
                series.readings.push(Reading { ns: clock.common(at_ns), value })
            });
        }
        Measurement::Counts(last) => drop(counts.insert(last.scope, last.events.to_vec())),
        _ => {}
    });
    sink.event(rank, Event::Readings(&Readings { series, counts }));
    damage
}
