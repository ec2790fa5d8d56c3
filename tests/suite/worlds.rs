//! Jobs that are not one wholly traced `MPI_COMM_WORLD`.

use std::fs;

use rankfold_profile::RankState::{Finished, Missing};
use rankfold_tests::{Family, Job, Launch, Ledger, Mpi, ProfileExt, Run, binary};

#[test]
fn a_partly_traced_job_keeps_its_answers() {
    for mpi in Mpi::all() {
        for states in [[Finished, Finished, Missing], [Missing, Finished, Finished]] {
            let job = mpi.job("worlds.c").args(["broadcasts"]);
            let mut launcher = job.launcher();
            for (rank, state) in states.iter().enumerate() {
                let part = if *state == Missing { job.clone().untraced() } else { job.clone() };
                launcher.args((rank > 0).then_some(":")).args(["-n", "1"]).args(part.words());
            }
            launcher.finish().succeeded().assert_says(&["rankfold-merge"]);
            let profile = job.recording().merged();
            assert_eq!((profile.states(), profile.job.complete), (states.to_vec(), false));
            assert_eq!(profile.calls("MPI_Bcast"), 6);
        }
    }
}

/// Open MPI reaches other worlds only through TCP.
fn with_loopback(job: Job) -> Job {
    job.env("OMPI_MCA_btl", "self,vader,tcp").env("OMPI_MCA_btl_tcp_if_include", "lo")
}

#[test]
fn spawned_worlds_do_not_overwrite_each_other() {
    // Debian's MPICH and Intel MPI on shared memory cannot spawn.
    for mpi in Mpi::all().into_iter().filter(|mpi| ![Mpi::Mpich4, Mpi::Intel].contains(mpi)) {
        let job = with_loopback(mpi.job("worlds.c")).ranks(1).args(["spawn"]);
        assert_eq!(job.run_ledger().profile().messages.other_worlds, 2);

        // The launcher starts the children, so they need a prefix of their own.
        let job = with_loopback(mpi.job("worlds.c")).ranks(1).args(["spawn"]);
        let run = job.args([binary("rankfold-run")]).run_ledger();
        let worlds = fs::read_dir(run.path.join("worlds")).unwrap();
        let mut barriers: Vec<_> =
            worlds.map(|world| Run::at(world.unwrap().path()).merged().calls("MPI_Barrier")).collect();
        barriers.sort_unstable();
        assert_eq!(barriers, [1, 2]);
    }
}

#[test]
fn ranks_that_meet_through_a_port_are_paired() {
    for mpi in Mpi::all().into_iter().filter(|mpi| mpi.family() == Family::OpenMpi) {
        with_loopback(mpi.job("worlds.c")).args(["port"]).run_ledger();
    }
}

#[test]
fn a_session_needs_no_init() {
    for mpi in Mpi::all().into_iter().filter(|mpi| mpi.has_mpi_4()) {
        let job = mpi.job("worlds.c").args(["session"]);
        job.finish().succeeded().assert_says(&["rankfold-merge"]);
        let profile = job.recording().merged();
        Ledger::of(&job).check(&profile);
        profile.assert_whole();
    }
}
