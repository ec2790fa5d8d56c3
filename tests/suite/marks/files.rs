use rankfold_profile::Profile;
use rankfold_tests::{Job, Mpi, ProfileExt, check_schema, check_trace};

use super::{region, slices};

/// Name, opens, bytes read and bytes written.
const USED: [(&str, u64, u64, u64); 5] = [
    ("copy", 1, 0, 307),
    ("early", 1, 0, 11),
    ("log", 1, 0, 5001),
    ("posix", 1, 1300, 1055),
    ("stdio", 2, 10_100, 10_100),
];

/// Those in the job's directory, where our own files are too. Libraries may read their settings elsewhere.
fn used<'a>(job: &Job, profile: &'a Profile) -> Vec<(&'a str, u64, u64, u64)> {
    let directory = format!("{}/", job.directory().canonicalize().unwrap().display());
    let files = profile.io.iter().flat_map(|io| &io.files);
    let mut files: Vec<_> = files
        .filter_map(|file| {
            Some((
                file.path.strip_prefix(&directory)?,
                file.used.opens,
                file.used.bytes_read,
                file.used.bytes_written,
            ))
        })
        .collect();
    files.sort();
    files
}

#[test]
fn each_file_has_its_bytes_but_not_those_of_mpi_or_our_own() {
    for mpi in Mpi::all() {
        let job = mpi.job("marks/files.c").ranks(1).options(["--io"]);
        let run = job.run();
        let profile = run.profile();
        assert_eq!(used(&job, &profile), USED);
        assert_eq!(profile.bytes("MPI_File_write_at"), (4000, 0));
        let io = profile.io.as_ref().unwrap();
        let ns = |name| io.files.iter().find(|file| file.path.ends_with(name)).unwrap().time_ns.total;
        assert_eq!(region(&profile, "checkpoint").io_ns, ns("/posix") + ns("/copy"));
        if mpi == Mpi::any() {
            check_schema(&run.path.join("profile.json"));
            check_trace(&run.trace(), &profile);
            assert!(slices(&run, "file I/O").contains(&format!("write {}", io.total.writes)));
            assert!(run.report(["--table", "files"]).succeeded().stdout.contains("/stdio"));
        }
    }
}

#[test]
fn file_operations_survive_a_kill() {
    let job = Mpi::any().job("marks/files.c").alone().options(["--io"]).args(["kill"]);
    assert!(!job.finish().status.success());
    assert_eq!(used(&job, &job.recording().merged()), USED);
}

#[test]
fn without_the_option_file_functions_are_not_even_wrapped() {
    let job =
        Job::new(Mpi::any(), "/bin/cat").alone().args(["/proc/self/status"]).env("LD_DEBUG", "bindings");
    let is_wrapped = |job: Job| {
        let bindings = job.finish().succeeded().stderr;
        bindings.lines().any(|line| {
            line.contains("file /bin/cat") && line.contains("librankfold") && line.contains("`read'")
        })
    };
    assert!(!is_wrapped(job.clone()) && is_wrapped(job.options(["--io"])));
}
