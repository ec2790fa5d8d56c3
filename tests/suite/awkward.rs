//! Lawful but rare programs run as they do untraced.

use std::fs;

use rankfold_tests::{Job, Launch, Mpi, ProfileExt, Run, source};

fn job(mpi: Mpi, scenario: &str) -> Job {
    mpi.job("awkward.c").args([scenario])
}

#[track_caller]
fn unharmed(job: &Job) -> Run {
    let run = job.run();
    assert_eq!(run.stdout, "unharmed\n".repeat(2), "{}", run.stderr);
    run
}

#[test]
fn an_error_handler_may_finalize() {
    for mpi in Mpi::all() {
        assert_eq!(unharmed(&job(mpi, "handler_finalizes")).profile().call_counts()["MPI_Finalize"], 2);
    }
}

#[test]
fn communicators_made_in_a_callback_have_one_identity() {
    for mpi in Mpi::all() {
        assert_eq!(unharmed(&job(mpi, "callback_makes_communicators")).profile().pairs(), [(0, 1, 2, 8)]);
    }
}

#[test]
fn a_wait_that_ignores_statuses_keeps_its_error() {
    // Open MPI 5 loses this error untraced, and reports it once it is given our statuses.
    for mpi in Mpi::all().into_iter().filter(|&mpi| mpi != Mpi::OpenMpi5) {
        let job = || job(mpi, "persistent_receive_is_truncated");
        assert_eq!(job().run().stdout, job().untraced().finish().stdout);
    }
}

#[test]
fn a_job_that_is_short_of_memory_leaves_the_fold_for_later() {
    let run = unharmed(&job(Mpi::any(), "memory_is_short"));
    assert!(run.stderr.contains("too little memory"), "{}", run.stderr);
    assert_eq!(run.merged().messages.matched, 200_000);
}

#[test]
fn copying_the_buffer_takes_no_descriptor_number() {
    unharmed(&job(Mpi::any(), "reopens_a_descriptor").env("RANKFOLD_TEST_FAULT", "mmap"));
}

#[test]
fn sessions_may_outlast_finalize_or_the_main_thread() {
    for mpi in Mpi::all().into_iter().filter(|mpi| mpi.has_mpi_4()) {
        // The other libraries leave a thread of their own, which keeps even an untraced process alive.
        let thread_exit = (mpi == Mpi::Mpich5).then_some(("main_thread_exits", 2));
        for (scenario, sessions) in [("one_rank_has_a_session", 1)].into_iter().chain(thread_exit) {
            let profile = unharmed(&job(mpi, scenario)).merged();
            assert_eq!(profile.call_counts()["MPI_Session_finalize"], sessions);
        }
    }
}

#[test]
fn a_serial_stub_beside_a_real_mpi_keeps_its_own_calls() {
    let mpi = Mpi::any();
    let real = mpi.compile("serial_stub.c", &["-DREAL", "-shared", "-fPIC"]);
    for order in [[0, 1], [1, 0]] {
        let job = Job::new(mpi, "./loader").alone();
        for flags in [&["-o", "loader"][..], &["-o", "stub.so", "-DSTUB", "-shared", "-fPIC"]] {
            job.beside(["cc"]).arg(source("serial_stub.c")).args(flags).finish().succeeded();
        }
        let modules = [job.directory().join("stub.so"), real.clone()];
        let run = job.args(order.map(|at| &modules[at])).run();
        assert_eq!(run.stdout, "stub\n");
        assert_eq!(run.profile().call_counts(), [("MPI_Finalize", 1), ("MPI_Init", 1)].into());
    }
}

#[test]
fn the_users_own_directories_are_never_moved_aside() {
    for (name, is_traced) in [("worlds", true), ("ranks", false)] {
        let job = job(Mpi::any(), "").output(".");
        let input = job.directory().join(name).join("input");
        fs::create_dir(input.parent().unwrap()).unwrap();
        fs::write(&input, "").unwrap();
        let finished = job.finish().succeeded();
        assert!(input.exists());
        assert_eq!(job.directory().join("profile.json").exists(), is_traced, "{}", finished.stderr);
    }
}
