//! Whatever befalls the fold in `MPI_Finalize`, the program ends as it would untraced, and the run is kept.

use std::fs;
use std::time::{Duration, Instant, SystemTime};

use rankfold_profile::RankState::{Finished as Ended, Unfinished};
use rankfold_tests::{
    Finished, Job, Launch, Mpi, ProfileExt, Running, is_dead, names_in, signal, wait_until,
};

fn job(mpi: Mpi, scenario: &str, number: u64) -> Job {
    mpi.job("endings.c").args([scenario, &number.to_string()])
}

/// Checks that both ranks ended well, that the user was told what to type, and that the run is whole.
/// Returns whether the job folded it.
#[track_caller]
fn check_recovered(job: &Job, finished: Finished, messages: u64) -> bool {
    let finished = finished.succeeded();
    assert_eq!(finished.stdout.matches("unharmed").count(), 2, "{}", finished.stdout);
    assert_eq!(finished.stderr.matches("Next:").count(), 1, "{}", finished.stderr);
    let (run, is_folded) = (job.recording(), finished.stderr.contains("rankfold-report"));
    let profile = if is_folded { run.profile() } else { run.merged() };
    profile.assert_whole();
    assert_eq!(profile.messages.matched, messages);
    is_folded
}

/// Waits for `count` workers. There are fewer if the job ends first.
fn workers_of(running: &mut Running, count: usize) -> Vec<u32> {
    running.wait_for("ready", 2);
    let mut workers = Vec::new();
    wait_until("the workers have started", || {
        workers = running.descendants_with("--worker");
        workers.len() >= count || running.has_ended()
    });
    workers
}

#[test]
fn the_program_does_not_notice_its_worker() {
    for mpi in Mpi::all() {
        for ignores_sigchld in [0, 1] {
            let job = job(mpi, "minds_its_children", ignores_sigchld);
            assert!(check_recovered(&job, job.finish(), 20));
        }
    }
}

#[test]
fn workers_that_are_killed_or_stopped_at_random_moments_harm_nothing() {
    const MESSAGES: u64 = 30_000;
    let mut random = fastrand::Rng::with_seed(11);
    let (mut longest, mut unfolded) = (None, 0);
    for (round, mpi) in Mpi::all().into_iter().cycle().take(17).enumerate() {
        let sent = [libc::SIGKILL, libc::SIGKILL, libc::SIGABRT, libc::SIGSTOP][random.usize(..4)];
        let job = job(mpi, "busy", MESSAGES);
        let job = if sent == libc::SIGSTOP { job.env("RANKFOLD_FOLD_SECONDS", "1") } else { job };
        let mut running = job.start();
        let workers = workers_of(&mut running, random.usize(1..=2));
        let Some(longest) = longest else {
            let started = Instant::now();
            wait_until("the first fold is over", || workers.iter().all(|&id| is_dead(id)));
            longest = Some(started.elapsed());
            continue;
        };
        std::thread::sleep(longest.mul_f64(random.f64() * random.f64()));
        let alive = running.descendants_with("--worker");
        random.choice(&alive).inspect(|&&id| signal(id, sent));
        println!("round {round}: signal {sent} to one of {alive:?}");
        unfolded += u32::from(!check_recovered(&job, running.finish(), 2 * MESSAGES));
        assert!(workers.iter().chain(&alive).all(|&id| is_dead(id)));
    }
    assert!(unfolded > 0, "no signal came in time");
}

#[test]
fn a_worker_is_the_first_to_be_killed_and_never_outlives_its_rank() {
    let job = job(Mpi::any(), "busy", 300_000);
    let mut running = job.start();
    let workers = workers_of(&mut running, 2);
    assert_eq!(workers.len(), 2);
    let of = |id: u32, file: &str| fs::read_to_string(format!("/proc/{id}/{file}")).unwrap();
    wait_until("they have raised their scores", || {
        workers.iter().all(|&id| of(id, "oom_score_adj") == "1000\n")
    });
    workers.iter().for_each(|&id| signal(id, libc::SIGSTOP));
    for &id in &workers {
        assert!(!of(id, "maps").contains("librankfold") && !of(id, "maps").contains("libmpi"));
        let descriptors = fs::read_dir(format!("/proc/{id}/fd")).unwrap();
        for file in descriptors.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok()) {
            assert!(!file.to_string_lossy().starts_with("pipe:"), "it holds one of the rank's streams");
        }
    }
    for line in running.stdout().lines() {
        signal(line.strip_prefix("ready ").unwrap().parse().unwrap(), libc::SIGKILL);
    }
    wait_until("the workers are dead", || workers.iter().all(|&id| is_dead(id)));
    running.finish();
    assert_eq!(job.recording().merged().messages.matched, 600_000);
}

#[test]
fn a_limit_on_memory_stops_only_the_fold() {
    for scenario in ["little_data", "little_address_space"] {
        for spare_kib in [1000, 18_000] {
            let job = job(Mpi::any(), scenario, spare_kib);
            check_recovered(&job, job.finish(), 20 * spare_kib);
        }
    }
}

