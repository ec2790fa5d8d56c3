//! A run stays within its share of the disk, and past that bound still counts every call and locates a hang.

use std::fs;

use rankfold_profile::{NoteKind, Profile};
use rankfold_tests::{Job, Launch, Ledger, Mpi, ProfileExt, Run, wait_until};

const MEBIBYTE: u64 = 1 << 20;
const COVERAGE: &str = "cover only the first";

fn bounded(mpi: Mpi, scenario: &str) -> Job {
    mpi.job("disk.c").args([scenario]).options(["--max-disk", "1MiB"])
}

/// Messages are matched only within the detail, so the ledger has no pairs.
#[track_caller]
fn check_totals(job: &Job, profile: &Profile) {
    assert!(profile.has_note(NoteKind::Summed), "{:?}", profile.notes);
    assert!(profile.job.detailed_ns.is_some_and(|ns| 0 < ns && ns < profile.job.wall_ns));
    let mut without_pairs = profile.clone();
    without_pairs.messages.pairs.clear();
    Ledger::of(job).check(&without_pairs);
}

fn bytes_of_rank_0(run: &Run) -> u64 {
    let files = fs::read_dir(run.path.join("ranks")).unwrap().map(Result::unwrap);
    let own = files.filter(|file| file.file_name().to_string_lossy().starts_with("0."));
    own.map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn past_the_bound_totals_stay_exact_and_each_output_says_what_it_covers() {
    for mpi in Mpi::all() {
        let job = bounded(mpi, "busy");
        let run = job.run();
        assert!(bytes_of_rank_0(&run) <= MEBIBYTE);
        let profile = run.merged();
        profile.assert_whole();
        check_totals(&job, &profile);
        let sent_from = |function| {
            profile.call_sites.iter().find(|site| site.function == function).unwrap().messages_sent
        };
        assert_eq!([sent_from("MPI_Isend"), sent_from("MPI_Startall")], [80_000; 2]);
        // One thread makes all calls, so its rank is in MPI for all of their time.
        let in_calls = profile
            .functions
            .iter()
            .filter(|function| !["MPI_Init", "MPI_Finalize"].contains(&&*function.name));
        let in_calls_ns: u64 = in_calls.map(|function| function.time_ns.total).sum();
        let in_mpi_ns: u64 = profile.ranks.iter().map(|rank| rank.mpi_ns).sum();
        assert!(in_calls_ns <= in_mpi_ns);

        run.report([]).assert_says(&[COVERAGE, "; at least "]);
        let texts = run.query("select string_value t from args union select name from slice");
        assert!(texts.iter().any(|row| row["t"].as_str().is_some_and(|text| text.contains(COVERAGE))));
        let chrome = job.directory().join("chrome.json");
        run.report(["--export", "chrome", "-o", chrome.to_str().unwrap()]).assert_says(&[COVERAGE]);
        assert!(fs::read_to_string(chrome).unwrap().contains(COVERAGE));
    }
}

#[test]
fn a_hang_past_the_bound_is_located_after_a_kill() {
    let job = bounded(Mpi::any(), "busy_then_hangs");
    let (run, mut running) = (job.recording(), job.start());
    running.wait_for("ready", 2);
    wait_until("the ranks are stuck", || run.merged().ranks.iter().all(|rank| rank.open_calls.len() == 1));
    running.kill();
    assert!(bytes_of_rank_0(&run) <= MEBIBYTE);
    let profile = run.merged();
    check_totals(&job, &profile);
    let open = profile.ranks.iter().map(|rank| &rank.open_calls[0]);
    let open: Vec<_> =
        open.map(|call| (&*call.function, &*call.location.caller, call.peer, call.tag)).collect();
    let caller = "busy_then_hangs";
    assert_eq!(open, [("MPI_Recv", caller, Some(1), Some(8)), ("MPI_Wait", caller, Some(0), Some(7))]);
}

/// Runs the job, with default options, on a disk of 30 MB of which the program itself needs 21.
fn on_a_small_disk(scenario: &str) -> (Job, Profile) {
    let job = Mpi::any().job("disk.c").args([scenario]).output("disk/run");
    fs::create_dir(job.directory().join("disk")).unwrap();
    let script = r#"mount -t tmpfs -o size=30000000 none disk && "$@" && cp -r disk/run kept"#;
    let launch = job.command();
    let mut command = job.beside(["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]);
    command.arg(launch.get_program()).args(launch.get_args()).finish().succeeded();
    let profile = job.recording_at("kept").merged();
    profile.assert_whole();
    (job, profile)
}

#[test]
fn idle_polling_leaves_a_small_disk_to_the_program() {
    let (job, profile) = on_a_small_disk("idle");
    assert_eq!(profile.job.detailed_ns, None);
    Ledger::of(&job).check(&profile);
}

#[test]
fn so_does_a_busy_job_by_default() {
    let (job, profile) = on_a_small_disk("busy_then_writes");
    check_totals(&job, &profile);
}
