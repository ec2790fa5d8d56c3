//! Each thread's time as a call tree: the program, its regions, a line of it, and the MPI function called there.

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
    Region(String),
    /// Has no time of its own.
    Caller(String),
    Mpi(&'static str),
    /// An MPI call that never returned.
    Open(&'static str),
    /// An operation on a file.
    Io(String),
}

impl Frame {
    /// Always more than the function's name, which a region may have too.
    fn at(location: &Location) -> Self {
        let line = location.line.map_or_else(|| "no line".to_owned(), |_| location.short());
        Self::Caller(format!("{} ({line})", location.caller))
    }

    pub fn label(&self, job: &Job) -> String {
        match self {
            Self::Program if job.profile.job.program.is_empty() => "program".to_owned(),
            Self::Program => job.profile.job.program.clone(),
            Self::Mpi(function) => (*function).to_owned(),
            Self::Open(function) => format!("{function} (never returned)"),
            Self::Region(name) | Self::Caller(name) => name.clone(),
            Self::Io(operation) => format!("file {operation}"),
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

/// A frame before it has a name: a path of regions, and what lies right within it.
type Key = (u32, Leaf);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Leaf {
    /// The innermost region itself.
    Region,
    Call {
        site: u32,
    },
    Open {
        site: u32,
    },
    Io {
        subject: u32,
    },
}

/// Paths of regions, each as the path around it and its innermost region. The first has no region.
#[derive(Default)]
struct Paths(Interner<Option<(u32, u32)>>);

impl Paths {
    /// The path of a region that begins within `outer`, and whether it is new there. One that begins within
    /// itself is only another call of the outer one, so that recursion does not grow the tree.
    fn enter(&mut self, outer: u32, subject: u32) -> (u32, bool) {
        let step = |path: u32| self.0.values[path as usize];
        let mut around = std::iter::successors(Some(outer), |&path| Some(step(path)?.0));
        match around.find(|&path| step(path).is_some_and(|(_, region)| region == subject)) {
            Some(path) => (path, false),
            None => (self.0.number(Some((outer, subject))), true),
        }
    }
}

#[derive(Default)]
struct LaneSums {
    /// From its first event to its last, within the window.
    life: Option<Range<u64>>,
    tallies: FxHashMap<Key, Tally>,
    path: u32,
    /// For each open region, the path around it.
    outer_paths: Vec<u32>,
}

struct RankSums {
    threads: Vec<LaneSums>,
    /// Where each active send or receive was started, since its bytes belong there.
    origins: FxHashMap<u32, (u32, Key)>,
}

/// Sums the selected events, and passes all on to `also`.
struct Summer<'a, F> {
    selection: &'a Selection,
    ranks: Vec<RankSums>,
    paths: Paths,
    also: F,
}

impl<F: FnMut(Lane, &Event)> Sink for Summer<'_, F> {
    #[inline]
    fn take(&mut self, lane: Lane, event: &Event, acts: &[Act]) {
        (self.also)(lane, event);
        let is_apart = matches!(
            event.what,
            What::Message { .. } | What::Wait { .. } | What::Aside { .. } | What::Sample { .. }
        );
        if is_apart || !self.selection.has_rank(lane.rank) {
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
        let (path, whole_ns) = (sums.path, event.duration_ns);
        let (key, calls, inside_ns) = match event.what {
            What::Call { site } => ((path, Leaf::Call { site }), 1, whole_ns),
            What::Polls { site, calls, inside_ns } => ((path, Leaf::Call { site }), calls, inside_ns),
            What::Open { site } => ((path, Leaf::Open { site }), 1, whole_ns),
            What::Io { subject, .. } => ((path, Leaf::Io { subject }), 1, whole_ns),
            What::Begin { subject, is_resumed } => {
                let (inner, is_new) = self.paths.enter(path, subject);
                sums.outer_paths.push(path);
                sums.path = if is_new { inner } else { path };
                ((inner, Leaf::Region), (!is_resumed).into(), 0)
            }
            // An end.
            _ => {
                sums.path = sums.outer_paths.pop().unwrap_or(0);
                ((path, Leaf::Region), 0, if sums.path == path { 0 } else { whole_ns })
            }
        };
        let tally = sums.tallies.entry(key).or_default();
        if let What::Io { bytes_read, bytes_written, .. } = event.what {
            tally.add(&Tally { bytes_sent: bytes_written, bytes_received: bytes_read, ..Tally::default() });
        }
        tally.calls += calls;
        tally.total_ns += match end_ns - start_ns {
            shown_ns if shown_ns == event.duration_ns => inside_ns,
            shown_ns => (u128::from(inside_ns) * u128::from(shown_ns) / u128::from(event.duration_ns)) as u64,
        };
        for act in acts {
            rank.count_bytes(act, (lane.thread, key));
        }
    }

    fn size(&mut self, rank: u32, request: u32, capacity: u64, bytes: u64) {
        let rank = &mut self.ranks[rank as usize];
        if let Some((thread, key)) = rank.origins.remove(&request) {
            let tally = rank.threads[thread as usize].tallies.entry(key).or_default();
            tally.bytes_received = tally.bytes_received.saturating_sub(capacity).saturating_add(bytes);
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
            _ if act.is_unsized => *self.origins.get(&act.request).unwrap_or(&here),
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
        let ranks = (0..task.run.ranks)
            .map(|_| RankSums { threads: vec![LaneSums::default()], origins: FxHashMap::default() })
            .collect();
        let mut summer = Summer { selection: &task.selection, ranks, paths: Paths::default(), also };
        summer.paths.0.number(None);
        let job = watch(task, 1.0, &mut summer)?;

        let mut tree = Self { nodes: Interner::default(), places: FxHashMap::default(), ranks: summer.ranks };
        tree.nodes.number((Self::ROOT, Frame::Program));
        let lanes = tree.ranks.iter().flat_map(|rank| &rank.threads);
        tree.places.extend(lanes.flat_map(|sums| sums.tallies.keys()).map(|&key| (key, Self::ROOT)));
        let mut keys: Vec<_> = tree.places.keys().copied().collect();
        keys.sort_unstable();
        let name = |subject: u32| job.subjects[subject as usize].name.clone();
        let mut regions = vec![Self::ROOT];
        for &(outer, subject) in summer.paths.0.values.iter().flatten() {
            regions.push(tree.nodes.number((regions[outer as usize], Frame::Region(name(subject)))));
        }
        for key @ (path, leaf) in keys {
            let region = regions[path as usize];
            let node = match leaf {
                Leaf::Region => region,
                Leaf::Io { subject } => tree.nodes.number((region, Frame::Io(name(subject)))),
                Leaf::Call { site } | Leaf::Open { site } => {
                    let (function, location) = &job.sites[site as usize];
                    let frame = if matches!(leaf, Leaf::Call { .. }) { Frame::Mpi } else { Frame::Open };
                    let caller = tree.nodes.number((region, Frame::at(location)));
                    tree.nodes.number((caller, frame(function.name())))
                }
            };
            tree.places.insert(key, node);
        }
        Ok((tree, job))
    }

    pub fn nodes(&self) -> &[(u32, Frame)] {
        &self.nodes.values
    }

    pub fn frame(&self, node: u32) -> &Frame {
        &self.nodes()[node as usize].1
    }

    /// For each node, the labels from the root down to it.
    pub fn paths(&self, separator: &str, label: impl Fn(&Frame) -> String) -> Vec<String> {
        let mut paths = vec![label(&Frame::Program)];
        for (parent, frame) in &self.nodes()[1..] {
            paths.push(format!("{}{separator}{}", paths[*parent as usize], label(frame)));
        }
        paths
    }

    /// Every rank's threads up to its last with events, without gaps: pprof stops reading at the first.
    pub fn lanes(&self) -> impl Iterator<Item = (Lane, Tallies)> {
        (0..).zip(&self.ranks).flat_map(move |(rank, sums)| {
            (0..).zip(&sums.threads).map(move |(thread, sums)| (Lane { rank, thread }, self.tallies(sums)))
        })
    }

    fn tallies(&self, sums: &LaneSums) -> Tallies {
        let whole =
            |life: &Range<u64>| Tally { calls: 1, total_ns: life.end - life.start, ..Tally::default() };
        let mut tallies = Tallies::from([(Self::ROOT, sums.life.as_ref().map(whole).unwrap_or_default())]);
        for (key, tally) in &sums.tallies {
            let node = self.places[key];
            tallies.entry(node).or_default().add(tally);
            if let (_, Leaf::Call { .. } | Leaf::Open { .. }) = key {
                let caller = Tally { calls: tally.calls, total_ns: tally.total_ns, ..Tally::default() };
                tallies.entry(self.nodes()[node as usize].0).or_default().add(&caller);
            }
        }
        tallies.values_mut().for_each(|tally| tally.self_ns = tally.total_ns);
        for (node, tally) in tallies.clone().into_iter().skip(1) {
            let parent = tallies.entry(self.nodes()[node as usize].0).or_default();
            parent.self_ns = parent.self_ns.saturating_sub(tally.total_ns);
            parent.inner_calls += tally.calls;
        }
        tallies
    }
}
