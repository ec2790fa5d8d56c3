//! The job's own ranks, `rankfold-merge` and `rankfold-merge-mpi` write the same `profile.json`.

use std::fs;
use std::path::Path;

use rankfold_synth::{Job, Pattern, Syncs};
use rankfold_tests::{Finished, Launch, Mpi, Run, Scratch, binary, check_trace};

fn merge_mpi(processes: u32, runs: &[impl AsRef<Path>], options: &[&str]) -> Finished {
    let mut launcher = Mpi::SYSTEM.launcher();
    launcher.args(["-n", &processes.to_string()]).arg(binary("rankfold-merge-mpi"));
    launcher.args(runs.iter().map(AsRef::as_ref)).args(options).finish()
}

/// The text of the profile, which is removed so that the next driver must write its own.
fn take_profile(run: &Path) -> String {
    let text = fs::read_to_string(run.join("profile.json")).unwrap();
    fs::remove_file(run.join("profile.json")).unwrap();
    text
}

#[test]
fn all_three_agree_on_a_real_job() {
    for mpi in Mpi::all() {
        let run = mpi.job("ring.c").ranks(3).args(["30"]).run();
        let in_job = take_profile(&run.path);
        run.merge([]).succeeded();
        assert_eq!(take_profile(&run.path), in_job);
        // Fewer processes than ranks, and more.
        for processes in [2, 4] {
            let finished = merge_mpi(processes, &[&run.path], &[]).succeeded();
            assert_eq!(finished.stderr.matches("profile.json").count(), 1, "{}", finished.stderr);
            assert_eq!(fs::read_to_string(run.path.join("profile.json")).unwrap(), in_job);
        }
        check_trace(&run.trace(), &run.profile());
    }
}

#[test]
fn threads_and_processes_agree_on_made_up_jobs_with_bad_clocks() {
    for (pattern, processes) in Pattern::ALL.into_iter().zip([1, 3, 5]) {
        let scratch = Scratch::new();
        let hosts = Job { ranks_per_host: 8, node_local: true, ..Job::new(pattern, 37, 300) };
        let job = Job { offset_ns: 2_000_000_000, drift_ppm: 100, syncs: Syncs::Wrong, ..hosts };
        let answers = job.write(&scratch).unwrap();
        let (directories, output) = (job.directories(&scratch), scratch.to_str().unwrap());
        merge_mpi(processes, &directories, &["-o", output]).succeeded();
        let profile = Run::at(output).profile();
        answers.assert_in(&profile, profile.clock.uncertainty_ns.unwrap());
        let by_processes = take_profile(&scratch);
        rankfold_tests::tool("rankfold-merge").args(&directories).args(["-o", output]).finish().succeeded();
        assert_eq!(take_profile(&scratch), by_processes);
    }
}

#[test]
fn the_timelines_options_work_under_mpi() {
    let scratch = Scratch::new();
    Job::new(Pattern::Halo, 6, 10).write(&scratch).unwrap();
    merge_mpi(2, &[&*scratch], &["--ranks", "1,4"]).succeeded();
    let calls = Run::at(&*scratch).query("select count(*) n from slice where name = 'MPI_Allreduce'");
    assert_eq!(calls[0]["n"], 20);
}

#[test]
fn under_mpi_an_error_is_told_once_and_sets_the_status() {
    let scratch = Scratch::new();
    let missing = merge_mpi(3, &[scratch.join("missing")], &[]).exited(2);
    assert!(matches!(missing.our_lines()[..], [line] if line.contains("missing")), "{}", missing.stderr);
    let misspelt = merge_mpi(3, &[&*scratch], &["--form", "1s"]).exited(2);
    assert_eq!(misspelt.stderr.matches("'--from'").count(), 1, "{}", misspelt.stderr);

    Job::new(Pattern::Halo, 4, 10).write(&scratch).unwrap();
    fs::write(Run::at(&*scratch).rank_file(3), "spoilt").unwrap();
    merge_mpi(3, &[&*scratch], &[]).exited(1).assert_says(&["3.rkf"]);
}
