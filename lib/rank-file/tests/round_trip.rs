//! What is written comes back, and damage costs only the chunks that it touches.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use rankfold_rank_file::*;

#[derive(Clone, Debug, PartialEq)]
struct Written {
    shapes: Vec<Shape>,
    enter_ns: u64,
    leave_ns: u64,
}

fn shape(seed: u64, variety: u64) -> Shape {
    let pick = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(17) % variety;
    let mut shape = Shape::new(pick as u16 % 7, 0x5555_0000_0000 + pick % 11).doing(Op::Send, Mode::Started);
    (shape.peer, shape.tag, shape.bytes) = (Peer(pick as i32 % 5 - 3), pick as i32, pick * 8);
    shape.handle = pick.wrapping_mul(0x1234_5678_9abc_def1);
    shape
}

/// `count` calls, of which each hundredth has `widest` records.
fn calls(count: u64, variety: u64, widest: u64) -> Vec<Written> {
    let call = |at: u64| Written {
        shapes: (0..if at % 100 == 7 { widest } else { 1 }).map(|part| shape(at + part, variety)).collect(),
        enter_ns: 1000 + at * 500,
        leave_ns: 1000 + at * 500 + at % 40 * 10,
    };
    (0..count).map(call).collect()
}

fn write(run: &Path, threads: &[Vec<Written>]) -> RankWriter {
    let mut writer = RankWriter::create(run, FileHeader::new(RunId(7), 0, 1)).unwrap();
    for at in 0..threads.iter().map(Vec::len).max().unwrap() {
        for (thread, call) in (0..).zip(threads).filter_map(|(thread, calls)| Some((thread, calls.get(at)?)))
        {
            writer.call(thread, &call.shapes, call.enter_ns, call.leave_ns).unwrap();
        }
    }
    writer
}

fn open(run: &Path) -> RankFile {
    RankFile::open(&Run::discover(&[run]).unwrap().files[0]).unwrap()
}

/// A thread's calls, and how many gaps there were among them.
fn read(stream: &mut ThreadStream) -> (Vec<Written>, usize) {
    let (mut calls, mut gaps) = (Vec::new(), 0);
    let mut decompressor = Decompressor::default();
    while let Some(event) = stream.next_event(&mut decompressor) {
        let Event::Call(Call { shapes, enter_ns, leave_ns, .. }) = event else {
            gaps += 1;
            continue;
        };
        let plain = |read: &Shape| {
            let mut shape = Shape::new(read.id, read.site).doing(read.op(), read.mode());
            (shape.peer, shape.tag, shape.bytes, shape.handle) =
                (read.peer, read.tag, read.bytes, read.handle);
            shape
        };
        calls.push(Written { shapes: shapes.iter().map(plain).collect(), enter_ns, leave_ns });
    }
    (calls, gaps)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: prop::test_runner::RngSeed::Fixed(2),
        ..Default::default()
    })]

    #[test]
    fn finished_and_killed_ranks_come_back_whole(
        counts in prop::collection::vec(1..6000u64, 1..4),
        variety in prop::sample::select(vec![1, 3, 200, 1 << 30]),
        widest in prop::sample::select(vec![1, 2, 500]),
        killed: bool,
    ) {
        let run = tempfile::tempdir().unwrap();
        let threads: Vec<_> = counts.iter().map(|&count| calls(count, variety, widest)).collect();
        let writer = write(run.path(), &threads);
        if killed { writer.kill(1 << 40, &[]).unwrap() } else { writer.finish().unwrap() }
        let mut rank = open(run.path());
        prop_assert_eq!((rank.damage.len(), rank.end.is_none()), (0, killed));
        prop_assert_eq!(rank.threads.len(), threads.len());
        for (stream, written) in rank.threads.iter_mut().zip(threads) {
            prop_assert_eq!(stream.calls, written.len() as u64);
            prop_assert!(read(stream) == (written, 0));
        }
    }

    #[test]
    fn damage_is_told_and_costs_at_most_two_chunks(place in 0.0..1.0f64, length in 1..40usize, how in 0..3) {
        let run = tempfile::tempdir().unwrap();
        let written = calls(30_000, 50, 3);
        write(run.path(), std::slice::from_ref(&written)).finish().unwrap();
        let path = run.path().join("ranks/0.rkf");
        let mut bytes = fs::read(&path).unwrap();
        let at = 32 + (place * (bytes.len() - length - 32) as f64) as usize;
        match how {
            0 => bytes[at..at + length].iter_mut().for_each(|byte| *byte ^= 0x5a),
            1 => drop(bytes.drain(at..at + length)),
            _ => drop(bytes.splice(at..at, vec![0xf0; length])),
        }
        fs::write(&path, bytes).unwrap();

        let mut rank = open(run.path());
        let (calls, gaps) = read(&mut rank.threads[0]);
        prop_assert!(gaps > 0 || !rank.damage.is_empty());
        prop_assert!(calls.len() + 2 * CHUNK_RECORDS >= written.len());
        prop_assert!(calls.iter().all(|call| *call == written[(call.enter_ns as usize - 1000) / 500]));
    }
}

