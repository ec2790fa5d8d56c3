//! The one call tree: paths of frames, each numbered once. What a node adds up to is kept beside it.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

/// A path in a [`Tree`]. Its number is larger than its parent's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    /// The empty path, which has no frame.
    pub const ROOT: Self = Self(0);

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tree<Frame: Eq + Hash> {
    /// Every node but the root, as its parent and its frame.
    nodes: IndexSet<(NodeId, Frame), FxBuildHasher>,
}

impl<Frame: Eq + Hash> Default for Tree<Frame> {
    fn default() -> Self {
        Self { nodes: IndexSet::default() }
    }
}

impl<Frame: Eq + Hash> Tree<Frame> {
    /// How many nodes there are with the root, and so the length of a list with a value for each.
    pub fn size(&self) -> usize {
        self.nodes.len() + 1
    }

    /// The node of `frame` within `parent`, which is added if it is new.
    #[inline]
    pub fn child(&mut self, parent: NodeId, frame: Frame) -> NodeId {
        NodeId(self.nodes.insert_full((parent, frame)).0 as u32 + 1)
    }

    #[inline]
    pub fn find(&self, parent: NodeId, frame: Frame) -> Option<NodeId> {
        Some(NodeId(self.nodes.get_index_of(&(parent, frame))? as u32 + 1))
    }

    /// A node's parent and frame. `None` for the root.
    #[inline]
    pub fn get(&self, node: NodeId) -> Option<(NodeId, &Frame)> {
        self.nodes.get_index(node.index().checked_sub(1)?).map(|(parent, frame)| (*parent, frame))
    }

    /// The nodes of a path and their frames, innermost first.
    pub fn path(&self, mut node: NodeId) -> impl Iterator<Item = (NodeId, &Frame)> {
        std::iter::from_fn(move || {
            let (parent, frame) = self.get(node)?;
            Some((std::mem::replace(&mut node, parent), frame))
        })
    }

    /// Every node but the root, with its parent and frame. Parents come first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, NodeId, &Frame)> {
        self.nodes.iter().enumerate().map(|(at, (parent, frame))| (NodeId(at as u32 + 1), *parent, frame))
    }

    /// Adds the paths of `other`, and returns for each of its nodes the one that it is here.
    pub fn graft<Other: Eq + Hash>(
        &mut self,
        other: &Tree<Other>,
        mut frame: impl FnMut(&Other) -> Frame,
    ) -> Vec<NodeId> {
        let mut nodes = vec![NodeId::ROOT];
        for (_, parent, own) in other.iter() {
            nodes.push(self.child(nodes[parent.index()], frame(own)));
        }
        nodes
    }
}
