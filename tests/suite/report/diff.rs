//! `--diff` and its check for CI.

use rankfold_tests::{Finished, Launch, Run, tool};

use super::script::Step::*;
use super::script::{play, slow_rank};
use super::{MS, assert_reads, rows};

fn diff<const N: usize>(new: &Run, old: &Run, options: [&str; N]) -> Finished {
    tool("rankfold-report").arg(&new.path).arg("--diff").arg(&old.path).args(options).finish()
}

#[test]
fn the_largest_change_comes_first() {
    let (old, new) = (slow_rank(20), slow_rank(30));
    assert_reads(&diff(&new, &old, []).succeeded().stdout, &["takes 50% longer than"]);
    let changes = rows(&diff(&new, &old, ["--csv", "changes"]).succeeded().stdout);
    assert!(changes[0].text("where").starts_with("MPI_Allreduce"));
    assert_eq!(changes[0].ns("change_ns"), 75 * MS);
    assert_eq!(changes.iter().map(|row| row.ns("change_ns")).sum::<u64>(), 100 * MS);
}

#[test]
fn the_check_fails_only_past_its_limit() {
    let (old, new) = (slow_rank(20), slow_rank(30));
    diff(&new, &old, ["--fail-above", "49,5 %"]).exited(3).assert_says(&["past the limit of 49.50%"]);
    diff(&new, &old, ["--fail-above", "51"]).succeeded();
    diff(&old, &new, ["--fail-above", "0%"]).succeeded();
    diff(&new, &old, ["--fail-above", "soon"]).exited(2).assert_says(&["such as 5%"]);
}

#[test]
fn a_job_that_died_never_passes_the_check() {
    let dead = play(2, |_| vec![Work(1), Barrier, Hang]);
    diff(&dead, &slow_rank(20), ["--fail-above", "1e9"]).exited(3).assert_says(&["not a whole record"]);
}

#[test]
fn runs_of_different_sizes_get_a_scaling_efficiency() {
    let (old, new) = (play(2, |_| vec![Work(600), Barrier]), play(8, |_| vec![Work(200), Barrier]));
    assert_reads(&diff(&new, &old, []).succeeded().stdout, &["From 2 to 8 ranks, scaling efficiency is 75%"]);
}

#[test]
fn lines_that_an_edit_moved_are_still_compared() {
    let run = slow_rank(60);
    let mut profile = run.merged();
    let [old, new] = [(10, "/ci/1/app.c"), (25, "/ci/2/app.c")].map(|(line, file)| {
        for site in &mut profile.call_sites {
            (site.location.line, site.location.file) = (Some(line), Some(file.into()));
        }
        let path = run.scratch.join(format!("{line}.json"));
        std::fs::write(&path, serde_json::to_vec(&profile).unwrap()).unwrap();
        Run::at(path)
    });
    let changes = rows(&diff(&new, &old, ["--csv", "changes"]).succeeded().stdout);
    assert!(changes.iter().all(|row| row.ns("change_ns") == 0));
    assert!(changes.iter().any(|row| row.text("where") == "MPI_Allreduce at app.c:25"));
}
