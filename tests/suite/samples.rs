//! `--sample`: what it measures, and that the program notices none of it.

use rankfold_profile::{NoteKind, Profile, SampledFunction};
use rankfold_tests::{Job, Launch, Mpi, ProfileExt, Run, check_schema, check_trace};

const MS: u64 = 1_000_000;

fn sampled(mpi: Mpi, source: &str, scenario: &str) -> Job {
    let program = mpi.compile(&format!("sampled/{source}"), &["-O2", "-fomit-frame-pointer"]);
    Job::new(mpi, program).args([scenario]).options(["--sample"])
}

fn alone(source: &str, scenario: &str) -> Job {
    sampled(Mpi::any(), source, scenario).alone()
}

/// Fortran's functions are named with their module.
fn function(profile: &Profile, name: &str) -> SampledFunction {
    profile.samples.iter().find(|found| found.function.ends_with(name)).cloned().unwrap_or_default()
}

/// The time of the stacks that hold all of `names`, in that order.
fn time_through(profile: &Profile, names: &[&str]) -> u64 {
    let tree = &profile.sampling.as_ref().unwrap().tree;
    let passes = |at: usize| {
        let path = std::iter::successors(Some(at), |&at| tree[at].parent.map(|parent| parent as usize));
        let mut path = path.map(|at| &profile.samples[tree[at].function as usize].function);
        names.iter().rev().all(|name| path.any(|function| function.contains(name)))
    };
    (0..tree.len()).filter(|&at| passes(at)).map(|at| tree[at].self_ns).sum()
}

#[track_caller]
fn assert_near(ns: u64, expected_ms: u64) {
    assert!(
        ns.abs_diff(expected_ms * MS) <= (30 + expected_ms / 6) * MS,
        "{} ms, not {expected_ms}",
        ns / MS
    );
}

