//! Regions, file operations, OpenMP and samples in the exports that can hold them.

use std::collections::BTreeMap;

use rankfold_tests::{Job, Mpi, query};
use serde_json::json;

use super::{Case, check_functions, leaves, otf2, read};

fn folded(case: &Case) -> String {
    case.run.report(["--export", "folded", "-o", "-"]).succeeded().stdout
}

#[test]
fn regions_have_the_profiles_calls_and_times() {
    let job = |scenario| Mpi::any().job("marks/regions.c").args([scenario]);
    let cases = [job("phases"), job("unbalanced").alone()].map(|job| Case::of(job.run()));
    let [trees, tables] =
        ["hatchet", "parquet"].map(|format| read(format, cases.iter().map(|case| case.export(format))));
    for ((case, tree), table) in cases.iter().zip(&trees).zip(&tables) {
        check_functions(tree, &case.profile, 4);
        assert!((tree["parts_over_whole"].as_f64().unwrap() - 1.0).abs() < 1e-6);
        let records = otf2::print(case);
        for region in case.profile.regions.iter().filter(|region| region.wait_ns.is_some()) {
            assert_eq!(
                [&tree["names"][&region.name][0], &table["names"][&region.name][0]],
                [region.calls; 2]
            );
            assert_eq!(otf2::visits(&records)[&*region.name].0, region.calls);
        }
    }

    let phases = &cases[0];
    let solve =
        phases.profile.regions.iter().find(|region| region.name == "solve <é>").unwrap().time_ns.total;
    let stacks = folded(phases);
    assert!(stacks.contains(&format!("[MPI job];step;solve <é> {solve}\n")), "{stacks}");
    assert!(stacks.lines().any(|line| line.contains(";step;exchange;") && line.contains(";MPI_Barrier ")));
    assert_eq!(otf2::visits(&otf2::print(phases))["solve <é>"], (6, solve));
    assert_eq!(read("tau", [phases.export("tau")])[0]["names"]["solve <é>"], json!([6, solve, 0, 0]));
    let sql = "select call.depth, region.name, count(*) n from slice call join slice region on call.parent_id = region.id
               where call.name = 'MPI_Barrier' group by 1, 2";
    assert_eq!(query(&phases.export("chrome"), sql), [json!({"depth": 2, "name": "exchange", "n": 6})]);
}

#[test]
fn file_operations_have_their_bytes() {
    let case = Case::of(Mpi::any().job("marks/files.c").alone().options(["--io"]).run());
    let files = &case.profile.io.as_ref().unwrap().files;
    let writes = files.iter().fold([0; 3], |[calls, ns, bytes], file| {
        [calls + file.used.writes, ns + file.used.write_ns, bytes + file.used.bytes_written]
    });
    let known = json!([writes[0], writes[1], writes[2], 0]);
    assert_eq!(read("parquet", [case.export("parquet")])[0]["names"]["write"], known);
    assert_eq!(read("hatchet", [case.export("hatchet")])[0]["names"]["file write"], known);
    assert_eq!(otf2::visits(&otf2::print(&case))["write"], (writes[0], writes[1]));
    let sql = "select sum(extract_arg(arg_set_id, 'args.bytes')) n from slice where name = 'write'";
    assert_eq!(query(&case.export("chrome"), sql)[0]["n"], writes[2]);
}

#[test]
fn openmp_states_are_slices_and_rows() {
    let job = Job::new(Mpi::any(), Mpi::any().compile("marks/openmp.c", &["-fopenmp"])).alone();
    let job = job.env("OMP_WAIT_POLICY", "passive").env("LD_PRELOAD", "libomp.so.5").options(["--openmp"]);
    let case = Case::of(job.run());
    let slices =
        query(&case.export("chrome"), "select count(*) n from slice where category = 'openmp' and dur >= 0");
    assert_eq!(read("parquet", [case.export("parquet")])[0]["kinds"]["openmp"], slices[0]["n"]);
    case.run.report(["--export", "otf2"]).succeeded().assert_says(&["OpenMP", "left out"]);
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
