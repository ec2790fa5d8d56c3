//! Turns the calls that a reader passes on into events: each with its site, its times and its operations.

use std::sync::Arc;

use rankfold_mpi_api::{Function, Kind, Role, Row};
use rankfold_rank_file::{
    self as file, ANY_TAG, Decompressor, Mark, Mode, Op, Peer, RankFile, SPIN_GAP_NS, Shape,
};
use serde::{Deserialize, Serialize};

use super::communicators::{Communicators, GroupTable};
use super::marks::Marks;
use super::operations::{Applying, Operations};
use super::reader::{Listener, Reader};
use super::requests::Request;
use super::sites::{SiteTable, Sites};
use super::stuck::Unreturned;
use super::time_in_mpi::TimeInMpi;
use crate::clock::HostClock;
use crate::model::{
    Action, Call, CallKind, CommunicatorId, Event, InMpi, NodeId, Operation, Origin, PollsBefore,
    RankDefinitions, Sink, SiteId, Stretch, Totals,
};

/// A thread that polled this shortly before its rank's last sign of life is taken to poll still.
const STILL_POLLING_NS: u64 = 500_000_000;

/// What the resolvers of one worker share, so that it is not there once for each rank.
#[derive(Default)]
pub struct Tables {
    pub sites: SiteTable,
    groups: GroupTable,
    pub decompressor: Decompressor,
    /// Those of the current call.
    operations: Vec<Operation>,
}

/// The fruitless polls that a thread made last.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Polling {
    begin_ns: u64,
    busy_ns: u64,
    shape: Shape,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Thread {
    /// That of its last call, unless a pause or a gap has come since.
    last_site: Option<SiteId>,
    last_step: u32,
    last_leave_ns: u64,
    polling: Option<Polling>,
}

#[derive(Serialize, Deserialize)]
pub struct Resolver {
    /// By number.
    threads: Vec<Thread>,
    sites: Sites,
    operations: Operations,
    time_in_mpi: TimeInMpi,
    /// `None` until the rank's first mark.
    marks: Option<Box<Marks>>,
    /// How many calls and runs of polls it has read.
    calls: u64,
    /// The same with each poll counted, as the files' headers count.
    pub counted_calls: u64,
    /// The end of the main thread's last call before a gap whose end is not yet known.
    gap_from_ns: Option<u64>,
    /// It has been read up to where it reached its bound on disk.
    is_past_bound: bool,
}

impl Resolver {
    /// Also returns the rank's definitions, which all later calls must be given. The job has `ranks`.
    pub fn new(
        file: Arc<RankFile>,
        index: usize,
        ranks: u32,
        clock: &HostClock,
        tables: &mut Tables,
    ) -> (Self, RankDefinitions) {
        let mut rank = RankDefinitions { number: file.rank, index, file, ..RankDefinitions::default() };
        let (file, threads) = (&rank.file, rank.threads() as usize);
        rank.outcome.lifetime.alive_ns = clock.common(file.alive_ns);
        rank.outcome.bounded_ns = file.summary.as_ref().map(|summary| clock.common(summary.from_ns));
        rank.outcome.extents = vec![0..0; threads];
        for stream in &file.threads {
            let open = stream.open_call.as_ref().map(|open| open.enter_ns..file.alive_ns);
            if let Some(extent) =
                stream.span_ns.clone().into_iter().chain(open).reduce(|first, last| first.start..last.end)
            {
                rank.outcome.extents[stream.thread as usize] =
                    clock.common(extent.start)..clock.common(extent.end);
            }
        }
        let resolver = Self {
            threads: vec![Thread::default(); threads],
            sites: Sites::default(),
            operations: Operations::new(Communicators::new(ranks, &mut rank, &mut tables.groups)),
            time_in_mpi: TimeInMpi::default(),
            marks: None,
            calls: 0,
            counted_calls: 0,
            gap_from_ns: None,
            is_past_bound: false,
        };
        (resolver, rank)
    }

    /// Shows `sink` the rank's events up to `horizon_ns`, until their records use up `quota`.
    #[inline(always)]
    pub fn read(
        &mut self,
        reader: &mut Reader,
        (horizon_ns, quota): (u64, &mut usize),
        rank: &mut RankDefinitions,
        tables: &mut Tables,
        sink: &mut impl Sink,
    ) {
        let Tables { sites, groups, decompressor, operations } = tables;
        let mut resolving = Resolving { resolver: self, rank, sites, groups, operations, sink };
        reader.read(horizon_ns, quota, decompressor, &mut resolving);
    }

