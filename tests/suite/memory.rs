//! When the process runs out of memory, the recording stops and says so, and the program goes on.

use std::hash::{DefaultHasher, Hash, Hasher};

use rankfold_profile::NoteKind;
use rankfold_tests::{Finished, Job, Ledger, Mpi};

/// The same for every run of the tests.
fn seeded(seed: u64, below: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() % below
}

/// Checks that the run is whole, or says that it is not. Returns whether it is whole.
#[track_caller]
fn check_unharmed(job: &Job, finished: &Finished) -> bool {
    assert_eq!((finished.status.code(), &*finished.stdout), (Some(7), "unharmed\n"), "{}", finished.stderr);
    let run = job.recording();
    let merged = run.merge(["--max-slices", "1000"]);
    assert!(matches!(merged.status.code(), Some(0 | 1)), "{}", merged.stderr);
    let profile = run.profile();
    if profile.job.complete {
        Ledger::of(job).check(&profile);
    } else {
        finished.assert_says(&["stopped recording", "memory"]);
        let is_the_loss =
            |note: &rankfold_profile::Note| note.kind == NoteKind::Lost && note.text.contains("memory");
        assert!(profile.notes.iter().any(is_the_loss), "{:?}", profile.notes);
    }
    profile.job.complete
}

#[test]
fn allocations_may_fail_from_any_point_on() {
    let refusing = Mpi::any().compile("failing_mmap.c", &["-shared", "-fPIC"]);
    let job = |allowed: u64| {
        let job = Mpi::any().job("memory.c").args(["everything"]).alone().env("LD_PRELOAD", &refusing);
        job.options(["--no-fold", "--sample", "--io", "--counters", "task-clock"])
            .env("MAPPINGS_ALLOWED", allowed.to_string())
    };
    let unhindered = job(u32::MAX.into());
    let finished = unhindered.finish();
    assert!(check_unharmed(&unhindered, &finished));
    let counts = finished.stderr.lines().filter_map(|line| line.strip_prefix("mappings ")?.parse().ok());
    let mappings: u64 = counts.max().unwrap();

    let points = (1..12).map(|seed| seeded(seed, mappings)).chain([0]);
    let stopped = points.map(job).filter(|job| !check_unharmed(job, &job.finish())).count();
    assert!(stopped >= 6, "only {stopped} of the runs stopped, with {mappings} mappings in all");
}

#[test]
fn a_limit_on_address_space_stops_only_the_recording() {
    for kib in (1..4).map(|seed| seeded(seed, 2000)).chain([0]) {
        let job = Mpi::any().job("memory.c").args(["no_address_space", &kib.to_string()]).alone();
        assert!(!check_unharmed(&job, &job.finish()));
    }
}
