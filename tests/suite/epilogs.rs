//! The scheduler epilogs, started as their daemons start them. `scripts/try-slurm` has a real Slurm do it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use rankfold_profile::RankState;
use rankfold_synth::{Answers, Job, Pattern};
use rankfold_tests::{Launch, Mpi, Run, Scratch, binary, checkout, tool};

const JOB: &str = "4711[2].server";

#[derive(Clone, Copy)]
enum Scheduler {
    Slurm,
    Pbs,
}

/// An installation, and a user whom only the epilogs know.
struct Site {
    scratch: Scratch,
    /// Only root can become another user. Anyone else is root, and the user, in a user namespace.
    uid: u32,
}

impl Site {
    fn new() -> Self {
        let scratch = Scratch::new();
        let uid = if fs::metadata(&*scratch).unwrap().uid() == 0 { 61234 } else { 0 };
        let site = Self { scratch, uid };
        fs::set_permissions(&*site.scratch, Permissions::from_mode(0o755)).unwrap();
        let install =
            r#"install -D -t "a prefix/bin" "$0" && install -D -t "a prefix/share/rankfold/epilogs" "$1"/*"#;
        let mut shell = Command::new("sh");
        shell.args(["-c", install]).arg(binary("rankfold-merge")).arg(checkout().join("scripts/epilogs"));
        shell.current_dir(&*site.scratch).finish().succeeded();
        let account = format!("scientist:x:{uid}:{uid}::{}:/bin/false\n", site.path("home").display());
        fs::write(site.path("passwd"), account).unwrap();
        fs::create_dir_all(site.pointers()).unwrap();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.join(name)
    }

    fn pointers(&self) -> PathBuf {
        self.path("home/.cache/rankfold/jobs").join(JOB)
    }

    fn add_run(&self, name: &str) -> (Run, Answers) {
        let run = Run::at(self.path("home").join(name));
        symlink(&run.path, self.pointers().join(name)).unwrap();
        let answers = Job::new(Pattern::Halo, 4, 1000).write(&run.path).unwrap();
        if self.uid != 0 {
            Command::new("chown").args(["-R", "61234:61234"]).arg(self.path("home")).finish().succeeded();
        }
        (run, answers)
    }

    fn replace_merge(&self, script: &str) {
        fs::write(self.path("a prefix/bin/rankfold-merge"), format!("#!/bin/sh\n{script}\n")).unwrap();
    }

