//! A file stays within its bound, and its calls, bytes and times by site stay those that were written.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rankfold_mpi_api::Position;
use rankfold_rank_file::*;

/// By site: calls, nanoseconds, bytes sent and bytes received.
type Sums = BTreeMap<u64, [u64; 4]>;

/// Writes a random program, and keeps its answers.
struct Program {
    writer: RankWriter,
    random: TestRng,
    threads: u16,
    now_ns: u64,
    answers: Sums,
    /// Each open request's handle, the site that started it, and its size if it is a send.
    open: Vec<(u64, u64, Option<u64>)>,
    /// The inactive persistent requests, likewise.
    prepared: Vec<(u64, Option<u64>)>,
}

/// Handles below this are of requests that are not persistent.
const PERSISTENT: u64 = 1000;

impl Program {
    fn below(&mut self, limit: u64) -> u64 {
        self.random.next_u64() % limit
    }

    fn shape(&mut self, function: Position, op: Op, mode: Mode) -> Shape {
        let mut shape = Shape::new(function as u16, 16 * function as u64 + self.below(3)).doing(op, mode);
        (shape.comm, shape.peer) = (CommId::WORLD, Peer(0));
        shape
    }

    fn call(&mut self, shapes: &[Shape]) {
        // The last thread seldom calls, so that its records stay unsealed for long.
        let thread = if self.below(500) == 0 { self.threads } else { self.below(self.threads.into()) as u16 };
        let enter_ns = self.now_ns + 10 + 10 * self.below(100_000);
        self.now_ns = enter_ns + 10 + 10 * self.below(100_000);
        let answer = self.answers.entry(shapes[0].site).or_default();
        (answer[0], answer[1]) = (answer[0] + 1, answer[1] + self.now_ns - enter_ns);
        self.writer.call(thread, shapes, enter_ns, self.now_ns).unwrap();
    }

    fn moved(&mut self, site: u64, sent: u64, received: u64) {
        let answer = self.answers.entry(site).or_default();
        (answer[2], answer[3]) = (answer[2] + sent, answer[3] + received);
    }

    fn post(&mut self, [send, receive]: [Position; 2], mode: Mode, handle: u64) -> (u64, Option<u64>) {
        let size = (self.below(2) == 0).then(|| self.below(1000));
        let (function, op) = if size.is_some() { (send, Op::Send) } else { (receive, Op::Receive) };
        let mut shape = self.shape(function, op, mode);
        (shape.handle, shape.bytes) = (handle, size.unwrap_or(0));
        self.call(&[shape]);
        (shape.site, size)
    }

    fn end_requests(&mut self, count: usize) {
        let wait = self.shape(Position::Waitall, Op::Done, Mode::Blocking);
        let mut shapes = Vec::new();
        for _ in 0..count {
            let place = self.below(self.open.len() as u64) as usize;
            let (handle, site, size) = self.open.swap_remove(place);
            // The status of a send holds nonsense.
            let mut shape = wait;
            (shape.handle, shape.received) = (handle, self.below(1000));
            self.moved(site, size.unwrap_or(0), if size.is_none() { shape.received } else { 0 });
            self.prepared.extend((handle >= PERSISTENT).then_some((handle, size)));
            shapes.push(shape);
        }
        self.call(&shapes);
    }

    fn step(&mut self) {
        match self.below(8) {
            0 | 1 if self.open.len() < 30 => {
                let handle = (1..).find(|handle| self.open.iter().all(|open| open.0 != *handle)).unwrap();
                let (site, size) = self.post([Position::Isend, Position::Irecv], Mode::Started, handle);
                self.open.push((handle, site, size));
            }
            2 if !self.prepared.is_empty() => {
                let place = self.below(self.prepared.len() as u64) as usize;
                let (handle, size) = self.prepared.swap_remove(place);
                let mut shape = self.shape(Position::Start, Op::Start, Mode::Blocking);
                shape.handle = handle;
                self.call(&[shape]);
                self.open.push((handle, shape.site, size));
            }
            // The first few are never prepared again, so only the head tells what they do.
            3 if self.prepared.last().is_some_and(|last| last.0 > PERSISTENT + 2) => {
                let (handle, _) = self.prepared.pop().unwrap();
                let mut free = self.shape(Position::Request_free, Op::Free, Mode::Blocking);
                free.handle = handle;
                self.call(&[free]);
                self.prepare(handle);
            }
            4 if !self.open.is_empty() => {
                let count = 1 + self.below(self.open.len() as u64);
                self.end_requests(count as usize);
            }
            _ => {
                let mut shape = self.shape(Position::Allreduce, Op::AllToAll, Mode::Blocking);
                (shape.bytes, shape.received) = (self.below(4), 8);
                self.moved(shape.site, shape.bytes, shape.received);
                self.call(&[shape]);
            }
        }
    }