#[test]
fn a_run_of_polls_keeps_its_count_and_time() {
    let run = tempfile::tempdir().unwrap();
    let mut polls = Shape::new(3, 0x1000).doing(Op::Polls, Mode::Blocking);
    (polls.bytes, polls.received) = (123_456_789, 700);
    write(run.path(), &[vec![Written { shapes: vec![polls], enter_ns: 100, leave_ns: 1100 }]])
        .finish()
        .unwrap();
    let mut rank = open(run.path());
    assert_eq!(rank.threads[0].calls, 123_456_789);
    let Some(Event::Call(call)) = rank.threads[0].next_event(&mut Decompressor::default()) else { panic!() };
    assert_eq!((call.calls, call.inside_ns, call.enter_ns, call.leave_ns), (123_456_789, 700, 100, 1100));
}

#[test]
fn the_runs_of_one_loop_share_its_time_and_do_not_overlap() {
    let run = tempfile::tempdir().unwrap();
    let polls = |site, count, inside_ns, apart_ns, enter_ns, leave_ns| {
        let mut shape = Shape::new(3, site).doing(Op::Polls, Mode::Blocking);
        (shape.bytes, shape.received) = (count, inside_ns);
        shape.handle = BetweenPolls { apart_ns, off_cpu_ns: apart_ns / 2 }.packed();
        Written { shapes: vec![shape], enter_ns, leave_ns }
    };
    let runs = vec![polls(1, 30, 1000, 0, 1000, 9900), polls(2, 10, 2000, 5000, 1100, 11_000)];
    write(run.path(), &[runs]).kill(11_000, &[]).unwrap();
    let (mut rank, mut read) = (open(run.path()), Vec::new());
    while let Some(Event::Call(call)) = rank.threads[0].next_event(&mut Decompressor::default()) {
        read.push([
            call.calls,
            call.enter_ns,
            call.leave_ns,
            call.work_ns(),
            call.between_polls().off_cpu_ns,
        ]);
    }
    assert_eq!(read, [[30, 1000, 3500, 0, 0], [10, 3500, 11_000, 5000, 2500]]);
}

#[test]
fn a_file_cut_anywhere_is_named() {
    let run = tempfile::tempdir().unwrap();
    write(run.path(), &[calls(20, 3, 2)]).finish().unwrap();
    let path = run.path().join("ranks/0.rkf");
    let bytes = fs::read(&path).unwrap();
    for length in 32..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        assert!(open(run.path()).damage[0].contains("0.rkf is cut short"), "cut at {length}");
    }
}

#[test]
fn members_survive_run_length_coding() {
    let ranks =
        [Some(0), Some(2), Some(4), None, None, Some(9), Some(8), Some(7), Some(1), Some(0), None, Some(3)];
    let members: Members = ranks.into_iter().collect();
    assert_eq!(members.iter().collect::<Vec<_>>(), ranks);
    assert_eq!((0..4096).map(Some).collect::<Members>(), Members::all(4096));
}
