//! Each thread's time as a call tree: the program, its regions, a line of it, and the MPI function called there.
//!
//! Only own times are summed, and a frame's total follows from those beneath it. So every nanosecond is in
//! exactly one frame, however regions recurse.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rankfold_fold::{
    Action, Call, CallKind, Definitions, Event, Job, Nesting, NodeId, Operation, Origin, RankDefinitions,
    Sink, SiteId, Span, Stage, SubjectId, Tree,
};
use rankfold_profile::summed;
use rustc_hash::FxHashMap;

use crate::task::{Run, Selection};
use crate::track_log::Track;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Frame {
    /// A region, or any other span that nests with calls.
    Region(Rc<str>),
    /// An operation on a file.
    Io(Rc<str>),
    /// A line that calls MPI. It has no time of its own.
    Caller(Rc<str>),
    Mpi(&'static str),
    /// An MPI call that never returned.
    Open(&'static str),
}

impl Frame {
    pub fn label(&self) -> String {
        match self {
            Self::Mpi(function) => (*function).to_owned(),
            Self::Open(function) => format!("{function} (never returned)"),
            Self::Region(name) | Self::Caller(name) => name.to_string(),
            Self::Io(operation) => format!("file {operation}"),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub calls: u64,
    /// With the time of the frames within.
    pub total_ns: u64,
    pub self_ns: u64,
    /// Calls of the frames right within.
    pub inner_calls: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

summed! { Totals: calls total_ns self_ns inner_calls bytes_sent bytes_received; }

/// What lies right within a path of regions, by the rank's own numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Leaf {
    /// The innermost region itself, or the program.
    Own,
    Call(SiteId),
    Open(SiteId),
    Span(SubjectId),
}

#[derive(Default)]
struct TrackTotals {
    /// From its first event to its last, within the window.
    extent: Option<Range<u64>>,
    /// Until the end, a frame's `self_ns` is all its time, and its `total_ns` that of the frames right within.
    frames: FxHashMap<(NodeId, Leaf), Totals>,
}

pub struct CallTreeSink<'a> {
    selection: &'a Selection,
    /// On the common clock.
    window: Range<u64>,
    tracks: FxHashMap<Track, TrackTotals>,
}

impl<'a> CallTreeSink<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self { selection, window: 0..0, tracks: FxHashMap::default() }
    }

    /// Counts something of `inside_ns` that is spread over `time`, as far as it lies in the window.
    fn add(
        &mut self,
        track: Track,
        outer: NodeId,
        frame: (NodeId, Leaf),
        time: Range<u64>,
        inside_ns: u64,
    ) -> &mut Totals {
        let [start_ns, end_ns] =
            [time.start, time.end].map(|ns| ns.clamp(self.window.start, self.window.end));
        let shown_ns = match (end_ns - start_ns, time.end - time.start) {
            (part_ns, whole_ns) if part_ns == whole_ns => inside_ns,
            (part_ns, whole_ns) => {
                (u128::from(inside_ns) * u128::from(part_ns) / u128::from(whole_ns)) as u64
            }
        };
        let TrackTotals { extent, frames } = self.tracks.entry(track).or_default();
        let extent = extent.get_or_insert(start_ns..end_ns);
        *extent = extent.start.min(start_ns)..extent.end.max(end_ns);
        frames.entry((outer, Leaf::Own)).or_default().total_ns += shown_ns;
        let totals = frames.entry(frame).or_default();
        totals.self_ns += shown_ns;
        totals
    }

    /// A fold may skip the calls outside a window, but a thread that made some before and after it was there
    /// all the time between.
    fn widen_to_window(&mut self, definitions: &Definitions) {
        for rank in definitions.ranks.iter().filter(|rank| self.selection.has_rank(rank.number)) {
            for stream in rank.file.threads.iter().filter(|stream| stream.calls > 0) {
                let (track, extent) = (
                    Track { rank: rank.number, number: stream.thread },
                    &rank.outcome.extents[stream.thread as usize],
                );
                self.add(track, NodeId::ROOT, (NodeId::ROOT, Leaf::Own), extent.clone(), 0);
            }
        }
    }

    /// Bytes belong to the call that started their operation.
    fn starter(&mut self, rank: u32, Origin { track, site, region, .. }: Origin) -> &mut Totals {
        self.tracks
            .entry(Track { rank, number: track })
            .or_default()
            .frames
            .entry((region, Leaf::Call(site)))
            .or_default()
    }

    fn call(&mut self, rank: u32, call: &Call, operations: &[Operation]) {
        let Origin { track, site, region, is_paused } = call.origin;
        if !is_paused {
            let leaf = if call.kind == CallKind::Open { Leaf::Open(site) } else { Leaf::Call(site) };
            let (track, time) = (Track { rank, number: track }, call.enter_ns..call.leave_ns);
            self.add(track, region, (region, leaf), time, call.inside_ns).calls += call.calls;
        }
        for operation in operations.iter().filter(|operation| !operation.origin.is_paused) {
            match (operation.action, operation.stage, operation.moved()) {
                (Action::Send, Stage::Aborted, _) => {
                    let totals = self.starter(rank, operation.origin);
                    totals.bytes_sent = totals.bytes_sent.saturating_sub(operation.sent);
                }
                (.., (0, 0)) => {}
                (.., (bytes_sent, bytes_received)) => {
                    self.starter(rank, operation.origin).add(&Totals {
                        bytes_sent,
                        bytes_received,
                        ..Totals::default()
                    });
                }
            }
        }
    }

    fn span(&mut self, rank: &RankDefinitions, span: &Span) {
        let frame = match rank[span.subject].category().nesting {
            // A device's time runs beside that of the threads, and must not be added to it.
            _ if span.track >= rank.threads() => return,
            Nesting::AroundCalls => (span.path, Leaf::Own),
            Nesting::AmongCalls => (span.outer, Leaf::Span(span.subject)),
            _ => return,
        };
        let (track, time) = (Track { rank: rank.number, number: span.track }, span.enter_ns..span.leave_ns);
        let (calls, bytes_sent, bytes_received) =
            ((!span.is_resumed).into(), span.bytes_written, span.bytes_read);
        self.add(track, span.outer, frame, time, span.leave_ns - span.enter_ns).add(&Totals {
            calls,
            bytes_sent,
            bytes_received,
            ..Totals::default()
        });
    }
}

impl Sink for CallTreeSink<'_> {
    fn begin(&mut self, job: &Job) {
        let Range { start, end } = self.selection.window_ns;
        self.window = job.wall.start.saturating_add(start)..job.wall.start.saturating_add(end);
    }

    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        match event {
            _ if !self.selection.has_rank(rank.number) => {}
            Event::Call(call, operations) => self.call(rank.number, call, operations),
            Event::Span(span) => self.span(rank, span),
            Event::Totals(summed) if !summed.origin.is_paused => {
                let Origin { track, site, region, .. } = summed.origin;
                let (track, frame) = (Track { rank: rank.number, number: track }, (region, Leaf::Call(site)));
                let (calls, bytes_sent, bytes_received) = (summed.calls, summed.sent, summed.received);
                self.add(track, region, frame, summed.time.clone(), summed.inside_ns).add(&Totals {
                    calls,
                    bytes_sent,
                    bytes_received,
                    ..Totals::default()
                });
            }
            Event::Received { origin, bytes, .. } if !origin.is_paused => {
                self.starter(rank.number, origin).add(&Totals { bytes_received: bytes, ..Totals::default() });
            }
            _ => {}
        }
    }
}

