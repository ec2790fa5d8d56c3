//! Sampled time by path of calls, by function and by line, over ranks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rankfold_profile::{CallingContext, HotLine, Profile, RankSet, SampledFunction, Sampling};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::names::Names;
use crate::summary::gauge::{Gauge, merge_maps, note_cut};
use crate::timeline::{StackId, Stacks};

const MOST_CONTEXTS: usize = 10_000;
/// For their own time. Those of the contexts that are kept come on top.
const MOST_FUNCTIONS: usize = 2000;
const MOST_LINES: usize = 500;
const MOST_UNEVEN_FUNCTIONS: usize = 50;

/// One rank's time in the innermost function of each stack, and on each line.
#[derive(Default)]
pub struct RankTimes {
    pub stacks: FxHashMap<StackId, u64>,
    pub lines: FxHashMap<u32, u64>,
}

#[derive(Default, Serialize, Deserialize)]
struct Context {
    parent: Option<u32>,
    function: u32,
    self_ns: u64,
    time: Gauge,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sums {
    /// Callers come before their callees.
    tree: Vec<Context>,
    /// Each one's own time, and its total.
    functions: BTreeMap<u32, (Gauge, u64)>,
    lines: BTreeMap<u32, Gauge>,
}

/// For each function in which ranks differ, the slow ones and their summed time.
pub type Slow = BTreeMap<u32, (Vec<u32>, u64)>;

/// The `most` with the largest sizes, largest first.
fn top(sizes: impl Iterator<Item = (u32, u64)>, most: usize) -> Vec<u32> {
    let mut sizes: Vec<_> =
        sizes.filter(|(_, size)| *size > 0).map(|(key, size)| (Reverse(size), key)).collect();
    sizes.sort_unstable();
    sizes.into_iter().take(most).map(|(_, key)| key).collect()
}

impl Sums {
    /// Returns the rank's own time in each function.
    pub fn add_rank(&mut self, rank: u32, times: RankTimes, stacks: &Stacks) -> FxHashMap<u32, u64> {
        let context = |&(callers, function): &(Option<StackId>, u32)| Context {
            parent: callers.map(|callers| callers.0),
            function,
            ..Context::default()
        };
        self.tree.extend(stacks.nodes.values[self.tree.len()..].iter().map(context));
        let (mut within, mut own) = (FxHashMap::<u32, u64>::default(), FxHashMap::<u32, u64>::default());
        for (stack, ns) in times.stacks {
            self.tree[stack.0 as usize].self_ns += ns;
            *own.entry(self.tree[stack.0 as usize].function).or_default() += ns;
            for at in std::iter::successors(Some(stack.0), |&at| self.tree[at as usize].parent) {
                *within.entry(at).or_default() += ns;
            }
            for function in stacks.functions_of(stack).collect::<BTreeSet<_>>() {
                self.functions.entry(function).or_default().1 += ns;
            }
        }
        within.into_iter().for_each(|(at, ns)| self.tree[at as usize].time.merge(Gauge::of(rank, ns)));
        own.iter().for_each(|(&at, &ns)| self.functions.entry(at).or_default().0.merge(Gauge::of(rank, ns)));
        times
            .lines
            .into_iter()
            .for_each(|(at, ns)| self.lines.entry(at).or_default().merge(Gauge::of(rank, ns)));
        own
    }

    pub fn merge(&mut self, other: Self) {
        let known: FxHashMap<_, u32> =
            self.tree.iter().map(|node| (node.parent, node.function)).zip(0..).collect();
        let mut places: Vec<u32> = Vec::with_capacity(other.tree.len());
        for node in other.tree {
            let parent = node.parent.map(|parent| places[parent as usize]);
            let place = known.get(&(parent, node.function)).copied().unwrap_or_else(|| {
                self.tree.push(Context { parent, function: node.function, ..Context::default() });
                self.tree.len() as u32 - 1
            });
            self.tree[place as usize].self_ns += node.self_ns;
            self.tree[place as usize].time.merge(node.time);
            places.push(place);
        }
        merge_maps(&mut self.functions, other.functions, |all, (own, total_ns)| {
            all.0.merge(own);
            all.1 += total_ns;
        });
        merge_maps(&mut self.lines, other.lines, Gauge::merge);
    }

