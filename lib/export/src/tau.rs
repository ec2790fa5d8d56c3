//! TAU's profiles for ParaProf: a file `profile.RANK.0.THREAD` for each thread, in microseconds.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use rankfold_files::{Layout, Signature, Target};
use rankfold_fold::{Event, NodeId, RankDefinitions, Sink};
use rankfold_profile::Profile;
use rankfold_profile::text::printable;
use rustc_hash::FxHashMap;

use crate::call_tree::{CallTree, CallTreeSink, Frame, Frames, Totals};
use crate::format::{CREATOR, Exported, Format};
use crate::task::Task;
use crate::track_log::Track;

const ROOT_TIMER: &str = ".TAU application";

pub const FORMAT: Format = Format {
    name: "tau",
    about: "A directory of TAU profiles, for ParaProf and pprof",
    takes_selection: false,
    default_name: "tau",
    layout: Layout::Directory {
        holds: |name| name.starts_with("profile."),
        anchor: None,
        signature: Signature::Head("<name>Creator</name><value>Rankfold<"),
    },
    write,
};

/// The sizes of the messages to one rank, from which ParaProf draws its communication matrix.
#[derive(Clone, Copy)]
struct Sizes {
    count: u64,
    min: u64,
    max: u64,
    sum: f64,
    sum_of_squares: f64,
}

impl Sizes {
    const NONE: Self = Self { count: 0, min: u64::MAX, max: 0, sum: 0.0, sum_of_squares: 0.0 };

    fn add(&mut self, bytes: u64) {
        (self.count, self.min, self.max) = (self.count + 1, self.min.min(bytes), self.max.max(bytes));
        self.sum += bytes as f64;
        self.sum_of_squares += (bytes as f64).powi(2);
    }
}

/// By the sender's track and the receiving rank.
#[derive(Default)]
struct MessageSink(FxHashMap<(Track, u32), Sizes>);

impl Sink for MessageSink {
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        if let Event::Message(message) = event {
            let sender = Track { rank: message.sent.rank, number: message.sent.track };
            self.0.entry((sender, rank.number)).or_insert(Sizes::NONE).add(message.bytes);
        }
    }
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let (sinks, run) = task.fold(|| (CallTreeSink::new(&task.selection), MessageSink::default()))?;
    let (calls, messages): (Vec<_>, Vec<_>) = sinks.into_iter().unzip();
    let (tree, sent) =
        (CallTree::of(calls, &run), BTreeMap::from_iter(messages.into_iter().flat_map(|sink| sink.0)));
    let paths = tree.paths(ROOT_TIMER.to_owned(), " => ", timer_name);
    let path = target.write_directory(|directory| {
        for (track, frames) in &tree.tracks {
            let file = File::create(directory.join(format!("profile.{}.0.{}", track.rank, track.number)))?;
            let mut out = BufWriter::new(file);
            let flat = flatten(&tree, frames);
            writeln!(out, "{} templated_functions_MULTI_TIME", flat.len() + paths.len())?;
            write_metadata(&mut out, &run.profile, track.rank)?;
            // Hatchet reads the first timer as whole numbers.
            let Totals { calls, inner_calls, self_ns, total_ns, .. } = frames[&NodeId::ROOT];
            let [own, total] = [self_ns, total_ns].map(|ns| (ns + 500) / 1000);
            writeln!(out, r#""{ROOT_TIMER}" {calls} {inner_calls} {own} {total} 0 GROUP="TAU_DEFAULT""#)?;
            for (name, (frame, totals)) in flat {
                write_timer(&mut out, &name, &totals, group(frame), "")?;
            }
            // Under pandas 3, Hatchet fails on a path that only some threads have.
            for (node, _, frame) in tree.nodes.iter() {
                let totals = frames.get(&node).copied().unwrap_or_default();
                write_timer(&mut out, &paths[node.index()], &totals, group(frame), "|TAU_CALLPATH")?;
            }
            let sent = sent.range((*track, 0)..=(*track, u32::MAX)).map(|(&(_, to), &sizes)| (to, sizes));
            write_messages(&mut out, &sent.collect())?;
            out.flush()?;
        }
        Ok(())
    })?;
    Ok(Exported { path: Some(path), profile: run.profile, remarks: Vec::new() })
}

