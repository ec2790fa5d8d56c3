//! Writes small runs and folds them. Times are microseconds from the end of `MPI_Init`.

use std::path::Path;

use rankfold_fold::{Exchange, Fold, Share, Sink, Team, ThreadExchange, TimelineOptions, fold};
use rankfold_mpi_api::Function;
use rankfold_profile::{FunctionProfile, Profile, WaitKind};
use rankfold_rank_file::{
    CommId, Communicator, Definition, FileHeader, Mode, Op, OpenCall, Peer, Process, RankWriter, Run, RunId,
    Shape,
};
use tempfile::TempDir;

pub const ANY: i32 = Peer::ANY.0;
const START_US: u64 = 1000;

pub fn ns(us: u64) -> u64 {
    (START_US + us) * 1000
}

/// A record of `MPI_{name}` on the world.
pub fn shape(name: &str, op: Op, mode: Mode) -> Shape {
    let function = Function::named(&format!("MPI_{name}")).unwrap().0;
    let mut shape = Shape::new(function, 0).doing(op, mode);
    shape.comm = CommId::WORLD;
    shape
}

pub trait With: Sized {
    fn with(self, change: impl FnOnce(&mut Self)) -> Self;
    fn peer(self, peer: i32, tag: i32) -> Self;
    fn handle(self, handle: u64) -> Self;
    fn on(self, comm: u32) -> Self;
}

impl With for Shape {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn peer(self, peer: i32, tag: i32) -> Self {
        self.with(|shape| (shape.peer, shape.tag) = (Peer(peer), tag))
    }

    fn handle(self, handle: u64) -> Self {
        self.with(|shape| shape.handle = handle)
    }

    fn on(self, comm: u32) -> Self {
        self.with(|shape| shape.comm = CommId(comm))
    }
}

pub fn send(to: i32, tag: i32, bytes: u64) -> Shape {
    shape("Send", Op::Send, Mode::Blocking).peer(to, tag).with(|shape| shape.bytes = bytes)
}

pub fn recv(from: i32, tag: i32, bytes: u64) -> Shape {
    shape("Recv", Op::Receive, Mode::Blocking).peer(from, tag).with(|shape| shape.received = bytes)
}

pub fn isend(to: i32, tag: i32, bytes: u64, handle: u64) -> Shape {
    shape("Isend", Op::Send, Mode::Started).peer(to, tag).handle(handle).with(|shape| shape.bytes = bytes)
}

pub fn irecv(from: i32, tag: i32, handle: u64) -> Shape {
    shape("Irecv", Op::Receive, Mode::Started).peer(from, tag).handle(handle)
}

pub fn on_request(name: &str, op: Op, handle: u64) -> Shape {
    shape(name, op, Mode::Blocking).handle(handle).on(0)
}

pub fn done(handle: u64) -> Shape {
    on_request("Waitall", Op::Done, handle)
}

pub fn received(handle: u64, from: i32, tag: i32, bytes: u64) -> Shape {
    done(handle).peer(from, tag).with(|shape| shape.received = bytes)
}

pub fn collective(name: &str, op: Op) -> Shape {
    shape(name, op, Mode::Blocking)
}

pub fn polls(count: u64, inside_us: u64) -> Shape {
    on_request("Test", Op::Polls, 0).with(|shape| (shape.bytes, shape.received) = (count, inside_us * 1000))
}

pub struct Script {
    pub directory: TempDir,
    writers: Vec<Option<(RankWriter, u64)>>,
}

impl Script {
    pub fn new(ranks: u32) -> Self {
        let directory = TempDir::new().unwrap();
        let start = |rank| {
            let mut writer =
                RankWriter::create(directory.path(), FileHeader::new(RunId(1), rank, ranks)).unwrap();
            writer.call(0, &[shape("Init", Op::Init, Mode::Blocking).on(0)], 10, ns(0)).unwrap();
            Some((writer, 0))
        };
        Self { writers: (0..ranks).map(start).collect(), directory }
    }

    /// Each rank has a host and a clock of its own, and no clocks were compared.
    pub fn on_hosts(ranks: u32) -> Self {
        let mut script = Self::new(ranks);
        for rank in 0..ranks {
            let process =
                Process { host: format!("host{rank}"), clock_domain: rank.into(), ..Process::default() };
            script.define(rank, &Definition::Process(process));
        }
        script
    }

    pub fn call(&mut self, rank: u32, enter_us: u64, leave_us: u64, shapes: &[Shape]) -> &mut Self {
        self.call_on(rank, 0, enter_us, leave_us, shapes)
    }

