//! When recording fails, the program goes on, and every output tells of the loss.

use std::fs;
use std::process::Command;

use rankfold_profile::NoteKind;
use rankfold_tests::{Finished, Job, Launch, Ledger, Mpi, ProfileExt, Run};

fn long_run(mpi: Mpi) -> Job {
    mpi.job("lifecycle.c").args(["long_run"])
}

#[track_caller]
fn check_loss_is_stated(run: &Run) {
    let merged = run.merge(["--max-slices", "1000"]);
    assert!(matches!(merged.status.code(), Some(0 | 1)), "{}", merged.stderr);
    let profile = run.profile();
    assert!(!profile.job.complete);
    let note = profile.notes.iter().find(|note| note.kind == NoteKind::Lost);
    let words: Vec<_> =
        note.unwrap_or_else(|| panic!("{:?}", profile.notes)).text.split(' ').take(4).collect();
    let words = words.join(" ");
    merged.assert_says(&[&words]);
    run.report([]).assert_says(&[&words]);
    let texts = run
        .query("select name t from slice union select string_value from args union select name from track");
    assert!(texts.iter().any(|row| row["t"].as_str().is_some_and(|text| text.contains(&words))), "{words}");
}

#[test]
fn a_panic_of_ours_stops_only_the_recording() {
    for mpi in Mpi::all() {
        let job = long_run(mpi).env("RANKFOLD_TEST_FAULT", "seal:1");
        let finished = job.finish().succeeded();
        assert_eq!(finished.stdout, "unharmed\n".repeat(2));
        assert!(!finished.our_lines().is_empty());
        check_loss_is_stated(&job.recording());
        assert_eq!(job.recording().profile().ranks[0].calls, 400_003);
    }
}

#[test]
fn a_rank_that_fails_in_the_fold_hangs_nobody() {
    for mpi in Mpi::all() {
        for fault in ["fold:0", "fold:1"] {
            let job = mpi.job("ring.c").env("RANKFOLD_TEST_FAULT", fault);
            job.finish().succeeded().assert_says(&["total 20", "rankfold-merge"]);
            let profile = job.recording().merged();
            profile.assert_whole();
            assert_eq!(profile.messages.matched, 20);
        }
    }
}

#[test]
fn a_file_system_that_cannot_map_loses_nothing() {
    long_run(Mpi::any()).env("RANKFOLD_TEST_FAULT", "mmap").run_ledger();
}

#[test]
fn a_limit_on_file_size_does_not_kill_the_program() {
    let job = Mpi::any().job("lifecycle.c").args(["file_size_limit"]).alone();
    assert_eq!(job.finish().succeeded().stdout, "unharmed\n");
    check_loss_is_stated(&job.recording());
}

#[test]
fn a_directory_that_cannot_be_written_is_named() {
    for mpi in Mpi::all() {
        let finished = mpi.job("ring.c").output("/proc/no-run").finish().succeeded();
        assert_eq!(finished.stdout, "total 20\n");
        assert!(finished.our_lines().concat().contains("/proc/no-run"), "{}", finished.stderr);
    }
}

/// Runs the job with a file system of its own at `disk`, whose contents are then left at `kept`.
/// `None` where the system forbids that, which CI must not.
fn with_disk(job: &Job, mount_options: &str) -> Option<Finished> {
    const UNSHARE: [&str; 3] = ["unshare", "--map-root-user", "--mount"];
    if !Command::new("env").args(UNSHARE).arg("true").finish().status.success() {
        assert!(std::env::var_os("CI").is_none(), "user namespaces are forbidden here");
        eprintln!("Not tested, since user namespaces are forbidden here: a tmpfs with {mount_options}");
        return None;
    }
    fs::create_dir(job.directory().join("disk")).unwrap();
    let script = format!(r#"mount -t tmpfs -o {mount_options} none disk && "$@" && cp -r disk kept"#);
    Some(job.beside(UNSHARE).args(["sh", "-c", &script, "sh"]).args(job.words()).finish().succeeded())
}

#[test]
fn a_full_disk_harms_only_the_trace() {
    for (size, holds_calls) in [("4k", false), ("100k", false), ("600k", true)] {
        let job = long_run(Mpi::any()).alone().output("disk/run").options(["--max-disk", "1G"]);
        let Some(finished) = with_disk(&job, &format!("size={size}")) else { return };
        assert_eq!(finished.stdout, "unharmed\n");
        assert!(finished.our_lines().concat().contains("space"), "{}", finished.stderr);
        if holds_calls {
            let run = job.recording_at("kept/run");
            check_loss_is_stated(&run);
            assert!(run.profile().job.calls > 4000);
        }
    }
}

#[test]
fn a_home_and_a_temporary_directory_without_exec_are_passed_over() {
    let job = Mpi::any().job("lifecycle.c").args(["from_atexit"]).alone();
    let disk = job.directory().join("disk");
    let job = job.env("HOME", &disk).env("TMPDIR", &disk);
    if with_disk(&job, "noexec,mode=700").is_some() {
        Ledger::of(&job).check(&job.recording().profile());
    }
}