/// Without the characters that have a meaning in these files.
fn plain(text: &str) -> String {
    printable(text).replace('"', "'").replace("=>", "->").replace("[{", "[ {").replace(" [@] ", " @ ")
}

/// A line is not given in TAU's own `[{file} {line}]`, on which Hatchet fails under pandas 3.
fn timer_name(frame: &Frame) -> String {
    match frame {
        Frame::Mpi(function) => format!("{function}()"),
        _ => plain(&frame.label()),
    }
}

fn group(frame: &Frame) -> &'static str {
    match frame {
        Frame::Region(_) => "TAU_USER",
        Frame::Io(_) => "TAU_IO",
        Frame::Caller(_) => "TAU_CALLSITE",
        Frame::Mpi(_) | Frame::Open(_) => "MPI",
    }
}

/// The totals by name, without the root.
fn flatten<'a>(tree: &'a CallTree, frames: &Frames) -> BTreeMap<String, (&'a Frame, Totals)> {
    let mut flat = BTreeMap::new();
    for (&node, &totals) in frames {
        let mut path = tree.nodes.path(node).map(|(_, frame)| frame);
        let Some(frame) = path.next() else { continue };
        // The total of a region that lies within itself is part of the outer one's already.
        let total_ns = if path.any(|outer| outer == frame) { 0 } else { totals.total_ns };
        flat.entry(timer_name(frame))
            .or_insert((frame, Totals::default()))
            .1
            .add(&Totals { total_ns, ..totals });
    }
    flat
}

fn write_timer(out: &mut impl Write, name: &str, totals: &Totals, group: &str, more: &str) -> io::Result<()> {
    let Totals { calls, inner_calls, self_ns, total_ns, .. } = *totals;
    let (own, total) = (self_ns as f64 / 1e3, total_ns as f64 / 1e3);
    writeln!(out, r#""{name}" {calls} {inner_calls} {own} {total} 0 GROUP="{group}{more}""#)
}

fn write_metadata(out: &mut impl Write, profile: &Profile, rank: u32) -> io::Result<()> {
    let notes: Vec<_> = profile.notes.iter().map(|note| note.text.as_str()).collect();
    // Readers take the first value for the metric.
    let attributes = [
        ("Metric Name", "TIME"),
        ("Creator", CREATOR),
        ("Executable", &profile.job.program),
        ("Hostname", &profile.ranks[rank as usize].host),
        ("MPI Library", &profile.job.mpi_library),
        ("Complete", if profile.job.complete { "yes" } else { "no" }),
        ("Notes", &notes.join(" ")),
    ];
    write!(out, "# Name Calls Subrs Excl Incl ProfileCalls # <metadata>")?;
    for (name, value) in attributes.into_iter().filter(|(_, value)| !value.is_empty()) {
        let escape = |letter: char| match letter {
            '<' | '>' | '&' | '#' | '"' | '\u{7f}'.. => format!("&#{};", u32::from(letter)),
            _ => letter.to_string(),
        };
        let value: String = printable(value).chars().map(escape).collect();
        write!(out, "<attribute><name>{name}</name><value>{value}</value></attribute>")?;
    }
    writeln!(out, "</metadata>")
}

fn write_messages(out: &mut impl Write, sent: &BTreeMap<u32, Sizes>) -> io::Result<()> {
    writeln!(out, "0 aggregates")?;
    if !sent.is_empty() {
        writeln!(out, "{} userevents\n# eventname numevents max min mean sumsqr", sent.len())?;
    }
    sent.iter().try_for_each(|(rank, Sizes { count, min, max, sum, sum_of_squares })| {
        let mean = sum / *count as f64;
        writeln!(out, r#""Message size sent to node {rank}" {count} {max} {min} {mean} {sum_of_squares}"#)
    })
}
