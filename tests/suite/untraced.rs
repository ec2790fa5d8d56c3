//! Each MPI works here without Rankfold, so that a failure elsewhere is ours.

use rankfold_tests::Mpi;

#[test]
fn each_mpi_runs_a_job() {
    for mpi in Mpi::all() {
        assert_eq!(mpi.job("ring.c").untraced().run().stdout, "total 20\n");
        assert_eq!(mpi.job("ring.c").untraced().alone().run().stdout, "total 10\n");
    }
}
