//! Estimates what recording a call costs on this machine.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use rankfold_rank_file::{Shape, Tick};

use super::lane::Lane;
use super::{Buffer, clock};

static SEALED_RECORDS: AtomicU64 = AtomicU64::new(0);
static SEALING_TICKS: AtomicU64 = AtomicU64::new(0);

pub fn count_seal(records: usize, started: Tick) {
    SEALED_RECORDS.fetch_add(records as u64, Ordering::Relaxed);
    SEALING_TICKS.fetch_add(clock::now().0.saturating_sub(started.0), Ordering::Relaxed);
}

/// Nanoseconds to time and store a record, by a trial, plus those that compressing and writing one has taken.
pub fn estimate() -> f64 {
    const CALLS: u64 = 32;
    let Ok(lane) = Lane::new(0, 0) else { return 0.0 };
    let mut buffer = Buffer::new(lane.image(), 0);
    let trial = |_| {
        let started = clock::now();
        for _ in 0..CALLS {
            let (shape, enter) = (black_box(Shape::new(0, 0)), clock::now());
            buffer.open(shape, enter);
            buffer.commit(shape, enter, clock::now());
        }
        clock::now().0.saturating_sub(started.0)
    };
    let scale = clock::scale();
    let ns_each = |ticks: u64, count: u64| scale.span_ns(ticks as i64) as f64 / count.max(1) as f64;
    let sealing = ns_each(SEALING_TICKS.load(Ordering::Relaxed), SEALED_RECORDS.load(Ordering::Relaxed));
    ns_each((0..8).map(trial).min().unwrap_or(0), CALLS) + sealing
}