    /// The epilog, reached through a link, with nothing in its environment but `variables` and the job.
    fn epilog(&self, scheduler: Scheduler, variables: &[&str]) -> Command {
        let mut command = Command::new("unshare");
        command.args((self.uid == 0).then_some("--map-root-user")).current_dir(&*self.scratch);
        command.args(["--mount", "sh", "-c", r#"mount --bind passwd /etc/passwd && exec env -i "$@""#, "sh"]);
        let name = if matches!(scheduler, Scheduler::Slurm) { "slurm-epilog" } else { "pbs-epilogue" };
        _ = symlink(self.path("a prefix/share/rankfold/epilogs").join(name), self.path(name));
        let (link, id) = (self.path(name), self.uid.to_string());
        match scheduler {
            Scheduler::Slurm => {
                let job = [("ID", JOB), ("UID", &id), ("GID", &id)];
                command.args(job.map(|(name, value)| format!("SLURM_JOB_{name}={value}")));
                command.args(variables).arg(link)
            }
            Scheduler::Pbs => command.args(variables).arg(link).args([JOB, "scientist", &id, "a name", "77"]),
        };
        command
    }
}

#[track_caller]
fn succeeds_quietly(mut epilog: Command) {
    let finished = epilog.finish().succeeded();
    assert_eq!(finished.stdout + &finished.stderr, "");
}

#[test]
fn folds_the_jobs_runs_as_its_user_and_only_once() {
    for scheduler in [Scheduler::Slurm, Scheduler::Pbs] {
        let site = Site::new();
        let runs = ["first run", "second"].map(|name| site.add_run(name));
        let (other_job, _) = site.add_run("other");
        fs::remove_file(site.pointers().join("other")).unwrap();
        fs::set_permissions(runs[0].0.path.join("ranks"), Permissions::from_mode(0o700)).unwrap();
        succeeds_quietly(site.epilog(scheduler, &[]));
        for (run, answers) in &runs {
            answers.assert_in(&run.profile(), 0);
            assert_eq!(fs::metadata(run.trace()).unwrap().uid(), fs::metadata(&run.path).unwrap().uid());
        }
        assert!(!other_job.trace().exists() && !site.pointers().exists());
        let trace = || fs::metadata(runs[0].0.trace()).unwrap();
        assert_eq!(trace().mode() & 0o077, 0, "a private run's outputs are private");

        let before = trace().ino();
        succeeds_quietly(site.epilog(scheduler, &[]));
        fs::create_dir(site.pointers()).unwrap();
        symlink(&runs[0].0.path, site.pointers().join("again")).unwrap();
        succeeds_quietly(site.epilog(scheduler, &[]));
        assert_eq!(trace().ino(), before);
    }
}

#[test]
fn many_at_once_leave_one_whole_profile() {
    let site = Site::new();
    let (run, answers) = site.add_run("run");
    fs::write(run.path.join("ranks/run-id"), "").unwrap();
    fs::set_permissions(run.path.join("ranks/run-id"), Permissions::from_mode(0o666)).unwrap();
    for mut epilog in [(); 6].map(|()| site.epilog(Scheduler::Slurm, &[]).start()) {
        epilog.finish().succeeded();
    }
    answers.assert_in(&run.profile(), 0);
    assert_eq!(fs::read_dir(&run.path).unwrap().count(), 3);
}

#[test]
fn a_spoilt_or_deleted_run_does_not_stop_the_others() {
    let site = Site::new();
    let [spoilt, deleted, (sound, answers)] = ["a", "b", "c"].map(|name| site.add_run(name));
    (0..4).for_each(|rank| fs::write(spoilt.0.rank_file(rank), "spoilt").unwrap());
    fs::remove_dir_all(&deleted.0.path).unwrap();
    succeeds_quietly(site.epilog(Scheduler::Slurm, &[]));
    answers.assert_in(&sound.profile(), 0);
}

#[test]
fn nothing_makes_it_fail_speak_or_linger() {
    let site = Site::new();
    for scheduler in [Scheduler::Slurm, Scheduler::Pbs] {
        site.replace_merge("echo out; echo error >&2; exit 2");
        succeeds_quietly(site.epilog(scheduler, &[]));
        site.replace_merge("trap '' TERM; sleep 150");
        let started = Instant::now();
        succeeds_quietly(site.epilog(scheduler, &["RANKFOLD_EPILOG_SECONDS=0.2"]));
        assert!(started.elapsed().as_secs() < 20);
        succeeds_quietly(site.epilog(scheduler, &["RANKFOLD_MERGE=/missing/rankfold-merge"]));
    }
    succeeds_quietly(site.epilog(Scheduler::Slurm, &["SLURM_JOB_UID=61235"]));
    for name in ["slurm-epilog", "pbs-epilogue"] {
        let mut without_a_job = Command::new(site.path(name));
        without_a_job.env_clear();
        succeeds_quietly(without_a_job);
    }
}

#[test]
fn root_keeps_none_of_its_rights_or_variables() {
    let site = Site::new();
    site.add_run("run");
    site.replace_merge(r#"echo "$(id -u) $(id -ru) $(id -G) ${SECRET:-} $*" > "$HOME/seen""#);
    succeeds_quietly(site.epilog(Scheduler::Slurm, &["SECRET=daemon's"]));
    let seen = fs::read_to_string(site.path("home/seen")).unwrap();
    assert!(seen.ends_with(&format!("  --job={JOB}\n")), "{seen}");
    assert!(site.uid == 0 || seen.starts_with("61234 61234 61234  "), "{seen}");
}

#[test]
fn finds_a_killed_jobs_run_and_the_one_that_it_displaced() {
    let home = Scratch::new();
    let job = Mpi::any().job("ring.c").env("HOME", &*home).env("PBS_JOBID", JOB).options(["--no-fold"]);
    job.run();
    let mut endless = job.clone().args(["2000000000"]).start();
    let has_messages =
        |rank| fs::metadata(job.recording().rank_file(rank)).is_ok_and(|file| file.len() > 8000);
    rankfold_tests::wait_until("messages pass", || has_messages(0) && has_messages(1));
    endless.kill();

    tool("rankfold-merge").args(["--job", JOB]).env("HOME", &*home).finish().succeeded();
    let runs = fs::read_dir(job.directory()).unwrap().map(|entry| entry.unwrap().path());
    let mut runs: Vec<_> = runs.filter(|run| run.join("ranks").exists()).collect();
    runs.sort();
    let state =
        |run| Some(Run::at(run).profile()).map(|profile| (profile.ranks[0].state, profile.job.running));
    let states: Vec<_> = runs.into_iter().filter_map(state).collect();
    assert_eq!(states, [(RankState::Unfinished, false), (RankState::Finished, false)]);
}
