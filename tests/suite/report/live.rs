//! Real jobs with planted losses. The machine may be busy, so only the diagnosis is held tightly.

use rankfold_tests::{Mpi, source};

use super::{Row, table};

fn findings(mpi: Mpi, scenario: &str, ranks: u32) -> Vec<Row> {
    let run = mpi.job("faults.c").ranks(ranks).args([scenario]).run();
    println!("{}", run.report(["--critical-path"]).succeeded().stdout);
    // Where ranks outnumber cores, that is a finding too.
    table(&run, "findings").into_iter().filter(|row| row.text("kind") != "shared_cores").collect()
}

#[track_caller]
fn assert_first(mpi: Mpi, scenario: &str, size: u32, (kind, ranks): (&str, &str), share: f64) {
    let text = std::fs::read_to_string(source("faults.c")).unwrap();
    let line = 1 + text.lines().position(|line| line.ends_with(&format!("/* {scenario} */"))).unwrap();
    let first = &findings(mpi, scenario, size)[0];
    assert_eq!(
        [first.text("kind"), first.text("ranks"), first.text("line")],
        [kind, ranks, &line.to_string()]
    );
    assert!(first.text("file").ends_with("faults.c"));
    assert!((share / 2.0..share * 1.5).contains(&first.number("share")));
}

#[test]
fn late_senders_and_receivers() {
    for mpi in Mpi::all() {
        assert_first(mpi, "late_sender", 2, ("imbalance", "0"), 1.0 / 3.0);
        assert_first(mpi, "late_receiver", 2, ("imbalance", "1"), 1.0 / 3.0);
    }
}

#[test]
fn a_polling_loop_on_a_non_blocking_collective() {
    assert_first(Mpi::any(), "polling", 2, ("imbalance", "0"), 1.0 / 3.0);
}

#[test]
fn one_slow_rank() {
    assert_first(Mpi::any(), "slow_rank", 4, ("imbalance", "2"), 0.5);
}

#[test]
fn a_chain_of_waits() {
    assert_first(Mpi::any(), "chain", 3, ("imbalance", "0"), 4.0 / 9.0);
}

#[test]
fn a_serial_pipeline() {
    assert_first(Mpi::any(), "pipeline", 3, ("serialisation", "0-1"), 2.0 / 3.0);
}

#[test]
fn a_flood_of_tiny_messages() {
    // On a busy machine, a rank that loses its core is a larger and equally true finding.
    let findings = findings(Mpi::any(), "flood", 2);
    let flood = findings.iter().find(|row| row.text("kind") == "tiny_messages").unwrap();
    assert_eq!([flood.text("ranks"), flood.text("caller")], ["0", "flood"]);
}

#[test]
fn a_balanced_program_blames_no_rank() {
    assert!(findings(Mpi::any(), "balanced", 2).iter().all(|row| row.number("share") < 0.25));
}
