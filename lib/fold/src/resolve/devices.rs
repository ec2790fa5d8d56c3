//! Joins the operations of a rank's devices to the calls that launched them, and to the collectives that they do.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use rankfold_profile::UnfinishedWork;
use rankfold_rank_file::{self as file, DeviceOperation, Label, LaunchId, Mark, Peer, Queue};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{DeviceExchange, Event, NodeId, RankDefinitions, Sink, Span, SpanKind, SubjectId};

/// Drivers let a program run ahead of its device by about a thousand launches on each queue.
const MOST_LAUNCHES: usize = 1 << 15;
/// A launch is kept for a while after its work begins. A graph has more operations to come, and NCCL may tell
/// what a kernel is for only after it has started.
const MOST_BEGUN: usize = 256;
/// A program may make a queue for each step. Past this many, a device's further queues share one track.
const MOST_QUEUES: usize = 64;
const OTHER_QUEUES: u32 = u32::MAX;
/// Of the kernels that a rank has not seen finish.
const MOST_NAMED: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
struct LaunchingCall {
    thread: u32,
    time: Range<u64>,
    mark: Mark,
    label: Label,
    region: NodeId,
    is_paused: bool,
}

/// What is known so far of one launch. Its parts nearly always come in this order, but need not.
#[derive(Default, Serialize, Deserialize)]
struct Launched {
    call: Option<LaunchingCall>,
    /// Those that wait for the kernel's time.
    exchanges: Vec<DeviceExchange>,
    has_begun: bool,
    /// The length of its first operation, until an exchange takes it.
    kernel_ns: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Devices {
    subjects: FxHashMap<(Mark, Label), SubjectId>,
    /// By their numbers in the rank file, in the order of their first use.
    devices: indexmap::IndexSet<u32>,
    tracks: FxHashMap<Queue, u32>,
    launches: BTreeMap<LaunchId, Launched>,
    begun: VecDeque<LaunchId>,
    busy_until_ns: u64,
    /// When a driver last reported lost operations. Those of any earlier launch may be among them.
    lost_at_ns: u64,
}

fn span_kind(mark: Mark) -> Option<SpanKind> {
    Some(match mark {
        Mark::KernelLaunch | Mark::CopyLaunch | Mark::GraphLaunch => SpanKind::Launch,
        Mark::DeviceWait => SpanKind::DeviceWait,
        Mark::Kernel => SpanKind::Kernel,
        Mark::CopyToDevice => SpanKind::CopyToDevice,
        Mark::CopyToHost => SpanKind::CopyToHost,
        Mark::CopyWithinDevice => SpanKind::CopyWithinDevice,
        Mark::CopyBetweenDevices => SpanKind::CopyBetweenDevices,
        Mark::OtherCopy => SpanKind::OtherCopy,
        Mark::Fill => SpanKind::Fill,
        _ => return None,
    })
}

/// A kernel or function, as its author wrote it.
fn name(label: Label, rank: &RankDefinitions) -> String {
    rankfold_symbols::demangled(rank.file.labels.get(&label).map_or("(unnamed)", String::as_str))
}

impl Devices {
    fn subject(&mut self, mark: Mark, kind: SpanKind, label: Label, rank: &mut RankDefinitions) -> SubjectId {
        *self.subjects.entry((mark, label)).or_insert_with(|| {
            let prefix = if mark == Mark::KernelLaunch { "launch " } else { "" };
            let text = (label != Label::NONE).then(|| format!("{prefix}{}", name(label, rank)).into());
            rank.subject(kind, text, None)
        })
    }

    /// Takes a mark of the device domain. `region` is the path of regions that `thread` is in.
    pub fn take(
        &mut self,
        (thread, region): (u32, NodeId),
        (mark, label): (Mark, Label),
        read: &file::Call<'_>,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        let (shape, time) = (&read.shapes[0], read.enter_ns..read.leave_ns);
        let is_paused = shape.is_hidden();
        rank.outcome.devices.get_or_insert_default();
        match (mark, span_kind(mark)) {
            (_, Some(kind @ (SpanKind::Launch | SpanKind::DeviceWait))) => {
                let call = LaunchingCall { thread, time, mark, label, region, is_paused };
                let launch = LaunchId::new(shape.handle);
                self.call(&call, kind, launch, rank, sink);
                if let Some(id) = launch {
                    self.launched(id, rank, sink).call = Some(call);
                }
            }
            (_, Some(kind)) => {
                self.operation(DeviceOperation::of(mark, label, shape), kind, time, is_paused, rank, sink)
            }
            (Mark::LostOperations, _) => {
                self.lost_at_ns = time.end;
                let lost = &mut rank.outcome.devices.get_or_insert_default().totals.lost_operations;
                *lost = lost.saturating_add(shape.bytes);
            }
            _ => self.exchange(mark, label, file::DeviceExchange::of(shape), is_paused, rank, sink),
        }
    }

