use rankfold_profile::NoteKind;
use rankfold_tests::{Job, Mpi, ProfileExt, check_trace};

use super::{MS, slices};

fn job() -> Job {
    let job = Job::new(Mpi::any(), Mpi::any().compile("marks/openmp.c", &["-fopenmp"]));
    job.alone().env("OMP_WAIT_POLICY", "passive")
}

/// LLVM's runtime also runs what GCC compiled, which is what users are told to do.
fn on_llvm() -> Job {
    job().env("LD_PRELOAD", "libomp.so.5")
}

#[test]
fn idle_time_is_divided_by_its_cause() {
    let run = on_llvm().options(["--openmp"]).run();
    let profile = run.profile();
    let openmp = profile.openmp.as_ref().unwrap();
    let of = |caller| openmp.regions.iter().find(|region| region.location.caller == caller).unwrap();
    let [uneven, tasks, critical] = ["uneven", "tasks", "critical"].map(of);
    assert_eq!((uneven.calls, uneven.threads), (2, 2));
    assert!(matches!(uneven.location.line, Some(6 | 7)), "compilers differ on the line of a pragma");
    // The worker hears of the barrier's end only after the serial part, which is no wait at a barrier.
    assert!((100 * MS..=uneven.time_ns.total).contains(&uneven.thread_time.barrier_ns), "{uneven:?}");
    assert!(tasks.thread_time.useful_ns >= 200 * MS, "{tasks:?}");
    assert!(critical.thread_time.lock_ns >= 20 * MS, "{critical:?}");

    let time = openmp.thread_time;
    assert!(time.serial_ns >= 300 * MS && time.useful_ns >= 900 * MS, "{time:?}");
    assert_eq!(time.total_ns(), 2 * profile.job.measured_ns);
    assert!((openmp.hybrid_efficiency - openmp.mpi_efficiency * openmp.thread_efficiency).abs() < 1e-9);

    check_trace(&run.trace(), &profile);
    assert!(slices(&run, "OpenMP").contains(&format!("parallel {} 4", uneven.location.short())));
    let screen = run.report([]).succeeded().stdout;
    assert!(
        screen.contains("Hybrid efficiency") && screen.contains("idle outside parallel regions"),
        "{screen}"
    );
}

#[test]
fn waits_of_microseconds_for_a_lock_count_on_any_processor() {
    let profile = Mpi::any().job("marks/short_locks.c").alone().options(["--openmp"]).run().profile();
    let time = profile.openmp.unwrap().thread_time;
    assert!(time.lock_ns >= 29 * MS / 10, "{time:?}");
}

#[test]
fn nothing_is_recorded_unless_asked_for() {
    assert_eq!(on_llvm().run().profile().openmp, None);
}

#[test]
fn a_program_without_the_tool_interface_is_told_why() {
    for (job, advice) in
        [(job(), "LD_PRELOAD=libomp.so.5"), (on_llvm().env("OMP_TOOL", "disabled"), "OMP_TOOL")]
    {
        let run = job.options(["--openmp"]).run();
        assert!(run.stderr.contains(advice), "{}", run.stderr);
        assert!(run.profile().openmp.is_none() && run.profile().has_note(NoteKind::Measurement));
    }
}
