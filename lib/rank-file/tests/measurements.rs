//! Samples pass through the ring into chunks, and a kill at any point loses or doubles none.

use std::sync::atomic::{AtomicU64, Ordering};

use proptest::prelude::*;
use rankfold_rank_file::measure::{Batch, Count, Counts, MAX_FRAMES, Measurement, Ring, Sample, Source};
use rankfold_rank_file::{Definition, FileHeader, RankFile, RankWriter, Run, RunId};

fn header() -> FileHeader {
    FileHeader::new(RunId(7), 0, 1)
}

fn memory() -> Box<[AtomicU64; Ring::WORDS]> {
    let words: Box<[_]> = (0..Ring::WORDS).map(|_| AtomicU64::new(0)).collect();
    words.try_into().unwrap()
}

fn open(run: &std::path::Path) -> RankFile {
    RankFile::open(&Run::discover(&[run]).unwrap().files[0]).unwrap()
}

fn frames(number: u64) -> Vec<u64> {
    (0..=number * 37 % MAX_FRAMES as u64)
        .map(|at| (number + at).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]
    #[test]
    fn a_kill_keeps_each_sample_once(samples in 1..1500u64, is_last_released: bool) {
        let (run, memory) = (tempfile::tempdir().unwrap(), memory());
        let (ring, mut writer) = (Ring::new(&memory), RankWriter::create(run.path(), header()).unwrap());
        writer.define(&Definition::Source(Source::Sampling { period_ns: 1000 })).unwrap();
        for at_ns in 0..samples {
            ring.push(Sample { at_ns, thread: at_ns as u32 % 3, periods: 2, frames: &frames(at_ns) });
            let is_killed_here = at_ns + 1 == samples && !is_last_released;
            if ring.is_due() || is_killed_here {
                let batch = ring.peek();
                writer.measure(&batch).unwrap();
                if !is_killed_here {
                    ring.release(&batch);
                }
            }
        }
        writer.kill(samples, &[]).unwrap();
        let mut image: Vec<u8> = memory.iter().flat_map(|word| word.load(Ordering::Relaxed).to_le_bytes()).collect();
        image[..header().bytes().len()].copy_from_slice(header().bytes());
        std::fs::write(run.path().join("ranks/0.samples"), image).unwrap();

        let mut at_ns = 0;
        let damage = open(run.path()).measurements.read(|found| {
            let expected = Sample { at_ns, thread: at_ns as u32 % 3, periods: 2, frames: &frames(at_ns) };
            assert_eq!(found, Measurement::Sample(expected));
            at_ns += 1;
        });
        prop_assert_eq!((at_ns, damage, ring.dropped()), (samples, None, 0));
    }
}

#[test]
fn a_full_ring_counts_what_it_drops() {
    let memory = memory();
    let ring = Ring::new(&memory);
    (0..2000).for_each(|at_ns| ring.push(Sample { at_ns, thread: 0, periods: 1, frames: &[9; 125] }));
    assert_eq!(ring.dropped(), 2000 - 1024);
}

#[test]
fn a_damaged_chunk_is_named_and_the_rest_is_read() {
    let run = tempfile::tempdir().unwrap();
    let mut writer = RankWriter::create(run.path(), header()).unwrap();
    let events = [[Count { events: 10, enabled_ns: 4, running_ns: 1 }, Count::default()]];
    let counts = Measurement::Counts(Counts { scope: 3, events: &events });
    for measurement in [Measurement::Reading { at_ns: 5, values: &[1, u64::MAX] }, counts] {
        let mut batch = Batch::default();
        batch.push(&measurement);
        writer.measure(&batch).unwrap();
    }
    writer.finish().unwrap();
    let path = run.path().join("ranks/0.rkf");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[32 + 48 + 2] ^= 1;
    std::fs::write(path, bytes).unwrap();

    let mut read = 0;
    let damage = open(run.path()).measurements.read(|found| {
        assert_eq!(found, counts);
        read += 1;
    });
    assert!(damage.unwrap().contains("0.rkf is damaged"));
    assert_eq!((read, events[0][0].scaled()), (1, 40));
}