    fn launched(&mut self, id: LaunchId, rank: &RankDefinitions, sink: &mut impl Sink) -> &mut Launched {
        if self.launches.len() >= MOST_LAUNCHES
            && let Some((_, oldest)) = self.launches.pop_first()
        {
            oldest.exchanges.iter().for_each(|exchange| sink.event(rank, Event::DeviceExchange(exchange)));
        }
        self.launches.entry(id).or_default()
    }

    fn call(
        &mut self,
        call: &LaunchingCall,
        kind: SpanKind,
        launch: Option<LaunchId>,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        if call.is_paused {
            return;
        }
        let subject = self.subject(call.mark, kind, call.label, rank);
        let span =
            Span { outer: call.region, launch, ..rank.span(call.thread, subject, call.time.clone(), 0) };
        let totals = &mut rank.outcome.devices.get_or_insert_default().totals;
        let total_ns = if kind == SpanKind::DeviceWait { &mut totals.wait_ns } else { &mut totals.launch_ns };
        *total_ns = total_ns.saturating_add(span.measured_ns);
        sink.event(rank, Event::Span(&span));
    }

    fn operation(
        &mut self,
        operation: DeviceOperation,
        kind: SpanKind,
        time: Range<u64>,
        was_reported_in_pause: bool,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        let (call, is_first) = operation.launch.map_or((None, false), |id| self.begin(id, &time, rank, sink));
        if call.as_ref().map_or(was_reported_in_pause, |call| call.is_paused) {
            return;
        }
        let subject = self.subject(operation.mark, kind, operation.label, rank);
        let (track, launch) =
            (self.track(operation.queue, rank), operation.launch.filter(|_| is_first && call.is_some()));
        let outer = call.as_ref().map_or(NodeId::ROOT, |call| call.region);
        let span = Span {
            outer,
            launch,
            bytes_written: operation.bytes,
            ..rank.span(track, subject, time.clone(), 0)
        };
        sink.event(rank, Event::Span(&span));

        let lifetime = rank.outcome.lifetime;
        let totals = &mut rank.outcome.devices.get_or_insert_default().totals;
        totals.busy_ns += lifetime.measured_ns(time.start.max(self.busy_until_ns)..time.end);
        self.busy_until_ns = self.busy_until_ns.max(time.end);
        let Some(call) = call.filter(|_| is_first) else { return };
        // Many copies that are asynchronous in name return only when they are done, so the times decide.
        if time.end <= call.time.end && call.mark != Mark::GraphLaunch {
            let waited_ns = lifetime.measured_ns(call.time.start..time.end).min(totals.launch_ns);
            (totals.wait_ns, totals.launch_ns) =
                (totals.wait_ns.saturating_add(waited_ns), totals.launch_ns - waited_ns);
        }
    }

    /// An operation of this launch begins. Returns the launching call, and whether this is its first.
    fn begin(
        &mut self,
        id: LaunchId,
        time: &Range<u64>,
        rank: &RankDefinitions,
        sink: &mut impl Sink,
    ) -> (Option<LaunchingCall>, bool) {
        let launched = self.launched(id, rank, sink);
        let (call, is_first) = (launched.call.clone(), !std::mem::replace(&mut launched.has_begun, true));
        if is_first {
            launched.kernel_ns = Some(time.end - time.start);
            launched.settle_exchanges(rank, sink);
            self.begun.push_back(id);
        }
        if self.begun.len() > MOST_BEGUN {
            self.begun.pop_front().and_then(|id| self.launches.remove(&id));
        }
        (call, is_first)
    }

    fn track(&mut self, mut queue: Queue, rank: &mut RankDefinitions) -> u32 {
        if self.tracks.len() >= MOST_QUEUES && !self.tracks.contains_key(&queue) {
            queue.number = OTHER_QUEUES;
        }
        *self
            .tracks
            .entry(queue)
            .or_insert_with(|| add_track(self.devices.insert_full(queue.device), queue, rank))
    }