    /// Ends a rank that has been read to its end, and returns the calls that never returned.
    pub fn finish(
        &mut self,
        clock: &HostClock,
        rank: &mut RankDefinitions,
        tables: &mut Tables,
        sink: &mut impl Sink,
    ) -> Vec<Unreturned> {
        let Tables { sites, groups, operations, .. } = tables;
        Resolving { resolver: self, rank, sites, groups, operations, sink }.pass_bound(u64::MAX);
        let unreturned =
            Resolving { resolver: self, rank, sites, groups, operations, sink }.open_calls(clock);

        // The rank lives to its last sign of life if all up to then is recorded, or else to its last call.
        let file = &rank.file;
        let is_whole = self.gap_from_ns.is_none() && file.stopped.is_none() && file.damage.is_empty();
        let is_open = file.threads.iter().any(|stream| stream.open_call.is_some());
        let last_call_ns = self.threads.iter().map(|thread| thread.last_leave_ns).max().unwrap_or(0);
        let outcome = &mut rank.outcome;
        let silent_ns = if is_whole || is_open { outcome.lifetime.alive_ns } else { last_call_ns };
        outcome.lifetime.end_ns =
            outcome.lifetime.finalize_ns.unwrap_or(silent_ns).max(outcome.lifetime.start_ns);

        let last_calls =
            self.threads.iter().filter_map(|thread| Some((thread.last_site?, thread.last_leave_ns)));
        outcome.last_call = last_calls.max_by_key(|&(_, leave_ns)| leave_ns);
        outcome.collectives =
            self.operations.communicators.all().map(|own| (own.identity, own.collectives)).collect();
        if let Some(marks) = &mut self.marks {
            marks.devices.finish(rank, sink);
            marks.finish(silent_ns, rank, sink);
        }
        Resolving { resolver: self, rank, sites, groups, operations, sink }.emit_totals();
        unreturned
    }

    /// Takes the place of this one, which must be new. The rank's sites must be those that were saved with it.
    pub fn restore(&mut self, mut saved: Self, rank: &mut RankDefinitions, tables: &mut Tables) {
        self.operations.communicators.restore(&mut saved.operations.communicators, rank, &mut tables.groups);
        for site in &mut rank.sites {
            *site = tables.sites.define(site.function, site.address, &rank.file.modules);
        }
        *self = saved;
    }

    /// The start of the earliest polls that a later call may turn out to have waited in.
    pub fn oldest_ns(&self) -> Option<u64> {
        self.threads.iter().filter_map(|thread| Some(thread.polling?.begin_ns)).min()
    }

    /// How many calls and runs of polls it has read.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The operations of the rank's active requests, in no order.
    pub fn active(&self) -> impl Iterator<Item = &Operation> {
        self.operations.requests.iter().map(|request| &request.operation)
    }

    pub fn active_count(&self) -> usize {
        self.operations.requests.len()
    }
}

/// A resolver at work.
struct Resolving<'a, S> {
    resolver: &'a mut Resolver,
    rank: &'a mut RankDefinitions,
    sites: &'a mut SiteTable,
    groups: &'a mut GroupTable,
    operations: &'a mut Vec<Operation>,
    sink: &'a mut S,
}

impl<S: Sink> Listener for Resolving<'_, S> {
    #[inline(always)]
    fn call(&mut self, thread: u32, read: &file::Call<'_>) {
        let Some(last) = read.shapes.last() else { return };
        if !last.is_mpi() {
            return self.mark(thread, read);
        }
        if self.rank.outcome.bounded_ns.is_some() {
            self.pass_bound(read.enter_ns);
        }
        let mut call = self.place_in_time(thread, last, read);
        let (operations, mut applying) = self.applying(&call);
        for shape in read.shapes {
            operations.apply(shape, &mut applying);
        }
        call.communicator = applying.communicator;
        (call.peer, call.tag) = label(read.shapes, self.operations);
        self.sink.event(self.rank, Event::Call(&call, self.operations));
    }

    #[cold]
    fn gap(&mut self, track: u32) {
        let Resolver { threads, operations, marks, gap_from_ns, .. } = self.resolver;
        let thread = &mut threads[track as usize];
        (thread.last_site, thread.polling, self.rank.outcome.has_gap) = (None, None, true);
        let ns = thread.last_leave_ns;
        if track == 0 && ns > 0 {
            gap_from_ns.get_or_insert(ns);
        }
        // The ends of active requests and open spans may be among the lost records.
        operations.requests.clear();
        operations.is_counting = false;
        if let Some(marks) = marks {
            marks.cut(track, ns, self.rank, self.sink);
        }
        self.sink.event(self.rank, Event::Gap { track, ns });
    }

    #[cold]
    fn overtaken(&mut self, since_ns: u64, now_ns: u64) {
        self.resolver.time_in_mpi.add(since_ns..now_ns, 0, self.rank, self.sink);
    }
}

