//! Pairs the beginnings and ends of a rank's regions, and tallies them in a tree.
//!
//! Each moment and each call counts toward the innermost region alone. Sums over subtrees come at the end.

use rankfold_profile::{RegionMistakes, summed};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{NameId, Scene};
use crate::timeline::{Bar, Subject};

/// Past these, regions are only counted as left out. A program that never ends its regions gets there.
pub const MOST_DEPTH: usize = rankfold_rank_file::MAX_REGION_DEPTH;
pub const MOST_PATHS: usize = 1 << 17;
pub const MOST_OPEN_RANGES: usize = 1 << 16;

/// The parents of the outermost regions, and of ranges.
pub const OUTSIDE: u32 = 0;
pub const RANGES: u32 = 1;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spent {
    pub time_ns: u64,
    pub measured_ns: u64,
    pub mpi_calls: u64,
    pub mpi_ns: u64,
    pub wait_ns: u64,
    pub io_ns: u64,
}

summed! { Spent: time_ns measured_ns mpi_calls mpi_ns wait_ns io_ns; }

#[derive(Clone, Copy, Default)]
pub struct Node {
    /// Always an earlier node.
    pub parent: u32,
    pub name: NameId,
    /// Its name is on the path above it. What begins within it goes to its parent, which bounds the tree.
    pub is_repeat: bool,
    pub calls: u64,
    pub own: Spent,
}

#[derive(Clone, Copy)]
struct Open {
    stack: u64,
    name: NameId,
    /// For one that is hidden, that of the region around it.
    node: u32,
    since_ns: u64,
    is_hidden: bool,
}

#[derive(Clone, Default)]
struct Thread {
    open: Vec<Open>,
    /// Open regions beyond [`MOST_DEPTH`].
    too_deep: u64,
    counted_to_ns: u64,
    /// Its calls so far, from which ranges take differences.
    spent: Spent,
}

impl Thread {
    #[inline]
    fn node(&self) -> u32 {
        self.open.last().map_or(OUTSIDE, |open| open.node)
    }
}

struct OpenRange {
    thread: u32,
    /// `None` if it is hidden or left out.
    node: Option<u32>,
    since_ns: u64,
    before: Spent,
}

/// The counts, each with the name of a region that shows it.
#[derive(Default)]
pub struct Mistakes {
    pub counts: RegionMistakes,
    pub stray_end: Option<NameId>,
    pub missing_end: Option<NameId>,
    pub open_at_end: Option<NameId>,
}

pub struct Regions {
    pub nodes: Vec<Node>,
    children: FxHashMap<(u32, NameId), u32>,
    threads: Vec<Thread>,
    ranges: FxHashMap<u64, OpenRange>,
    pub mistakes: Mistakes,
    pub left_out: u64,
    /// An end without its beginning may be no fault of the program's.
    has_lost_beginnings: bool,
}

impl Regions {
    pub fn new(threads: usize) -> Self {
        let (children, ranges, mistakes) = Default::default();
        let (nodes, threads) = (vec![Node::default(); 2], vec![Thread::default(); threads]);
        Self { nodes, children, threads, ranges, mistakes, left_out: 0, has_lost_beginnings: false }
    }

    pub fn depth(&self, thread: u32) -> usize {
        self.threads[thread as usize].open.len()
    }

    #[inline]
    fn spend(&mut self, thread: u32, spent: Spent) -> u32 {
        let thread = &mut self.threads[thread as usize];
        thread.spent.add(&spent);
        self.nodes[thread.node() as usize].own.add(&spent);
        thread.node()
    }

    #[inline]
    pub fn spend_in_mpi(&mut self, thread: u32, mpi_calls: u64, mpi_ns: u64) -> u32 {
        self.spend(thread, Spent { mpi_calls, mpi_ns, ..Spent::default() })
    }

    pub fn spend_in_io(&mut self, thread: u32, io_ns: u64) {
        self.spend(thread, Spent { io_ns, ..Spent::default() });
    }

    pub fn spend_waiting(&mut self, node: u32, wait_ns: u64) {
        self.nodes[node as usize].own.add(&Spent { wait_ns, ..Spent::default() });
    }

