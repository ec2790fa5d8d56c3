//! Folded stacks for flame graphs: a line for each stack, with its nanoseconds summed over all threads.
//! They are the sampled stacks where the run has any, and otherwise those of the call tree.

use std::collections::BTreeMap;

use rankfold_files::{Layout, Product, Signature, Target};
use rankfold_profile::text::printable;

use crate::event::What;
use crate::tree::{Frame, Tree};
use crate::{Exported, Format, Task};

/// Follows the program's name in the outermost frame. The format has no other place for a signature.
const ROOT_SUFFIX: &str = " [MPI job]";

pub const FORMAT: Format = Format {
    name: "folded",
    about: "Stacks for flame graphs: flamegraph.pl, inferno, speedscope",
    takes_selection: true,
    product: Product {
        name: "folded export",
        option: "-o",
        default_name: "stacks.folded",
        layout: Layout::File { signature: Signature::Head(ROOT_SUFFIX) },
    },
    write,
};

fn plain(frame: &str) -> String {
    printable(frame).replace(';', ",")
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let (selection, mut sampled) = (&task.selection, BTreeMap::<u32, u64>::new());
    let (tree, job) = Tree::grow(task, |lane, event| {
        if let What::Sample { stack, weight_ns } = event.what
            && selection.has_rank(lane.rank)
            && selection.touches(&event.time())
        {
            *sampled.entry(stack).or_default() += weight_ns;
        }
    })?;
    let stacks = tree.paths(";", |frame| {
        plain(&frame.label(&job)) + if *frame == Frame::Program { ROOT_SUFFIX } else { "" }
    });
    let mut weights: BTreeMap<String, u64> = BTreeMap::new();
    let mut remarks = Vec::new();
    if job.profile.sampling.as_ref().is_some_and(|sampling| sampling.samples > 0) {
        remarks.push("These stacks are the samples, weighted by CPU time.".to_owned());
        for (stack, ns) in sampled {
            let frames = job.stack(stack).into_iter().map(|function| format!(";{}", plain(function)));
            *weights.entry(stacks[0].clone() + &frames.collect::<String>()).or_default() += ns;
        }
    } else {
        let mut own_ns = vec![0; stacks.len()];
        tree.lanes()
            .flat_map(|(_, tallies)| tallies)
            .for_each(|(node, tally)| own_ns[node as usize] += tally.self_ns);
        stacks.into_iter().zip(own_ns).for_each(|(stack, ns)| *weights.entry(stack).or_default() += ns);
    }
    weights.retain(|_, ns| *ns > 0);
    let path = target
        .write_file(|out| Ok(weights.iter().try_for_each(|(stack, ns)| writeln!(out, "{stack} {ns}"))?))?;
    Ok(Exported { path, profile: job.profile, remarks })
}
