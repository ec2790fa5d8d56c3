//! Estimates what recording a call costs on this machine.

use std::hint::black_box;

use rankfold_rank_file::Shape;

use super::buffer::Buffer;
use super::clock;
use super::memory::BufferMemory;
use super::output::Output;

/// Nanoseconds to time and store a record, by a trial, plus those that compressing and writing one has taken.
pub fn estimate() -> f64 {
    const CALLS: u64 = 32;
    let Ok(memory) = BufferMemory::new(0, 0, rankfold_rank_file::CHUNK_RECORDS) else { return 0.0 };
    let mut buffer = Buffer::new(memory.view(), 0);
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
    let sealing = Output::with(|output| ns_each(output.sealing_ticks, output.sealed_records));
    ns_each((0..8).map(trial).min().unwrap_or(0), CALLS) + sealing
}
