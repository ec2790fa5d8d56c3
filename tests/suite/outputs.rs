//! No command makes a result worse than the one it replaces, or writes into another run's directory.

use std::fs;

use rankfold_tests::{Mpi, ProfileExt, Run};

fn outputs(run: &Run) -> [Vec<u8>; 2] {
    ["profile.json", "trace.pftrace"].map(|name| fs::read(run.path.join(name)).unwrap())
}

#[test]
fn a_merge_does_not_write_into_another_run() {
    let [one, other] = ["1", "2"].map(|rounds| Mpi::any().job("ring.c").args([rounds]).run());
    let before = outputs(&other);
    one.merge(["-o", other.path.to_str().unwrap()]).exited(2).assert_says(&["another run"]);
    assert!(outputs(&other) == before);
}

#[test]
fn outputs_outlast_the_loss_of_a_rank_file() {
    let run = Mpi::any().job("ring.c").run();
    let before = outputs(&run);
    fs::write(run.rank_file(1), "spoilt").unwrap();
    run.merge([]).exited(1).assert_says(&["1.rkf", "stays"]);
    fs::remove_file(run.rank_file(1)).unwrap();
    run.merge([]).succeeded().assert_says(&["stays"]);
    run.report([]).succeeded();
    assert!(outputs(&run) == before);

    run.merge(["--ranks", "0"]).succeeded();
    let [profile, trace] = outputs(&run);
    assert!(profile == before[0] && trace != before[1]);
    let elsewhere = Run::at(run.path.with_file_name("elsewhere"));
    run.merge(["-o", elsewhere.path.to_str().unwrap()]).succeeded();
    assert_eq!(elsewhere.profile().calls("MPI_Send"), 10);
}