/// The peer and tag of a call that has these records and operations.
#[inline(always)]
fn label(shapes: &[Shape], operations: &[Operation]) -> (Peer, i32) {
    // The status of a request means nothing unless it is that of a receive, which always says its size.
    let has_received = |operation: &Operation| {
        operation.action == Action::Receive && operation.received > 0 && !operation.matching.awaits_size
    };
    match shapes {
        [status] if status.op() == Op::Done && !operations.last().is_some_and(has_received) => {
            (Peer::NONE, ANY_TAG)
        }
        [only] => (only.peer, only.tag),
        [send, _] if send.op() == Op::Send => (send.peer, send.tag),
        _ => (Peer::NONE, ANY_TAG),
    }
}

impl<S: Sink> Resolving<'_, S> {
    #[inline(always)]
    fn applying<'c>(&'c mut self, call: &'c Call) -> (&'c mut Operations, Applying<'c>) {
        let calls_before = self.resolver.calls as u32;
        self.resolver.calls += 1;
        self.resolver.counted_calls += call.calls;
        self.operations.clear();
        let applying = Applying {
            origin: &call.origin,
            calls_before,
            communicator: CommunicatorId::NONE,
            operations: self.operations,
            rank: self.rank,
            groups: self.groups,
        };
        (&mut self.resolver.operations, applying)
    }

    /// Must come before each call of a rank that reached its bound on disk.
    #[cold]
    fn pass_bound(&mut self, now_ns: u64) {
        let Some(ns) = self.rank.outcome.bounded_ns.filter(|&ns| ns <= now_ns) else { return };
        let Resolver { threads, operations, marks, is_past_bound, .. } = self.resolver;
        // Any number of calls may have come between those that are left.
        threads.iter_mut().for_each(|thread| {
            (thread.last_site, thread.polling) = (None, thread.polling.filter(|polls| polls.begin_ns >= ns))
        });
        if std::mem::replace(is_past_bound, true) {
            return;
        }
        let sink = &mut *self.sink;
        if let Some(marks) = marks {
            (0..threads.len() as u32).for_each(|thread| marks.cut(thread, ns, self.rank, sink));
        }
        // With its count of collectives right, a hang in one can still be told from the other members'.
        let file = self.rank.file.clone();
        for total in
            file.summary.iter().flat_map(|summary| &summary.threads).flat_map(|thread| &thread.totals)
        {
            let is_collective = |row: &Row| {
                matches!(row.kind, Kind::Collective(_) | Kind::Together | Kind::Copy)
                    && !row.has(Role::Prepared)
            };
            if Function(total.shape.id).row().is_some_and(is_collective) {
                let count =
                    &mut operations.communicators.get(total.shape.comm, self.rank, self.groups).collectives;
                *count = count.saturating_add(total.calls);
            }
        }
        sink.event(self.rank, Event::Bounded { ns });
    }

    /// The rank's lifetime must have its end.
    fn emit_totals(&mut self) {
        let (file, lifetime) = (self.rank.file.clone(), &mut self.rank.outcome.lifetime);
        let Some((summary, from_ns)) = file.summary.as_ref().zip(self.rank.outcome.bounded_ns) else {
            return;
        };
        let time = from_ns.clamp(lifetime.start_ns, lifetime.end_ns)..lifetime.end_ns;
        // Whether threads were in MPI at the same time is not recorded.
        let busy_ns = summary
            .threads
            .iter()
            .map(|thread| thread.busy_ns)
            .fold(0, u64::saturating_add)
            .min(time.end - time.start);
        lifetime.mpi_ns += busy_ns;
        let share =
            (InMpi::WHOLE as f64 * busy_ns as f64 / (time.end - time.start).max(1) as f64).round() as u64;
        self.sink.event(self.rank, Event::InMpi(&InMpi { time: time.clone(), share }));
        for thread in &summary.threads {
            for &file::Total { shape, calls, messages, inside_ns } in &thread.totals {
                let site = self.resolver.sites.site(&shape, self.rank, self.sites);
                let totals = Totals {
                    origin: Origin {
                        track: thread.thread,
                        site,
                        region: NodeId::ROOT,
                        is_paused: shape.is_hidden(),
                    },
                    communicator: self
                        .resolver
                        .operations
                        .communicators
                        .get(shape.comm, self.rank, self.groups)
                        .id,
                    time: time.clone(),
                    calls,
                    inside_ns,
                    messages_sent: messages,
                    sent: shape.bytes,
                    received: shape.received,
                };
                self.sink.event(self.rank, Event::Totals(&totals));
            }
        }
    }

    #[inline(never)]
    fn mark(&mut self, thread: u32, read: &file::Call<'_>) {
        let Resolver { marks, threads, sites, .. } = self.resolver;
        let marks = marks.get_or_insert_with(|| Box::new(Marks::new(threads.len())));
        let site = |rank: &mut RankDefinitions| sites.site(&read.shapes[0], rank, self.sites);
        marks.take(thread, read, site, self.rank, self.sink);
    }

    /// All of a call but what its operations tell: where it was made, and how its time and that before divide.
    #[inline(always)]
    fn place_in_time(&mut self, track: u32, shape: &Shape, read: &file::Call<'_>) -> Call {
        let Resolver { threads, sites, time_in_mpi, marks, gap_from_ns, .. } = self.resolver;
        let file::Call { enter_ns, leave_ns, calls, inside_ns, .. } = *read;
        let (op, is_paused, thread) = (shape.op(), shape.is_hidden(), &mut threads[track as usize]);

        let since_last_ns = enter_ns.saturating_sub(thread.last_leave_ns);
        let spins_on = thread.polling.is_some() && since_last_ns <= SPIN_GAP_NS;
        let (busy_from_ns, computed_ns) =
            if spins_on { (enter_ns - since_last_ns, 0) } else { (enter_ns, since_last_ns) };
        let after = thread.last_site.filter(|_| !is_paused);
        let site = sites.step(after, &mut thread.last_step, shape, self.rank, self.sites);
        let stretch = Stretch { number: thread.last_step, after, ns: computed_ns };

        let (mut kind, mut work_ns, mut polls_before) = (CallKind::Returned, 0, None);
        if op == Op::Polls {
            (kind, work_ns) = (CallKind::Polls, read.work_ns());
            let (begin_ns, busy_ns) =
                thread.polling.map_or((enter_ns, 0), |polls| (polls.begin_ns, polls.busy_ns));
            let busy_ns = busy_ns + (leave_ns - busy_from_ns - work_ns);
            thread.polling = Some(Polling { begin_ns, busy_ns, shape: *shape });
        } else if let Some(Polling { begin_ns, busy_ns, .. }) = thread.polling {
            if matches!(op, Op::Done | Op::Probe | Op::MatchedProbe) {
                let end_ns = if spins_on { enter_ns } else { thread.last_leave_ns };
                polls_before =
                    Some(PollsBefore { begin_ns, end_ns, busy_ns: busy_ns + (enter_ns - busy_from_ns) });
            }
            thread.polling = None;
        }
        (thread.last_site, thread.last_leave_ns) = ((!is_paused).then_some(site), leave_ns);

        let lifetime = &mut self.rank.outcome.lifetime;
        if let Some(from_ns) = gap_from_ns.take_if(|_| track == 0) {
            lifetime.lost_ns += enter_ns.saturating_sub(from_ns);
        }
        match op {
            Op::Init => {}
            Op::Finalize => lifetime.finalize_ns = Some(enter_ns),
            _ => time_in_mpi.add(busy_from_ns..leave_ns, work_ns, self.rank, self.sink),
        }
        let mut region = NodeId::ROOT;
        if let Some(marks) = marks {
            let is_measured = op != Op::Init && self.rank.outcome.lifetime.finalize_ns.is_none();
            let counted = if is_paused { 0 } else { calls };
            region = marks.count_mpi(track, counted, leave_ns - busy_from_ns - work_ns, is_measured);
        }
        Call {
            origin: Origin { track, site, region, is_paused },
            function: Function(shape.id),
            kind,
            enter_ns,
            leave_ns,
            calls,
            inside_ns,
            busy_from_ns,
            work_ns,
            stretch,
            polls_before,
            communicator: CommunicatorId::NONE,
            peer: Peer::NONE,
            tag: ANY_TAG,
        }
    }

    /// Makes events of the calls that never returned, since other ranks may have seen their effect.
    fn open_calls(&mut self, clock: &HostClock) -> Vec<Unreturned> {
        let (file, alive_ns) = (self.rank.file.clone(), self.rank.outcome.lifetime.alive_ns);
        if file.end.as_ref().is_some_and(|end| end.finalized) {
            return Vec::new();
        }
        let mut streams: Vec<_> = file.threads.iter().collect();
        streams.sort_by_key(|stream| stream.open_call.as_ref().map(|open| open.enter_ns));
        let mut unreturned = Vec::new();
        for stream in streams {
            let Thread { last_leave_ns, polling, .. } = self.resolver.threads[stream.thread as usize];
            let still_polls = file.end.is_none() && last_leave_ns + STILL_POLLING_NS >= alive_ns;
            let (shapes, enter_ns, awaited) = match (&stream.open_call, polling.filter(|_| still_polls)) {
                (Some(open), _) => (open.shapes.clone(), clock.common(open.enter_ns), &open.awaited[..]),
                (None, Some(polls)) => (vec![polls.shape], last_leave_ns, &[][..]),
                (None, None) => continue,
            };
            if shapes[0].is_mpi() {
                unreturned.push(self.open_call(stream.thread, &shapes, enter_ns.max(last_leave_ns), awaited));
            } else if let Some(mark) = Mark::of(&shapes[0]) {
                let threads = self.resolver.threads.len();
                let marks = self.resolver.marks.get_or_insert_with(|| Box::new(Marks::new(threads)));
                marks.devices.open_call(stream.thread, mark, enter_ns..alive_ns, self.rank, self.sink);
            }
        }
        unreturned.sort_by_key(|call| call.thread);
        unreturned
    }

    fn open_call(&mut self, thread: u32, shapes: &[Shape], enter_ns: u64, awaited: &[u64]) -> Unreturned {
        let leave_ns = self.rank.outcome.lifetime.alive_ns.max(enter_ns);
        let read = file::Call { shapes, enter_ns, leave_ns, calls: 1, inside_ns: leave_ns - enter_ns };
        // What a thread did last stays the last call that returned.
        let before = self.resolver.threads[thread as usize].clone();
        let call = Call { kind: CallKind::Open, ..self.place_in_time(thread, &shapes[0], &read) };
        let polling = before.polling.filter(|polls| polls.shape.site == shapes[0].site);
        self.resolver.threads[thread as usize] = before;

        let (operations, mut applying) = self.applying(&call);
        let mut requests: Vec<Request> =
            awaited.iter().filter_map(|&handle| operations.requests.first(handle).copied()).collect();
        for shape in shapes.iter().filter(|shape| shape.mode() == Mode::Blocking) {
            let is_probe = shape.op() == Op::Polls && shape.peer != Peer::NONE;
            let mut shape = if is_probe { shape.doing(Op::Probe, Mode::Blocking) } else { *shape };
            (shape.bytes, shape.received) = (0, 0);
            match shape.op() {
                // Which requests a finished test asked about is not recorded, so all are suspects.
                Op::Polls => requests.extend(operations.requests.iter()),
                Op::Done => {}
                _ => requests.push(operations.start_for_good(&shape, &mut applying)),
            }
        }
        let asked = shapes[shapes.len() - 1];
        let communicator = operations.communicators.get(asked.comm, applying.rank, applying.groups).id;
        self.sink.event(self.rank, Event::Call(&call, self.operations));
        Unreturned {
            thread,
            site: call.origin.site,
            asked,
            communicator,
            elapsed_ns: leave_ns - polling.map_or(enter_ns, |polls| polls.begin_ns),
            is_polling: polling.is_some(),
            requests,
        }
    }
}
