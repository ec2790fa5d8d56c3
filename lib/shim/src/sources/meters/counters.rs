//! The totals of `--counters` as meters, so that they can be followed over time.

use rankfold_counters::Event;
use rankfold_rank_file::measure::{Batch, Counts, Measurement, Meter, Quantity};

use super::group::Group;
use crate::sources::counters::{self, Tallies};

struct Counters {
    events: &'static [Event],
    /// What the rank file has.
    written: Tallies,
}

/// `None` if nothing is counted.
pub fn open() -> Option<Box<dyn Group>> {
    Some(Box::new(Counters { events: counters::events()?, written: Tallies::new() }))
}

impl Group for Counters {
    fn meters(&self) -> Vec<Meter> {
        self.events.iter().map(|event| Meter { quantity: Quantity::Events, of: event.name.clone() }).collect()
    }

    fn read(&mut self, values: &mut Vec<u64>, batch: &mut Batch) {
        let mut tallies = counters::tallies();
        let whole = tallies.entry(Counts::WHOLE).or_default();
        values.extend(whole[..self.events.len()].iter().map(|[all, _]| all.scaled()));
        for (&scope, tally) in tallies.iter().filter(|(scope, tally)| self.written.get(scope) != Some(tally))
        {
            batch.push(&Measurement::Counts(Counts { scope, events: &tally[..self.events.len()] }));
        }
        self.written = tallies;
    }
}
