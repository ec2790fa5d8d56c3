//! The time in which some thread of a rank was in MPI, with no moment counted twice.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::{Event, InMpi, RankDefinitions, Sink};

#[derive(Default, Serialize, Deserialize)]
pub struct TimeInMpi {
    /// All before this is counted.
    counted_to_ns: u64,
}

impl TimeInMpi {
    /// Counts `time`, less `work_ns` spread over it. Times must come in order of their starts.
    #[inline(always)]
    pub fn add(&mut self, time: Range<u64>, work_ns: u64, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        let lifetime = &mut rank.outcome.lifetime;
        let new = time.start.max(self.counted_to_ns).max(lifetime.start_ns)..time.end;
        if new.is_empty() || lifetime.finalize_ns.is_some() {
            return;
        }
        let (mut ns, mut share) = (new.end - new.start, InMpi::WHOLE);
        if work_ns == 0 {
            self.counted_to_ns = new.end;
        } else {
            let part = 1.0 - work_ns as f64 / (time.end - time.start) as f64;
            [ns, share] = [ns, share].map(|whole| (whole as f64 * part).round() as u64);
        }
        lifetime.mpi_ns += ns;
        sink.event(rank, Event::InMpi(&InMpi { time: new, share }));
    }
}