    /// Counts the thread's time up to `now_ns`, or as far as it is counted already, and returns that.
    #[inline]
    fn advance(&mut self, thread: u32, now_ns: u64, scene: &Scene<'_, '_, '_>) -> u64 {
        let thread = &mut self.threads[thread as usize];
        let time = thread.counted_to_ns..now_ns.max(thread.counted_to_ns);
        thread.counted_to_ns = time.end;
        let spent = Spent {
            time_ns: time.end - time.start,
            measured_ns: scene.measured_ns(time),
            ..Spent::default()
        };
        self.nodes[thread.node() as usize].own.add(&spent);
        thread.counted_to_ns
    }

    /// The node of `name` within `outer`. `None` if the tree is full.
    #[inline]
    fn child(&mut self, outer: u32, name: NameId) -> Option<u32> {
        self.children.get(&(outer, name)).copied().or_else(|| self.add_child(outer, name))
    }

    #[cold]
    fn add_child(&mut self, outer: u32, name: NameId) -> Option<u32> {
        let Node { parent, is_repeat, name: outer_name, .. } = self.nodes[outer as usize];
        if outer > RANGES && outer_name == name {
            return Some(outer);
        } else if is_repeat {
            return self.child(parent, name);
        } else if self.nodes.len() >= MOST_PATHS {
            self.left_out += 1;
            return None;
        }
        let path = std::iter::successors(Some(outer), |&node| Some(self.nodes[node as usize].parent));
        let is_repeat =
            path.take_while(|&node| node > RANGES).any(|node| self.nodes[node as usize].name == name);
        let node = self.nodes.len() as u32;
        self.nodes.push(Node { parent: outer, name, is_repeat, ..Node::default() });
        self.children.insert((outer, name), node);
        Some(node)
    }

    #[inline]
    fn push(&mut self, thread: u32, open: Open, is_resumed: bool, scene: &mut Scene<'_, '_, '_>) {
        let outer = self.threads[thread as usize].node();
        let node = (!open.is_hidden).then(|| self.child(outer, open.name)).flatten();
        if let Some(node) = node {
            self.nodes[node as usize].calls += u64::from(!is_resumed);
            let place = scene.place(thread, open.since_ns);
            scene
                .cx
                .observer
                .iter_mut()
                .for_each(|observer| observer.region_begin(place, open.name, is_resumed));
        }
        self.threads[thread as usize].open.push(Open {
            node: node.unwrap_or(outer),
            is_hidden: node.is_none(),
            ..open
        });
    }

    #[inline]
    fn pop(&mut self, thread: u32, now_ns: u64, scene: &mut Scene<'_, '_, '_>) -> Option<Open> {
        let open = self.threads[thread as usize].open.pop()?;
        if !open.is_hidden {
            let place = scene.place(thread, now_ns);
            scene.cx.observer.iter_mut().for_each(|observer| observer.region_end(place));
            scene.draw(
                thread,
                Bar::new(Subject::Region(open.name), open.since_ns..now_ns, self.depth(thread)),
            );
        }
        Some(open)
    }

    /// One that begins in a pause `is_hidden`: it is paired with its end, and counts nowhere.
    #[inline]
    pub fn begin(
        &mut self,
        thread: u32,
        stack: u64,
        name: NameId,
        is_hidden: bool,
        now_ns: u64,
        scene: &mut Scene<'_, '_, '_>,
    ) {
        if self.depth(thread) >= MOST_DEPTH {
            self.threads[thread as usize].too_deep += 1;
            self.left_out += 1;
            return;
        }
        let since_ns = self.advance(thread, now_ns, scene);
        self.push(thread, Open { stack, name, node: OUTSIDE, since_ns, is_hidden }, false, scene);
    }

