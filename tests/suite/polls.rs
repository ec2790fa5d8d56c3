//! A loop of fruitless polls costs next to no disk, whatever it tests, and each call is still counted.

use std::fs;

use rankfold_rank_file::{Decompressor, Event, Op, RankFile};
use rankfold_tests::{Mpi, Run};

fn polls(mpi: Mpi, kind: &str, seconds: &str) -> Run {
    mpi.job("polls.c").alone().args([kind, seconds]).run_ledger()
}

#[test]
fn no_loop_takes_over_two_kilobytes_a_second() {
    /// The first runs of a loop, and its first finds, have records of their own.
    const BYTES_TO_BEGIN: u64 = 600;
    let bytes = |run: &Run| fs::metadata(run.rank_file(0)).unwrap().len();
    for mpi in Mpi::all() {
        let without_loop = bytes(&polls(mpi, "two_sites", "0"));
        for kind in ["two_sites", "yields", "naps", "sleeps", "every_call", "changing_tags", "old_news"] {
            let run = polls(mpi, kind, "0.5");
            let added = bytes(&run).saturating_sub(without_loop);
            assert!(added <= BYTES_TO_BEGIN + 1000, "{kind} took {added} bytes under {mpi:?}");

            let profile = run.profile();
            let from = |caller| {
                let sites = profile.call_sites.iter().filter(|site| site.location.caller == caller);
                sites.map(|site| site.calls).sum::<u64>()
            };
            assert!(kind == "changing_tags" || from("first_site") > 0, "{kind}");
            assert_eq!(from("second_site"), 3 * from("first_site"), "{kind}");
        }
    }
}

#[test]
fn sleep_between_polls_is_told_from_work() {
    let run = polls(Mpi::any(), "sleeps", "0.5");
    let paths = &rankfold_rank_file::Run::discover(&[&run.path]).unwrap().files[0];
    let (mut file, mut decompressor) = (RankFile::open(paths).unwrap(), Decompressor::default());
    let (mut tests, mut off_cpu_ns) = (0, 0);
    while let Some(Event::Call(call)) = file.threads[0].next_event(&mut decompressor) {
        if call.shapes[0].op() == Op::Polls && call.shapes[0].function().unwrap().name() == "MPI_Test" {
            tests += call.calls;
            off_cpu_ns += call.between_polls().off_cpu_ns;
        }
    }
    // A round is four tests and a sleep of 5 ms. The first sleep and the last are not measured.
    assert!(off_cpu_ns >= (tests / 4).saturating_sub(2) * 4_000_000, "{off_cpu_ns} ns for {tests} tests");
}