/// A track's totals by node. The root is always there.
pub type Frames = BTreeMap<NodeId, Totals>;

/// The frames of all ranks, by name. The root is the program, whose own time is all that is in no other.
pub struct CallTree {
    pub nodes: Tree<Frame>,
    /// Every rank's threads up to its last with events, without gaps: pprof stops reading at the first.
    pub tracks: Vec<(Track, Frames)>,
    /// By location.
    callers: Vec<Frame>,
}

impl CallTree {
    pub fn of<'a>(sinks: impl IntoIterator<Item = CallTreeSink<'a>>, run: &Run) -> Self {
        // A caller's label is always more than its function's name, which a region may have too.
        let callers = run.definitions[0].locations.iter().map(|location| {
            let line = location.line.map_or_else(|| "no line".to_owned(), |_| location.short());
            Frame::Caller(format!("{} ({line})", location.caller).into())
        });
        let mut tree = Self { nodes: Tree::default(), tracks: Vec::new(), callers: callers.collect() };
        let mut summed = BTreeMap::new();
        for (mut sink, definitions) in sinks.into_iter().zip(&run.definitions) {
            if sink.selection.window_ns != Selection::ALL.window_ns {
                sink.widen_to_window(definitions);
            }
            summed.extend(sink.tracks);
        }
        for rank in 0..run.profile.job.ranks {
            let last = summed
                .range(..=Track { rank, number: u32::MAX })
                .next_back()
                .map_or(0, |(track, _)| track.number);
            for track in (0..=last).map(|number| Track { rank, number }) {
                let frames = match summed.remove(&track).zip(run.rank(rank)) {
                    Some((totals, (definitions, rank))) => tree.add_track(definitions, rank, totals),
                    None => Frames::from([(NodeId::ROOT, Totals::default())]),
                };
                tree.tracks.push((track, frames));
            }
        }
        tree
    }

    fn node(
        &mut self,
        definitions: &Definitions,
        rank: &RankDefinitions,
        path: NodeId,
        leaf: Leaf,
    ) -> NodeId {
        let of_span = |subject| {
            let name = definitions.name(rank, subject).into();
            if rank[subject].file().is_some() { Frame::Io(name) } else { Frame::Region(name) }
        };
        let regions: Vec<_> = rank.regions.path(path).map(|(_, &subject)| of_span(subject)).collect();
        let region = regions.into_iter().rfold(NodeId::ROOT, |outer, frame| self.nodes.child(outer, frame));
        match leaf {
            Leaf::Own => region,
            Leaf::Span(subject) => self.nodes.child(region, of_span(subject)),
            Leaf::Call(site) | Leaf::Open(site) => {
                let frame = if leaf == Leaf::Call(site) { Frame::Mpi } else { Frame::Open };
                let caller =
                    self.nodes.child(region, self.callers[rank[site].line.location as usize].clone());
                self.nodes.child(caller, frame(rank[site].function.map_or("", |function| function.name())))
            }
        }
    }

    fn add_track(
        &mut self,
        definitions: &Definitions,
        rank: &RankDefinitions,
        mut track: TrackTotals,
    ) -> Frames {
        let program = track.frames.entry((NodeId::ROOT, Leaf::Own)).or_default();
        (program.calls, program.self_ns) =
            track.extent.map_or((0, 0), |extent| (1, extent.end - extent.start));
        let mut unvisited = Frames::new();
        for ((path, leaf), totals) in BTreeMap::from_iter(track.frames) {
            let self_ns = totals.self_ns.saturating_sub(totals.total_ns);
            let node = self.node(definitions, rank, path, leaf);
            unvisited.entry(node).or_default().add(&Totals { self_ns, total_ns: self_ns, ..totals });
        }
        // A node's number is larger than its parent's, so each is complete when its turn comes.
        let mut frames = Frames::new();
        while let Some((node, totals)) = unvisited.pop_last() {
            if let Some((parent, frame)) = self.nodes.get(node) {
                let calls = if matches!(frame, Frame::Mpi(_) | Frame::Open(_)) { totals.calls } else { 0 };
                let within = Totals {
                    calls,
                    total_ns: totals.total_ns,
                    inner_calls: totals.calls,
                    ..Totals::default()
                };
                unvisited.entry(parent).or_default().add(&within);
            }
            frames.insert(node, totals);
        }
        frames
    }

    /// For each node, the labels from the root down to it.
    pub fn paths(&self, root: String, separator: &str, label: impl Fn(&Frame) -> String) -> Vec<String> {
        let mut paths = vec![root];
        for (_, parent, frame) in self.nodes.iter() {
            paths.push(format!("{}{separator}{}", paths[parent.index()], label(frame)));
        }
        paths
    }
}

/// The label of the root.
pub fn program(run: &Run) -> &str {
    if run.profile.job.program.is_empty() { "program" } else { &run.profile.job.program }
}
