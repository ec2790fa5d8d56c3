//! Folded stacks for flame graphs: a line for each stack, with its nanoseconds summed over all threads.

use std::collections::BTreeMap;
use std::io::Write;

use rankfold_profile::text::printable;

use crate::target::{Layout, Signature, Target};
use crate::tree::{Frame, Tree};
use crate::{Format, Task, Written};

/// Follows the program's name in the outermost frame. The format has no other place for a signature.
const ROOT_SUFFIX: &str = " [MPI job]";

pub const FORMAT: Format = Format {
    name: "folded",
    about: "Stacks for flame graphs: flamegraph.pl, inferno, speedscope",
    default_name: "stacks.folded",
    takes_selection: true,
    layout: Layout::File { signature: Signature::Head(ROOT_SUFFIX) },
    write,
};

fn write(task: &Task<'_>, target: &mut Target) -> anyhow::Result<Written> {
    let (tree, job) = Tree::grow(task, |_, _| ())?;
    let stacks = tree.paths(";", |frame| {
        let suffix = if *frame == Frame::Program { ROOT_SUFFIX } else { "" };
        printable(&frame.label(&job)).replace(';', ",") + suffix
    });
    let mut weights: BTreeMap<&str, u64> = BTreeMap::new();
    for (node, tally) in tree.lanes().flat_map(|(_, tallies)| tallies).filter(|(_, tally)| tally.self_ns > 0)
    {
        *weights.entry(&stacks[node as usize]).or_default() += tally.self_ns;
    }
    target
        .write_file(|out| Ok(weights.iter().try_for_each(|(stack, ns)| writeln!(out, "{stack} {ns}"))?))?;
    Ok(job.profile.into())
}
