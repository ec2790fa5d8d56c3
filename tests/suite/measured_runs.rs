//! Samples and counts in generated runs, whose every figure is known.

use std::collections::BTreeMap;

use rankfold_mpi_api::Function;
use rankfold_profile::{NoteKind, Part, Profile};
use rankfold_rank_file::measure::{Batch, Count, Counts, Measurement, Sample, Source};
use rankfold_rank_file::{Definition, FileHeader, Mode, Module, Op, RankWriter, RunId, Shape};
use rankfold_tests::{ProfileExt, Run};

const PERIOD_NS: u64 = 1000;
const END_NS: u64 = 1_000_000_000;
const MODULES: u64 = 12;

fn generate(ranks: u32, sources: &[Source], mut measure: impl FnMut(u32, &mut Batch)) -> Run {
    let run = Run::empty();
    let call = |name, op| [Shape::new(Function::named(name).unwrap().0, 0).doing(op, Mode::Blocking)];
    for rank in 0..ranks {
        let mut writer = RankWriter::create(&run.path, FileHeader::new(RunId(1), rank, ranks)).unwrap();
        for number in 0..MODULES {
            let (start, path) = (address(rank, number), format!("m{number}"));
            writer
                .define(&Definition::Module(Module {
                    start,
                    end: start + 8,
                    bias: start,
                    path,
                    ..Module::default()
                }))
                .unwrap();
        }
        sources.iter().for_each(|source| writer.define(&Definition::Source(source.clone())).unwrap());
        let mut batch = Batch::default();
        measure(rank, &mut batch);
        writer.measure(&batch).unwrap();
        writer.call(0, &call("MPI_Init", Op::Init), 10, 20).unwrap();
        writer.call(0, &call("MPI_Finalize", Op::Finalize), END_NS, END_NS).unwrap();
        writer.finish().unwrap();
    }
    run
}

/// Each rank has its modules elsewhere. They have no files, so each counts as one function.
fn address(rank: u32, module: u64) -> u64 {
    0x10_0000 * (1 + u64::from(rank)) + 0x100 * module
}

/// A run of random stacks, and each path's own time on each rank.
fn random_stacks(ranks: u32, samples: u64, deepest: u64) -> (Run, BTreeMap<Vec<String>, Vec<u64>>) {
    let (mut seed, mut times) = (1u64, BTreeMap::<_, Vec<u64>>::new());
    let mut below = |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % bound
    };
    let run = generate(ranks, &[Source::Sampling { period_ns: PERIOD_NS }], |rank, batch| {
        for at in 1..=samples {
            let mut modules: Vec<_> = (0..=below(deepest)).map(|_| below(MODULES)).collect();
            let frames: Vec<_> = modules.iter().rev().map(|&module| address(rank, module) + 1).collect();
            let (periods, thread) = (1 + below(3) as u32, below(3) as u32);
            batch.push(&Measurement::Sample(Sample { at_ns: at * 1000, thread, periods, frames: &frames }));
            modules.dedup();
            let path = modules.iter().map(|module| format!("[m{module}]")).collect();
            times.entry(path).or_insert_with(|| vec![0; ranks as usize])[rank as usize] +=
                u64::from(periods) * PERIOD_NS;
        }
    });
    (run, times)
}

fn path_of(profile: &Profile, context: usize) -> Vec<String> {
    let context = &profile.sampling.as_ref().unwrap().tree[context];
    let mut path = context.parent.map_or(Vec::new(), |parent| path_of(profile, parent as usize));
    path.push(profile.samples[context.function as usize].function.clone());
    path
}

#[test]
fn the_tree_and_its_spread_are_exact() {
    let (run, times) = random_stacks(5, 300, 4);
    let profile = run.merged();
    let sum = |counts: &dyn Fn(&[String]) -> bool, rank: usize| -> u64 {
        times.iter().filter(|(path, _)| counts(path)).map(|(_, times)| times[rank]).sum()
    };
    let total = |counts: &dyn Fn(&[String]) -> bool| (0..5).map(|rank| sum(counts, rank)).sum::<u64>();
    let sampling = profile.sampling.as_ref().unwrap();
    assert_eq!(sampling.tree.iter().map(|context| context.self_ns).sum::<u64>(), total(&|_| true));
    for (at, context) in sampling.tree.iter().enumerate() {
        let path = path_of(&profile, at);
        let by_rank = || (0..5).map(|rank| sum(&|other| other.starts_with(&path), rank));
        let expected = (total(&|other| other == path), by_rank().min(), by_rank().max());
        assert_eq!((context.self_ns, Some(context.time_ns.min), Some(context.time_ns.max)), expected);
    }
    for found in &profile.samples {
        assert_eq!(found.self_ns, total(&|path| path.last() == Some(&found.function)));
        assert_eq!(found.total_ns, total(&|path| path.contains(&found.function)));
    }
}

#[test]
fn a_huge_tree_is_cut_alike_by_any_number_of_workers_and_the_timeline_is_thinned() {
    let (run, times) = random_stacks(4, 2000, 10);
    let [alone, together] = ["1", "2"].map(|jobs| {
        run.merge(["--jobs", jobs, "--max-slices", "4000"]).succeeded();
        run.profile()
    });
    assert!(alone == together && alone.has_note(NoteKind::Cut));
    let sampling = alone.sampling.unwrap();
    let roots = sampling.tree.iter().filter(|context| context.parent.is_none());
    assert_eq!(sampling.tree.len(), 10_000);
    assert_eq!(roots.map(|root| root.time_ns.total).sum::<u64>(), times.values().flatten().sum::<u64>());
    let shown = &run.query("select count(*) n, count(distinct utid) threads from perf_sample")[0];
    assert!(shown["n"].as_u64().unwrap().abs_diff(1000) <= 12 && shown["threads"] == 12, "{shown}");
    let page = run.path.join("report.html");
    run.report(["--html", page.to_str().unwrap()]).succeeded();
    assert!(page.metadata().unwrap().len() < 500_000);
}

#[test]
fn multiplexed_counts_are_scaled_and_said_to_be() {
    let event = |name: &str| Source::Event { name: name.to_owned() };
    let sources = [event("PAPI_TOT_CYC"), event("instructions"), Source::Region { name: "solve".to_owned() }];
    let count = |events, enabled_ns, running_ns| Count { events, enabled_ns, running_ns };
    let run = generate(2, &sources, |rank, batch| {
        let cycles = [count(3000, 30, 30), count(1000, 10, 10)];
        let instructions = [count(2500 + 1000 * u64::from(rank), 30, 15), count(500, 10, 5)];
        batch.push(&Measurement::Counts(Counts { scope: 0, events: &[cycles, cycles] }));
        batch.push(&Measurement::Counts(Counts { scope: 0, events: &[cycles, instructions] }));
        batch.push(&Measurement::Counts(Counts {
            scope: 1,
            events: &[[count(7, 1, 1), Count::default()]; 2],
        }));
    });
    let profile = run.merged();
    let scopes: Vec<_> = (profile.counters.iter())
        .map(|scope| {
            (scope.region.as_deref(), scope.part, scope.events["instructions"].count.total, scope.ipc)
        })
        .collect();
    let expected = [
        (None, Part::Computation, 10_000, Some(2.5)),
        (None, Part::Mpi, 2000, Some(1.0)),
        (Some("solve"), Part::Computation, 14, Some(1.0)),
    ];
    assert_eq!(scopes, expected);
    run.report([]).succeeded().assert_says(&["multiplexed", "instructions 50%", "2.50"]);
}
