//! Regions by name and by path, and the mistakes in their use.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rankfold_profile::text::{count, counted};
use rankfold_profile::{Note, NoteKind, Profile, RankSet, Region, RegionMistakes, RegionNode};
use serde::{Deserialize, Serialize};

use super::spread::{Gauge, note_cut};
use super::tallies::{PathTally, RankTallies, Spent, Tallies};
use crate::error::Error;
use crate::model::{Definitions, Mistakes, NodeId, RankDefinitions, SpanKind, SubjectId, Tree};
use crate::workers::{Team, merge_maps};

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

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
struct Frame {
    is_range: bool,
    name: String,
}

/// The paths of regions of some ranks.
#[derive(Default, Serialize, Deserialize)]
struct Paths {
    tree: Tree<Frame>,
    /// By node.
    sums: Vec<Sum>,
}

impl Paths {
    /// Adds `sums` to the `nodes` that a graft returned.
    fn add(&mut self, nodes: Vec<NodeId>, sums: impl IntoIterator<Item = Sum>) {
        self.sums.resize(self.tree.size(), Sum::default());
        nodes.into_iter().zip(sums).for_each(|(node, sum)| self.sums[node.index()].merge(sum));
    }

    /// The longest nodes, each after its parent. No choice depends on nodes' numbers, which vary with the workers.
    fn list(&self, recorded: u32) -> Vec<RegionNode> {
        let mut children = vec![Vec::new(); self.tree.size()];
        self.tree.iter().for_each(|(node, parent, frame)| children[parent.index()].push((frame, node)));
        let mut kept_children = vec![Vec::new(); self.tree.size()];
        let (mut candidates, mut found, mut last_kept) = (BinaryHeap::new(), 0, NodeId::ROOT);
        for _ in 0..MOST_REGIONS {
            children[last_kept.index()].sort_unstable();
            for &(frame, node) in &children[last_kept.index()] {
                candidates.push((self.sums[node.index()].time.total, Reverse(found), last_kept, node, frame));
                found += 1;
            }
            let Some((_, _, parent, node, frame)) = candidates.pop() else { break };
            kept_children[parent.index()].push((node, frame));
            last_kept = node;
        }
        let within = |parent: NodeId, depth| {
            kept_children[parent.index()].iter().rev().map(move |child| (child, depth))
        };
        let (mut nodes, mut pending) = (Vec::new(), Vec::from_iter(within(NodeId::ROOT, 0)));
        while let Some((&(node, frame), depth)) = pending.pop() {
            nodes.push(RegionNode { depth, region: self.sums[node.index()].describe(&frame.name, recorded) });
            pending.extend(within(node, depth + 1));
        }
        nodes
    }
}

/// The ranks that made one kind of mistake, and a region that shows it.
#[derive(Default, Serialize, Deserialize)]
struct Mistake {
    ranks: Vec<u32>,
    example: Option<String>,
}

impl Mistake {
    fn merge(&mut self, other: Self) {
        self.ranks.extend(other.ranks);
        self.example = self.example.take().into_iter().chain(other.example).min();
    }
}

#[derive(Default, Serialize, Deserialize)]
struct RegionSums {
    by_name: BTreeMap<String, Sum>,
    paths: Paths,
    mistakes: RegionMistakes,
    /// In the order of the mistakes' fields.
    kinds_of_mistake: [Mistake; 3],
    left_out: u64,
}

/// What a path spent outside the regions within it.
fn own_part(PathTally { spans, inner, .. }: PathTally) -> Spent {
    Spent {
        time_ns: spans.time_ns.saturating_sub(inner.time_ns),
        measured_ns: spans.measured_ns.saturating_sub(inner.measured_ns),
        mpi_calls: spans.mpi_calls.saturating_sub(inner.mpi_calls),
        mpi_ns: spans.mpi_ns.saturating_sub(inner.mpi_ns),
        wait_ns: spans.wait_ns,
        io_ns: spans.io_ns.saturating_sub(inner.io_ns),
    }
}

pub fn fill(
    team: &mut Team<'_>,
    definitions: &Definitions,
    tallies: &Tallies,
    profile: &mut Profile,
) -> Result<(), Error> {
    let mut own = RegionSums::default();
    let ranks = definitions.ranks.iter().zip(&tallies.ranks);
    ranks.filter(|(rank, _)| rank.outcome.marks > 0).for_each(|(rank, tallies)| own.add(rank, tallies));
    if let Some(sums) = team.reduce(own, RegionSums::merge)? {
        sums.fill(definitions.job.roster.recorded(), profile);
    }
    Ok(())
}

