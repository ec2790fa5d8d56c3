//! The path that leads to each thread's present moment, kept as a tree while time runs forward.
//!
//! Threads share what their paths have in common. A node that only one child needs is joined to
//! it, so the tree has fewer than two nodes a thread however long the run is.

use super::time_sums::TimeSums;
use super::work::RankWork;

#[derive(Default)]
struct Node {
    parent: Option<usize>,
    children: u32,
    /// The children's positions, xor-ed: with one child left, its position.
    child_mix: usize,
    /// Threads whose paths end here.
    tips: u32,
    spent: TimeSums<RankWork>,
}

#[derive(Default)]
pub struct Paths {
    nodes: Vec<Node>,
    unused: Vec<usize>,
}

/// One thread's path: a shared part, and what the thread has added since.
#[derive(Default)]
pub struct Path {
    tip: Option<usize>,
    pub own: TimeSums<RankWork>,
}

impl Paths {
    /// Moves all of `path` into the tree, so that another thread may `follow` the tip returned.
    pub fn share(&mut self, path: &mut Path) -> Option<usize> {
        if !path.own.is_empty() {
            let node = Node { parent: path.tip, spent: std::mem::take(&mut path.own), ..Node::default() };
            let at = self.unused.pop().unwrap_or_else(|| {
                self.nodes.push(Node::default());
                self.nodes.len() - 1
            });
            self.nodes[at] = node;
            if let Some(parent) = path.tip {
                self.nodes[parent].children += 1;
                self.nodes[parent].child_mix ^= at;
            }
            self.follow(path, Some(at));
        }
        path.tip
    }

    /// Gives up `path` for the one that ends at `tip`.
    pub fn follow(&mut self, path: &mut Path, tip: Option<usize>) {
        path.own.clear();
        tip.into_iter().for_each(|at| self.nodes[at].tips += 1);
        let mut next = std::mem::replace(&mut path.tip, tip);
        next.into_iter().for_each(|at| self.nodes[at].tips -= 1);
        while let Some(at) = next.filter(|&at| self.nodes[at].tips == 0 && self.nodes[at].children < 2) {
            next = self.remove(at);
        }
    }

    /// Drops a leaf or joins a node to its only child. Returns the parent if that lost a child.
    fn remove(&mut self, at: usize) -> Option<usize> {
        let node = std::mem::take(&mut self.nodes[at]);
        self.unused.push(at);
        let is_leaf = node.children == 0;
        if let Some(parent) = node.parent {
            self.nodes[parent].child_mix ^= at ^ node.child_mix;
            self.nodes[parent].children -= u32::from(is_leaf);
        }
        if !is_leaf {
            let child = &mut self.nodes[node.child_mix];
            child.parent = node.parent;
            child.spent.absorb(node.spent);
        }
        node.parent.filter(|_| is_leaf)
    }

    /// All the time along `path`.
    pub fn unwind(mut self, path: Path) -> TimeSums<RankWork> {
        let (mut spent, mut next) = (path.own, path.tip);
        while let Some(at) = next {
            let node = std::mem::take(&mut self.nodes[at]);
            spent.absorb(node.spent);
            next = node.parent;
        }
        spent
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::critical_path::work::Work;

    const THREADS: usize = 5;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn stays_small_and_equals_copied_paths(
            steps in proptest::collection::vec((0..THREADS, 0..THREADS, 1..100u64), 0..300),
        ) {
            let mut tree = Paths::default();
            let mut paths: [Path; THREADS] = Default::default();
            let mut copies: [TimeSums<RankWork>; THREADS] = Default::default();
            for (waiter, cause, ns) in steps {
                let spent = RankWork { work: Work::call(ns as u32 % 3), rank: cause as u32 };
                paths[cause].own.add(spent, ns);
                copies[cause].add(spent, ns);
                let tip = tree.share(&mut paths[cause]);
                tree.follow(&mut paths[waiter], tip);
                copies[waiter] = copies[cause].clone();
            }
            prop_assert!(tree.nodes.len() <= 2 * THREADS);
            let mut unwound = tree.unwind(std::mem::take(&mut paths[0]));
            prop_assert_eq!(unwound.sums(), copies[0].sums());
        }
    }
}
