//! What the timeline shows beside calls: sampled stacks, and meters over time.

use crate::sites::Interner;

/// A path of calls. Each worker numbers those of its own ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct FunctionName {
    pub name: String,
    /// File name of its executable or library.
    pub module: String,
}

#[derive(Default)]
pub struct Stacks {
    /// The same on all workers, and in order.
    pub functions: Vec<FunctionName>,
    /// The CPU time that each sample on the timeline stands for.
    pub shown_weight_ns: u64,
    /// Each stack's callers, which come before it, and its innermost function.
    pub(crate) nodes: Interner<(Option<StackId>, u32)>,
}

impl Stacks {
    /// Indices into `functions`, innermost first.
    pub fn functions_of(&self, stack: StackId) -> impl Iterator<Item = u32> {
        let node = |StackId(at)| self.nodes.values[at as usize];
        std::iter::successors(Some(node(stack)), move |(callers, _)| callers.map(node))
            .map(|(_, function)| function)
    }

    /// Outermost first.
    pub fn names(&self, stack: StackId) -> Vec<&str> {
        let mut names: Vec<_> =
            self.functions_of(stack).map(|at| self.functions[at as usize].name.as_str()).collect();
        names.reverse();
        names
    }
}

/// Samples on the timeline all stand for the same CPU time, since a viewer only counts them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShownSample {
    /// As the sampler numbers threads.
    pub thread: u32,
    pub at_ns: u64,
    pub stack: StackId,
}

/// One meter of one rank, or of its host.
pub struct Plot {
    /// What is measured, and in which unit. Plots of one title go together.
    pub title: String,
    /// Whose it is.
    pub label: String,
    pub rank: u32,
    /// Each value holds from its time to the next.
    pub points: Vec<(u64, f64)>,
}
