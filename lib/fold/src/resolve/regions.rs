//! Pairs the beginnings and ends of a rank's regions and ranges, whatever mistakes the program makes with them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Event, Mistakes, NodeId, RankDefinitions, Sink, Span, SubjectId, Within};

/// A beginning or an end.
#[derive(Clone, Copy)]
pub struct Edge {
    pub thread: u32,
    /// Names a range. For a region it names its stack, as each API or domain of regions has its own.
    pub handle: u64,
    pub ns: u64,
    pub is_paused: bool,
}

/// A region or range that has yet to end.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Open {
    stack: u64,
    /// So far it has no length, and its `within` holds the thread's totals at its beginning.
    span: Span,
    /// It began in a pause or past the limits. It is paired with its end, but is in no event and on no path.
    is_hidden: bool,
}

impl Open {
    #[inline]
    fn ended(&self, ns: u64, totals: &Within, rank: &RankDefinitions) -> Span {
        let Span { enter_ns, within, .. } = self.span;
        let measured_ns = rank.outcome.lifetime.measured_ns(enter_ns..ns);
        Span { leave_ns: ns.max(enter_ns), measured_ns, within: totals.since(&within), ..self.span }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Thread {
    /// Outermost first.
    open: Vec<Open>,
    /// How many regions are open beyond the limit of depth.
    too_deep: u64,
    /// The time of its last edge. No later one is put before it.
    now_ns: u64,
    totals: Within,
}

impl Thread {
    #[inline]
    fn path(&self) -> NodeId {
        self.open.last().map_or(NodeId::ROOT, |open| open.span.path)
    }

    #[inline]
    fn push(&mut self, mut open: Open, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        let (outer, depth, now_ns) = (self.path(), self.open.len() as u32, self.now_ns);
        let path = (!open.is_hidden).then(|| path_within(outer, open.span.subject, rank)).flatten();
        open.span = Span {
            enter_ns: now_ns,
            leave_ns: now_ns,
            depth,
            outer,
            path: path.unwrap_or(outer),
            ..open.span
        };
        open.is_hidden = path.is_none();
        if !open.is_hidden {
            sink.event(rank, Event::Begin(&Span { within: Within::default(), ..open.span }));
        }
        open.span.within = self.totals;
        self.open.push(open);
    }

    #[inline]
    fn pop(&mut self, rank: &RankDefinitions, sink: &mut impl Sink) -> Option<Open> {
        let open = self.open.pop()?;
        if !open.is_hidden {
            sink.event(rank, Event::Span(&open.ended(self.now_ns, &self.totals, rank)));
        }
        Some(open)
    }
}

/// The path of `subject` within `outer`, by the rules of [`RankDefinitions::regions`]. `None` if the tree is full.
#[inline]
fn path_within(outer: NodeId, subject: SubjectId, rank: &mut RankDefinitions) -> Option<NodeId> {
    if let Some(known) = rank.regions.find(outer, subject) {
        return Some(known);
    }
    match rank.regions.get(outer) {
        Some((_, &innermost)) if innermost == subject => Some(outer),
        Some((parent, _)) if rank.is_repeat(outer) => path_within(parent, subject, rank),
        _ if rank.regions.size() + 1 >= Mistakes::MOST_PATHS => {
            rank.outcome.mistakes.left_out += 1;
            None
        }
        _ => Some(rank.regions.child(outer, subject)),
    }
}

#[derive(Serialize, Deserialize)]
pub struct Regions {
    threads: Vec<Thread>,
    /// By their handles.
    ranges: FxHashMap<u64, Open>,
    /// An end without its beginning may be no fault of the program's.
    has_lost_beginnings: bool,
}

impl Regions {
    pub fn new(threads: usize) -> Self {
        Self {
            threads: vec![Thread::default(); threads],
            ranges: FxHashMap::default(),
            has_lost_beginnings: false,
        }
    }

    /// The thread's path of regions, and how many it has open.
    pub fn innermost(&self, thread: u32) -> (NodeId, usize) {
        let thread = &self.threads[thread as usize];
        (thread.path(), thread.open.len())
    }

    /// Adds to what the thread has done, and returns its path of regions.
    #[inline]
    pub fn count(&mut self, thread: u32, done: &Within) -> NodeId {
        let thread = &mut self.threads[thread as usize];
        thread.totals.add(done);
        thread.path()
    }

    #[inline]
    fn advance(&mut self, thread: u32, ns: u64) -> &mut Thread {
        let thread = &mut self.threads[thread as usize];
        thread.now_ns = thread.now_ns.max(ns);
        thread
    }

    #[inline]
    pub fn begin(
        &mut self,
        edge: Edge,
        subject: SubjectId,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        let thread = self.advance(edge.thread, edge.ns);
        if thread.open.len() >= Mistakes::MOST_DEPTH {
            thread.too_deep += 1;
            rank.outcome.mistakes.left_out += 1;
            return;
        }
        let span = Span { track: edge.thread, subject, ..Span::default() };
        thread.push(Open { stack: edge.handle, span, is_hidden: edge.is_paused }, rank, sink);
    }

    /// Ends the innermost region of the edge's stack that has `subject`, or any if there is none.
    #[inline]
    pub fn end(
        &mut self,
        edge: Edge,
        subject: Option<SubjectId>,
        must_be_open: bool,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        let thread = self.advance(edge.thread, edge.ns);
        if thread.too_deep > 0 && must_be_open {
            thread.too_deep -= 1;
            return;
        }
        let is_meant =
            |open: &Open| open.stack == edge.handle && subject.is_none_or(|own| own == open.span.subject);
        let Some(depth) = thread.open.iter().rposition(is_meant) else {
            if must_be_open {
                self.count_stray_end(subject, rank);
            }
            return;
        };
        let mut outliving = Vec::new();
        while let Some(inner) = thread.pop(rank, sink).filter(|_| thread.open.len() > depth) {
            if inner.stack == edge.handle {
                count_missing_end(inner.span.subject, rank);
            } else {
                outliving.push(inner);
            }
        }
        // Regions of another API or domain may rightly overlap this one, so they go on outside it.
        for open in outliving.into_iter().rev() {
            thread.push(Open { span: Span { is_resumed: true, ..open.span }, ..open }, rank, sink);
        }
    }

    fn count_stray_end(&self, subject: Option<SubjectId>, rank: &mut RankDefinitions) {
        if !self.has_lost_beginnings {
            let mistakes = &mut rank.outcome.mistakes;
            mistakes.counts.stray_ends += 1;
            mistakes.stray_end = mistakes.stray_end.or(subject);
        }
    }

    pub fn begin_range(
        &mut self,
        edge: Edge,
        subject: SubjectId,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        if let Some(range) = self.ranges.remove(&edge.handle) {
            count_missing_end(subject, rank);
            self.close_range(&range, edge.ns, rank, sink);
        } else if self.ranges.len() >= Mistakes::MOST_OPEN_RANGES {
            rank.outcome.mistakes.left_out += 1;
            self.has_lost_beginnings = true;
            return;
        }
        let path = (!edge.is_paused).then(|| path_within(NodeId::ROOT, subject, rank)).flatten();
        let span = Span {
            path: path.unwrap_or_default(),
            within: self.threads[edge.thread as usize].totals,
            ..rank.span(edge.thread, subject, edge.ns..edge.ns, 0)
        };
        self.ranges.insert(edge.handle, Open { stack: 0, span, is_hidden: path.is_none() });
    }

    pub fn end_range(&mut self, edge: Edge, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        match self.ranges.remove(&edge.handle) {
            Some(range) => self.close_range(&range, edge.ns, rank, sink),
            None => self.count_stray_end(None, rank),
        }
    }

    fn close_range(&self, range: &Open, ns: u64, rank: &RankDefinitions, sink: &mut impl Sink) {
        let mut span = range.ended(ns, &self.threads[range.span.track as usize].totals, rank);
        // Another thread may end it in the middle of a call.
        let length_ns = span.leave_ns - span.enter_ns;
        (span.within.mpi_ns, span.within.io_ns) =
            (span.within.mpi_ns.min(length_ns), span.within.io_ns.min(length_ns));
        if !range.is_hidden {
            sink.event(rank, Event::Span(&span));
        }
    }

    /// Ends all of the rank's ranges, and returns them in order.
    fn close_ranges(&mut self, ns: u64, rank: &RankDefinitions, sink: &mut impl Sink) -> Vec<Open> {
        let mut ranges: Vec<_> = self.ranges.drain().map(|(_, range)| range).collect();
        ranges.sort_by_key(|range| (range.span.enter_ns, range.span.path));
        ranges.iter().for_each(|range| self.close_range(range, ns, rank, sink));
        ranges
    }

    pub fn cut(&mut self, thread: u32, ns: u64, rank: &RankDefinitions, sink: &mut impl Sink) {
        let thread = self.advance(thread, ns);
        while thread.pop(rank, sink).is_some() {}
        thread.too_deep = 0;
        let now_ns = thread.now_ns;
        self.has_lost_beginnings = true;
        // Any range may have ended among the lost records.
        self.close_ranges(now_ns, rank, sink);
    }

    pub fn finish(&mut self, end_ns: u64, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        let mut open = Vec::new();
        for thread in 0..self.threads.len() as u32 {
            let thread = self.advance(thread, end_ns);
            open.extend(std::iter::from_fn(|| thread.pop(rank, sink)));
        }
        open.extend(self.close_ranges(end_ns, rank, sink));
        open.retain(|open| !open.is_hidden);
        let mistakes = &mut rank.outcome.mistakes;
        mistakes.counts.open_at_end = open.len() as u64;
        mistakes.open_at_end = open.first().map(|open| open.span.subject);
    }
}

fn count_missing_end(subject: SubjectId, rank: &mut RankDefinitions) {
    rank.outcome.mistakes.counts.missing_ends += 1;
    rank.outcome.mistakes.missing_end.get_or_insert(subject);
}