#[test]
fn a_fold_that_would_take_too_long_is_left_for_later() {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let ends_in = |left: u64| (now + Duration::from_secs(left)).as_secs().to_string();
    let cases = [
        ("RANKFOLD_FOLD_SECONDS", "0.001".to_owned(), false),
        ("SLURM_JOB_END_TIME", ends_in(0), false),
        ("SLURM_JOB_END_TIME", ends_in(1000), true),
    ];
    for (name, value, folds) in cases {
        let job = job(Mpi::any(), "busy", 30_000).env(name, value);
        let finished = job.finish();
        assert_eq!(finished.stderr.contains("too long"), !folds, "{}", finished.stderr);
        assert_eq!(names_in(&job.recording().path).contains(&"profile.json".into()), folds);
        assert_eq!(check_recovered(&job, finished, 60_000), folds);
    }
}

#[test]
fn a_rank_that_is_only_late_is_waited_for() {
    let job = job(Mpi::any(), "one_rank_is_late", 0);
    assert!(check_recovered(&job, job.finish(), 20));
}

#[test]
fn a_job_whose_rankfold_run_is_gone_still_records() {
    let job = job(Mpi::any(), "waits_for_go", 5);
    let (copy, mut words) = (job.directory().join("rankfold-run"), job.words());
    std::process::Command::new("cp").arg(&words[0]).arg(&copy).finish().succeeded();
    words[0] = copy.clone().into();
    let mut running = job.launcher().args(["-n", "2"]).args(words).start();
    running.wait_for("ready", 2);
    fs::rename(copy, job.directory().join("go")).unwrap();
    let finished = running.finish();
    finished.assert_says(&["could not start"]);
    assert!(!check_recovered(&job, finished, 20));
}

#[test]
fn finalize_in_a_signal_handler_ends() {
    // Other libraries may hang there untraced, on a lock that the interrupted call holds.
    for only_rank_0 in [0, 0, 0, 0, 1, 1, 1, 1] {
        let job = job(Mpi::SYSTEM, "finalizes_in_handler", only_rank_0);
        assert!(!check_recovered(&job, job.start().finish_within(60), 20));
    }
}

#[test]
fn the_survivors_of_a_dead_rank_end_as_untraced() {
    let has_five = Mpi::all().contains(&Mpi::OpenMpi5);
    let five = has_five.then_some((Mpi::OpenMpi5, &["--with-ft", "ulfm"][..], 1));
    // After a death, Open MPI 4's own MPI_Finalize hangs about one time in six, untraced too.
    for (mpi, options, attempts) in [(Mpi::OpenMpi4, &["--enable-recovery"][..], 8)].into_iter().chain(five) {
        let job = job(mpi, "last_rank_dies", 0);
        let attempt = |job: &Job| {
            let mut running = job.launcher().args(options).args(["-n", "3"]).args(job.words()).start();
            let started = Instant::now();
            wait_until("it ends or hangs", || running.has_ended() || started.elapsed().as_secs() > 15);
            running.has_ended().then(|| running.finish())
        };
        let [untraced, traced] = [job.clone().untraced(), job.clone()]
            .map(|job| (0..attempts).find_map(|_| attempt(&job)).expect("the survivors hang"));
        assert_eq!((traced.status, &*traced.stdout), (untraced.status, "unharmed\nunharmed\n"));
        assert_eq!(job.recording().merged().states(), [Ended, Ended, Unfinished]);
    }
}

#[test]
fn a_job_whose_directory_is_moved_or_removed_leaves_the_next_run_alone() {
    for is_removed in [false, true] {
        let first = job(Mpi::any(), "waits_for_go", 5);
        let (run, mut running) = (first.recording(), first.start());
        running.wait_for("ready", 2);
        match is_removed {
            true => fs::remove_dir_all(&run.path).unwrap(),
            false => fs::rename(&run.path, first.directory().join("moved")).unwrap(),
        }
        let second = Mpi::any().job("ring.c").args(["3"]).output(&run.path).run();
        let outputs = || ["profile.json", "trace.pftrace"].map(|name| fs::read(run.path.join(name)).unwrap());
        let before = outputs();
        fs::write(first.directory().join("go"), "").unwrap();
        let finished = running.finish().succeeded();
        assert!(outputs() == before);
        assert_eq!(second.merged().messages.matched, 6);
        if is_removed {
            finished.assert_says(&["was removed"]);
        } else {
            finished.assert_says(&["rankfold-report moved"]);
            assert_eq!(first.recording_at("moved").profile().messages.matched, 20);
        }
    }
}

#[test]
fn our_start_of_a_partly_traced_job_is_no_wait() {
    let job = job(Mpi::any(), "nobody_is_late", 0);
    // On a busy machine a rank may really be late, but not every time.
    let has_no_wait = || {
        let mut launcher = job.launcher();
        launcher.args(["-n", "1"]).args(job.clone().untraced().words()).args([":", "-n", "2"]);
        launcher.args(job.words()).finish().succeeded();
        let profile = job.recording().merged();
        profile.ranks.iter().all(|rank| rank.mpi_ns < profile.job.measured_ns / 20)
    };
    assert!((0..5).any(|_| has_no_wait()));
}
