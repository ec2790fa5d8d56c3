//! Random programs. Each message is planned with both its ends, so nothing here has to pair them,
//! and the waits follow from the definitions with the whole run in memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRng};
use rankfold_profile::WaitKind;
use rankfold_rank_file::{ANY_TAG, Mode, Op, Shape};

use crate::script::*;

const RANKS: u32 = 4;
/// World ranks by communicator, from the world on.
const COMMS: [&[u32]; 3] = [&[0, 1, 2, 3], &[3, 1, 0], &[0, 1, 2, 3]];
const SHARED_HANDLE: u64 = 1;

/// The kind of wait that an operation may have, and an index into the causes.
type Need = Option<(WaitKind, usize)>;

struct Planner {
    script: Script,
    random: TestRng,
    now_us: [u64; RANKS as usize],
    /// Grows, so that a short program still spans many of the fold's widening windows.
    pace_us: u64,
    /// Few make messages queue on one envelope; many make envelopes come and go.
    tags: usize,
    next_handle: u64,
    /// Each rank's active requests: the record that will complete it.
    active: [Vec<(Shape, Need)>; RANKS as usize],
    /// A rank and when it entered the call that others depend on.
    causes: Vec<(u32, u64)>,
    /// Entry, exit and needs of each call that completed something.
    calls: Vec<(u64, u64, Vec<Need>)>,
    pairs: BTreeMap<(u32, u32), (u64, u64)>,
}

impl Planner {
    fn below(&mut self, bound: usize) -> usize {
        self.random.next_u64() as usize % bound
    }

    /// Returns its entry.
    fn call(&mut self, rank: u32, shapes: &[Shape], needs: Vec<Need>) -> u64 {
        let enter_us = self.now_us[rank as usize] + self.below(self.pace_us as usize) as u64;
        let leave_us = enter_us + 1 + self.below(4 * self.pace_us as usize) as u64;
        self.now_us[rank as usize] = leave_us;
        self.script.call(rank, enter_us, leave_us, shapes);
        self.calls.push((enter_us, leave_us, needs));
        enter_us
    }

    /// Performs the blocking `shape` in one of the ways that MPI offers, and returns when it was posted.
    fn post(&mut self, rank: u32, shape: Shape, need: Need) -> u64 {
        self.next_handle += 1;
        let (op, mut handle, mut asked) = (shape.op(), self.next_handle, shape);
        if op == Op::Receive {
            let peer = [asked.peer.0, ANY][self.below(2)];
            asked = asked.peer(peer, [asked.tag, ANY_TAG][self.below(2)]).with(|asked| asked.received = 0);
        }
        let posted_us = match (self.below(4), op) {
            (0, _) => return self.call(rank, &[shape], vec![need]),
            (1, Op::Receive) => {
                self.call(rank, &[shape.doing(Op::Probe, Mode::Blocking)], vec![need]);
                let probe = shape.doing(Op::MatchedProbe, Mode::Blocking).with(|probe| probe.received = 0);
                let posted_us = self.call(rank, &[probe], vec![need]);
                self.call(rank, &[shape.doing(Op::MatchedReceive, Mode::Blocking)], vec![]);
                return posted_us;
            }
            (2, Op::Send | Op::Receive) => {
                self.call(rank, &[asked.doing(op, Mode::Prepared).handle(handle)], vec![]);
                self.call(rank, &[on_request("Start", Op::Start, handle)], vec![])
            }
            (way, _) => {
                handle = if (way, op) == (1, Op::Send) { SHARED_HANDLE } else { handle };
                self.call(rank, &[asked.doing(op, Mode::Started).handle(handle)], vec![])
            }
        };
        self.active[rank as usize].push((received(handle, shape.peer.0, shape.tag, shape.received), need));
        posted_us
    }

    fn complete(&mut self, rank: u32, count: usize) {
        let mut ended = Vec::new();
        for _ in 0..count.min(self.active[rank as usize].len()) {
            let pick = self.below(self.active[rank as usize].len());
            let active = &mut self.active[rank as usize];
            let oldest = active.iter().position(|(shape, _)| shape.handle == active[pick].0.handle);
            ended.push(active.remove(oldest.unwrap()));
        }
        let (shapes, needs): (Vec<_>, _) = ended.into_iter().unzip();
        if !shapes.is_empty() {
            self.call(rank, &shapes, needs);
        }
    }

    fn new_cause(&mut self) -> usize {
        self.causes.push((0, 0));
        self.causes.len() - 1
    }

