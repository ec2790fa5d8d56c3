//! What large jobs need of `rankfold-merge`: few files and little memory, node-local directories, limits,
//! and a safe interruption. `scripts/bench-scale` has the real sizes.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use rankfold_profile::{NoteKind, RankState};
use rankfold_rank_file::{FileHeader, MAX_RANKS, RankWriter, RunId};
use rankfold_synth::{Job, Pattern};
use rankfold_tests::{Finished, Launch, Mpi, ProfileExt, Run, Scratch, binary, tool};

fn merge_into(output: &Path, runs: &[impl AsRef<OsStr>]) -> Finished {
    tool("rankfold-merge").args(runs).arg("-o").arg(output).finish()
}

/// Folds `job` with 64 open files at most, checks its answers, and returns the peak memory in KiB.
fn peak_kib(job: &Job, run: &Path) -> u64 {
    let answers = job.write(run).unwrap();
    let mut merge = Command::new("prlimit");
    merge.args(["--nofile=64", "time", "--format=%M"]).arg(binary("rankfold-merge")).arg(run);
    let finished = merge.args(["--jobs", "2", "--max-slices", "20000"]).finish().succeeded();
    answers.assert_in(&Run::at(run).profile(), 0);
    finished.stderr.lines().last().unwrap().parse().unwrap()
}

#[test]
fn ten_times_the_calls_take_no_more_memory() {
    for pattern in Pattern::ALL {
        let job = Job { ranks_per_host: 4, ..Job::new(pattern, 16, 0) };
        let [short, long] =
            [300_000, 3_000_000].map(|calls| peak_kib(&job.clone().with_calls(calls), &Scratch::new()));
        assert!(long < short + 16 * 1024, "{pattern:?}: {short} KiB, then {long} KiB");
    }
}

#[test]
fn thousands_of_ranks_fold_with_few_open_files() {
    let scratch = Scratch::new();
    assert!(peak_kib(&Job::new(Pattern::MasterWorkers, 3000, 3), &scratch) < 256 * 1024);
}

#[test]
fn a_cut_list_of_pairs_says_so_and_keeps_its_totals() {
    let scratch = Scratch::new();
    peak_kib(&Job::new(Pattern::AllToAll, 600, 599), &scratch);
    let profile = Run::at(&*scratch).profile();
    let listed: u64 = profile.messages.pairs.iter().map(|pair| pair.count).sum();
    assert_eq!(listed + profile.messages.pairs_cut.count, 600 * 599);
    assert!(profile.messages.pairs_cut.count > 0 && profile.has_note(NoteKind::Cut));
    assert!(fs::metadata(scratch.join("profile.json")).unwrap().len() < 20_000_000);
}

#[test]
fn the_fold_inside_a_job_adds_little_memory() {
    let run = Mpi::SYSTEM.job("finalize_cost.c").args(["1000000"]).run();
    run.profile().assert_whole();
    let added_kib: Vec<u64> =
        run.stdout.lines().map(|line| line.split(' ').nth(1).unwrap().parse().unwrap()).collect();
    assert!(added_kib.len() == 2 && added_kib.iter().all(|&kib| kib <= 16 * 1024), "{added_kib:?}");
}

fn on_three_disks(seed: u64) -> Job {
    Job { ranks_per_host: 2, node_local: true, seed, ..Job::new(Pattern::Halo, 6, 20) }
}

#[test]
fn node_local_directories_merge_in_any_order() {
    let (scratch, job) = (Scratch::new(), on_three_disks(1));
    let (answers, output) = (job.write(&scratch).unwrap(), Run::at(scratch.join("new/all")));
    let [first, second, third] = &job.directories(&scratch)[..] else { panic!() };
    merge_into(&output.path, &[third, &first.join("ranks/"), second, third]).succeeded();
    answers.assert_in(&output.profile(), 0);
    output.report([]).succeeded().assert_says(&["MPI_Allreduce"]);

    merge_into(&output.path, &[first, third]).succeeded();
    let profile = output.profile();
    assert_eq!(
        profile.states()[1..5],
        [RankState::Finished, RankState::Missing, RankState::Missing, RankState::Finished]
    );
    assert!(!profile.job.complete && profile.has_note(NoteKind::Missing));
}

#[test]
fn directories_of_different_runs_are_refused() {
    let scratch = Scratch::new();
    for (name, seed) in [("monday", 1), ("tuesday", 2)] {
        on_three_disks(seed).write(&scratch.join(name)).unwrap();
    }
    let mixed = ["monday/node0000", "monday/node0001", "tuesday/node0002"].map(|name| scratch.join(name));
    merge_into(&scratch.join("all"), &mixed).exited(2).assert_says(&["monday", "tuesday", "different runs"]);
    assert!(!scratch.join("all/profile.json").exists());
}

#[test]
fn an_interrupted_merge_leaves_the_earlier_outputs() {
    let scratch = Scratch::new();
    let run = Run::at(&*scratch);
    Job::new(Pattern::Halo, 8, 0).with_calls(100_000).write(&scratch).unwrap();
    run.merge(["--max-slices", "1000"]).succeeded();
    let outputs = || ["profile.json", "trace.pftrace"].map(|name| fs::read(scratch.join(name)).unwrap());
    let before = outputs();
    // The kernel ends a process that writes past this limit, so each merge dies in the middle of its trace.
    for limit in ["--fsize=0", "--fsize=100000"] {
        let mut merge = Command::new("prlimit");
        merge.args([limit, "--core=0"]).arg(binary("rankfold-merge")).arg(&run.path);
        assert_eq!(merge.finish().status.signal(), Some(libc::SIGXFSZ));
        assert!(outputs() == before);
    }
    Command::new("sh")
        .args(["-c", "touch -cd yesterday .*.partial"])
        .current_dir(&run.path)
        .finish()
        .succeeded();
    run.merge(["--max-slices", "1000"]).succeeded();
    assert_eq!(fs::read_dir(&*scratch).unwrap().count(), 3, "old drafts are swept away");
}

#[test]
fn a_job_of_too_many_ranks_is_refused() {
    let scratch = Scratch::new();
    RankWriter::create(&scratch, FileHeader::new(RunId(1), 0, MAX_RANKS + 1)).unwrap().finish().unwrap();
    Run::at(&*scratch).merge([]).exited(2).assert_says(&["the limit is", &MAX_RANKS.to_string()]);
}