    pub fn call_on(
        &mut self,
        rank: u32,
        thread: u16,
        enter_us: u64,
        leave_us: u64,
        shapes: &[Shape],
    ) -> &mut Self {
        let (writer, last_us) = self.writers[rank as usize].as_mut().unwrap();
        writer.call(thread, shapes, ns(enter_us), ns(leave_us)).unwrap();
        *last_us = leave_us.max(*last_us);
        self
    }

    pub fn define(&mut self, rank: u32, definition: &Definition) {
        self.writers[rank as usize].as_mut().unwrap().0.define(definition).unwrap();
    }

    /// Makes communicator `id` of `local`, and of `remote` too if that is not empty.
    pub fn communicator(&mut self, id: u32, local: &[u32], remote: &[u32]) -> &mut Self {
        let members = |ranks: &[u32]| ranks.iter().copied().map(Some).collect();
        for (own, other) in [(local, remote), (remote, local)] {
            for &rank in own {
                let remote = (!other.is_empty()).then(|| members(other));
                let comm = Communicator {
                    id: CommId(id),
                    identity: 77 * u64::from(id),
                    members: members(own),
                    remote,
                };
                self.writers[rank as usize]
                    .as_mut()
                    .unwrap()
                    .0
                    .define(&Definition::Communicator(comm))
                    .unwrap();
            }
        }
        self
    }

    /// Kills `rank` at `at_us`, inside `shapes` since `enter_us` unless they are empty.
    pub fn kill(
        &mut self,
        rank: u32,
        enter_us: u64,
        at_us: u64,
        shapes: &[Shape],
        awaited: &[u64],
    ) -> &mut Self {
        let open = OpenCall { shapes: shapes.to_vec(), enter_ns: ns(enter_us), awaited: awaited.to_vec() };
        let open: Vec<_> = (!shapes.is_empty()).then_some((0, open)).into_iter().collect();
        self.writers[rank as usize].take().unwrap().0.kill(ns(at_us), &open).unwrap();
        self
    }

    /// Has each rank that is left enter `MPI_Finalize` as its last call returns.
    pub fn finish(&mut self) -> &Path {
        for (mut writer, last_us) in self.writers.iter_mut().filter_map(Option::take) {
            let finalize = shape("Finalize", Op::Finalize, Mode::Blocking).on(0);
            writer.call(0, &[finalize], ns(last_us), ns(last_us + 1)).unwrap();
            writer.finish().unwrap();
        }
        self.directory.path()
    }

    pub fn profile(&mut self) -> Profile {
        profile_of(self.finish())
    }
}

/// Folds on a worker for each of `sinks`.
pub fn fold_with(
    run: &Path,
    options: &TimelineOptions,
    sinks: Vec<Option<&mut (dyn Sink + Send)>>,
) -> Vec<Fold> {
    let (run, workers) = (&Run::discover(&[run]).unwrap(), sinks.len());
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for (mut exchange, sink) in ThreadExchange::group(workers).into_iter().zip(sinks) {
            let share = Share::of(run, exchange.worker(), workers);
            threads.push(scope.spawn(move || {
                Team::run(&mut exchange, |team| {
                    fold(team, share, options, sink.map(|sink| sink as _), &|_, _| ())
                })
            }));
        }
        threads.into_iter().map(|thread| thread.join().unwrap().unwrap()).collect()
    })
}

pub fn fold_on(run: &Path, workers: usize, options: &TimelineOptions) -> Vec<Fold> {
    fold_with(run, options, (0..workers).map(|_| None).collect())
}

pub fn profile_on_one(run: &Path) -> Profile {
    fold_on(run, 1, &TimelineOptions::default()).remove(0).profile.unwrap()
}

/// The profile, which must be the same from one worker and from several.
pub fn profile_of(run: &Path) -> Profile {
    let [alone, several] =
        [1, 3].map(|workers| fold_on(run, workers, &TimelineOptions::default()).remove(0).profile.unwrap());
    assert_eq!(alone, several);
    alone
}

/// Each kind of wait and rank that caused it, with its microseconds.
pub fn waits(profile: &Profile) -> Vec<(WaitKind, u32, u64)> {
    let causes = profile.waits.iter().flat_map(|wait| wait.causes.iter().map(|cause| (wait.kind, *cause)));
    let mut waits: Vec<_> = causes.map(|(kind, cause)| (kind, cause.rank, cause.total_ns / 1000)).collect();
    waits.sort();
    waits
}

/// Matched messages, unmatched sends and unmatched receives.
pub fn matches(profile: &Profile) -> [u64; 3] {
    [profile.messages.matched, profile.messages.unmatched_sends, profile.messages.unmatched_receives]
}

pub fn function<'a>(profile: &'a Profile, name: &str) -> &'a FunctionProfile {
    profile.functions.iter().find(|function| function.name == name).unwrap()
}
