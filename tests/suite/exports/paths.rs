//! An export replaces only an earlier one, and appears whole or not at all.

use std::fs;
use std::path::Path;
use std::process::Command;

use rankfold_synth::Pattern;
use rankfold_tests::{Finished, Launch, Scratch, binary, names_in, tool};

use super::Case;

const FILES: [&str; 4] = ["hatchet", "folded", "chrome", "parquet"];
const DIRECTORIES: [&str; 2] = ["otf2", "tau"];

fn export(case: &Case, format: &str, within: &Path, path: &str) -> Finished {
    tool("rankfold-report")
        .arg(&case.run.path)
        .args(["--export", format, "-o", path])
        .current_dir(within)
        .finish()
}

#[test]
fn a_users_file_is_never_replaced() {
    let (case, place) = (Case::halo(), Scratch::new());
    fs::create_dir(place.join("results")).unwrap();
    for name in ["notes", "results/profile.0.0.0"] {
        fs::write(place.join(name), "main;solve 12\n").unwrap();
    }
    for format in FILES.into_iter().chain(DIRECTORIES) {
        export(&case, format, &place, "notes").exited(2).assert_says(&["notes exists", "-o"]);
        export(&case, format, &case.run.path, "profile.json").exited(2);
    }
    for format in DIRECTORIES {
        export(&case, format, &place, "results").exited(2).assert_says(&["results exists"]);
        export(&case, format, &place, format).succeeded();
        fs::write(place.join(format).join("mine"), "").unwrap();
        export(&case, format, &place, format).exited(2);
    }
    assert_eq!(names_in(&place), ["notes", "otf2", "results", "tau"]);
    for name in ["notes", "results/profile.0.0.0"] {
        assert_eq!(fs::read_to_string(place.join(name)).unwrap(), "main;solve 12\n");
    }
}

#[test]
fn an_earlier_export_is_replaced_with_nothing_left_of_it() {
    let (large, place) = (Case::halo(), Scratch::new());
    let small = Case::generated(rankfold_synth::Job::new(Pattern::Halo, 2, 3));
    for format in FILES.into_iter().chain(DIRECTORIES) {
        export(&large, format, &place, format).succeeded();
        export(&small, format, &place, format).succeeded();
    }
    assert_eq!(names_in(&place).len(), 6);
    assert_eq!(names_in(&place.join("tau")), ["profile.0.0.0", "profile.1.0.0"]);
    assert_eq!(names_in(&place.join("otf2")), ["traces", "traces.def", "traces.otf2"]);
    assert_eq!(names_in(&place.join("otf2/traces")), ["0.def", "0.evt", "1.def", "1.evt"]);
    for format in FILES {
        assert_eq!(fs::read(place.join(format)).unwrap(), fs::read(small.export(format)).unwrap());
    }
    export(&small, "chrome", &place, "hatchet").exited(2);
}

#[test]
fn paths_work_as_people_type_them() {
    let (case, place) = (Case::halo(), Scratch::new());
    export(&case, "TAU", &place, ".").succeeded();
    assert_eq!(names_in(&place).len(), 4);
    export(&case, "otf2", &place, "new/трасса 1/").succeeded().assert_says(&["new/трасса 1/traces.otf2"]);
    export(&case, "folded", &place, "new").succeeded().assert_says(&["new/stacks.folded"]);
    std::os::unix::fs::symlink("new/stacks.folded", place.join("link")).unwrap();
    export(&case, "folded", &place, "link").succeeded();
    assert!(place.join("link").is_symlink());
    export(&case, "parquet", &place, "/dev/null").succeeded();
    export(&case, "tau", &place, "-").exited(2).assert_says(&["directory"]);
}

#[test]
fn a_failed_write_leaves_what_was_there() {
    let case = Case::generated(rankfold_synth::Job::new(Pattern::Halo, 2, 200));
    for format in FILES.into_iter().chain(DIRECTORIES) {
        let place = Scratch::new();
        let mut limited = Command::new("sh");
        let script = r#"trap "" XFSZ; (ulimit -f 0; "$@"; echo "status $?") 2>&1 | cat"#;
        limited.args(["-c", script, "sh"]).arg(binary("rankfold-report")).arg(&case.run.path);
        let failed = limited.args(["--export", format, "-o", "out"]).current_dir(&*place).finish();
        failed.assert_says(&["cannot write out", "status 2"]);
        assert!(names_in(&place).is_empty(), "{format} left {:?}", names_in(&place));
    }
}

#[test]
fn what_cannot_be_done_is_refused_with_a_way_on() {
    let run = Case::halo().run;
    run.report(["--export", "otf2", "--to", "1s"]).exited(2).assert_says(&["whole run", "--to"]);
    run.report(["--export", "chrome", "--from", "1h"]).exited(2).assert_says(&["past the end"]);
    run.report(["--export", "chrome", "--ranks", "9"]).exited(2).assert_says(&["0-3"]);
    run.report(["--export", "vampir"]).exited(2).assert_says(&["otf2"]);
    let mut lone = tool("rankfold-report");
    lone.arg(run.path.join("profile.json")).args(["--export", "tau"]);
    lone.finish().exited(2).assert_says(&["run's directory"]);
}

#[test]
fn too_many_calls_for_chrome_are_refused_with_a_window_that_works() {
    let run = rankfold_tests::Run::empty();
    rankfold_synth::Job::new(Pattern::Halo, 4, 1).with_calls(2_100_000).write(&run.path).unwrap();
    let refused = run.report(["--export", "chrome"]).exited(2).stderr;
    let end = refused.split("--to ").nth(1).unwrap().split(',').next().unwrap();
    assert_eq!(names_in(&run.path), ["ranks"]);
    run.report(["--export", "chrome", "--to", end, "-o", "/dev/null"]).succeeded();
}

#[test]
fn a_damaged_run_is_exported_with_status_1() {
    let run = Case::halo().run;
    let bytes = fs::read(run.rank_file(1)).unwrap();
    fs::write(run.rank_file(1), &bytes[..bytes.len() / 2]).unwrap();
    for format in FILES.into_iter().chain(DIRECTORIES) {
        run.report(["--export", format]).exited(1).assert_says(&["1.rkf", "wrote"]);
    }
}
