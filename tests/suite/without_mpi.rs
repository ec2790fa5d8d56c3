//! Programs that never start MPI are ranks too, and the wrappers and helpers around them are not.

use std::path::PathBuf;
use std::sync::LazyLock;

use rankfold_profile::{Profile, RankState};
use rankfold_tests::{Job, Mpi, ProfileExt, Run, names_in, python};

fn serial() -> PathBuf {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| Mpi::SYSTEM.compile("serial.c", &["-Wl,--as-needed"]));
    PROGRAM.clone()
}

fn alone(arguments: &[&str]) -> Job {
    Job::new(Mpi::any(), serial()).alone().args(arguments)
}

/// `$0` is the serial program, and `$1` an MPI program.
fn script(shell: &str, text: &str) -> Job {
    Job::new(Mpi::any(), shell).args(["-c", text]).args([serial(), Mpi::any().compile("ring.c", &[])])
}

/// Checks that the run has so many ranks of `serial.c`, each of which computed for at least `ms`.
#[track_caller]
fn check(run: &Run, ranks: usize, ms: u64) -> Profile {
    let profile = run.profile();
    assert_eq!((profile.states(), &*profile.job.program), (vec![RankState::Finished; ranks], "serial"));
    assert!(profile.job.complete && profile.job.calls == 0);
    for rank in &profile.ranks {
        assert!((ms * 1_000_000..=profile.job.measured_ns).contains(&rank.useful_ns), "{rank:?}");
    }
    assert_eq!(profile.regions.iter().map(|region| &*region.name).collect::<Vec<_>>(), ["work"]);
    assert_eq!(names_in(&run.path), ["profile.json", "ranks", "trace.pftrace"]);
    profile
}

#[test]
fn a_serial_program_is_one_rank_and_keeps_its_status() {
    let job = alone(&["50", "7"]);
    let finished = job.finish().exited(7);
    assert_eq!((&*finished.stdout, finished.our_lines().len()), ("done\n", 1), "{}", finished.stderr);
    // It got its file as it exited, when meters could no longer say anything of its run.
    assert_eq!(check(&job.recording(), 1, 50).resources, []);
    job.recording().report([]).succeeded().assert_says(&["No MPI call", "statically"]);
    assert_eq!(job.recording().query("select count(*) n from slice where name = 'work'")[0]["n"], 1);
}

#[test]
fn it_is_sampled_and_its_run_survives_a_kill() {
    let job = alone(&["300"]).options(["--sample"]);
    let profile = check(&job.run(), 1, 300);
    assert!(profile.samples.iter().any(|sampled| sampled.function.contains("compute")));

    let job = alone(&["50", "-1"]).options(["--sample"]);
    let mut running = job.start();
    running.wait_for("done", 1);
    running.kill();
    let profile = job.recording().merged();
    assert_eq!((profile.states(), profile.regions.len()), (vec![RankState::Unfinished], 1));
}

#[test]
fn an_mpi_launcher_gives_the_ranks() {
    for mpi in Mpi::all() {
        let job = Job::new(mpi, serial()).args(["20"]).ranks(3);
        check(&job.run(), 3, 20);
        let in_front = Job::new(mpi, mpi.tool("mpiexec")).alone().args(mpi.launcher_options());
        check(&in_front.args(["-n", "2"]).args([serial()]).args(["20"]).run(), 2, 20);
    }
}

/// What torchrun and srun set, but for the rank. Under both, torchrun counts.
const LAUNCHERS: [(&str, &[(&str, &str)]); 3] = [
    (
        "RANK",
        &[
            ("WORLD_SIZE", "3"),
            ("MASTER_PORT", "29500"),
            ("SLURM_PROCID", "0"),
            ("SLURM_STEP_NUM_TASKS", "1"),
        ],
    ),
    ("SLURM_PROCID", &[("SLURM_STEP_NUM_TASKS", "3"), ("SLURM_JOB_ID", "77"), ("SLURM_STEP_ID", "0")]),
    ("FLUX_TASK_RANK", &[("FLUX_JOB_SIZE", "3"), ("FLUX_JOB_ID", "f2Ab")]),
];

