//! Real programs, as Debian ships them, and our own example.

use std::fs;

use rankfold_tests::{Job, Mpi, ProfileExt, Run, built, check_schema, check_trace};

/// Checks what must hold for any run that ended well.
#[track_caller]
fn check_outputs(run: &Run) {
    let profile = run.profile();
    profile.assert_whole();
    assert!(profile.messages.matched > 1000);
    check_schema(&run.path.join("profile.json"));
    assert_eq!(run.copy_of_ranks().merged(), profile, "rankfold-merge, and the job's own fold");
    run.report([]).succeeded().assert_says(&[&profile.functions[0].name]);
}

#[test]
fn lammps_melts_as_untraced() {
    let job = Job::new(Mpi::SYSTEM, "lmp").ranks(4).env("OMP_NUM_THREADS", "1");
    let job = job.args(["-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none"]);
    let thermodynamics = |run: &Run| {
        let table = run.stdout.lines().skip_while(|line| !line.trim_start().starts_with("Step"));
        table.take_while(|line| !line.starts_with("Loop")).map(str::to_owned).collect::<Vec<_>>()
    };
    let run = job.run();
    assert_eq!(thermodynamics(&run).len(), 7);
    assert_eq!(thermodynamics(&run), thermodynamics(&job.untraced().run()));
    check_outputs(&run);
    check_trace(&run.trace(), &run.profile());
}

#[test]
fn hpcc_passes_its_own_checks() {
    let job = Job::new(Mpi::SYSTEM, "hpcc").ranks(4).env("OPENBLAS_NUM_THREADS", "1");
    let input = fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt").unwrap();
    fs::write(job.directory().join("hpccinf.txt"), input.replace("1000         Ns", "300 Ns")).unwrap();
    let results = |job: &Job| {
        let (run, output) = (job.run(), job.directory().join("hpccoutf.txt"));
        let text = fs::read_to_string(&output).unwrap();
        fs::remove_file(output).unwrap();
        let exact = ["Success=", "HPL_RnormI=", "HPL_Xnorm1=", "PTRANS_residual=", "MPIRandomAccess_Errors="];
        let lines = text.lines().filter(|line| exact.iter().any(|name| line.starts_with(name)));
        (run, lines.map(str::to_owned).collect::<Vec<_>>())
    };
    let (run, traced) = results(&job);
    assert_eq!((traced.len(), traced[0].as_str()), (5, "Success=1"));
    check_outputs(&run);
    assert_eq!(traced, results(&job.untraced()).1);
}

#[test]
fn the_example_has_one_slow_rank_and_the_same_answer_when_balanced() {
    let job = Job::new(Mpi::SYSTEM, built("stencil", "stencil")).ranks(4);
    let run = job.run();
    check_outputs(&run);
    let profile = run.profile();
    assert_eq!(profile.calls("MPI_Sendrecv"), 4 * 2 * 300);
    assert_eq!(profile.ranks.iter().max_by_key(|rank| rank.useful_ns).unwrap().rank, 0);
    assert_eq!(job.untraced().args(["--balanced"]).run().stdout, run.stdout);
}
