//! TAU's profiles for ParaProf: a file `profile.RANK.0.THREAD` for each thread, in microseconds.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use rankfold_files::{Layout, Product, Signature, Target};
use rankfold_profile::Profile;
use rankfold_profile::text::printable;
use rustc_hash::FxHashMap;

use crate::event::{Lane, What};
use crate::tree::{Frame, Tallies, Tally, Tree};
use crate::watch::Job;
use crate::{CREATOR, Exported, Format, Task};

pub const FORMAT: Format = Format {
    name: "tau",
    about: "A directory of TAU profiles, for ParaProf and pprof",
    takes_selection: false,
    product: Product {
        name: "tau export",
        option: "-o",
        default_name: "tau",
        layout: Layout::Directory {
            holds: |name| name.starts_with("profile."),
            anchor: None,
            signature: Signature::Head("<name>Creator</name><value>Rankfold<"),
        },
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

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let mut sent: FxHashMap<Lane, BTreeMap<u32, Sizes>> = FxHashMap::default();
    let (tree, job) = Tree::grow(task, |lane, event| {
        if let What::Message { to, bytes, .. } = event.what {
            sent.entry(lane).or_default().entry(to.rank).or_insert(Sizes::NONE).add(bytes);
        }
    })?;
    let names: Vec<_> = tree.nodes().iter().map(|(_, frame)| timer_name(frame, &job)).collect();
    let paths = tree.paths(" => ", |frame| timer_name(frame, &job));
    let path = target.write_directory(|directory| {
        for (lane, tallies) in tree.lanes() {
            let file = File::create(directory.join(format!("profile.{}.0.{}", lane.rank, lane.thread)))?;
            let mut out = BufWriter::new(file);
            let flat = flatten(&tallies, &names);
            writeln!(out, "{} templated_functions_MULTI_TIME", flat.len() + paths.len())?;
            write_metadata(&mut out, &job.profile, lane.rank)?;
            // Hatchet reads the first timer as whole numbers.
            let Tally { calls, inner_calls, self_ns, total_ns, .. } = tallies[&Tree::ROOT];
            let [own, total] = [self_ns, total_ns].map(|ns| (ns + 500) / 1000);
            writeln!(out, r#""{}" {calls} {inner_calls} {own} {total} 0 GROUP="TAU_DEFAULT""#, names[0])?;
            for (name, (node, tally)) in flat {
                write_timer(&mut out, name, &tally, group(tree.frame(node)), "")?;
            }
            // Under pandas 3, Hatchet fails on a path that only some threads have.
            for (node, path) in (0..).zip(&paths).skip(1) {
                let tally = tallies.get(&node).copied().unwrap_or_default();
                write_timer(&mut out, path, &tally, group(tree.frame(node)), "|TAU_CALLPATH")?;
            }
            write_messages(&mut out, &sent.remove(&lane).unwrap_or_default())?;
            out.flush()?;
        }
        Ok(())
    })?;
    Ok(Exported { path: Some(path), profile: job.profile, remarks: Vec::new() })
}

/// Without the characters that have a meaning in these files.
fn plain(text: &str) -> String {
    printable(text).replace('"', "'").replace("=>", "->").replace("[{", "[ {").replace(" [@] ", " @ ")
}

/// A line is not given in TAU's own `[{file} {line}]`, on which Hatchet fails under pandas 3.
fn timer_name(frame: &Frame, job: &Job) -> String {
    match frame {
        Frame::Program => ".TAU application".to_owned(),
        Frame::Mpi(function) => format!("{function}()"),
        _ => plain(&frame.label(job)),
    }
}

fn group(frame: &Frame) -> &'static str {
    match frame {
        Frame::Program => "TAU_DEFAULT",
        Frame::Region(_) => "TAU_USER",
        Frame::Io(_) => "TAU_IO",
        Frame::Caller(_) => "TAU_CALLSITE",
        Frame::Mpi(_) | Frame::Open(_) => "MPI",
    }
}

/// The sums by name, each with one of its nodes, and without the root.
fn flatten<'a>(tallies: &Tallies, names: &'a [String]) -> BTreeMap<&'a str, (u32, Tally)> {
    let mut flat = BTreeMap::new();
    for (&node, tally) in tallies.iter().skip(1) {
        let name = names[node as usize].as_str();
        flat.entry(name).or_insert((node, Tally::default())).1.add(tally);
    }
    flat
}

fn write_timer(out: &mut impl Write, name: &str, tally: &Tally, group: &str, more: &str) -> io::Result<()> {
    let Tally { calls, inner_calls, self_ns, total_ns, .. } = *tally;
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
