//! Each thread's time as a call tree: the program, a line of it, and the MPI function called there.

use std::collections::BTreeMap;
use std::ops::Range;

use rankfold_fold::Interner;
use rankfold_profile::Location;
use rustc_hash::FxHashMap;

use crate::event::{Act, Action, Event, Lane, Sink, Stage, What};
use crate::watch::{Job, watch};
use crate::{Selection, Task};

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Frame {
    /// The root. Its own time is all that is in no other frame.
    Program,
    /// Has no time of its own.
    Caller(Location),
    Mpi(&'static str),
    /// An MPI call that never returned.
    Open(&'static str),
}

impl Frame {
    pub fn label(&self, job: &Job) -> String {
        match self {
            Self::Program if job.profile.job.program.is_empty() => "program".to_owned(),
            Self::Program => job.profile.job.program.clone(),
            Self::Caller(location) if location.line.is_none() => location.caller.clone(),
            Self::Caller(location) => format!("{} ({})", location.caller, location.short()),
            Self::Mpi(function) => (*function).to_owned(),
            Self::Open(function) => format!("{function} (never returned)"),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub calls: u64,
    /// With the time of the frames within.
    pub total_ns: u64,
    pub self_ns: u64,
    /// Calls of the frames right within.
    pub inner_calls: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.total_ns += other.total_ns;
        self.self_ns += other.self_ns;
        self.inner_calls += other.inner_calls;
        self.bytes_sent = self.bytes_sent.saturating_add(other.bytes_sent);
        self.bytes_received = self.bytes_received.saturating_add(other.bytes_received);
    }
}

/// Tallies by node. The root is always there.
pub type Tallies = BTreeMap<u32, Tally>;

pub struct Tree {
    /// Each frame with its parent, which comes before it. The first is the root.
    nodes: Interner<(u32, Frame)>,
    /// The node of each of the summer's keys.
    places: FxHashMap<Key, u32>,
    ranks: Vec<RankSums>,
}

/// A frame, before call sites have names.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Key {
    Call { site: u32 },
    Open { site: u32 },
}

#[derive(Default)]
struct LaneSums {
    /// From its first event to its last, within the window.
    life: Option<Range<u64>>,
    tallies: FxHashMap<Key, Tally>,
}

#[derive(Default)]
struct RankSums {
    threads: Vec<LaneSums>,
    /// Where each active send or receive was started, since its bytes belong there.
    origins: FxHashMap<u32, (u32, Key)>,
}

/// Sums the selected events, and passes all on to `also`.
struct Summer<'a, F> {
    selection: &'a Selection,
    ranks: Vec<RankSums>,
    also: F,
}

impl<F: FnMut(Lane, &Event)> Sink for Summer<'_, F> {
    #[inline]
    fn take(&mut self, lane: Lane, event: &Event, acts: &[Act]) {
        (self.also)(lane, event);
        let (key, calls, inside_ns) = match event.what {
            What::Call { site } => (Key::Call { site }, 1, event.duration_ns),
            What::Polls { site, calls, inside_ns } => (Key::Call { site }, calls, inside_ns),
            What::Open { site } => (Key::Open { site }, 1, event.duration_ns),
            What::Message { .. } | What::Wait { .. } => return,
        };
        if !self.selection.has_rank(lane.rank) {
            return;
        }
        let rank = &mut self.ranks[lane.rank as usize];
        if rank.threads.len() <= lane.thread as usize {
            rank.threads.resize_with(lane.thread as usize + 1, LaneSums::default);
        }
        let window = &self.selection.window_ns;
        let [start_ns, end_ns] =
            [event.start_ns, event.end_ns()].map(|ns| ns.clamp(window.start, window.end));
        let sums = &mut rank.threads[lane.thread as usize];
        let life = sums.life.get_or_insert(start_ns..end_ns);
        life.end = life.end.max(end_ns);
        let tally = sums.tallies.entry(key).or_default();
        tally.calls += calls;
        tally.total_ns += match end_ns - start_ns {
            shown_ns if shown_ns == event.duration_ns => inside_ns,
            shown_ns => (u128::from(inside_ns) * u128::from(shown_ns) / u128::from(event.duration_ns)) as u64,
        };
        for act in acts {
            rank.count_bytes(act, (lane.thread, key));
        }
    }
}

