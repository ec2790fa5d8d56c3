//! Hosts whose clocks disagree end up on one timeline, on which nothing arrives before it was sent.

use rankfold_profile::{NoteKind, Profile, WaitKind};
use rankfold_synth::{Job, Pattern, Syncs};
use rankfold_tests::{Launch, Mpi, ProfileExt, Run, Scratch, check_trace, source, tool};

/// Four hosts, seconds apart and drifting by up to 100 ppm, which is 2 ms over the job.
fn skewed(pattern: Pattern, syncs: Syncs) -> Job {
    let clocks =
        Job { ranks_per_host: 2, offset_ns: 3_000_000_000, drift_ppm: 100, ..Job::new(pattern, 8, 100) };
    Job { syncs, compute_ns: 200_000_000, jitter_ns: 10_000, late_ns: 200_000, ..clocks }
}

/// Folds `job` on one thread and on three, and checks its figures against the claimed uncertainty.
fn fold(job: &Job, run: &Run) -> Profile {
    let answers = job.write(&run.path).unwrap();
    run.merge(["--jobs", "1"]).succeeded();
    let profile = run.profile();
    run.merge(["--jobs", "3"]).succeeded();
    assert!(run.profile() == profile, "{job:?}");
    assert_eq!(profile.clock.violations, 0, "{job:?}");
    assert!(!profile.has_note(NoteKind::Clock), "{:?}", profile.notes);
    let uncertainty_ns = profile.clock.uncertainty_ns.unwrap();
    // The master takes results long after they came, so they say little of the workers' clocks.
    let is_loose = job.pattern == Pattern::MasterWorkers && job.syncs != Syncs::Right;
    let most_ns = if is_loose { 5 * job.late_ns } else { 25 * job.latency_ns };
    assert!((job.latency_ns..most_ns).contains(&uncertainty_ns), "{uncertainty_ns} {job:?}");
    let slack_ns = match job.syncs {
        Syncs::Right => 20,
        _ if is_loose => uncertainty_ns / 4,
        _ => 2 * job.latency_ns,
    };
    answers.assert_in(&profile, slack_ns);
    profile
}

#[test]
fn right_syncs_need_no_repair() {
    for pattern in Pattern::ALL {
        let scratch = Scratch::new();
        assert_eq!(fold(&skewed(pattern, Syncs::Right), &Run::at(&*scratch)).clock.repaired_hosts, 0);
    }
}

#[test]
fn wrong_and_missing_syncs_are_repaired_from_the_messages() {
    for pattern in Pattern::ALL {
        for syncs in [Syncs::StartOnly, Syncs::Wrong, Syncs::Missing] {
            let scratch = Scratch::new();
            let run = Run::at(&*scratch);
            let profile = fold(&skewed(pattern, syncs), &run);
            assert_eq!(profile.clock.repaired_hosts, 3);
            if (pattern, syncs) == (Pattern::Halo, Syncs::Missing) {
                check_trace(&run.trace(), &profile);
            }
        }
    }
}

#[test]
fn a_job_shorter_than_its_syncs_errors_is_repaired() {
    for seed in 0..5 {
        let scratch = Scratch::new();
        fold(&Job { compute_ns: 10_000, seed, ..skewed(Pattern::Halo, Syncs::Wrong) }, &Run::at(&*scratch));
    }
}

#[test]
fn hosts_that_nothing_ties_together_are_said_to_be_so() {
    let scratch = Scratch::new();
    Job { steps: 0, ..skewed(Pattern::Halo, Syncs::Missing) }.write(&scratch).unwrap();
    let profile = Run::at(&*scratch).merged();
    assert!(profile.clock.uncertainty_ns.is_none() && profile.has_note(NoteKind::Clock));
    assert!(profile.job.wall_ns < 2_000_000, "the ends of MPI_Init are lined up");
}

#[test]
fn one_host_has_no_uncertainty() {
    let scratch = Scratch::new();
    Job::new(Pattern::Halo, 4, 10).write(&scratch).unwrap();
    assert_eq!(Run::at(&*scratch).merged().clock.uncertainty_ns, Some(0));
}

/// Runs `words` as four ranks on three hosts made of namespaces, whose clocks are 4 to 9 s apart.
pub fn run_on_hosts(job: &rankfold_tests::Job, words: &[std::ffi::OsString]) -> rankfold_tests::Finished {
    let mut launcher = job.beside([source("on-hosts"), Mpi::SYSTEM.tool("mpiexec")]);
    launcher.args(Mpi::SYSTEM.launcher_options()).args(["-host", "alpha:2,beta:1,gamma:1", "-n", "4"]);
    launcher.env("OMPI_MCA_plm_rsh_agent", source("on-hosts")).env("OMPI_MCA_plm_rsh_no_tree_spawn", "1");
    launcher.env("OMPI_MCA_btl", "self,vader,tcp").args(words).finish()
}

#[track_caller]
fn check_real_job(run: &Run) -> Profile {
    let profile = run.profile();
    profile.assert_whole();
    let hosts: Vec<_> = profile.ranks.iter().map(|rank| rank.host.as_str()).collect();
    assert_eq!(hosts, ["alpha", "alpha", "beta", "gamma"]);
    assert_eq!((profile.messages.matched, profile.messages.between_hosts.count), (800, 600));
    assert_eq!(profile.clock.violations, 0);
    assert!((1..1_000_000_000).contains(&profile.clock.uncertainty_ns.unwrap()), "{:?}", profile.clock);
    assert!(profile.waits.iter().any(|wait| wait.kind == WaitKind::WaitAtAllToAll));
    // Left uncorrected, the clocks would put seconds between the ranks' ends of one barrier.
    let spread = run.query("select max(ts + dur) - min(ts + dur) ns from slice where name = 'MPI_Barrier'");
    assert!(spread[0]["ns"].as_u64().unwrap() < 2_000_000_000, "{spread:?}");
    check_trace(&run.trace(), &profile);
    profile
}

#[test]
fn a_real_job_across_hosts_folds_onto_one_clock() {
    let job = Mpi::SYSTEM.job("ring.c").args(["200"]);
    run_on_hosts(&job, &job.words()).succeeded();
    let in_job = check_real_job(&job.recording());
    assert!(job.recording().merged() == in_job);
}

#[test]
fn a_real_job_on_node_local_storage_has_no_syncs_and_needs_none() {
    let job = Mpi::SYSTEM.job("ring.c").args(["200"]).output("node-local/run");
    run_on_hosts(&job, &job.words()).succeeded();
    let disks = ["alpha", "beta", "gamma"].map(|host| format!("disks/{host}/run"));
    tool("rankfold-merge").args(disks).args(["-o", "all"]).current_dir(job.directory()).finish().succeeded();
    let gathered = check_real_job(&job.recording_at("all"));

    let merge = rankfold_tests::binary("rankfold-merge-mpi").into();
    run_on_hosts(&job, &[merge, "node-local/run".into(), "-o".into(), "in-place".into()]).succeeded();
    assert!(job.recording_at("in-place").profile() == gathered);
}
