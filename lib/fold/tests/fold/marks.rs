//! Regions, OpenMP and file I/O, with exact times.

use rankfold_fold::TimelineOptions;
use rankfold_fold::timeline::SpanSlice;
use rankfold_profile::{NoteKind, Profile, Region, ThreadTime};
use rankfold_rank_file::{Definition, FileHeader, Label, Mark, Op, Process, RankWriter, RunId, VariantArray};

use crate::script::*;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

fn script(ranks: u32) -> Script {
    let mut script = Script::new(ranks);
    for rank in 0..ranks {
        for (number, name) in (0..).zip(NAMES) {
            // Each rank numbers its names in its own way.
            script.define(rank, &Definition::Label { label: Label(number + rank), text: name.to_owned() });
        }
    }
    script
}

impl Script {
    fn region(&mut self, rank: u32, at_us: u64, mark: Mark, name: usize, stack: u64) -> &mut Self {
        self.call(rank, at_us, at_us, &[mark.shape(Label(name as u32 + rank), stack)])
    }

    fn openmp(&mut self, thread: u16, marks: &[(u64, Mark, u64)]) -> &mut Self {
        for &(at_us, mark, team) in marks {
            self.call_on(0, thread, at_us, at_us, &[mark.shape(Label::NONE, team)]);
        }
        self
    }
}

fn region<'a>(profile: &'a Profile, name: &str) -> Option<&'a Region> {
    profile.regions.iter().find(|region| region.name == name)
}

#[test]
fn a_wait_counts_in_the_regions_of_its_call_though_it_is_known_later() {
    let (mut script, barrier) = (script(2), collective("Barrier", Op::Barrier));
    script.region(0, 0, Mark::Begin, 0, 0).region(0, 10, Mark::Begin, 1, 0).call(0, 20, 100, &[barrier]);
    script.region(0, 100, Mark::End, 1, 0).region(0, 130, Mark::End, 0, 0);
    script.region(1, 0, Mark::Begin, 1, 0).call(1, 90, 100, &[barrier]).region(1, 100, Mark::End, 1, 0);
    let profile = script.profile();
    let figures =
        |r: &Region| [r.time_ns.total, r.own_work_ns.total, r.mpi_ns, r.wait_ns.unwrap()].map(|ns| ns / 1000);
    assert_eq!(figures(region(&profile, "a").unwrap()), [130, 40, 80, 70]);
    assert_eq!(figures(region(&profile, "b").unwrap()), [190, 100, 90, 70]);
    let tree: Vec<_> = profile.region_tree.iter().map(|node| (node.depth, &*node.region.name)).collect();
    assert_eq!(tree, [(0, "a"), (1, "b"), (0, "b")]);
}

/// Recursion and overlapping stacks, against a plain count of the time for which each name is open.
#[test]
fn random_regions_add_up_in_the_profile_and_in_a_coarse_timeline() {
    for seed in 0..20 {
        let (mut random, mut script) = (fastrand::Rng::with_seed(seed), script(3));
        let (mut calls, mut open_us) = ([0; 4], [0; 4]);
        for rank in 0..3 {
            let (mut stacks, mut now_us) = ([Vec::new(), Vec::new()], 0);
            for step in 0.. {
                let (stack, gap_us) = (random.usize(..2), random.u64(..50));
                let is_open = |name| stacks.iter().any(|stack: &Vec<usize>| stack.contains(&name));
                (0..4).filter(|&name| is_open(name)).for_each(|name| open_us[name] += gap_us);
                now_us += gap_us;
                if step < 400 && random.bool() {
                    let name = random.usize(..4);
                    stacks[stack].push(name);
                    calls[name] += 1;
                    script.region(rank, now_us, Mark::Begin, name, stack as u64);
                } else if let Some(name) = stacks[stack].pop() {
                    script.region(rank, now_us, Mark::End, name, stack as u64);
                } else if step >= 400 && stacks.iter().all(Vec::is_empty) {
                    break;
                }
            }
        }
        let profile = script.profile();
        let found = NAMES.map(|name| region(&profile, name).unwrap());
        assert_eq!(found.map(|region| region.calls), calls, "seed {seed}");
        assert_eq!(found.map(|region| region.time_ns.total / 1000), open_us, "seed {seed}");
        assert_eq!(profile.region_mistakes, Default::default());

        let options = TimelineOptions { max_slices: 100, ..TimelineOptions::default() };
        let folds = fold_on(script.directory.path(), 2, &options);
        let tracks = folds.iter().flat_map(|fold| &fold.timeline.ranks).flat_map(|rank| &rank.tracks);
        let bars: Vec<&SpanSlice> =
            tracks.flat_map(|track| &track.rows).flat_map(|row| &row.slices).collect();
        let outermost = profile.region_tree.iter().filter(|node| node.depth == 0);
        assert!(bars.len() <= 100);
        assert_eq!(
            bars.iter().filter(|bar| bar.depth == 0).map(|bar| bar.inside_ns).sum::<u64>(),
            outermost.map(|node| node.region.time_ns.total).sum::<u64>()
        );
    }
}

