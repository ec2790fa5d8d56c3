//! Regions, file operations, OpenMP and samples in the exports that can hold them.

use std::collections::BTreeMap;

use rankfold_tests::Mpi;
use serde_json::json;

use super::{Case, leaves, read};

fn folded(case: &Case) -> String {
    case.run.report(["--export", "folded", "-o", "-"]).succeeded().stdout
}

#[test]
fn a_sampled_runs_stacks_are_its_samples() {
    let case =
        Case::of(Mpi::any().job("sampled/shares.c").alone().args(["split"]).options(["--sample"]).run());
    let stacks = folded(&case);
    let mut known = BTreeMap::new();
    for function in case.profile.samples.iter().filter(|function| function.self_ns > 0) {
        *known.entry(&*function.function).or_default() += function.self_ns;
    }
    assert_eq!(leaves(&stacks), known);
    assert!(stacks.lines().any(|line| line.contains(";main;") && line.contains(";three_parts ")), "{stacks}");

    let lines = stacks.lines().map(|line| line.split_once(';').unwrap().1.rsplit_once(' ').unwrap());
    let lines: BTreeMap<_, u64> = lines.map(|(stack, ns)| (stack, ns.parse().unwrap())).collect();
    assert_eq!(read("parquet", [case.export("parquet")])[0]["stacks"], json!(lines));
}