    fn prepare(&mut self, handle: u64) {
        let (_, size) = self.post([Position::Send_init, Position::Recv_init], Mode::Prepared, handle);
        self.prepared.push((handle, size));
    }
}

fn write(run: &Path, seed: u8, threads: u16, steps: u64) -> Program {
    let writer = RankWriter::with_bound(run, FileHeader::new(RunId(7), 0, 1), SMALLEST_BOUND).unwrap();
    let random = TestRng::from_seed(RngAlgorithm::XorShift, &[seed | 1; 16]);
    let (answers, open, prepared) = Default::default();
    let mut program = Program { writer, random, threads, now_ns: 0, answers, open, prepared };
    (PERSISTENT..PERSISTENT + 6).for_each(|handle| program.prepare(handle));
    (0..steps).for_each(|_| program.step());
    if !program.open.is_empty() {
        program.end_requests(program.open.len());
    }
    program
}

fn open(run: &Path) -> RankFile {
    RankFile::open(&Run::discover(&[run]).unwrap().files[0]).unwrap()
}

/// Adds the totals to what the streams hold, pairing requests as the fold does.
fn read(mut rank: RankFile) -> Sums {
    let (mut sums, mut records) = (Sums::new(), Vec::new());
    let mut add = |site, parts: [u64; 4]| {
        sums.entry(site).or_default().iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
    };
    for total in rank.summary.iter().flat_map(|summary| &summary.threads).flat_map(|thread| &thread.totals) {
        add(total.shape.site, [total.calls, total.inside_ns, total.shape.bytes, total.shape.received]);
    }
    let mut decompressor = Decompressor::default();
    for stream in &mut rank.threads {
        while let Some(event) = stream.next_event(&mut decompressor) {
            let Event::Call(call) = event else { panic!("a gap") };
            add(call.shapes[0].site, [call.calls, call.inside_ns, 0, 0]);
            records.extend(call.shapes.iter().map(|shape| (call.enter_ns, *shape)));
        }
    }
    records.sort_by_key(|(ns, _)| *ns);
    let (mut prepared, mut started) = (HashMap::new(), HashMap::new());
    for (_, shape) in records {
        match (shape.op(), shape.mode()) {
            (_, Mode::Prepared) => _ = prepared.insert(shape.handle, shape),
            (_, Mode::Started) => assert!(started.insert(shape.handle, (shape.site, shape)).is_none()),
            (Op::Start, _) => _ = started.insert(shape.handle, (shape.site, prepared[&shape.handle])),
            (Op::Done, _) => match started.remove(&shape.handle).expect("a start for each end") {
                (site, start) if start.op() == Op::Send => add(site, [0, 0, start.bytes, 0]),
                (site, _) => add(site, [0, 0, 0, shape.received]),
            },
            _ => add(shape.site, [0, 0, shape.bytes, shape.received]),
        }
    }
    sums
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        failure_persistence: None,
        rng_seed: prop::test_runner::RngSeed::Fixed(3),
        ..Default::default()
    })]

    #[test]
    fn sums_stay_exact_past_the_bound(seed: u8, threads in 1..4u16, steps in 30_000..150_000u64, killed: bool) {
        let run = tempfile::tempdir().unwrap();
        let Program { writer, answers, now_ns, .. } = write(run.path(), seed, threads, steps);
        if killed { writer.kill(now_ns, &[]).unwrap() } else { writer.finish().unwrap() }
        prop_assert!(fs::metadata(run.path().join("ranks/0.rkf")).unwrap().len() <= SMALLEST_BOUND);
        let rank = open(run.path());
        prop_assert!(rank.summary.is_some() && rank.damage.is_empty(), "{:?}", rank.damage);
        let calls: u64 = answers.values().map(|answer| answer[0]).sum();
        prop_assert_eq!(rank.threads.iter().map(|stream| stream.calls).sum::<u64>(), calls);
        prop_assert_eq!(read(rank), answers);
    }
}

#[test]
fn damage_to_a_tail_is_told_or_costs_nothing() {
    let run = tempfile::tempdir().unwrap();
    let Program { writer, answers, .. } = write(run.path(), 1, 1, 60_000);
    writer.finish().unwrap();
    let path = run.path().join("ranks/0.rkf");
    let bytes = fs::read(&path).unwrap();
    let tail = bytes.windows(9).position(|window| window == b"\"bounded\"").unwrap();
    let mut told = 0;
    for at in (tail..bytes.len()).step_by(4001) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1;
        fs::write(&path, damaged).unwrap();
        let rank = open(run.path());
        if rank.damage.is_empty() { assert_eq!(read(rank), answers) } else { told += 1 }
    }
    assert!(told > 0);
}
