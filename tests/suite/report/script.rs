//! Plays a made-up program on a network of fixed latency, and writes its run.
//!
//! A program that cannot go on is written as a killed job, with each rank in its call.

use std::collections::HashMap;
use std::ops::Deref;

use rankfold_mpi_api::Function;
use rankfold_rank_file::{
    CommId, Communicator, Definition, FileHeader, Members, Mode, Op, OpenCall, Peer, Process, RankWriter,
    RunId, Shape,
};
use rankfold_tests::{Run, Scratch};

use super::MS;

/// Every call ends this long after the last thing that it needs.
pub const LATENCY_NS: u64 = 1000;
const KILLED_AT_NS: u64 = 94_000 * MS;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// Milliseconds.
    Work(u64),
    Send(u32),
    /// Ends only once its receive is posted.
    Ssend(u32),
    Recv(u32),
    Barrier,
    Allreduce,
    /// Stays outside MPI for good.
    Hang,
}

use Step::*;

pub struct Scripted {
    run: Run,
    pub scratch: Scratch,
}

impl Deref for Scripted {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

/// What calls meet on: a pair of ranks or a collective, and how many came before.
type Rendezvous = (Option<(u32, u32)>, usize);

struct Player {
    rank: u32,
    thread: u16,
    steps: std::vec::IntoIter<Step>,
    now_ns: u64,
    /// The call that it is in.
    open: Option<(Step, Rendezvous)>,
    counts: HashMap<Option<(u32, u32)>, usize>,
}

pub fn shape(name: &str, op: Op) -> Shape {
    let function = Function::named(name).unwrap();
    Shape::new(function.0, 0x1000 + u64::from(function.0)).doing(op, Mode::Blocking)
}

impl Step {
    fn shape(self) -> Shape {
        let (mut shape, peer) = match self {
            Send(to) => (shape("MPI_Send", Op::Send), Some(to)),
            Ssend(to) => (shape("MPI_Ssend", Op::Send), Some(to)),
            Recv(from) => (shape("MPI_Recv", Op::Receive), Some(from)),
            Barrier => (shape("MPI_Barrier", Op::Barrier), None),
            _ => (shape("MPI_Allreduce", Op::AllToAll), None),
        };
        shape.comm = CommId::WORLD;
        if let Some(peer) = peer {
            (shape.peer, shape.tag) = (Peer(peer as i32), 7);
            *(if matches!(self, Recv(_)) { &mut shape.received } else { &mut shape.bytes }) = 8;
        }
        shape
    }
}

impl Player {
    /// Takes one step if it can.
    fn advance(
        &mut self,
        ranks: u32,
        entries: &mut HashMap<Rendezvous, Vec<u64>>,
        writer: &mut RankWriter,
    ) -> bool {
        if let Some((step, rendezvous)) = self.open {
            let needed = if rendezvous.0.is_some() { 2 } else { ranks as usize };
            let ready_ns = match step {
                Send(_) => self.now_ns,
                _ if entries[&rendezvous].len() == needed => *entries[&rendezvous].iter().max().unwrap(),
                _ => return false,
            };
            writer.call(self.thread, &[step.shape()], self.now_ns, ready_ns + LATENCY_NS).unwrap();
            (self.now_ns, self.open) = (ready_ns + LATENCY_NS, None);
            return true;
        }
        let Some(&step) = self.steps.as_slice().first().filter(|step| **step != Hang) else { return false };
        self.steps.next();
        let pair = match step {
            Work(milliseconds) => {
                self.now_ns += milliseconds * MS;
                return true;
            }
            Send(to) | Ssend(to) => Some((self.rank, to)),
            Recv(from) => Some((from, self.rank)),
            _ => None,
        };
        let count = self.counts.entry(pair).or_default();
        *count += 1;
        entries.entry((pair, *count)).or_default().push(self.now_ns);
        self.open = Some((step, (pair, *count)));
        true
    }
}

/// Each rank makes its `steps` between MPI_Init and MPI_Finalize.
pub fn play(ranks: u32, steps: impl Fn(u32) -> Vec<Step>) -> Scripted {
    play_threads(ranks, |rank| vec![steps(rank)])
}

/// Each rank has a list of steps for each thread. The first thread finalises when all have ended.
pub fn play_threads(ranks: u32, threads: impl Fn(u32) -> Vec<Vec<Step>>) -> Scripted {
    const START_NS: u64 = MS;
    let scratch = Scratch::new();
    let run = Run::at(scratch.join("run"));
    let (mut writers, mut players) = (Vec::new(), Vec::new());
    for rank in 0..ranks {
        let mut writer = RankWriter::create(&run.path, FileHeader::new(RunId(1), rank, ranks)).unwrap();
        let process = Process { host: "node".into(), program: "scripted".into(), ..Process::default() };
        let world =
            Communicator { id: CommId::WORLD, identity: 1, members: Members::all(ranks), remote: None };
        writer.define(&Definition::Process(process)).unwrap();
        writer.define(&Definition::Communicator(world)).unwrap();
        writer.call(0, &[shape("MPI_Init", Op::Init)], LATENCY_NS, START_NS).unwrap();
        writers.push(writer);
        for (thread, steps) in (0..).zip(threads(rank)) {
            let (steps, counts) = (steps.into_iter(), HashMap::new());
            players.push(Player { rank, thread, steps, now_ns: START_NS, open: None, counts });
        }
    }
    let (mut entries, mut has_moved) = (HashMap::new(), true);
    while std::mem::take(&mut has_moved) {
        for player in &mut players {
            while player.advance(ranks, &mut entries, &mut writers[player.rank as usize]) {
                has_moved = true;
            }
        }
    }
    let end_ns = players.iter().map(|player| player.now_ns).max().unwrap() + LATENCY_NS;
    for (mut writer, threads) in writers.into_iter().zip(players.chunk_by(|a, b| a.rank == b.rank)) {
        if threads.iter().all(|player| player.open.is_none() && player.steps.len() == 0) {
            let enter_ns = threads.iter().map(|player| player.now_ns).max().unwrap();
            writer.call(0, &[shape("MPI_Finalize", Op::Finalize)], enter_ns, end_ns).unwrap();
            writer.finish().unwrap();
        } else {
            let open = |player: &Player| {
                let shapes = vec![player.open?.0.shape()];
                Some((player.thread, OpenCall { shapes, enter_ns: player.now_ns, awaited: Vec::new() }))
            };
            writer.kill(KILLED_AT_NS, &threads.iter().filter_map(open).collect::<Vec<_>>()).unwrap();
        }
    }
    Scripted { run, scratch }
}

pub const STEPS: usize = 10;

/// Rank 2 of 4 works `slow_ms` in each step, and the others 20 ms.
pub fn slow_rank(slow_ms: u64) -> Scripted {
    play(4, |rank| [Work(if rank == 2 { slow_ms } else { 20 }), Allreduce].repeat(STEPS))
}

/// Rank 0 works 60 ms and the others 20; then each passes a message to the next.
pub fn chain(ranks: u32) -> Scripted {
    play(ranks, |rank| match rank {
        0 => [Work(60), Send(1)].repeat(STEPS),
        _ if rank + 1 == ranks => [Work(20), Recv(rank - 1)].repeat(STEPS),
        _ => [Work(20), Recv(rank - 1), Send(rank + 1)].repeat(STEPS),
    })
}

/// Four ranks work 20 ms one after another, and then meet.
pub fn pipeline() -> Scripted {
    play(4, |rank| match rank {
        0 => [Work(20), Send(1), Barrier].repeat(STEPS),
        3 => [Recv(2), Work(20), Barrier].repeat(STEPS),
        _ => [Recv(rank - 1), Work(20), Send(rank + 1), Barrier].repeat(STEPS),
    })
}

/// Rank 0 is slow before the barrier and rank 1 after it, so their totals are equal.
pub fn phases() -> Scripted {
    play(2, |rank| {
        let [first, second] = if rank == 0 { [50, 10] } else { [20, 40] };
        [Work(first), Barrier, Work(second), Allreduce].repeat(STEPS)
    })
}
