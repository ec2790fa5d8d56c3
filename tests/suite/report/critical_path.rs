//! The critical path, root causes and replay of runs whose answers are known.

use rankfold_rank_file::{
    CommId, Communicator, Definition, FileHeader, MemberRun, Members, Op, Process, RankWriter, RunId,
};
use rankfold_synth::{Job, Pattern};
use rankfold_tests::{Launch, Run, Scratch, tool};

use super::script::Step::*;
use super::script::{LATENCY_NS, chain, phases, pipeline, play, play_threads, shape, slow_rank};
use super::{MS, assert_reads, table};

/// Whole milliseconds by rank, of a column of the table by rank.
fn by_rank(run: &Run, column: &str) -> Vec<u64> {
    table(run, "blame").iter().map(|row| (row.ns(column) + MS / 2) / MS).collect()
}

/// Serialisation and transfer efficiency, in percent.
fn replayed(run: &Run) -> [u64; 2] {
    let rows = super::rows(&run.report(["--critical-path", "--csv", "efficiency"]).succeeded().stdout);
    let find = |name| rows.iter().find(|row| row.text("measure") == name).unwrap().number("value");
    ["serialisation", "transfer"].map(|name| (100.0 * find(name)).round() as u64)
}

#[test]
fn the_path_keeps_to_the_slow_rank() {
    let run = slow_rank(60);
    assert_eq!(by_rank(&run, "on_path_ns"), [0, 0, 600, 0]);
    assert_eq!(by_rank(&run, "root_cause_ns"), [0, 0, 1200, 0]);
    assert_eq!(replayed(&run), [100, 100]);
    assert_reads(&run.report(["--critical-path"]).succeeded().stdout, &["of the waiting starts on rank 2"]);
}

#[test]
fn blame_passes_down_a_chain() {
    let run = chain(4);
    assert_eq!(by_rank(&run, "direct_cause_ns"), [400, 400, 400, 0]);
    assert_eq!(by_rank(&run, "root_cause_ns"), [1200, 0, 0, 0]);
}

#[test]
fn blame_finds_a_delay_that_ended_before_the_wait_began() {
    // While rank 2 waits, rank 1 is computing; but it computes no longer than rank 2 did.
    let run = play(3, |rank| match rank {
        0 => vec![Work(30), Send(1)],
        1 => vec![Recv(0), Work(100), Send(2)],
        _ => vec![Work(100), Recv(1)],
    });
    assert_eq!(by_rank(&run, "root_cause_ns"), [60, 0, 0]);
    assert_eq!(by_rank(&run, "on_path_ns"), [30, 100, 0]);
}

#[test]
fn each_phase_blames_its_own_rank() {
    let run = phases();
    assert_eq!(by_rank(&run, "root_cause_ns"), [300, 300]);
    assert_eq!(by_rank(&run, "on_path_ns"), [500, 400]);
}

#[test]
fn blame_stays_sharp_after_many_calls() {
    // Hundreds of sends lie between each delay and the wait that it causes.
    let run = play(3, |rank| {
        let burst = |ms| [vec![Work(ms)], vec![Send(2); 300]].concat();
        match rank {
            0 => [burst(50), vec![Barrier], burst(10), vec![Allreduce]].concat(),
            1 => [burst(20), vec![Barrier], burst(40), vec![Allreduce]].concat(),
            _ => vec![Work(50), Barrier, Work(40), Allreduce],
        }
        .repeat(5)
    });
    assert_eq!(by_rank(&run, "root_cause_ns"), [152, 152, 0]);
}

#[test]
fn a_pipeline_is_serial_and_its_path_crosses_every_rank() {
    let run = pipeline();
    assert_eq!(by_rank(&run, "on_path_ns"), [200; 4]);
    assert_eq!(replayed(&run), [25, 100]);
}

#[test]
fn the_replay_takes_out_the_network() {
    let pairs = (10 * MS / LATENCY_NS / 4) as usize;
    let run = play(2, |rank| match rank {
        0 => [vec![Work(10)], [Send(1), Recv(1)].repeat(2 * pairs)].concat(),
        _ => [[Recv(0), Send(0)].repeat(2 * pairs), vec![Work(10)]].concat(),
    });
    assert_eq!(replayed(&run), [50, 67]);
}

#[test]
fn on_an_inter_communicator_a_member_waits_only_for_the_other_side() {
    // Rank 1 is the last to enter, so rank 2 must wait for it. Rank 0, on its own side, need not.
    let run = Run::empty();
    let sides = [MemberRun(0, 1, 2), MemberRun(2, 1, 1)].map(|run| Members(vec![run]));
    for (rank, [enter, leave, end]) in (0..).zip([[10, 11, 111], [90, 91, 92], [10, 91, 92]]) {
        let mut writer = RankWriter::create(&run.path, FileHeader::new(RunId(1), rank, 3)).unwrap();
        let (members, remote) =
            (sides[rank as usize / 2].clone(), Some(sides[1 - rank as usize / 2].clone()));
        let both = Communicator { id: CommId(2), identity: 2, members, remote };
        writer.define(&Definition::Process(Process::default())).unwrap();
        writer.define(&Definition::Communicator(both)).unwrap();
        writer.call(0, &[shape("MPI_Init", Op::Init)], MS / 2, MS).unwrap();
        let mut allreduce = shape("MPI_Allreduce", Op::AllToAll);
        allreduce.comm = CommId(2);
        writer.call(0, &[allreduce], (1 + enter) * MS, (1 + leave) * MS).unwrap();
        writer.call(0, &[shape("MPI_Finalize", Op::Finalize)], (1 + end) * MS, 120 * MS).unwrap();
        writer.finish().unwrap();
    }
    // Rank 0 computes for 10 ms and then 100, of the run's 111. Waiting for rank 1 would make that 190.
    assert_eq!(replayed(&run), [100, 99]);
}

#[test]
fn the_path_runs_through_the_thread_that_communicates() {
    let run = play_threads(2, |rank| match rank {
        0 => vec![vec![], vec![Work(80), Send(1)]],
        _ => vec![vec![], vec![Work(10), Recv(0), Work(20), Send(0)]],
    });
    assert_eq!(by_rank(&run, "on_path_ns"), [80, 20]);
    assert_eq!(by_rank(&run, "root_cause_ns"), [70, 0]);
}

#[test]
fn the_path_is_as_long_as_the_run_and_blame_equals_the_waiting() {
    for pattern in Pattern::ALL {
        let scratch = Scratch::new();
        Job { ranks_per_host: 3, ..Job::new(pattern, 7, 300) }.write(&scratch).unwrap();
        let run = Run::at(&*scratch);
        let sum = |name, column| table(&run, name).iter().map(|row| row.ns(column)).sum::<u64>();
        let (path_ns, blamed_ns) = (sum("path", "time_ns"), sum("causes", "waiting_caused_ns"));
        let profile = run.merged();
        assert_eq!(path_ns, profile.job.measured_ns, "{pattern:?}");
        assert_eq!(blamed_ns, profile.waits.iter().map(|wait| wait.total_ns).sum::<u64>(), "{pattern:?}");
    }
}

#[test]
fn a_lone_profile_is_not_enough() {
    let run = slow_rank(60);
    run.merge([]).succeeded();
    let lone = run.scratch.join("profile.json");
    std::fs::copy(run.path.join("profile.json"), &lone).unwrap();
    tool("rankfold-report").arg(lone).arg("--critical-path").finish().exited(2).assert_says(&["rank files"]);
}
