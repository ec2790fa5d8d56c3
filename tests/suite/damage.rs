//! A file that is cut, damaged, missing or foreign is named, and all else is used.

use std::fs;
use std::sync::LazyLock;

use rankfold_profile::{NoteKind, Profile, RankState};
use rankfold_tests::{Launch, Mpi, ProfileExt, Run, Scratch, tool};

/// Each of two ranks makes this many calls, in about a hundred chunks.
const CALLS: u64 = 400_003;

fn record() -> Run {
    Mpi::any().job("lifecycle.c").args(["long_run"]).options(["--no-fold"]).run()
}

/// A run whose second rank file has been through `damage`.
fn damaged(damage: impl FnOnce(&mut Vec<u8>)) -> Run {
    static FILES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
        let run = record();
        [0, 1].map(|rank| fs::read(run.rank_file(rank)).unwrap())
    });
    let mut files = FILES.clone();
    damage(&mut files[1]);
    let run = Run::empty();
    (0..).zip(files).for_each(|(rank, bytes)| fs::write(run.rank_file(rank), bytes).unwrap());
    run
}

#[track_caller]
fn merge_damaged(run: &Run) -> Profile {
    run.merge([]).exited(1).assert_says(&["1.rkf"]);
    let profile = run.profile();
    assert!(!profile.job.complete && profile.has_note(NoteKind::Damaged));
    assert_eq!(profile.ranks[0].calls, CALLS);
    profile
}

#[test]
fn a_cut_file_gives_its_first_part() {
    let run = damaged(|file| file.truncate(file.len() / 2));
    assert!((CALLS * 2 / 5..CALLS * 3 / 5).contains(&merge_damaged(&run).ranks[1].calls));
    run.report([]).exited(1).assert_says(&["1.rkf"]);
}

#[test]
fn damage_anywhere_costs_only_the_chunks_that_it_touches() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..12 {
        let run = damaged(|file| {
            // The first rounds hit the file's header.
            let at = if round < 3 { 0 } else { random.usize(..file.len() - 100) };
            match round % 3 {
                0 => file[at] ^= 0x10,
                1 => file[at..at + 100].fill(0xAA),
                _ => drop(file.drain(at..at + 7)),
            }
        });
        let calls = merge_damaged(&run).ranks[1].calls;
        assert!((CALLS - 2 * 4096..=CALLS).contains(&calls), "{calls} calls in round {round}");
    }
}

#[test]
fn a_file_that_is_empty_or_foreign_is_left_out() {
    let other_run = fs::read(record().rank_file(1)).unwrap();
    for contents in [Vec::new(), b"Dear diary,\n".repeat(1000), other_run] {
        let run = damaged(|file| *file = contents);
        assert_eq!(merge_damaged(&run).states(), [RankState::Finished, RankState::Missing]);
    }
}

#[test]
fn a_missing_file_is_a_missing_rank() {
    let run = damaged(|_| {});
    fs::remove_file(run.rank_file(0)).unwrap();
    run.merge([]).assert_says(&["ank 0"]);
    let profile = run.profile();
    assert_eq!(profile.states(), [RankState::Missing, RankState::Finished]);
    assert!(!profile.job.complete && profile.has_note(NoteKind::Missing));
    assert_eq!(profile.ranks[1].calls, CALLS);
}

#[test]
fn a_newer_format_is_refused_and_earlier_outputs_stay() {
    let run = damaged(|file| {
        file[8] += 1;
        let checksum = crc32fast::hash(&file[..28]);
        file[28..32].copy_from_slice(&checksum.to_le_bytes());
    });
    fs::write(run.trace(), "earlier").unwrap();
    for finished in [run.merge([]), run.report([])] {
        finished.exited(2).assert_says(&["newer"]);
    }
    assert_eq!(fs::read(run.trace()).unwrap(), b"earlier");
}

#[test]
fn what_is_no_run_gets_one_message() {
    let (scratch, empty) = (Scratch::new(), Run::empty());
    for path in [scratch.to_path_buf(), scratch.join("absent"), empty.path.clone()] {
        for command in ["rankfold-merge", "rankfold-report"] {
            let finished = tool(command).arg(&path).finish().exited(2);
            finished.assert_says(&[path.to_str().unwrap()]);
            assert_eq!(finished.our_lines().len(), 1, "{}", finished.stderr);
        }
    }
    assert_eq!(fs::read_dir(&*scratch).unwrap().count(), 0);
}
