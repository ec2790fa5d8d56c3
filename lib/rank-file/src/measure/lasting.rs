//! The measurements that the tail of a bounded file keeps.

use serde::{Deserialize, Serialize};

use super::batch::read_payload;
use super::kinds::Measurement;
use crate::chunk::ChunkHeader;

/// Readings and counts are totals, so the last of each is enough. Samples are kept only if they were taken
/// before the tail began, and had not yet left the ring.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Lasting {
    /// Each as its words.
    measurements: Vec<Vec<u64>>,
    pub(super) ring_position: u64,
}

impl Lasting {
    /// `None` if the chunk is damaged.
    pub fn take_in(&mut self, header: &ChunkHeader, payload: &[u8], from_ns: u64) -> Option<()> {
        self.ring_position = self.ring_position.max(header.calls);
        read_payload(payload, &mut |measurement| {
            let (front, rest) = measurement.words();
            match measurement {
                Measurement::Sample(sample) if sample.at_ns >= from_ns => return,
                Measurement::Sample(_) => {}
                // The first word holds the kind and the scope.
                Measurement::Reading { .. } | Measurement::Counts(_) => {
                    self.measurements.retain(|old| old.first() != front.first());
                }
            }
            self.measurements.push([&front, rest].concat());
        })
    }

    pub(super) fn read(&self, visit: &mut impl FnMut(Measurement<'_>)) {
        self.measurements.iter().filter_map(|words| Measurement::from_words(words)).for_each(visit);
    }
}