impl RegionSums {
    fn add(&mut self, definitions: &RankDefinitions, own: &RankTallies) {
        let (rank, text) = (definitions.number, |subject: SubjectId| definitions[subject].name().to_owned());
        let is_range = |subject: SubjectId| definitions[subject].kind == SpanKind::Range;
        // Each moment counts toward one path alone, and sums over subtrees are made from those.
        let mut tallies = vec![Tally::default(); definitions.regions.size()];
        let mut by_name: BTreeMap<&str, Tally> = BTreeMap::new();
        for (node, parent, &subject) in definitions.regions.iter().rev() {
            let path = own.regions.get(node.index()).copied().unwrap_or_default();
            let (spent, mut whole) = (own_part(path), tallies[node.index()].whole);
            whole.add(&spent);
            let own_work_ns = spent.time_ns.saturating_sub(spent.mpi_ns);
            tallies[node.index()] =
                Tally { calls: path.calls, whole, own_work_ns, is_range: is_range(subject) };
            tallies[parent.index()].whole.add(&whole);

            let named = by_name.entry(definitions[subject].name()).or_default();
            named.calls += path.calls;
            named.own_work_ns = named.own_work_ns.saturating_add(own_work_ns);
            named.is_range |= is_range(subject);
            if !definitions.is_repeat(node) {
                named.whole.add(&whole);
            }
        }
        for (name, tally) in by_name {
            self.by_name.entry(name.to_owned()).or_default().merge(Sum::of(rank, tally));
        }
        let frame = |&subject: &SubjectId| Frame { is_range: is_range(subject), name: text(subject) };
        let nodes = self.paths.tree.graft(&definitions.regions, frame);
        self.paths.add(nodes, tallies.into_iter().map(|tally| Sum::of(rank, tally)));

        let mistakes = &definitions.outcome.mistakes;
        let kinds = [
            (mistakes.counts.stray_ends, mistakes.stray_end),
            (mistakes.counts.missing_ends, mistakes.missing_end),
            (mistakes.counts.open_at_end, mistakes.open_at_end),
        ];
        for (kinds_of_mistake, (_, example)) in
            self.kinds_of_mistake.iter_mut().zip(kinds).filter(|(_, (count, _))| *count > 0)
        {
            kinds_of_mistake.merge(Mistake { ranks: vec![rank], example: example.map(text) });
        }
        self.mistakes.add(&mistakes.counts);
        self.left_out += mistakes.left_out;
    }

    fn merge(&mut self, other: Self) {
        merge_maps(&mut self.by_name, other.by_name, Sum::merge);
        let nodes = self.paths.tree.graft(&other.paths.tree, Frame::clone);
        self.paths.add(nodes, other.paths.sums);
        self.mistakes.add(&other.mistakes);
        self.kinds_of_mistake
            .iter_mut()
            .zip(other.kinds_of_mistake)
            .for_each(|(own, other)| own.merge(other));
        self.left_out += other.left_out;
    }

    fn fill(self, recorded: u32, profile: &mut Profile) {
        profile.regions = self.by_name.iter().map(|(name, sum)| sum.describe(name, recorded)).collect();
        profile.regions.sort_by_key(|region| Reverse(region.time_ns.total));
        profile.regions.truncate(MOST_REGIONS);
        profile.region_tree = self.paths.list(recorded);
        profile.region_mistakes = self.mistakes;
        note_cut(profile, "regions", MOST_REGIONS, self.by_name.len() as u64, "time");
        note_cut(profile, "region_tree", MOST_REGIONS, self.paths.tree.size() as u64 - 1, "time");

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
        for ((number, noun, what, outcome), Mistake { ranks, example }) in
            kinds.into_iter().zip(self.kinds_of_mistake)
        {
            if number > 0 {
                let (ranks, number) = (RankSet::from_iter(ranks).phrase(), counted(number, noun));
                let example = example.map(|name| format!(", such as \"{name}\"")).unwrap_or_default();
                note(format!("On {ranks}: {number} {what}{example}. {outcome}."));
            }
        }
        if self.left_out > 0 {
            let [depth, paths, ranges] =
                [Mistakes::MOST_DEPTH, Mistakes::MOST_PATHS, Mistakes::MOST_OPEN_RANGES]
                    .map(|most| count(most as u64));
            note(format!(
                "Left out: {} past a rank's limits of {depth} levels, {paths} paths and {ranges} open ranges. \
                 Look for a region that is never ended.",
                counted(self.left_out, "region")
            ));
        }
    }
}
