//! Folded stacks for flame graphs: a line for each stack, with its nanoseconds summed over all threads.
//! They are the sampled stacks where the run has any, and otherwise those of the call tree.

use std::collections::BTreeMap;

use rankfold_files::{Layout, Signature, Target};
use rankfold_fold::{Event, Job, NodeId, RankDefinitions, Sink};
use rankfold_profile::text::printable;
use rustc_hash::FxHashMap;

use crate::call_tree::{CallTree, CallTreeSink, program};
use crate::format::{Exported, Format};
use crate::task::{Selection, Task};

/// Follows the program's name in the outermost frame. The format has no other place for a signature.
const ROOT_SUFFIX: &str = " [MPI job]";

pub const FORMAT: Format = Format {
    name: "folded",
    about: "Stacks for flame graphs: flamegraph.pl, inferno, speedscope",
    takes_selection: true,
    default_name: "stacks.folded",
    layout: Layout::File { signature: Signature::Head(ROOT_SUFFIX) },
    write,
};

struct SampleSink<'a> {
    selection: &'a Selection,
    zero_ns: u64,
    stack_ns: FxHashMap<NodeId, u64>,
}

impl Sink for SampleSink<'_> {
    fn begin(&mut self, job: &Job) {
        self.zero_ns = job.wall.start;
    }

    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        if let Event::Sample(sample) = event
            && self.selection.has_rank(rank.number)
            && self.selection.window_ns.contains(&sample.ns.saturating_sub(self.zero_ns))
        {
            *self.stack_ns.entry(sample.stack).or_default() += sample.weight_ns;
        }
    }
}

fn plain(frame: &str) -> String {
    printable(frame).replace(';', ",")
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let selection = &task.selection;
    let (sinks, run) = task.fold(|| {
        (CallTreeSink::new(selection), SampleSink { selection, zero_ns: 0, stack_ns: FxHashMap::default() })
    })?;
    let root = plain(program(&run)) + ROOT_SUFFIX;
    let (mut weights, mut remarks) = (BTreeMap::<String, u64>::new(), Vec::new());
    if run.profile.sampling.as_ref().is_some_and(|sampling| sampling.samples > 0) {
        remarks.push("These stacks are the samples, weighted by CPU time.".to_owned());
        for ((_, samples), definitions) in sinks.into_iter().zip(&run.definitions) {
            for (stack, ns) in samples.stack_ns {
                let frames = definitions
                    .stacks
                    .names(stack)
                    .into_iter()
                    .map(|function| format!(";{}", plain(function)));
                *weights.entry(root.clone() + &frames.collect::<String>()).or_default() += ns;
            }
        }
    } else {
        let tree = CallTree::of(sinks.into_iter().map(|(calls, _)| calls), &run);
        let mut own_ns = vec![0; tree.nodes.size()];
        for (node, totals) in tree.tracks.iter().flat_map(|(_, frames)| frames) {
            own_ns[node.index()] += totals.self_ns;
        }
        for (stack, ns) in tree.paths(root, ";", |frame| plain(&frame.label())).into_iter().zip(own_ns) {
            *weights.entry(stack).or_default() += ns;
        }
    }
    weights.retain(|_, ns| *ns > 0);
    let path = target
        .write_file(|out| Ok(weights.iter().try_for_each(|(stack, ns)| writeln!(out, "{stack} {ns}"))?))?;
    Ok(Exported { path, profile: run.profile, remarks })
}
