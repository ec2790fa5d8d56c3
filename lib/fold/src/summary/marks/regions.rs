//! Regions by name and by path, and the mistakes in their use.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rankfold_profile::text::{count, counted};
use rankfold_profile::{Note, NoteKind, Profile, RankSet, Region, RegionMistakes, RegionNode};
use serde::{Deserialize, Serialize};

use crate::NameId;
use crate::marks::regions::{MOST_DEPTH, MOST_OPEN_RANGES, MOST_PATHS, OUTSIDE, RANGES, Regions, Spent};
use crate::summary::gauge::{Gauge, merge_maps, note_cut};

const MOST_REGIONS: usize = 5000;

/// A region on one rank.
#[derive(Clone, Copy, Default)]
struct Tally {
    calls: u64,
    /// With its inner regions.
    whole: Spent,
    own_work_ns: u64,
    is_range: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sum {
    calls: u64,
    whole: Spent,
    time: Gauge,
    own_work: Gauge,
    is_range: bool,
}

impl Sum {
    fn of(rank: u32, Tally { calls, mut whole, own_work_ns, is_range }: Tally) -> Self {
        // A loop of polls may begin outside the region that it ends in.
        whole.mpi_ns = whole.mpi_ns.min(whole.time_ns);
        whole.wait_ns = whole.wait_ns.min(whole.mpi_ns);
        Self {
            calls,
            whole,
            time: Gauge::of(rank, whole.time_ns),
            own_work: Gauge::of(rank, own_work_ns),
            is_range,
        }
    }

    fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.whole.add(&other.whole);
        self.time.merge(other.time);
        self.own_work.merge(other.own_work);
        self.is_range |= other.is_range;
    }

    fn describe(&self, name: &str, recorded: u32) -> Region {
        let Spent { measured_ns, mpi_calls, mpi_ns, wait_ns, io_ns, .. } = self.whole;
        Region {
            name: name.to_owned(),
            calls: self.calls,
            time_ns: self.time.spread(recorded),
            measured_ns,
            own_work_ns: self.own_work.spread(recorded),
            mpi_calls,
            mpi_ns,
            wait_ns: (!self.is_range).then_some(wait_ns),
            io_ns,
        }
    }
}

/// Nodes by their parent's number and their name, each with its own number. Parents have lower numbers.
#[derive(Default, Serialize, Deserialize)]
struct Tree(BTreeMap<(u32, String), (u32, Sum)>);

impl Tree {
    fn add(&mut self, parent: u32, name: String, sum: Sum) -> u32 {
        let next = self.0.len() as u32 + RANGES + 1;
        let (number, known) = self.0.entry((parent, name)).or_insert((next, Sum::default()));
        known.merge(sum);
        *number
    }

    /// Adds another tree's nodes, which come in order of their numbers.
    fn graft(&mut self, nodes: impl Iterator<Item = (u32, String, Sum)>) {
        let mut numbers = vec![OUTSIDE, RANGES];
        for (parent, name, sum) in nodes {
            numbers.push(self.add(numbers[parent as usize], name, sum));
        }
    }

    fn children(&self, parent: u32) -> impl Iterator<Item = (&str, u32, &Sum)> {
        let nodes = self.0.range((parent, String::new())..(parent + 1, String::new()));
        nodes.map(|((_, name), (number, sum))| (name.as_str(), *number, sum))
    }

    /// The longest nodes, each after its parent. No choice depends on numbers, which vary with the workers.
    fn list(&self, recorded: u32) -> Vec<RegionNode> {
        let (mut taken, mut queue) = (Vec::new(), BinaryHeap::new());
        let mut found = Vec::new();
        let mut parents = vec![OUTSIDE, RANGES];
        while taken.len() < MOST_REGIONS {
            for parent in parents.drain(..) {
                for (name, number, sum) in self.children(parent) {
                    queue.push((sum.time.total, Reverse(found.len())));
                    found.push((taken.len().checked_sub(1).filter(|_| parent > RANGES), name, number, sum));
                }
            }
            let Some((_, Reverse(next))) = queue.pop() else { break };
            taken.push(found[next]);
            parents.push(found[next].2);
        }
        let mut children = vec![Vec::new(); taken.len()];
        let mut pending = Vec::new();
        for (at, (parent, ..)) in taken.iter().enumerate().rev() {
            match parent {
                Some(parent) => children[*parent].push(at),
                None => pending.push((at, 0)),
            }
        }
        let mut nodes = Vec::new();
        while let Some((at, depth)) = pending.pop() {
            let (_, name, _, sum) = taken[at];
            nodes.push(RegionNode { depth, region: sum.describe(name, recorded) });
            pending.extend(children[at].iter().map(|&child| (child, depth + 1)));
        }
        nodes
    }
}

/// The ranks that made one kind of mistake, and a region that shows it.
#[derive(Default, Serialize, Deserialize)]
struct Culprits {
    ranks: Vec<u32>,
    example: Option<String>,
}

