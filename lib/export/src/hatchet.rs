//! The call tree in Caliper's `json-split` layout, which Hatchet reads: a row for each frame and rank.

use rankfold_files::{Layout, Product, Signature, Target};
use serde_json::json;

use crate::tree::{Tallies, Tally, Tree};
use crate::{Exported, Format, Task};

const OPENING: &str = r#"{"rankfold.version":"#;

pub const FORMAT: Format = Format {
    name: "hatchet",
    about: "A call tree in Caliper's JSON, for Hatchet",
    takes_selection: false,
    product: Product {
        name: "hatchet export",
        option: "-o",
        default_name: "hatchet.json",
        layout: Layout::File { signature: Signature::Head(OPENING) },
    },
    write,
};

/// Hatchet renames the first four to `nid`, `rank`, `time` and `time (inc)`.
const COLUMNS: [&str; 8] = [
    "path",
    "mpi.rank",
    "sum#time.duration",
    "inclusive#sum#time.duration",
    "count",
    "bytes_sent",
    "bytes_received",
    "Node order",
];

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let (tree, job) = Tree::grow(task, |_, _| ())?;
    let nodes = (0..).zip(tree.nodes()).map(|(node, (parent, frame))| match node {
        Tree::ROOT => json!({"column": "path", "label": frame.label(&job)}),
        _ => json!({"column": "path", "label": frame.label(&job), "parent": parent}),
    });
    let about = &job.profile.job;
    let sections = [
        ("program", json!(about.program)),
        ("mpi.library", json!(about.mpi_library)),
        ("mpi.world.size", json!(about.ranks)),
        ("launchdate", json!(about.started_unix_s)),
        ("rankfold.complete", json!(about.complete)),
        ("rankfold.notes", job.profile.notes.iter().map(|note| json!(note.text)).collect()),
        ("columns", json!(COLUMNS)),
        ("column_metadata", COLUMNS.iter().map(|&name| json!({"is_value": name != "path"})).collect()),
        ("nodes", nodes.collect()),
    ];
    let path = target.write_file(|out| {
        writeln!(out, "{OPENING}{},", json!(env!("CARGO_PKG_VERSION")))?;
        sections.iter().try_for_each(|(name, value)| writeln!(out, "\"{name}\":{value},"))?;
        write!(out, "\"data\":[")?;
        let (mut lanes, mut separator) = (tree.lanes().peekable(), "");
        while let Some((lane, mut sums)) = lanes.next() {
            while let Some((_, thread)) = lanes.next_if(|(next, _)| next.rank == lane.rank) {
                add(&mut sums, &thread);
            }
            for (node, Tally { calls, total_ns, self_ns, bytes_sent, bytes_received, .. }) in sums {
                let (rank, own, total) = (lane.rank, self_ns as f64 / 1e9, total_ns as f64 / 1e9);
                write!(
                    out,
                    "{separator}\n[{node},{rank},{own:?},{total:?},{calls},{bytes_sent},{bytes_received},{node}]"
                )?;
                separator = ",";
            }
        }
        Ok(writeln!(out, "]}}")?)
    })?;
    Ok(Exported { path, profile: job.profile, remarks: Vec::new() })
}

fn add(sums: &mut Tallies, more: &Tallies) {
    more.iter().for_each(|(&node, tally)| sums.entry(node).or_default().add(tally));
}
