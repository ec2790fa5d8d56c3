//! Each planted loss is the first finding, with its ranks and its exact size.

use rankfold_profile::RankResources;
use rankfold_tests::Run;

use super::outputs::edited;
use super::script::Step::*;
use super::script::{LATENCY_NS, STEPS, chain, phases, pipeline, play, slow_rank};
use super::{MS, Row, assert_reads, table};

/// The network's latency moves a scripted time by a few microseconds in each step.
#[track_caller]
fn only_finding(run: &Run, kind: &str, ranks: &str, at_stake_ns: u64) -> Row {
    let screen = run.report([]).succeeded().stdout;
    let [finding] = <[Row; 1]>::try_from(table(run, "findings")).unwrap_or_else(|_| panic!("{screen}"));
    assert_eq!((finding.text("kind"), finding.text("ranks")), (kind, ranks), "{screen}");
    assert!(finding.ns("at_stake_ns").abs_diff(at_stake_ns) <= 4 * LATENCY_NS * STEPS as u64, "{screen}");
    finding
}

#[test]
fn a_balanced_run_is_healthy() {
    let run = slow_rank(20);
    assert!(table(&run, "findings").is_empty());
    assert_reads(&run.report([]).succeeded().stdout, &["This run is healthy"]);
}

#[test]
fn one_slow_rank() {
    let finding = only_finding(&slow_rank(60), "imbalance", "2", 300 * MS);
    assert_eq!(finding.ns("at_stake_ns"), 300 * MS);
    let phrases =
        ["50% of the run is ranks waiting", "for rank 2, which computes 3.0 times longer", "up to 300 ms"];
    assert_reads(finding.text("finding"), &phrases);
}

#[test]
fn a_late_sender() {
    let finding = only_finding(&chain(2), "imbalance", "0", 200 * MS);
    assert_reads(finding.text("evidence"), &["MPI_Recv", "holds rank 1 for 400 ms (late sender)"]);
}

#[test]
fn a_late_receiver() {
    let run =
        play(2, |rank| if rank == 0 { [Work(20), Ssend(1)] } else { [Work(60), Recv(0)] }.repeat(STEPS));
    let finding = only_finding(&run, "imbalance", "1", 200 * MS);
    assert_reads(finding.text("evidence"), &["MPI_Ssend", "holds rank 0 for 400 ms (late receiver)"]);
    assert_reads(finding.text("next_step"), &["MPI_Irecv"]);
}

#[test]
fn a_chain_of_waits_is_blamed_on_its_first_rank() {
    let finding = only_finding(&chain(3), "imbalance", "0", 800 * MS / 3);
    assert_reads(finding.text("evidence"), &["rank 2 waits for rank 1, which waits for rank 0"]);
    only_finding(&chain(40), "imbalance", "0", 390 * MS);
}

#[test]
fn a_serial_pipeline() {
    let finding = only_finding(&pipeline(), "serialisation", "0-2", 600 * MS);
    assert_reads(finding.text("evidence"), &["holds ranks 1-3 for 1.20 s in all (late sender)"]);
}

#[test]
fn phases_that_cancel_in_the_totals_are_each_found() {
    let findings = table(&phases(), "findings");
    let mut found: Vec<_> = findings.iter().map(|row| (row.text("kind"), row.text("ranks"))).collect();
    found.sort_unstable();
    assert_eq!(found, [("phase_imbalance", "0"), ("phase_imbalance", "1")]);
    assert_eq!(findings[0].ns("at_stake_ns"), 150 * MS);
}

#[test]
fn lateness_that_moves_between_ranks_blames_none() {
    let step = |rank: u32, step: u32| [Work(if step % 4 == rank { 60 } else { 20 }), Allreduce];
    let run =
        play(4, |rank| [Allreduce].into_iter().chain((0..8).flat_map(|number| step(rank, number))).collect());
    only_finding(&run, "moving_imbalance", "", 240 * MS);
}

#[test]
fn ranks_that_finish_early_are_an_imbalance_too() {
    let run = play(4, |rank| vec![Work(if rank == 3 { 500 } else { 100 })]);
    assert_reads(only_finding(&run, "imbalance", "3", 300 * MS).text("finding"), &["at the end of the job"]);
}

#[test]
fn a_flood_of_tiny_messages() {
    let run = play(2, |rank| vec![if rank == 0 { Send(1) } else { Recv(0) }; 20_000]);
    let finding = only_finding(&run, "tiny_messages", "0", 20_000 * LATENCY_NS);
    assert_reads(finding.text("finding"), &["20,000 tiny messages, 8 B on average"]);
}

#[test]
fn a_run_of_microseconds_is_not_judged() {
    assert_reads(&play(2, |_| vec![Barrier]).report([]).succeeded().stdout, &["too short to judge"]);
}

#[test]
fn the_short_waits_of_a_ping_pong_are_its_latency() {
    let run = play(2, |rank| if rank == 0 { [Send(1), Recv(1)] } else { [Recv(0), Send(0)] }.repeat(10_000));
    only_finding(&run, "tiny_messages", "0-1", 20_000 * LATENCY_NS);
}

#[test]
fn shared_cores_take_the_waits_that_they_cause() {
    // Two ranks on one CPU: each waits while the other has its turn.
    let run = play(2, |rank| {
        if rank == 0 { [Work(10), Send(1), Recv(1)] } else { [Recv(0), Work(10), Send(0)] }.repeat(STEPS)
    });
    let crowded = edited(&run, |profile| {
        let resources = |rank| RankResources {
            rank,
            cpus: "0".parse().unwrap(),
            busy_threads: 1,
            elapsed_ns: 200 * MS,
            cpu_ns: Some(100 * MS),
            queued_ns: Some(100 * MS),
            ..RankResources::default()
        };
        profile.resources = vec![resources(0), resources(1)];
    });
    let first = &table(&crowded, "findings")[0];
    assert_eq!((first.text("kind"), first.ns("at_stake_ns")), ("shared_cores", 100 * MS));
}