impl RankSums {
    fn count_bytes(&mut self, act: &Act, here: (u32, Key)) {
        let (thread, key) = match (act.action, act.stage) {
            (Action::Send | Action::Receive, Stage::Started) => {
                self.origins.insert(act.request, here);
                here
            }
            (_, Stage::Whole | Stage::Started) => here,
            _ => self.origins.remove(&act.request).unwrap_or(here),
        };
        let tally = self.threads[thread as usize].tallies.entry(key).or_default();
        let (bytes_sent, bytes_received) = act.moved();
        tally.add(&Tally { bytes_sent, bytes_received, ..Tally::default() });
        if (act.action, act.stage) == (Action::Send, Stage::Aborted) {
            tally.bytes_sent = tally.bytes_sent.saturating_sub(act.sent);
        }
    }
}

impl Tree {
    pub const ROOT: u32 = 0;

    /// Reads the run. `also` sees every event.
    pub fn grow(task: &Task<'_>, also: impl FnMut(Lane, &Event)) -> anyhow::Result<(Self, Job)> {
        let ranks = (0..task.run.ranks).map(|_| RankSums::default()).collect();
        let mut summer = Summer { selection: &task.selection, ranks, also };
        let job = watch(task, 1.0, &mut summer)?;

        let mut tree = Self { nodes: Interner::default(), places: FxHashMap::default(), ranks: summer.ranks };
        tree.nodes.number((Self::ROOT, Frame::Program));
        let lanes = tree.ranks.iter().flat_map(|rank| &rank.threads);
        tree.places.extend(lanes.flat_map(|sums| sums.tallies.keys()).map(|&key| (key, Self::ROOT)));
        let mut keys: Vec<_> = tree.places.keys().copied().collect();
        keys.sort_unstable();
        for key in keys {
            let (Key::Call { site } | Key::Open { site }) = key;
            let (function, location) = &job.sites[site as usize];
            let frame = if key == (Key::Call { site }) { Frame::Mpi } else { Frame::Open };
            let caller = tree.nodes.number((Self::ROOT, Frame::Caller(location.clone())));
            tree.places.insert(key, tree.nodes.number((caller, frame(function.name()))));
        }
        Ok((tree, job))
    }

    pub fn nodes(&self) -> &[(u32, Frame)] {
        &self.nodes.values
    }

    pub fn frame(&self, node: u32) -> &Frame {
        &self.nodes()[node as usize].1
    }

    /// From the node's parent up to the root.
    pub fn ancestors(&self, node: u32) -> impl Iterator<Item = u32> {
        let parent = |&node: &u32| (node != Self::ROOT).then(|| self.nodes()[node as usize].0);
        std::iter::successors(parent(&node), parent)
    }

    /// For each node, the labels from the root down to it.
    pub fn paths(&self, separator: &str, label: impl Fn(&Frame) -> String) -> Vec<String> {
        let mut paths = vec![label(&Frame::Program)];
        for (parent, frame) in &self.nodes()[1..] {
            paths.push(format!("{}{separator}{}", paths[*parent as usize], label(frame)));
        }
        paths
    }

    /// Each thread that has events, in order.
    pub fn lanes(&self) -> impl Iterator<Item = (Lane, Tallies)> {
        (0..).zip(&self.ranks).flat_map(move |(rank, sums)| {
            let threads = (0..).zip(&sums.threads);
            threads.filter_map(move |(thread, sums)| Some((Lane { rank, thread }, self.tallies(sums)?)))
        })
    }

    fn tallies(&self, sums: &LaneSums) -> Option<Tallies> {
        let life = sums.life.as_ref()?;
        let root = Tally { calls: 1, total_ns: life.end - life.start, ..Tally::default() };
        let mut tallies = Tallies::from([(Self::ROOT, root)]);
        for (key, tally) in &sums.tallies {
            let node = self.places[key];
            tallies.entry(node).or_default().add(tally);
            let caller = Tally { calls: tally.calls, total_ns: tally.total_ns, ..Tally::default() };
            tallies.entry(self.nodes()[node as usize].0).or_default().add(&caller);
        }
        tallies.values_mut().for_each(|tally| tally.self_ns = tally.total_ns);
        for (node, tally) in tallies.clone().into_iter().skip(1) {
            let parent = tallies.entry(self.nodes()[node as usize].0).or_default();
            parent.self_ns = parent.self_ns.saturating_sub(tally.total_ns);
            parent.inner_calls += tally.calls;
        }
        Some(tallies)
    }
}
