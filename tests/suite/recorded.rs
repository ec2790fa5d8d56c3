//! Runs of each version of the format still open. Never record those of a released version again.

use rankfold_tests::{Ledger, ProfileExt, Run, checkout};

fn recorded(name: &str) -> Run {
    Run::at(checkout().join("tests/recorded").join(name))
}

#[test]
fn finished_runs() {
    for name in
        ["version-1/point_to_point", "version-1/collectives", "version-2/point_to_point", "version-2/polls"]
    {
        let run = recorded(name);
        let profile = run.copy_of_ranks().merged();
        Ledger::in_directory(&run.path).check(&profile);
        profile.assert_whole();
    }
}

#[test]
fn a_killed_run_of_version_1() {
    let profile = recorded("version-1/killed").copy_of_ranks().merged();
    assert_eq!(
        (profile.calls("MPI_Barrier"), profile.function("MPI_Barrier").time_ns.total),
        (6, 62_280_120)
    );
    for rank in &profile.ranks {
        let [open] = &rank.open_calls[..] else { panic!("{rank:?}") };
        assert_eq!((open.function.as_str(), open.peer, open.tag), ("MPI_Recv", Some(1 - rank.rank), Some(7)));
    }
}

#[test]
fn regions_and_samples_of_version_1() {
    let profile = recorded("version-1/sampled").copy_of_ranks().merged();
    let regions: Vec<_> = profile.regions.iter().map(|region| (region.name.as_str(), region.calls)).collect();
    assert_eq!(regions, [("step", 6), ("solve", 6)]);
    assert_eq!(profile.samples.iter().map(|function| function.self_ns).sum::<u64>(), 640_000_000);
}

#[test]
fn regions_of_version_2() {
    let profile = recorded("version-2/regions").copy_of_ranks().merged();
    let mut regions: Vec<_> = profile.regions.iter().map(|region| (&*region.name, region.calls)).collect();
    regions.sort_unstable();
    assert_eq!(regions, [("exchange", 6), ("solve <é>", 6), ("step", 6)]);
}

#[test]
fn a_run_of_version_2_that_was_killed_past_its_bound() {
    let run = recorded("version-2/bounded_and_killed");
    let mut profile = run.copy_of_ranks().merged();
    // The ledger has no pairs, since messages are matched only before the bound.
    profile.messages.pairs.clear();
    Ledger::in_directory(&run.path).check(&profile);
    assert!(profile.job.detailed_ns.is_some());
    let [open] = &profile.ranks[0].open_calls[..] else { panic!("{:?}", profile.ranks) };
    assert_eq!((open.function.as_str(), open.peer, open.tag), ("MPI_Recv", Some(0), Some(8)));
}
