//! Names and lines, once found, outlive the program, and a report needs no disk that can be written.

use std::fs;
use std::process::Command;

use rankfold_profile::NoteKind;
use rankfold_tests::{Job, Launch, Mpi, Run, Scratch, binary};

/// A sampled run of a program that the test may change, and that program's directory.
fn run_of_own_program(options: &[&str]) -> (Run, Scratch) {
    let (mpi, place) = (Mpi::any(), Scratch::new());
    fs::copy(mpi.compile("ring.c", &[]), place.join("app")).unwrap();
    (Job::new(mpi, place.join("app")).args(["50"]).options(options.iter().copied()).run(), place)
}

/// What each command says of the run, as far as it holds names and lines.
fn outputs(run: &Run) -> Vec<String> {
    let mut outputs =
        Vec::from(["sites", "samples", "path"].map(|table| run.report(["--csv", table]).succeeded().stdout));
    for format in ["chrome", "folded", "hatchet"] {
        outputs.push(run.report(["--export", format, "-o", "-"]).succeeded().stdout);
    }
    run.merge(["--ranks", "0"]).succeeded();
    outputs.push(fs::read_to_string(run.path.join("profile.json")).unwrap());
    outputs
}

#[test]
fn every_command_keeps_its_lines_after_a_rebuild_a_removal_or_a_copy() {
    let (run, place) = run_of_own_program(&["--sample"]);
    // Only the job's own fold has seen the program when this copy is made.
    let copy = run.copy_of_ranks();
    let before = outputs(&run);
    assert!([0, 2, 3, 5, 6].iter().all(|&at| before[at].contains("ring.c")), "{before:?}");

    fs::copy(Mpi::any().compile("stuck.c", &[]), place.join("app")).unwrap();
    assert!(outputs(&run) == before);
    fs::remove_file(place.join("app")).unwrap();
    assert!(outputs(&copy) == before);
    let lines = copy.query("select count(*) n from args where string_value glob '*ring.c'");
    assert!(lines[0]["n"].as_u64() > Some(0));
}

#[test]
fn a_profile_that_alone_has_the_lines_is_not_replaced() {
    let (run, place) = run_of_own_program(&[]);
    let before = run.profile();
    fs::remove_file(place.join("app")).unwrap();
    let stored = run.path.join("ranks/resolved/symbols");
    let mut damaged = fs::read(&stored).unwrap();
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;
    fs::write(stored, damaged).unwrap();
    assert_eq!(run.merged(), before);

    let bare = run.copy_of_ranks().merged();
    assert!(bare.notes.iter().any(|note| note.kind == NoteKind::Symbols && note.text.contains("not there")));
    assert!(bare.call_sites.iter().all(|site| site.location.caller.starts_with("app+0x")));
}

#[test]
fn a_run_is_reported_where_nothing_can_be_written() {
    let (run, _place) = run_of_own_program(&["--no-fold"]);
    for table in ["sites", "path"] {
        // Under this limit files can be made but not filled, as on a full disk.
        let script = r#"trap "" XFSZ; (ulimit -f 0; "$@"; echo "status $?") 2>&1 | cat"#;
        let mut limited = Command::new("sh");
        limited
            .args(["-c", script, "sh"])
            .arg(binary("rankfold-report"))
            .arg(&run.path)
            .args(["--csv", table]);
        limited.finish().assert_says(&["ring.c", "status 0"]);
    }
    assert_eq!(rankfold_tests::names_in(&run.path), ["ranks"]);
}