impl Culprits {
    fn merge(&mut self, other: Self) {
        self.ranks.extend(other.ranks);
        self.example = self.example.take().into_iter().chain(other.example).min();
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sums {
    by_name: BTreeMap<String, Sum>,
    tree: Tree,
    mistakes: RegionMistakes,
    /// In the order of the mistakes' fields.
    culprits: [Culprits; 3],
    left_out: u64,
}

impl Sums {
    pub fn add(&mut self, rank: u32, regions: &Regions, names: &[String]) {
        let (nodes, first) = (&regions.nodes, RANGES as usize + 1);
        let text = |name: NameId| names[name.0 as usize].clone();
        let mut tallies: Vec<_> = (nodes.iter())
            .map(|node| Tally {
                calls: node.calls,
                whole: node.own,
                own_work_ns: node.own.time_ns.saturating_sub(node.own.mpi_ns),
                is_range: node.parent == RANGES,
            })
            .collect();
        let mut by_name: BTreeMap<NameId, Tally> = BTreeMap::new();
        for (at, node) in nodes.iter().enumerate().skip(first).rev() {
            let (tally, named) = (tallies[at], by_name.entry(node.name).or_default());
            tallies[node.parent as usize].whole.add(&tally.whole);
            named.calls += tally.calls;
            named.own_work_ns = named.own_work_ns.saturating_add(tally.own_work_ns);
            named.is_range |= tally.is_range;
            if !node.is_repeat {
                named.whole.add(&tally.whole);
            }
        }
        for (name, tally) in by_name {
            self.by_name.entry(text(name)).or_default().merge(Sum::of(rank, tally));
        }
        let nodes = nodes.iter().zip(tallies).skip(first);
        self.tree.graft(nodes.map(|(node, tally)| (node.parent, text(node.name), Sum::of(rank, tally))));

        let mistakes = &regions.mistakes;
        let kinds = [
            (mistakes.counts.stray_ends, mistakes.stray_end),
            (mistakes.counts.missing_ends, mistakes.missing_end),
            (mistakes.counts.open_at_end, mistakes.open_at_end),
        ];
        for (culprits, (_, example)) in
            self.culprits.iter_mut().zip(kinds).filter(|(_, (count, _))| *count > 0)
        {
            culprits.merge(Culprits { ranks: vec![rank], example: example.map(text) });
        }
        self.mistakes.add(&mistakes.counts);
        self.left_out += regions.left_out;
    }

    pub fn merge(&mut self, other: Self) {
        merge_maps(&mut self.by_name, other.by_name, Sum::merge);
        let mut nodes: Vec<_> = other.tree.0.into_iter().collect();
        nodes.sort_unstable_by_key(|(_, (number, _))| *number);
        self.tree.graft(nodes.into_iter().map(|((parent, name), (_, sum))| (parent, name, sum)));
        self.mistakes.add(&other.mistakes);
        self.culprits.iter_mut().zip(other.culprits).for_each(|(own, other)| own.merge(other));
        self.left_out += other.left_out;
    }

    pub fn fill(self, recorded: u32, profile: &mut Profile) {
        profile.regions = self.by_name.iter().map(|(name, sum)| sum.describe(name, recorded)).collect();
        profile.regions.sort_by_key(|region| Reverse(region.time_ns.total));
        profile.regions.truncate(MOST_REGIONS);
        profile.region_tree = self.tree.list(recorded);
        profile.region_mistakes = self.mistakes;
        note_cut(profile, "regions", MOST_REGIONS, self.by_name.len() as u64, "time");
        note_cut(profile, "region_tree", MOST_REGIONS, self.tree.0.len() as u64, "time");

        let mut note = |text| profile.notes.push(Note { kind: NoteKind::Regions, text });
        let kinds = [
            (self.mistakes.stray_ends, "stray end", "of no open region", "Each is ignored"),
            (
                self.mistakes.missing_ends,
                "region",
                "with a missing end",
                "Each counts up to the end of the one around it",
            ),
            (
                self.mistakes.open_at_end,
                "region",
                "still open when the recording ended",
                "Each counts up to there",
            ),
        ];
        for ((number, noun, what, outcome), Culprits { ranks, example }) in
            kinds.into_iter().zip(self.culprits)
        {
            if number > 0 {
                let (ranks, number) = (RankSet::from_iter(ranks).phrase(), counted(number, noun));
                let example = example.map(|name| format!(", such as \"{name}\"")).unwrap_or_default();
                note(format!("On {ranks}: {number} {what}{example}. {outcome}."));
            }
        }
        if self.left_out > 0 {
            let [depth, paths, ranges] =
                [MOST_DEPTH, MOST_PATHS, MOST_OPEN_RANGES].map(|most| count(most as u64));
            note(format!(
                "Left out: {} past a rank's limits of {depth} levels, {paths} paths and {ranges} open ranges. \
                 Look for a region that is never ended.",
                counted(self.left_out, "region")
            ));
        }
    }
}
