//! The call tree in Caliper's `json-split` layout, which Hatchet reads: a row for each frame and rank.

use rankfold_files::{Layout, Signature, Target};
use serde_json::json;

use crate::call_tree::{CallTree, CallTreeSink, Frames, Totals, program};
use crate::format::{Exported, Format};
use crate::task::Task;

const OPENING: &str = r#"{"rankfold.version":"#;

pub const FORMAT: Format = Format {
    name: "hatchet",
    about: "A call tree in Caliper's JSON, for Hatchet",
    takes_selection: false,
    default_name: "hatchet.json",
    layout: Layout::File { signature: Signature::Head(OPENING) },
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
    let (sinks, run) = task.fold(|| CallTreeSink::new(&task.selection))?;
    let (tree, about) = (CallTree::of(sinks, &run), &run.profile.job);
    let frames = tree
        .nodes
        .iter()
        .map(|(_, parent, frame)| json!({"column": "path", "label": frame.label(), "parent": parent}));
    let nodes = [json!({"column": "path", "label": program(&run)})].into_iter().chain(frames);
    let sections = [
        ("program", json!(about.program)),
        ("mpi.library", json!(about.mpi_library)),
        ("mpi.world.size", json!(about.ranks)),
        ("launchdate", json!(about.started_unix_s)),
        ("rankfold.complete", json!(about.complete)),
        ("rankfold.notes", run.profile.notes.iter().map(|note| json!(note.text)).collect()),
        ("columns", json!(COLUMNS)),
        ("column_metadata", COLUMNS.iter().map(|&name| json!({"is_value": name != "path"})).collect()),
        ("nodes", nodes.collect()),
    ];
    let path = target.write_file(|out| {
        writeln!(out, "{OPENING}{},", json!(env!("CARGO_PKG_VERSION")))?;
        sections.iter().try_for_each(|(name, value)| writeln!(out, "\"{name}\":{value},"))?;
        write!(out, "\"data\":[")?;
        let mut separator = "";
        for threads in tree.tracks.chunk_by(|(a, _), (b, _)| a.rank == b.rank) {
            let (rank, mut summed) = (threads[0].0.rank, Frames::new());
            for (&node, totals) in threads.iter().flat_map(|(_, frames)| frames) {
                summed.entry(node).or_default().add(totals);
            }
            for (node, Totals { calls, total_ns, self_ns, bytes_sent, bytes_received, .. }) in summed {
                let (node, own, total) = (node.index(), self_ns as f64 / 1e9, total_ns as f64 / 1e9);
                write!(
                    out,
                    "{separator}\n[{node},{rank},{own:?},{total:?},{calls},{bytes_sent},{bytes_received},{node}]"
                )?;
                separator = ",";
            }
        }
        Ok(writeln!(out, "]}}")?)
    })?;
    Ok(Exported { path, profile: run.profile, remarks: Vec::new() })
}
