//! Programs that call MPI from several threads.

use std::os::unix::process::ExitStatusExt;

use rankfold_tests::{Job, Mpi, ProfileExt};

#[test]
fn threads_that_swap_handles_leave_nothing_unmatched() {
    for mpi in Mpi::all() {
        let profile = mpi.job("threads.c").args(["at_once"]).run_ledger().profile();
        assert!(profile.ranks.iter().all(|rank| rank.threads > 1));
    }
}

#[test]
fn threads_that_end_early_lose_nothing() {
    for mpi in Mpi::all() {
        mpi.job("threads.c").args(["short_lived"]).run_ledger();
    }
}

#[test]
fn mpi_may_live_wholly_off_the_main_thread() {
    for mpi in Mpi::all() {
        mpi.job("threads.c").args(["off_main"]).run_ledger();
    }
}

#[test]
fn a_thread_may_record_through_finalize_and_exit() {
    // MPIs abort a program that calls them after the end, unless they are told not to check.
    let job = Mpi::OpenMpi4.job("threads.c").env("OMPI_MCA_mpi_param_check", "0");
    let run = job.ranks(1).args(["through_exit"]).run();
    let before_finalize: u64 = run.stdout.trim().parse().unwrap();
    let profile = run.profile();
    profile.assert_whole();
    assert!(profile.calls("MPI_Pcontrol") >= before_finalize);
    assert_eq!(run.merged().call_counts(), profile.call_counts());
}

#[test]
fn a_first_call_from_inside_malloc_does_not_deadlock() {
    for mpi in Mpi::all() {
        mpi.job("malloc_hook.c").ranks(1).run_ledger();
    }
}

fn alone(scenario: &str) -> Job {
    Mpi::any().job("threads.c").args([scenario]).alone()
}

#[test]
fn a_busy_thread_takes_at_most_128_kib() {
    let [bare, traced] =
        [alone("crowd").untraced().finish().succeeded().stdout, alone("crowd").run_ledger().stdout]
            .map(|kib| kib.trim().parse::<u64>().unwrap());
    assert!(traced <= bare + 128, "{traced} KiB, and {bare} untraced");
}

#[test]
fn threads_that_take_over_a_buffer_lose_nothing() {
    assert_eq!(alone("churn").run_ledger().profile().ranks[0].threads, 256);
    let killed = alone("churn_and_die");
    assert_eq!(killed.finish().status.signal(), Some(9));
    assert_eq!(killed.recording().merged().calls("MPI_Send"), 1500);
}

#[test]
fn the_smallest_stack_is_enough() {
    alone("small_stack").run_ledger();
    alone("small_stack")
        .options(["--sample", "--sample-rate", "1000", "--counters", "task-clock"])
        .run_ledger();
}
