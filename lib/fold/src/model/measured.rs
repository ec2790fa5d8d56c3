//! What is measured beside the calls: sampled stacks, and the readings of meters and counters.

use std::collections::BTreeMap;

use rankfold_profile::HostMeasure;
use rankfold_rank_file::measure::{Count, Meter, Quantity};
use serde::{Deserialize, Serialize};

use super::tree::{NodeId, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub track: u32,
    pub ns: u64,
    /// The CPU time that it stands for.
    pub weight_ns: u64,
    /// In [`Stacks::tree`], which the ranks of a worker share.
    pub stack: NodeId,
    /// The innermost function's source line, by a number that all workers share.
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FunctionName {
    pub name: String,
    /// File name of its executable or library.
    pub module: String,
}

#[derive(Default)]
pub struct Stacks {
    /// The list is sorted, and the same on every worker.
    pub functions: Vec<FunctionName>,
    /// Its frames are indices into `functions`.
    pub tree: Tree<u32>,
}

impl Stacks {
    /// Indices into `functions`, innermost first.
    pub fn functions_of(&self, stack: NodeId) -> impl Iterator<Item = u32> {
        self.tree.path(stack).map(|(_, function)| *function)
    }

    /// Outermost first.
    pub fn names(&self, stack: NodeId) -> Vec<&str> {
        let mut names: Vec<_> =
            self.functions_of(stack).map(|at| self.functions[at as usize].name.as_str()).collect();
        names.reverse();
        names
    }
}

/// All that a rank's meters and counters read.
#[derive(Debug)]
pub struct Readings<'a> {
    pub series: Vec<Series<'a>>,
    /// By scope, the last counts of each event: in all, and within MPI.
    pub counts: BTreeMap<u32, Vec<[Count; 2]>>,
}

#[derive(Debug)]
pub struct Series<'a> {
    pub meter: &'a Meter,
    pub readings: Vec<Reading>,
}

impl Series<'_> {
    /// `None` if it measures the rank's own process.
    pub fn host_measure(&self) -> Option<HostMeasure> {
        match self.meter.quantity {
            Quantity::ReceivedBytes => Some(HostMeasure::ReceivedBytes),
            Quantity::SentBytes => Some(HostMeasure::SentBytes),
            Quantity::Millicelsius => Some(HostMeasure::PeakMillicelsius),
            Quantity::Microjoules => Some(HostMeasure::Microjoules),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub ns: u64,
    pub value: u64,
}