#[test]
fn so_do_torchrun_and_schedulers_and_jobs_in_a_row_stay_apart() {
    for (variable, others) in LAUNCHERS {
        let job = others.iter().fold(alone(&[]).default_output(), |job, (name, value)| job.env(name, value));
        for runs in 1..=2 {
            let start = |rank: u32| {
                job.clone().env(variable, rank.to_string()).args([(10 * rank).to_string()]).start()
            };
            let said = [2, 0, 1].map(start).map(|mut rank| rank.finish().succeeded().stderr).concat();
            assert_eq!(said.matches("rankfold-report").count(), 1, "{said}");
            let names = names_in(job.directory());
            assert_eq!(names.len(), runs, "{names:?}");
            for name in names {
                assert!(check(&job.recording_at(name), 3, 0).ranks[2].useful_ns >= 20_000_000);
            }
        }
    }
}

#[test]
fn a_batch_script_is_no_launcher() {
    check(&alone(&["1"]).env("SLURM_PROCID", "0").env("SLURM_NTASKS", "8").env("RANK", "5").run(), 1, 1);
}

#[test]
fn wrappers_and_helpers_are_not_ranks() {
    for options in [&[][..], &["--sample"]] {
        for (shell, ranks) in [("sh", 1), ("bash", 2)] {
            let job = script(shell, r#"ls /; env A=1 "$0" 20 0 "$0 1"; ls /"#).options(options).ranks(ranks);
            check(&job.run(), ranks as usize, 20);
            assert_eq!(names_in(job.directory()), ["run"]);
        }
    }
}

#[test]
fn beside_an_mpi_program_all_others_are_helpers() {
    for options in [&[][..], &["--sample"]] {
        let around = script("sh", r#""$0" 1; "$1"; "$0" 1; true"#);
        let beneath = script("sh", r#"exec "$0" 1 0 "$1""#);
        for job in [around, beneath, script("sh", r#""$0" 1; "$1""#).default_output()] {
            let job = job.options(options);
            job.run().stderr.lines().for_each(|line| assert!(!line.contains("No MPI"), "{line}"));
            let names = names_in(job.directory());
            let [name] = &names[..] else { panic!("{names:?}") };
            assert_eq!(job.recording_at(name).profile().calls("MPI_Send"), 20);
        }
    }
}

#[test]
fn a_program_that_loads_mpi_late_keeps_what_it_did_before() {
    const SCRIPT: &str = "import ctypes; ours = ctypes.CDLL(None)
for _ in range(5000): ours.roctxRangePushA(b'early'); ours.roctxRangePop()
from mpi4py import MPI; MPI.COMM_WORLD.Barrier()";
    let job = Job::new(Mpi::SYSTEM, python()).args(["-c", SCRIPT]);
    let job = job.env("MPI4PY_LIBMPI", Mpi::SYSTEM.library()).options(["--sample"]);
    let profile = job.run().profile();
    profile.assert_whole();
    assert_eq!((profile.calls("MPI_Barrier"), profile.regions[0].calls), (2, 10_000));
    assert_eq!(names_in(job.directory()), ["run"]);
}

#[test]
fn a_wrapper_that_resets_ld_preload_is_named_once() {
    for text in [
        r#"export LD_PRELOAD=; exec "$1""#,
        r#"exec env -u LD_PRELOAD "$1""#,
        r#"unset LD_PRELOAD; "$1"; true"#,
    ] {
        let finished = script("sh", text).finish().succeeded();
        assert_eq!((&*finished.stdout, finished.our_lines().len()), ("total 20\n", 1), "{}", finished.stderr);
    }
}

#[test]
fn a_program_that_follows_a_recorded_one_by_exec_is_passed_over() {
    let job = Mpi::any().job("endings.c").args(["becomes_echo"]);
    let run = job.run();
    assert!(!run.stderr.contains("Nothing") && !run.stderr.contains("No MPI"), "{}", run.stderr);
    assert_eq!((run.profile().messages.matched, names_in(job.directory())), (20, vec!["run".into()]));
}

#[test]
fn only_the_first_rank_of_any_launcher_warns() {
    for variable in ["PALS_RANKID", "FLUX_TASK_RANK"] {
        for (rank, lines) in [("0", 1), ("1", 0)] {
            let finished = script("sh", "true").alone().env(variable, rank).finish().succeeded();
            assert_eq!(finished.our_lines().len(), lines);
        }
    }
}