    fn step(&mut self) {
        let comm = self.below(COMMS.len());
        let (members, id) = (COMMS[comm], comm as u32 + 1);
        let [one, other] = [(); 2].map(|()| self.below(members.len()));
        let (from, to, tag, bytes) =
            (members[one], members[other], self.below(self.tags) as i32, self.below(999) as u64);
        let (sending, receiving) =
            (send(other as i32, tag, bytes).on(id), recv(one as i32, tag, bytes).on(id));
        match self.below(10) {
            0..5 => {
                let [sent, posted] = [(); 2].map(|()| self.new_cause());
                self.causes[sent] = (from, self.post(from, sending, Some((WaitKind::LateReceiver, posted))));
                self.causes[posted] = (to, self.post(to, receiving, Some((WaitKind::LateSender, sent))));
                let pair = self.pairs.entry((from, to)).or_default();
                *pair = (pair.0 + 1, pair.1 + bytes);
            }
            5..8 => self.complete(from, 1 + other),
            8 => self.meet(members, id, one),
            _ => {
                let (rank, shape) =
                    [(from, sending), (to, receiving), (to, receiving.peer(ANY, tag))][self.below(3)];
                self.call(rank, &[shape.doing(shape.op(), Mode::Started).handle(0xdead)], vec![]);
                self.call(rank, &[on_request("Cancel", Op::Cancel, 0xdead)], vec![]);
                // A receive that ended before this would have taken the message.
                self.now_us = [*self.now_us.iter().max().unwrap(); RANKS as usize];
                self.call(rank, &[on_request("Wait", Op::Aborted, 0xdead)], vec![]);
            }
        }
    }

    fn meet(&mut self, members: &[u32], comm: u32, root: usize) {
        let (op, kind) = [
            (Op::Barrier, WaitKind::WaitAtBarrier),
            (Op::AllToAll, WaitKind::WaitAtAllToAll),
            (Op::OneToAll, WaitKind::LateBroadcast),
            (Op::AllToOne, WaitKind::EarlyReduce),
        ][self.below(4)];
        let (last, mut givers) = (self.new_cause(), Vec::new());
        for (position, &rank) in members.iter().enumerate() {
            let (gives, takes) = match op {
                Op::OneToAll => (position == root, position != root),
                Op::AllToOne => (position != root, position == root),
                _ => (true, true),
            };
            let shape = collective("Barrier", op).on(comm).peer(root as i32, ANY_TAG);
            let entered_us = self.post(rank, shape, takes.then_some((kind, last)));
            givers.extend(gives.then_some((rank, entered_us)));
        }
        self.causes[last] = givers.into_iter().max_by_key(|&(rank, us)| (us, Reverse(rank))).unwrap();
    }

    fn waits(&self) -> Vec<(WaitKind, u32, u64)> {
        let mut totals: BTreeMap<(WaitKind, u32), u64> = BTreeMap::new();
        for &(enter_us, leave_us, ref needs) in &self.calls {
            let waits = needs.iter().flatten().filter_map(|&(kind, cause)| {
                let (rank, at_us) = self.causes[cause];
                let applies = at_us > enter_us && (kind != WaitKind::LateReceiver || at_us < leave_us);
                applies.then(|| (at_us.min(leave_us) - enter_us, Reverse((kind, rank))))
            });
            if let Some((us, Reverse(cause))) = waits.max() {
                *totals.entry(cause).or_default() += us;
            }
        }
        totals.into_iter().map(|((kind, rank), us)| (kind, rank, us)).collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn pairs_and_waits_are_as_planned(
        steps in 1..600u64,
        tags in prop_oneof![Just(2), Just(50)],
        random in Just(()).prop_perturb(|(), random| random),
    ) {
        let mut script = Script::new(RANKS);
        script.communicator(2, COMMS[1], &[]).communicator(3, COMMS[2], &[]);
        let (now_us, active, causes, calls, pairs) = Default::default();
        let (pace_us, next_handle) = (0, SHARED_HANDLE);
        let mut plan = Planner { script, random, now_us, pace_us, tags, next_handle, active, causes, calls, pairs };
        for step in 0..steps {
            plan.pace_us = 4 << (24 * step / steps);
            plan.step();
        }
        (0..RANKS).for_each(|rank| plan.complete(rank, usize::MAX));

        let profile = plan.script.profile();
        let pairs = profile.messages.pairs.iter().map(|pair| ((pair.from, pair.to), (pair.count, pair.bytes)));
        prop_assert_eq!(&pairs.collect::<BTreeMap<_, _>>(), &plan.pairs);
        prop_assert_eq!(&matches(&profile)[1..], [0, 0]);
        prop_assert_eq!(waits(&profile), plan.waits());
        let bytes: u64 = plan.pairs.values().map(|pair| pair.1).sum();
        let moved = profile.hosts.iter().map(|host| (host.bytes_sent, host.bytes_received));
        prop_assert_eq!(moved.collect::<Vec<_>>(), [(bytes, bytes)]);
    }
}
