//! `rankfold-run` as a prefix: what the program keeps, where runs go, and what cannot be traced.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rankfold_tests::{Finished, Job, Launch, Mpi, ProfileExt, Run, Scratch, binary, names_in, source};

fn shell(script: &str) -> Job {
    Job::new(Mpi::any(), "sh").alone().args(["-c", script, "sh"])
}

fn ring() -> Job {
    Mpi::any().job("ring.c")
}

/// Checks that we said one thing, with each of these phrases.
#[track_caller]
fn check_message(finished: &Finished, phrases: &[&str]) {
    let [line] = finished.our_lines()[..] else { panic!("not one message:\n{}", finished.stderr) };
    assert!(phrases.iter().all(|phrase| line.contains(phrase)), "{phrases:?} are not all in: {line}");
}

#[test]
fn the_program_keeps_its_arguments_streams_and_status() {
    let job = shell(r#"printf '[%s]' "$@"; cat; echo oops >&2; exit 42"#);
    let job = job.args(["", "a b", "-o", "--help", "--", "π\n"]);
    fs::write(job.directory().join("input"), "typed").unwrap();
    let input = File::open(job.directory().join("input")).unwrap();
    let finished = job.command().start_reading(input.into()).finish().exited(42);
    assert_eq!(finished.stdout, "[][a b][-o][--help][--][π\n]typed");
    assert!(finished.stderr.contains("oops\n"));
}

#[test]
fn the_program_keeps_its_signals() {
    assert_eq!(shell("kill -TERM $$").finish().status.signal(), Some(libc::SIGTERM));
    let masks = shell("exec grep -E '^Sig(Ign|Blk)' /proc/self/status");
    for before in ["", "trap '' PIPE HUP;"] {
        let [traced, untraced] = [masks.clone(), masks.clone().untraced()].map(|job| {
            let wrapper = ["sh", "-c", &format!(r#"{before} exec "$@""#), "sh"].map(Into::into);
            job.beside([wrapper.to_vec(), job.words()].concat()).finish().succeeded().stdout
        });
        assert_eq!(traced, untraced);
    }
}

#[test]
fn bad_input_gets_one_message_and_its_status() {
    let missing = Job::new(Mpi::any(), "no-such-program").alone();
    check_message(&missing.finish().exited(127), &["no-such-program"]);
    assert_eq!(names_in(missing.directory()), [""; 0]);
    check_message(&Job::new(Mpi::any(), source("ring.c")).alone().finish().exited(126), &["ring.c"]);
    ring().alone().options(["--no-such-option"]).finish().exited(2).assert_says(&["--no-such-option"]);
    Command::new(binary("rankfold-run")).finish().exited(2).assert_says(&["PROGRAM"]);
}

#[test]
fn a_job_needs_no_launcher() {
    for mpi in Mpi::all() {
        assert_eq!(mpi.job("ring.c").alone().run().profile().pairs(), [(0, 0, 10, 120)]);
    }
}

#[test]
fn a_wrapper_script_is_seen_through() {
    for mpi in Mpi::all() {
        let job = Job::new(mpi, "sh").args(["-c", r#"ls >/dev/null; cd /; "$0"; true"#]);
        let run = job.args([mpi.compile("ring.c", &[])]).run();
        run.profile().assert_whole();
        assert_eq!((run.profile().calls("MPI_Send"), &*run.profile().job.program), (20, "ring"));
        assert!(!run.stderr.contains("no MPI"), "{}", run.stderr);
    }
}

#[test]
fn in_front_of_the_launcher_it_works_or_says_why_not() {
    for mpi in Mpi::all() {
        let job = Job::new(mpi, mpi.tool("mpiexec")).alone().args(mpi.launcher_options()).args(["-n", "2"]);
        let job = job.args([mpi.compile("ring.c", &[])]);
        let finished = job.finish().succeeded();
        assert_eq!(finished.stdout, "total 20\n");
        if job.recording().trace().exists() {
            assert_eq!(job.recording().profile().calls("MPI_Send"), 20);
        } else {
            check_message(&finished, &["mpiexec"]);
        }
    }
}

#[test]
fn a_program_without_mpi_runs_and_is_told_so() {
    let finished = Job::new(Mpi::any(), "echo").alone().args(["hello"]).finish().succeeded();
    assert_eq!(finished.stdout, "hello\n");
    check_message(&finished, &["MPI"]);
}

#[test]
fn a_static_program_or_an_unknown_mpi_runs_untraced_and_is_told_why() {
    let scratch = Scratch::new();
    let gcc = |words: &str| {
        let mut gcc = Command::new("gcc");
        gcc.current_dir(&*scratch).arg(source("unknown_mpi.c")).args(words.split(' ')).finish().succeeded();
    };
    gcc("-DLIBRARY -fPIC -c -o mpi.o");
    gcc("-DLIBRARY -fPIC -shared -o libmpi.so");
    gcc("-static mpi.o -o static");
    gcc("mpi.o -o linked-in");
    gcc("-L. -lmpi -Wl,-rpath,$ORIGIN -o unknown");
    for (program, reason) in [("static", "static"), ("linked-in", "static"), ("unknown", "Homemade 1.0")] {
        let finished = Job::new(Mpi::SYSTEM, scratch.join(program)).alone().finish().succeeded();
        assert_eq!(finished.stdout, "sent 1 2 3 4 5\n");
        check_message(&finished, &[reason]);
    }
}

#[test]
fn another_preloaded_tool_works_beside_us() {
    for mpi in Mpi::all() {
        let job = mpi.job("ring.c");
        let mut preload = std::ffi::OsString::from("LD_PRELOAD=");
        preload.push(mpi.compile("other_tool.c", &["-shared", "-fPIC"]));
        let finished = job.launcher().args(["-n", "2", "env"]).arg(preload).args(job.words()).finish();
        assert_eq!(finished.succeeded().stdout.matches("the other tool saw 20 sends").count(), 2);
        let profile = job.recording().profile();
        assert_eq!((profile.calls("MPI_Send"), profile.calls("MPI_Allreduce")), (20, 20));
    }
}

#[test]
fn options_can_be_variables() {
    let job = ring().default_output().env("RANKFOLD_OUTPUT", "deep/er/a run é/").env("RANKFOLD_NO_FOLD", "1");
    job.finish().succeeded().assert_says(&["rankfold-merge"]);
    let run = job.recording_at("deep/er/a run é");
    assert_eq!(names_in(&run.path), ["ranks"]);
    assert_eq!(run.merged().calls("MPI_Send"), 20);
}

/// The sends of each run in the job's directory, each of which must be whole.
fn sends_of_each_run(job: &Job) -> Vec<u64> {
    let sends = names_in(job.directory()).into_iter().map(|name| {
        let profile = Run::at(job.directory().join(name)).merged();
        profile.assert_whole();
        profile.calls("MPI_Send")
    });
    let mut sends: Vec<_> = sends.collect();
    sends.sort_unstable();
    sends
}

#[test]
fn runs_in_a_row_or_at_once_stay_apart() {
    for mpi in Mpi::all() {
        for job in [mpi.job("ring.c"), mpi.job("ring.c").default_output()] {
            // Open MPI would take SLURM_JOBID as a call to use srun.
            let job = job.env("SLURM_JOB_ID", "77");
            let rounds = |count: &str| job.clone().args([count]);
            rounds("1").finish().succeeded();
            rounds("2").finish().succeeded();
            for mut running in [rounds("3").start(), rounds("4").start()] {
                running.finish().succeeded();
            }
            assert_eq!(sends_of_each_run(&job), [2, 4, 6, 8]);
        }
    }
}

#[test]
fn a_directory_of_other_things_is_never_disturbed() {
    let job = ring();
    let precious = job.directory().join("run/results.txt");
    fs::create_dir(precious.parent().unwrap()).unwrap();
    fs::write(&precious, "42").unwrap();
    assert_eq!(job.finish().succeeded().stdout, "total 20\n");
    assert_eq!(fs::read_to_string(precious).unwrap(), "42");
}

#[test]
fn secrets_are_not_stored() {
    let job = ring().args(["10", "--password=hunter2"]).env("SLURM_JOB_ID", "77");
    let names = ["API_TOKEN", "SLURM_JWT", "OMPI_MCA_secret", "PBS_O_TOKEN", "RANKFOLD_PASSWORD"];
    let run = names.iter().fold(job, |job, name| job.env(name, "hunter2")).run();
    assert_eq!(run.profile().job.environment["SLURM_JOB_ID"], "77");
    Command::new("grep").args(["-r", "hunter2"]).arg(&run.path).finish().exited(1);
}

#[test]
fn files_follow_the_umask() {
    for umask in [0o077, 0o002] {
        let job = ring().alone();
        let wrapper = ["sh", "-c", &format!(r#"umask {umask:o}; exec "$@""#), "sh"].map(Into::into);
        job.beside([wrapper.to_vec(), job.words()].concat()).finish().succeeded();
        let found = Command::new("find").arg(job.recording().path).finish().succeeded().stdout;
        assert!(found.contains("profile.json"));
        for path in found.lines() {
            let file = fs::metadata(path).unwrap();
            let full = if file.is_dir() { 0o777 } else { 0o666 };
            assert_eq!(file.permissions().mode() & 0o777, full & !umask, "{path}");
        }
    }
}

#[test]
fn a_library_that_others_could_have_swapped_is_not_loaded() {
    let home = Scratch::new();
    let job = shell(r#"echo "$LD_PRELOAD""#).env("HOME", &*home).env("TMPDIR", &*home);
    let library = || std::path::PathBuf::from(job.finish().succeeded().stdout.trim());
    let first = library();
    assert!(first.starts_with(&*home), "{first:?}");
    let sound = fs::read(&first).unwrap();
    // The second round leaves the directory private, but lets others rename it.
    for open in first.ancestors().skip(1).take(2) {
        fs::remove_file(&first).unwrap();
        fs::write(&first, vec![0; sound.len()]).unwrap();
        fs::set_permissions(open, fs::Permissions::from_mode(0o777)).unwrap();
        let chosen = library();
        assert!(!chosen.starts_with(open), "{chosen:?}");
        assert!(fs::read(chosen).unwrap() == sound);
        fs::set_permissions(open, fs::Permissions::from_mode(0o700)).unwrap();
    }
}