    fn exchange(
        &mut self,
        mark: Mark,
        label: Label,
        told: file::DeviceExchange,
        is_paused: bool,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        let Some(&communicator) = rank.file.device_communicators.get(&told.communicator) else { return };
        let (function, is_collective): (Arc<str>, _) =
            (name(label, rank).into(), mark == Mark::DeviceCollective);
        // One that is replayed from a graph has no launch, and repeats the number of the next that has.
        let sequence = told.launch.filter(|_| is_collective).map(|_| told.sequence);
        if is_collective {
            let enqueued = &mut rank.outcome.devices.get_or_insert_default().enqueued;
            let count = enqueued.entry((communicator.identity, function.clone())).or_default();
            *count = told.sequence.saturating_add(sequence.is_some().into()).max(*count);
        }
        let ends_together = is_collective && told.peer == Peer::NONE;
        let exchange = DeviceExchange {
            function,
            communicator,
            sequence,
            ends_together,
            bytes: told.bytes,
            kernel_ns: None,
        };
        match told.launch {
            _ if is_paused => {}
            Some(id) => {
                let launched = self.launched(id, rank, sink);
                launched.exchanges.push(exchange);
                if launched.has_begun {
                    launched.settle_exchanges(rank, sink);
                }
            }
            None => sink.event(rank, Event::DeviceExchange(&exchange)),
        }
    }

    /// A launch or wait that had not returned by the rank's last sign of life.
    pub fn open_call(
        &mut self,
        thread: u32,
        (mark, label): (Mark, Label),
        time: Range<u64>,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        let Some(kind) = span_kind(mark) else { return };
        let open =
            UnfinishedWork { name: name(label, rank), elapsed_ns: time.end.saturating_sub(time.start) };
        let longest = &mut rank.outcome.devices.get_or_insert_default().totals.open_call;
        *longest = longest.take().into_iter().chain([open]).max_by_key(|call| call.elapsed_ns);
        self.call(
            &LaunchingCall { thread, time, mark, label, region: NodeId::ROOT, is_paused: false },
            kind,
            None,
            rank,
            sink,
        );
    }

    /// Settles the launches whose work never came.
    pub fn finish(&mut self, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        let (is_unfinished, alive_ns) =
            (rank.file.end.is_none() && rank.has_every_record(), rank.outcome.lifetime.alive_ns);
        for launched in
            std::mem::take(&mut self.launches).into_values().filter(|launched| !launched.has_begun)
        {
            launched.exchanges.iter().for_each(|exchange| sink.event(rank, Event::DeviceExchange(exchange)));
            // A copy of no bytes leaves no operation either, so only kernels and graphs are surely missing.
            let is_missing = |call: &LaunchingCall| {
                is_unfinished && call.mark != Mark::CopyLaunch && call.time.start > self.lost_at_ns
            };
            let Some(call) = launched.call.filter(is_missing) else { continue };
            let (name, elapsed_ns) = (name(call.label, rank), alive_ns.saturating_sub(call.time.start));
            let outcome = rank.outcome.devices.get_or_insert_default();
            let named = &mut outcome.totals.unfinished_launches;
            if named.len() < MOST_NAMED && named.iter().all(|launch| launch.name != name) {
                named.push(UnfinishedWork { name, elapsed_ns });
            }
            for exchange in launched.exchanges.into_iter().filter(|exchange| exchange.sequence.is_some()) {
                outcome
                    .stalled_ns
                    .entry((exchange.communicator.identity, exchange.function))
                    .or_insert(elapsed_ns);
            }
        }
    }
}

impl Launched {
    fn settle_exchanges(&mut self, rank: &RankDefinitions, sink: &mut impl Sink) {
        for exchange in self.exchanges.drain(..) {
            sink.event(
                rank,
                Event::DeviceExchange(&DeviceExchange { kernel_ns: self.kernel_ns.take(), ..exchange }),
            );
        }
    }
}

/// Devices are numbered in the order of the rank's first use, since vendors' own numbers depend on the environment.
fn add_track((device, is_new): (usize, bool), queue: Queue, rank: &mut RankDefinitions) -> u32 {
    let outcome = rank.outcome.devices.get_or_insert_default();
    if is_new {
        let model = rank.file.devices.get(&queue.device).map_or("(unknown)", |device| &device.name);
        outcome.totals.devices.push(model.to_owned());
    }
    let name = if queue.number == OTHER_QUEUES {
        "other queues".to_owned()
    } else {
        format!("queue {}", queue.number)
    };
    rank.queues.push(format!("GPU {device} {name}").into());
    rank.threads() + rank.queues.len() as u32 - 1
}
