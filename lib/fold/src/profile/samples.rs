//! Sampled time by path of calls, by function and by line, over ranks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rankfold_profile::{
    CallingContext, HotLine, Note, NoteKind, Profile, RankSet, SampledFunction, Sampling,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::spread::{Gauge, Standouts, note_cut, top};
use crate::error::Error;
use crate::model::{NodeId, Sample, Stacks, Tree};
use crate::names::{Names, Samples};
use crate::workers::{Team, merge_maps};

const MOST_CONTEXTS: usize = 10_000;
/// For their own time. Those of the contexts that are kept come on top.
const MOST_FUNCTIONS: usize = 2000;
const MOST_LINES: usize = 500;
const MOST_UNEVEN_FUNCTIONS: usize = 50;

/// Time in something itself, and together with what it calls.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct PathSum {
    self_ns: u64,
    time: Gauge,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct FunctionSum {
    own: Gauge,
    total_ns: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct SampleSums {
    tree: Tree<u32>,
    /// By node.
    paths: Vec<PathSum>,
    functions: BTreeMap<u32, FunctionSum>,
    lines: BTreeMap<u32, Gauge>,
}

/// The samples of a worker's ranks, which come rank by rank.
#[derive(Default)]
pub struct SampledTimes {
    /// The current rank's time in the innermost function of each stack, and on each line.
    stacks: FxHashMap<NodeId, u64>,
    lines: FxHashMap<u32, u64>,
    /// Of the ranks before it. They get their tree at the end.
    sums: SampleSums,
    /// Each of those ranks with its own time in each function.
    own_times: Vec<(u32, u32, u64)>,
}

impl SampledTimes {
    pub fn add(&mut self, sample: &Sample) {
        *self.stacks.entry(sample.stack).or_default() += sample.weight_ns;
        sample.line.inspect(|&line| *self.lines.entry(line).or_default() += sample.weight_ns);
    }

    pub fn end_rank(&mut self, rank: u32, stacks: &Stacks) {
        let SampleSums { paths, functions, lines, .. } = &mut self.sums;
        paths.resize(stacks.tree.size(), PathSum::default());
        let (mut within, mut own) = (FxHashMap::<NodeId, u64>::default(), FxHashMap::<u32, u64>::default());
        for (stack, ns) in self.stacks.drain() {
            paths[stack.index()].self_ns += ns;
            stacks.functions_of(stack).next().inspect(|&innermost| *own.entry(innermost).or_default() += ns);
            stacks.tree.path(stack).for_each(|(node, _)| *within.entry(node).or_default() += ns);
            for function in stacks.functions_of(stack).collect::<BTreeSet<_>>() {
                functions.entry(function).or_default().total_ns += ns;
            }
        }
        within.into_iter().for_each(|(node, ns)| paths[node.index()].time.merge(Gauge::of(rank, ns)));
        for (function, ns) in own {
            functions.entry(function).or_default().own.merge(Gauge::of(rank, ns));
            self.own_times.push((rank, function, ns));
        }
        self.lines.drain().for_each(|(line, ns)| lines.entry(line).or_default().merge(Gauge::of(rank, ns)));
    }

    pub fn fill(
        self,
        team: &mut Team<'_>,
        samples: &Samples,
        stacks: &Stacks,
        profile: &mut Profile,
    ) -> Result<(), Error> {
        let Samples { totals, names } = samples;
        let sums = team.reduce(SampleSums { tree: stacks.tree.clone(), ..self.sums }, SampleSums::merge)?;
        let thresholds = sums.as_ref().map(|sums| sums.slow_thresholds(totals.ranks));
        let slow = Standouts::find(team, thresholds, self.own_times.into_iter())?;
        if let Some(sums) = sums {
            let sampling = Sampling {
                period_ns: totals.period_ns,
                ranks: totals.ranks,
                samples: totals.samples,
                total_ns: totals.total_ns,
                incomplete_ns: totals.incomplete_ns,
                ..Sampling::default()
            };
            sums.fill(sampling, slow, names, profile);
            profile.notes.extend(
                names.problems.iter().map(|text| Note { kind: NoteKind::Symbols, text: text.clone() }),
            );
        }
        Ok(())
    }
}

/// As [`top`], but without what took no time.
fn top_timed<K: Ord>(times: impl Iterator<Item = (K, u64)>, most: usize) -> Vec<K> {
    top(times.filter(|(_, ns)| *ns > 0), most)
}

impl SampleSums {
    fn merge(&mut self, other: Self) {
        let nodes = self.tree.graft(&other.tree, |&function| function);
        self.paths.resize(self.tree.size(), PathSum::default());
        for (node, PathSum { self_ns, time }) in nodes.into_iter().zip(other.paths) {
            self.paths[node.index()].self_ns += self_ns;
            self.paths[node.index()].time.merge(time);
        }
        merge_maps(&mut self.functions, other.functions, |all, other| {
            all.own.merge(other.own);
            all.total_ns += other.total_ns;
        });
        merge_maps(&mut self.lines, other.lines, Gauge::merge);
    }

    /// For the functions in which ranks differ most, the time from which a rank counts as slow.
    fn slow_thresholds(&self, ranks: u32) -> BTreeMap<u32, u64> {
        let gaps =
            self.functions.iter().map(|(&function, sum)| (function, sum.own.max - sum.own.spread(ranks).min));
        let threshold = |function| Some((function, self.functions[&function].own.slow_from(ranks)?));
        top_timed(gaps, MOST_UNEVEN_FUNCTIONS).into_iter().filter_map(threshold).collect()
    }

    /// The paths with the most time, depth first, each with its parent and its function.
    fn kept_paths(&self) -> Vec<(NodeId, NodeId, u32)> {
        let mut callees = vec![Vec::new(); self.tree.size()];
        self.tree
            .iter()
            .for_each(|(node, parent, &function)| callees[parent.index()].push((node, parent, function)));
        let total_ns = |node: NodeId| self.paths[node.index()].time.total;
        callees
            .iter_mut()
            .for_each(|all| all.sort_unstable_by_key(|&(node, _, own)| (total_ns(node), Reverse(own))));
        let (mut order, mut pending) = (Vec::new(), std::mem::take(&mut callees[NodeId::ROOT.index()]));
        while let Some(next @ (node, ..)) = pending.pop() {
            order.push(next);
            pending.append(&mut callees[node.index()]);
        }
        // A caller has no less time than its callees and comes first, so it is kept if they are.
        let mut kept = top_timed(order.iter().map(|&(node, ..)| total_ns(node)).enumerate(), MOST_CONTEXTS);
        kept.sort_unstable();
        kept.into_iter().map(|place| order[place]).collect()
    }

    /// `sampling` has its totals already.
    fn fill(
        &self,
        mut sampling: Sampling,
        mut slow: BTreeMap<u32, Standouts>,
        names: &Names,
        profile: &mut Profile,
    ) {
        let (ranks, paths) = (sampling.ranks, self.kept_paths());
        let by_own = top_timed(self.functions.iter().map(|(&at, sum)| (at, sum.own.total)), MOST_FUNCTIONS);
        let in_tree = paths.iter().map(|&(_, _, function)| function);
        let mut functions = Vec::from_iter(in_tree.chain(by_own).collect::<BTreeSet<_>>());
        functions.sort_by_key(|at| Reverse((self.functions[at].own.total, self.functions[at].total_ns)));
        for at in &functions {
            let (FunctionSum { own, total_ns }, name) = (self.functions[at], &names.functions[*at as usize]);
            let slow = slow.remove(at).unwrap_or_default();
            let (slow_mean_ns, others_mean_ns) = slow.means(own.total, ranks);
            profile.samples.push(SampledFunction {
                function: name.name.clone(),
                module: name.module.clone(),
                self_ns: own.total,
                total_ns,
                self_by_rank: own.spread(ranks),
                slow_mean_ns,
                others_mean_ns,
                slow_ranks: RankSet::from_iter(slow.ranks),
            });
        }
        let function_places: FxHashMap<u32, u32> = functions.iter().copied().zip(0..).collect();
        let path_places: FxHashMap<NodeId, u32> = paths.iter().map(|&(node, ..)| node).zip(0..).collect();
        let context = |&(node, parent, function): &(NodeId, NodeId, u32)| CallingContext {
            parent: path_places.get(&parent).copied(),
            function: function_places[&function],
            self_ns: self.paths[node.index()].self_ns,
            time_ns: self.paths[node.index()].time.spread(ranks),
        };
        sampling.tree = paths.iter().map(context).collect();
        let line = |at: u32| HotLine {
            location: names.lines[at as usize].clone(),
            time_ns: self.lines[&at].spread(ranks),
        };
        let lines = top_timed(self.lines.iter().map(|(&at, time)| (at, time.total)), MOST_LINES);
        sampling.lines = lines.into_iter().map(line).collect();
        profile.sampling = Some(sampling);
        note_cut(profile, "samples", functions.len(), self.functions.len() as u64, "time");
        note_cut(profile, "sampling.tree", paths.len(), self.tree.size() as u64 - 1, "time");
    }
}
