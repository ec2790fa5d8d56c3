//! However a process starts, forks or ends, it is unharmed and its trace is whole.

use rankfold_profile::RankState;
use rankfold_tests::{Job, Ledger, Mpi, ProfileExt};

fn jobs(scenario: &str) -> impl Iterator<Item = Job> {
    Mpi::all().into_iter().map(move |mpi| mpi.job("lifecycle.c").args([scenario]))
}

#[track_caller]
fn check(scenario: &str) {
    for job in jobs(scenario) {
        let run = job.run_ledger();
        assert_eq!(run.stdout, "unharmed\n".repeat(2));
        assert_eq!(run.stderr.matches("rankfold-report").count(), 1, "{}", run.stderr);
    }
}

#[test]
fn finalize_from_atexit() {
    check("from_atexit");
}

#[test]
fn finalize_from_a_destructor() {
    check("from_destructor");
}

#[test]
fn callbacks_of_comm_self_behave_as_untraced_and_are_recorded() {
    check("self_callbacks");
}

#[test]
fn calls_before_init() {
    check("before_init");
}

#[test]
fn children_write_nothing_into_the_trace() {
    check("children");
}

#[test]
fn changing_directory() {
    check("changes_directory");
}

#[test]
fn our_descriptors_may_be_closed_and_their_numbers_taken() {
    check("closes_descriptors");
}

#[test]
fn errno_and_blocked_signals_are_kept() {
    check("keeps_state");
}

#[test]
fn a_program_that_never_finalizes_keeps_its_calls() {
    for job in jobs("never_finalized") {
        let job = job.alone();
        let finished = job.finish().succeeded();
        assert!(finished.our_lines().concat().contains("MPI_Finalize"), "{}", finished.stderr);
        let profile = job.recording().merged();
        Ledger::of(&job).check(&profile);
        assert_eq!(profile.states(), [RankState::Unfinished]);
    }
}
