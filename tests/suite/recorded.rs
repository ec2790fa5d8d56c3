//! Runs that earlier releases recorded still open. Never record the files in `tests/recorded` again.

use rankfold_tests::{Ledger, ProfileExt, Run, checkout};

fn recorded(name: &str) -> Run {
    Run::at(checkout().join("tests/recorded").join(name))
}

#[test]
fn finished_runs_of_version_1() {
    for name in ["version-1/point_to_point", "version-1/collectives"] {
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