fn report_line(run: &Run) -> String {
    run.report([]).succeeded().stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn three_quarters_and_one_quarter_in_c_and_fortran() {
    for (mpi, source) in Mpi::all().into_iter().cycle().zip(["shares.c", "split.f90"]) {
        let profile = sampled(mpi, source, "split").run().profile();
        let [three, one] = ["three_parts", "one_part"].map(|name| function(&profile, name).self_ns);
        let percent = 100.0 * three as f64 / (three + one) as f64;
        assert!((percent - 75.0).abs() <= 3.0, "{source}: {percent}%");
        assert_near(three + one, 3200);
        assert_eq!(
            time_through(&profile, &["main", "three_parts"]),
            function(&profile, "three_parts").total_ns
        );
        let hottest = &profile.sampling.unwrap().lines[0].location;
        assert!(hottest.file.as_ref().unwrap().ends_with(source) && hottest.caller.ends_with("three_parts"));
    }
}

#[test]
fn a_late_rank_is_explained_in_every_output() {
    let run = sampled(Mpi::any(), "shares.c", "late").run();
    let profile = run.profile();
    let extra = function(&profile, "extra_work");
    assert_eq!(
        (extra.slow_ranks.to_string(), extra.self_by_rank.max_rank, extra.self_by_rank.min),
        ("1".into(), 1, 0)
    );
    assert!(function(&profile, "MPI_Barrier").self_ns > 0);
    let screen = report_line(&run);
    assert!(
        screen.contains("Of its extra time, samples put") && screen.contains("in extra_work (shares.c:"),
        "{screen}"
    );

    check_schema(&run.path.join("profile.json"));
    check_trace(&run.trace(), &profile);
    let rows = run.query(
        "select count(*) n, t.name from perf_sample s join thread t using (utid)
         join stack_profile_callsite c on c.id = s.callsite_id join stack_profile_frame f on f.id = c.frame_id
         where f.name = 'extra_work' group by utid",
    );
    assert_eq!(rows.len(), 1);
    assert_eq!(rows[0]["n"], extra.self_ns / (5 * MS));
    assert!(rows[0]["name"].as_str().unwrap().starts_with("Rank 1"));
    let page = run.path.join("report.html");
    run.report(["--html", page.to_str().unwrap()]).succeeded();
    assert!(std::fs::read_to_string(page).unwrap().contains("<span>extra_work</span>"));
    assert_eq!(run.copy_of_ranks().merged(), profile);
}

#[test]
fn a_rank_that_is_late_off_the_cpu_is_said_to_be() {
    let screen = report_line(&sampled(Mpi::any(), "shares.c", "asleep").run());
    assert!(screen.contains("little of its extra time on a CPU"), "{screen}");
}

#[test]
fn every_thread_is_sampled() {
    let profile = alone("shares.c", "threads").run().profile();
    assert_near(time_through(&profile, &["worker", "extra_work"]), 400);
    assert_eq!(time_through(&profile, &["[rankfold]", "worker"]), 0);
}

#[test]
fn odd_frames_are_unwound_and_endless_ones_are_marked() {
    let profile = alone("shares.c", "frames").run().profile();
    assert_near(time_through(&profile, &["main", "huge_frame", "realigned", "extra_work"]), 100);
    assert_near(time_through(&profile, &["[incomplete stack]", "recurse", "three_parts"]), 90);
    assert_near(function(&profile, "recurse").total_ns, 90);
}

#[test]
fn a_pause_has_no_samples() {
    let profile = alone("shares.c", "paused").run().profile();
    assert_eq!(function(&profile, "extra_work").total_ns, 0);
    assert_near(function(&profile, "three_parts").total_ns, 120);
}

#[test]
fn a_killed_job_keeps_its_samples() {
    let job = alone("shares.c", "killed");
    let mut running = job.start();
    running.wait_for("worked", 1);
    running.kill();
    let profile = job.recording().merged();
    assert_near(time_through(&profile, &["main", "extra_work"]), 400);
    assert!(profile.resources[0].cpu_ns.unwrap() > 100 * MS);
}

#[test]
fn sampling_needs_no_perf_events() {
    let job = alone("shares.c", "threads").options(["--counters", "task-clock"]);
    let forbidding = Mpi::any().compile("sampled/no_perf_events.c", &[]).into_os_string();
    let finished = job.beside([forbidding].into_iter().chain(job.words())).finish().succeeded();
    finished.assert_says(&["task-clock is not counted", "perf_event_paranoid"]);
    assert_near(function(&job.recording().profile(), "extra_work").total_ns, 400);
}

#[test]
fn no_sleep_is_interrupted_and_errno_survives() {
    for kernel in ["", "old-kernel"] {
        let job = alone("hazards.c", "sleeps").options(["--sample-rate", "1000"]);
        let profile = job.env("RANKFOLD_TEST_FAULT", kernel).run().profile();
        assert_eq!(profile.has_note(NoteKind::Measurement), !kernel.is_empty());
        assert_eq!(function(&profile, "ppoll").total_ns > 100 * MS, kernel.is_empty());
    }
}

#[test]
fn the_program_keeps_its_signals_and_children() {
    for (scenario, work_ms) in [("own_profiler", 300), ("blocks_all", 200), ("children", 200)] {
        let profile = alone("hazards.c", scenario).run().profile();
        assert_near(time_through(&profile, &["main", "work"]), work_ms);
    }
}

#[test]
fn a_program_with_a_handler_for_the_samplers_signal_gets_only_its_own() {
    for (scenario, work_ms) in [
        ("takes_signal_first", 100),
        ("takes_signal_later", 200),
        ("handles_everything", 200),
        ("own_timer", 200),
    ] {
        let profile = alone("hazards.c", scenario).run().profile();
        assert!(!profile.notes.iter().any(|note| note.text.contains("SIGURG")), "{:?}", profile.notes);
        assert_near(function(&profile, "work").total_ns, work_ms);
    }
}

#[test]
fn a_program_that_blocks_the_samplers_signal_finds_its_own_pending() {
    for scenario in ["by_sigwait", "by_signalfd", "by_unblocking"] {
        let profile = alone("hazards.c", scenario).run().profile();
        assert!(profile.notes.iter().any(|note| note.text.contains("SIGURG")), "{:?}", profile.notes);
        assert_near(function(&profile, "work").total_ns, 200);
    }
}

#[test]
fn mpi_may_start_in_a_constructor() {
    let library = Mpi::any().compile("sampled/starts_early.c", &["-DLIBRARY", "-shared", "-fPIC"]);
    let program =
        Mpi::any().compile("sampled/starts_early.c", &["-Wl,--no-as-needed", library.to_str().unwrap()]);
    let profile = Job::new(Mpi::any(), program).alone().options(["--sample"]).run().profile();
    assert_near(time_through(&profile, &["main", "work"]), 200);
}

#[test]
fn libraries_may_come_and_go() {
    let plugin = Mpi::any().compile("sampled/plugin.c", &["-shared", "-fPIC"]);
    let profile = alone("hazards.c", "unloads").args([plugin]).run().profile();
    assert!(time_through(&profile, &["main", "plugin_work"]) > 200 * MS);
}

#[test]
fn small_and_foreign_stacks_give_their_innermost_function() {
    let profile = alone("hazards.c", "other_stacks").run().profile();
    assert_near(time_through(&profile, &["[incomplete stack]", "work"]), 200);
    assert_near(time_through(&profile, &["main", "raise", "work"]), 100);
}

#[test]
fn lammps_is_unwound_to_main_and_gives_the_same_result() {
    let melt = std::fs::read_to_string("/usr/share/lammps/examples/melt/in.melt").unwrap();
    let job =
        Job::new(Mpi::OpenMpi4, "lmp").args(["-in", "in.melt", "-log", "none"]).env("OMP_NUM_THREADS", "1");
    std::fs::write(job.directory().join("in.melt"), melt.replace("run\t\t250", "run 750")).unwrap();
    let results = |output: &str| -> Vec<String> {
        let from_table = output.lines().skip_while(|line| !line.contains("TotEng"));
        from_table.take_while(|line| !line.starts_with("Loop")).map(str::to_owned).collect()
    };
    let bare = results(&job.clone().untraced().finish().succeeded().stdout);
    let run = job.options(["--sample", "--system", "--counters", "task-clock,page-faults"]).run();
    assert!(bare.len() > 10 && results(&run.stdout) == bare);
    let profile = run.profile();
    profile.assert_whole();
    // Debian strips the executable, so `main` is known by its caller.
    let reached = time_through(&profile, &["__libc_start_main", "[lmp]"]) as f64;
    assert!(reached >= 0.99 * profile.sampling.as_ref().unwrap().total_ns as f64);
    assert!(function(&profile, "PairLJCut::compute").self_ns as f64 > 0.05 * reached);
}
