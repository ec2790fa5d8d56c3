use rankfold_profile::{NoteKind, RegionMistakes};
use rankfold_tests::{Job, Mpi, ProfileExt, check_schema, check_trace};

use super::{MS, paths, region, slices};

fn scenario(name: &str) -> Job {
    Mpi::any().job("marks/regions.c").args([name]).alone()
}

#[test]
fn regions_are_phases_in_every_output() {
    for mpi in Mpi::all() {
        let run = mpi.job("marks/regions.c").args(["phases"]).run();
        let profile = run.profile();
        profile.assert_whole();
        assert_eq!(paths(&profile), ["step 6", "step/exchange 6", "step/solve <é> 6"]);
        let [step, solve, exchange] = ["step", "solve <é>", "exchange"].map(|name| region(&profile, name));
        assert!(solve.time_ns.max >= 180 * MS && solve.time_ns.max_rank == 1, "{solve:?}");
        assert_eq!((solve.mpi_ns, solve.wait_ns), (0, Some(0)));
        assert_eq!((exchange.mpi_calls, exchange.mpi_ns), (6, profile.function("MPI_Barrier").time_ns.total));
        assert_eq!(exchange.wait_ns, Some(profile.waits[0].total_ns));
        assert_eq!((step.mpi_ns, step.wait_ns), (exchange.mpi_ns, exchange.wait_ns));
        assert!(!profile.has_note(NoteKind::Regions));
        assert_eq!(run.merged().region_tree, profile.region_tree);
        if mpi != Mpi::any() {
            continue;
        }
        check_schema(&run.path.join("profile.json"));
        check_trace(&run.trace(), &profile);
        assert_eq!(slices(&run, "regions"), ["exchange 6", "solve <é> 6", "step 6", "stepped 6"]);
        let screen = run.report([]).succeeded().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            screen.contains("Time by region") && screen.contains("In region \"solve <é>\", rank 1"),
            "{screen}"
        );
        let page = run.path.join("report.html");
        run.report(["--html", page.to_str().unwrap()]).succeeded();
        assert!(std::fs::read_to_string(page).unwrap().contains("· solve &lt;é&gt;"));
    }
}

#[test]
fn annotations_do_nothing_untraced_or_when_turned_off() {
    assert_eq!(scenario("phases").untraced().finish().succeeded().stdout, "");
    assert_eq!(scenario("phases").options(["--no-regions"]).run().profile().regions, []);
}

#[test]
fn a_diff_compares_regions() {
    let [before, after] = ["early", "phases"].map(|name| scenario(name).run());
    let diff = after.report(["--diff", before.path.to_str().unwrap()]).succeeded();
    diff.assert_says(&["Changes by region", "early", "solve <é>"]);
}

#[test]
fn unbalanced_use_is_counted() {
    let run = scenario("unbalanced").run();
    let profile = run.profile();
    assert_eq!(paths(&profile), ["main 1", "main/outer 3", "main/outer/forgotten 3"]);
    assert_eq!(profile.region_mistakes, RegionMistakes { stray_ends: 2, missing_ends: 3, open_at_end: 1 });
    let notes = run.report(["--csv", "notes"]).succeeded().stdout;
    assert!(["never begun", "forgotten", "main"].iter().all(|name| notes.contains(name)), "{notes}");
}

#[test]
fn regions_survive_a_kill() {
    let job = scenario("killed");
    assert!(!job.finish().status.success());
    let profile = job.recording().merged();
    assert_eq!(paths(&profile), ["before 5000", "last 1"]);
    assert_eq!(profile.region_mistakes.open_at_end, 1);
}

#[test]
fn events_before_init_are_kept_and_stay_out_of_the_measured_time() {
    let profile = scenario("early").run().profile();
    assert_eq!(paths(&profile), ["early 10000"]);
    assert_eq!(region(&profile, "early").measured_ns, 0);
    assert!(profile.job.wall_ns - profile.job.measured_ns >= 300 * MS);
    assert!(profile.ranks[0].useful_ns >= 20 * MS);
}

#[test]
fn threads_may_end_early_or_record_through_finalize_and_exit() {
    for mpi in Mpi::all() {
        let profile = mpi.job("marks/regions.c").args(["threads"]).run().profile();
        profile.assert_whole();
        assert_eq!(["brief", "counted"].map(|name| region(&profile, name).calls), [12_000, 10_000]);
        assert_eq!((profile.region_mistakes.stray_ends, profile.region_mistakes.missing_ends), (0, 0));
    }
}

#[test]
fn the_first_event_may_come_from_inside_malloc() {
    assert_eq!(paths(&scenario("malloc_hook").run().profile()), ["allocating 100000"]);
}

#[test]
fn names_past_the_limit_count_together() {
    let profile = scenario("many_names").run().profile();
    assert_eq!(region(&profile, "(other regions)").calls, 70_000 - 65_536);
    assert!(profile.has_note(NoteKind::Measurement) && profile.has_note(NoteKind::Cut));
    assert_eq!(profile.region_mistakes, RegionMistakes::default());
}