#[test]
fn regions_that_never_end_stop_at_a_limit() {
    let mut script = script(1);
    (0..3000).for_each(|at_us| _ = script.region(0, at_us, Mark::Begin, 0, 0));
    let profile = script.profile();
    assert_eq!((profile.region_tree.len(), profile.region_mistakes.open_at_end), (1, 1024));
    assert!(
        profile
            .notes
            .iter()
            .any(|note| note.kind == NoteKind::Regions && note.text.contains("1,976 regions"))
    );
}

#[test]
fn all_threads_time_is_divided_with_nested_teams_and_late_word_of_a_barrier() {
    use Mark::{Fork, Join, Resume, Wait, Work};
    let mut script = script(1);
    script.openmp(0, &[(100, Fork, 1), (100, Work, 1)]).call(
        0,
        150,
        170,
        &[collective("Barrier", Op::Barrier)],
    );
    script.openmp(0, &[(280, Wait, 0), (300, Resume, 0), (300, Join, 1)]);
    script.openmp(
        1,
        &[(110, Work, 1), (120, Fork, 2), (120, Work, 2), (160, Join, 2), (200, Wait, 0), (390, Resume, 0)],
    );
    script.openmp(2, &[(130, Work, 2)]).call_on(0, 2, 135, 140, &[Mark::LockWait.shape(Label::NONE, 0)]);
    script.openmp(2, &[(150, Wait, 0)]).call(0, 350, 400, &[collective("Barrier", Op::Barrier)]);
    let openmp = script.profile().openmp.unwrap();
    let expected = ThreadTime {
        useful_ns: (150 + 160 + 90 + 15) * 1000,
        mpi_ns: (20 + 3 * 50) * 1000,
        serial_ns: 2 * 150 * 1000,
        barrier_ns: (20 + 100 + 10) * 1000,
        lock_ns: 5 * 1000,
        other_ns: (10 + 170) * 1000,
    };
    assert_eq!((openmp.threads, openmp.thread_time), (3, expected));
    assert_eq!(openmp.hybrid_efficiency, 415.0 / 1200.0);
}

#[test]
fn any_order_of_marks_folds() {
    for seed in 0..20 {
        let (mut random, mut script) = (fastrand::Rng::with_seed(seed), script(2));
        for at_us in (0..3000).step_by(3) {
            let mark = *random.choice(Mark::VARIANTS).unwrap();
            let shape = mark.shape(Label(random.u32(..7)), random.u64(..3)).hidden_if(random.u8(..8) == 0);
            let shape = shape.with(|shape| shape.bytes = random.u64(..));
            script.call_on(random.u32(..2), random.u16(..3), at_us, at_us + random.u64(..3), &[shape]);
        }
        let profile = script.profile();
        assert_eq!(profile.job.calls, 4);
        assert!((0.0..=1.0).contains(&profile.openmp.unwrap().hybrid_efficiency));
    }
}

#[test]
fn hosts_that_compared_no_clocks_are_aligned_on_the_end_of_mpi_init() {
    let run = tempfile::tempdir().unwrap();
    for (rank, region_ns) in [(0, 9_000_000), (1, 1_000_000)] {
        let mut writer = RankWriter::create(run.path(), FileHeader::new(RunId(1), rank, 2)).unwrap();
        writer
            .define(&Definition::Process(Process { clock_domain: rank.into(), ..Process::default() }))
            .unwrap();
        writer.call(0, &[Mark::Moment.shape(Label::NONE, 0)], region_ns, region_ns).unwrap();
        writer.call(0, &[collective("Init", Op::Init)], 9_500_000, 10_000_000).unwrap();
        writer.call(0, &[collective("Finalize", Op::Finalize)], 11_000_000, 11_000_000).unwrap();
        writer.finish().unwrap();
    }
    assert_eq!(profile_of(run.path()).job.measured_ns, 1_000_000);
}