    #[inline]
    pub fn end(
        &mut self,
        thread: u32,
        stack: u64,
        name: Option<NameId>,
        must_be_open: bool,
        now_ns: u64,
        scene: &mut Scene<'_, '_, '_>,
    ) {
        let state = &mut self.threads[thread as usize];
        if state.too_deep > 0 && must_be_open {
            state.too_deep -= 1;
            return;
        }
        let is_meant = |open: &Open| open.stack == stack && name.is_none_or(|name| name == open.name);
        let Some(depth) = state.open.iter().rposition(is_meant) else {
            return if must_be_open {
                self.count_stray_end(name)
            };
        };
        let now_ns = self.advance(thread, now_ns, scene);
        let mut outliving = Vec::new();
        while let Some(inner) = self.pop(thread, now_ns, scene).filter(|_| self.depth(thread) > depth) {
            if inner.stack == stack {
                self.mistakes.counts.missing_ends += 1;
                self.mistakes.missing_end.get_or_insert(inner.name);
            } else {
                outliving.push(inner);
            }
        }
        // Regions of another API or domain may rightly overlap this one, so they go on outside it.
        for open in outliving.into_iter().rev() {
            self.push(thread, Open { since_ns: now_ns, ..open }, true, scene);
        }
    }

    fn count_stray_end(&mut self, name: Option<NameId>) {
        if !self.has_lost_beginnings {
            self.mistakes.counts.stray_ends += 1;
            self.mistakes.stray_end = self.mistakes.stray_end.or(name);
        }
    }

    pub fn begin_range(
        &mut self,
        thread: u32,
        handle: u64,
        name: NameId,
        is_hidden: bool,
        now_ns: u64,
        scene: &mut Scene<'_, '_, '_>,
    ) {
        if let Some(range) = self.ranges.remove(&handle) {
            self.mistakes.counts.missing_ends += 1;
            self.mistakes.missing_end.get_or_insert(name);
            self.close_range(&range, now_ns, scene);
        } else if self.ranges.len() >= MOST_OPEN_RANGES {
            (self.left_out, self.has_lost_beginnings) = (self.left_out + 1, true);
            return;
        }
        let node = (!is_hidden).then(|| self.child(RANGES, name)).flatten();
        let before = self.threads[thread as usize].spent;
        self.ranges.insert(handle, OpenRange { thread, node, since_ns: now_ns, before });
    }

    pub fn end_range(&mut self, handle: u64, now_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        match self.ranges.remove(&handle) {
            Some(range) => self.close_range(&range, now_ns, scene),
            None => self.count_stray_end(None),
        }
    }

    fn close_range(&mut self, range: &OpenRange, now_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        let &OpenRange { thread, node: Some(node), since_ns, before } = range else { return };
        let (node, after) = (&mut self.nodes[node as usize], self.threads[thread as usize].spent);
        let time_ns = now_ns.saturating_sub(since_ns);
        node.calls += 1;
        // Another thread may end it in the middle of a call.
        node.own.add(&Spent {
            time_ns,
            measured_ns: scene.measured_ns(since_ns..now_ns),
            mpi_calls: after.mpi_calls - before.mpi_calls,
            mpi_ns: (after.mpi_ns - before.mpi_ns).min(time_ns),
            wait_ns: 0,
            io_ns: (after.io_ns - before.io_ns).min(time_ns),
        });
        scene.draw(thread, Bar::new(Subject::Range(node.name), since_ns..now_ns, 0));
    }

    pub fn cut(&mut self, thread: u32, now_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        let now_ns = self.advance(thread, now_ns, scene);
        while self.pop(thread, now_ns, scene).is_some() {}
        (self.threads[thread as usize].too_deep, self.has_lost_beginnings) = (0, true);
        // Any range may have ended among the lost records.
        self.close_ranges(now_ns, scene);
    }

    fn close_ranges(&mut self, now_ns: u64, scene: &mut Scene<'_, '_, '_>) -> Vec<OpenRange> {
        let mut ranges: Vec<_> = self.ranges.drain().map(|(_, range)| range).collect();
        ranges.sort_by_key(|range| (range.since_ns, range.node));
        ranges.iter().for_each(|range| self.close_range(range, now_ns, scene));
        ranges
    }

    pub fn finish(&mut self, end_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        let mut names = Vec::new();
        for thread in 0..self.threads.len() as u32 {
            let now_ns = self.advance(thread, end_ns, scene);
            while let Some(open) = self.pop(thread, now_ns, scene) {
                names.extend((!open.is_hidden).then_some(open.name));
            }
        }
        let ranges = self.close_ranges(end_ns, scene);
        names.extend(ranges.iter().filter_map(|range| Some(self.nodes[range.node? as usize].name)));
        (self.mistakes.counts.open_at_end, self.mistakes.open_at_end) =
            (names.len() as u64, names.first().copied());
    }
}