    /// For the functions in which ranks differ most, the time from which a rank counts as slow.
    pub fn bars(&self, ranks: u32) -> BTreeMap<u32, u64> {
        let spread = |function: &u32| self.functions[function].0.spread(ranks);
        let gaps =
            self.functions.keys().map(|function| (*function, spread(function).max - spread(function).min));
        let bar = |function| (function, spread(&function).min.midpoint(spread(&function).max) + 1);
        top(gaps, MOST_UNEVEN_FUNCTIONS).into_iter().map(bar).collect()
    }

    /// The contexts with the most time, depth first.
    fn kept_contexts(&self) -> Vec<u32> {
        let mut callees: FxHashMap<Option<u32>, Vec<u32>> = FxHashMap::default();
        (0..).zip(&self.tree).for_each(|(at, node)| callees.entry(node.parent).or_default().push(at));
        let node = |at: &u32| &self.tree[*at as usize];
        let (mut order, mut pending) = (Vec::new(), vec![None]);
        while let Some(next) = pending.pop() {
            order.extend(next);
            let mut callees = callees.remove(&next).unwrap_or_default();
            callees.sort_unstable_by_key(|at| (node(at).time.total, Reverse(node(at).function)));
            pending.extend(callees.into_iter().map(Some));
        }
        // A caller has no less time than its callees and comes first, so it is kept if they are.
        let mut kept = top((0..).zip(order.iter().map(|at| node(at).time.total)), MOST_CONTEXTS);
        kept.sort_unstable();
        kept.into_iter().map(|place| order[place as usize]).collect()
    }

    /// `sampling` has its totals already.
    pub fn fill(&self, mut sampling: Sampling, mut slow: Slow, names: &Names, profile: &mut Profile) {
        let (ranks, contexts) = (sampling.ranks, self.kept_contexts());
        let by_own = top(self.functions.iter().map(|(&at, (own, _))| (at, own.total)), MOST_FUNCTIONS);
        let in_tree = contexts.iter().map(|&at| self.tree[at as usize].function);
        let mut functions = Vec::from_iter(in_tree.chain(by_own).collect::<BTreeSet<_>>());
        functions.sort_by_key(|at| Reverse((self.functions[at].0.total, self.functions[at].1)));
        for at in &functions {
            let ((own, total_ns), name) = (self.functions[at], &names.functions[*at as usize]);
            let (slow, slow_ns) = slow.remove(at).unwrap_or_default();
            profile.samples.push(SampledFunction {
                function: name.name.clone(),
                module: name.module.clone(),
                self_ns: own.total,
                total_ns,
                self_by_rank: own.spread(ranks),
                slow_mean_ns: slow_ns / slow.len().max(1) as u64,
                others_mean_ns: (own.total - slow_ns) / (u64::from(ranks) - slow.len() as u64).max(1),
                slow_ranks: RankSet::from_iter(slow),
            });
        }
        let [function_places, context_places]: [FxHashMap<u32, u32>; 2] =
            [&functions, &contexts].map(|list| list.iter().copied().zip(0..).collect());
        let context = |&at: &u32| {
            let Context { parent, function, self_ns, time } = self.tree[at as usize];
            let (parent, function) =
                (parent.map(|parent| context_places[&parent]), function_places[&function]);
            CallingContext { parent, function, self_ns, time_ns: time.spread(ranks) }
        };
        sampling.tree = contexts.iter().map(context).collect();
        let line = |at: u32| HotLine {
            location: names.lines[at as usize].clone(),
            time_ns: self.lines[&at].spread(ranks),
        };
        sampling.lines = top(self.lines.iter().map(|(&at, time)| (at, time.total)), MOST_LINES)
            .into_iter()
            .map(line)
            .collect();
        profile.sampling = Some(sampling);
        note_cut(profile, "samples", functions.len(), self.functions.len() as u64, "time");
        note_cut(profile, "sampling.tree", contexts.len(), self.tree.len() as u64, "time");
    }
}
