//! Runs that are hard on a sink: regions within themselves, and programs that keep making things.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use rankfold_mpi_api::Function;
use rankfold_rank_file::{Definition, FileHeader, Label, Mark, Mode, Op, Process, RankWriter, RunId, Shape};
use rankfold_tests::{Launch, Mpi, Run, binary};

use super::{Case, leaves};

/// One rank that spends a microsecond after each of `edges`. A letter begins a region, and `)` ends one.
fn nested(edges: &str) -> Case {
    let run = Run::empty();
    let mut writer = RankWriter::create(&run.path, FileHeader::new(RunId(1), 0, 1)).unwrap();
    writer.define(&Definition::Process(Process { program: "app".into(), ..Process::default() })).unwrap();
    for name in 'A'..='C' {
        writer.define(&Definition::Label { label: Label(name.into()), text: name.into() }).unwrap();
    }
    let call = |name, op| Shape::new(Function::named(name).unwrap().0, 0x1000).doing(op, Mode::Blocking);
    let marks = edges.chars().map(|edge| match edge {
        ')' => Mark::End.shape(Label::NONE, 0),
        name => Mark::Begin.shape(Label(name.into()), 0),
    });
    let shapes =
        [call("MPI_Init", Op::Init)].into_iter().chain(marks).chain([call("MPI_Finalize", Op::Finalize)]);
    for (ns, shape) in (1000..).step_by(1000).zip(shapes) {
        writer.call(0, &[shape], ns, ns).unwrap();
    }
    writer.finish().unwrap();
    Case::of(run)
}

#[test]
fn a_region_within_itself_has_its_own_time_and_counts_once_in_its_total() {
    let mut random = fastrand::Rng::with_seed(1);
    let balanced = |_| {
        let (mut edges, mut depth) = (String::new(), 0);
        for _ in 0..30 {
            let is_end = depth > 0 && random.u8(..5) < 2;
            edges.push(if is_end { ')' } else { random.char('A'..='C') });
            depth = if is_end { depth - 1 } else { depth + 1 };
        }
        edges + &")".repeat(depth)
    };
    for edges in ["ABA)))".to_owned()].into_iter().chain((0..8).map(balanced)) {
        let (mut open, mut own_us, mut total_us) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for edge in edges.chars() {
            if edge == ')' {
                drop(open.pop())
            } else {
                open.push(edge.to_string())
            }
            open.last().into_iter().for_each(|name| *own_us.entry(name.clone()).or_insert(0) += 1);
            BTreeSet::from_iter(&open)
                .into_iter()
                .for_each(|name| *total_us.entry(name.clone()).or_insert(0) += 1);
        }
        let case = nested(&edges);
        let folded = fs::read_to_string(case.export("folded")).unwrap();
        let tau = fs::read_to_string(case.export("tau").join("profile.0.0.0")).unwrap();
        assert_eq!(case.profile.regions.len(), own_us.len());
        for region in &case.profile.regions {
            let (name, own_us, total_us) = (&region.name, own_us[&region.name], total_us[&region.name]);
            assert_eq!(
                [region.own_work_ns.total, region.time_ns.total],
                [own_us * 1000, total_us * 1000],
                "{edges}"
            );
            assert_eq!(leaves(&folded)[&**name], own_us * 1000, "{edges}");
            let timer = tau.lines().find_map(|line| line.strip_prefix(&format!("\"{name}\" "))).unwrap();
            let figures: Vec<u64> = timer.split(' ').take(4).map(|word| word.parse().unwrap()).collect();
            assert_eq!([figures[0], figures[2], figures[3]], [region.calls, own_us, total_us], "{edges}");
        }
    }
}

fn churning(rounds: u32) -> Run {
    Mpi::any().job("churn.c").alone().args([rounds.to_string()]).options(["--no-fold"]).run()
}

#[test]
fn ten_times_the_communicators_and_freed_requests_take_no_more_memory() {
    let runs = [8_000, 80_000].map(churning);
    let exports = ["otf2", "tau", "hatchet", "folded", "parquet"].map(|format| vec!["--export", format]);
    for options in
        exports.into_iter().chain([vec!["--export", "chrome", "-o", "/dev/null"], vec!["--critical-path"]])
    {
        let [short, long] = runs.each_ref().map(|run| {
            let mut report = Command::new("time");
            report.arg("--format=%M").arg(binary("rankfold-report")).arg(&run.path).args(&options);
            report.finish().succeeded().stderr.lines().last().unwrap().parse::<u64>().unwrap()
        });
        // The buffers that have a fixed size are not yet full in the short run.
        assert!(long < short + 16 * 1024, "{options:?}: {short} KiB, then {long} KiB");
    }
}

#[test]
fn otf2_tells_apart_more_communicators_than_it_keeps_in_memory() {
    let records = super::otf2::print(&Case::of(churning(5000)));
    let comms = |kind| {
        Vec::from_iter(records.iter().filter(|record| record.kind == kind).map(|record| record.comm()))
    };
    let (sent, ended) = (comms("MPI_SEND"), comms("MPI_COLLECTIVE_END"));
    assert_eq!(BTreeSet::from_iter(&sent).len(), 5000);
    // Each round ends by freeing the communicator on which it sent.
    assert_eq!(Vec::from_iter(ended.into_iter().skip(1).step_by(2)), sent);
}
