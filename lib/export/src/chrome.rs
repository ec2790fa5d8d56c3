//! The JSON of Chrome's trace viewer: a slice for each call, wait and span, and a flow for each message.

use std::borrow::Cow;

use rankfold_files::{Layout, Product, Signature, Target};
use rankfold_fold::{Definitions, Error, Event, Job, Nesting, RankDefinitions, Sink, SiteId, Team};
use rankfold_profile::text::{count, duration};
use serde::Serialize;
use serde_json::json;

use crate::format::{Exported, Format};
use crate::rows::{Row, row};
use crate::task::{Run, Selection, Task};
use crate::track_log::{Chunk, Entry, Track, TrackLog};

const OPENING: &str = r#"{"rankfoldVersion":"#;
/// About 600 MB of JSON, which is past what viewers load.
const MOST_SLICES: u64 = 2_000_000;
/// What a thread writes at a time: a few megabytes.
const BATCH_ENTRIES: u64 = 1 << 13;

pub const FORMAT: Format = Format {
    name: "chrome",
    about: "A window of the timeline as Chrome trace JSON",
    takes_selection: true,
    product: Product {
        name: "chrome export",
        option: "-o",
        default_name: "chrome.json",
        layout: Layout::File { signature: Signature::Head(OPENING) },
    },
    write,
};

struct ChromeSink<'a> {
    selection: &'a Selection,
    log: TrackLog<'a>,
    zero_ns: u64,
    /// Calls and spans.
    slices: u64,
    /// This worker's part of a window that surely fits, and the latest start among that many slices. The
    /// parts add up to well short of the limit, since ranks are read by turns and not in order of time.
    safe_slices: u64,
    safe_end_ns: u64,
}

impl Sink for ChromeSink<'_> {
    fn begin(&mut self, job: &Job) {
        self.zero_ns = job.wall.start;
    }

    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        let Some((track, entry)) = row(self.zero_ns, rank, event) else { return };
        let (selection, window) = (self.selection, &self.selection.window_ns);
        let is_shown = match entry.what {
            _ if !selection.touches(entry.start_ns..entry.end_ns()) || !selection.has_rank(track.rank) => {
                false
            }
            // Where clocks disagree, a message may seem to take no time, and its arrow would be reversed.
            Row::Message { to, is_completed, .. } => {
                (entry.duration_ns > 1 || !is_completed)
                    && selection.has_rank(to.rank)
                    && window.contains(&entry.start_ns)
                    && window.contains(&entry.end_ns())
            }
            Row::Wait { polled_ns, .. } => {
                polled_ns < entry.duration_ns && entry.start_ns + polled_ns < window.end
            }
            Row::Received { .. } | Row::Sample { .. } => false,
            Row::Call { .. } | Row::Polls { .. } | Row::Open { .. } | Row::Span { .. } => {
                self.slices += 1;
                if self.slices <= self.safe_slices {
                    self.safe_end_ns = self.safe_end_ns.max(entry.start_ns);
                }
                true
            }
        };
        if is_shown {
            self.log.push(track, &entry);
        }
    }

    fn end_round(&mut self, team: &mut Team<'_>, _: &Job) -> Result<(), Error> {
        self.log.check()?;
        if team.all_reduce(self.slices, |all, own| *all += own)? <= MOST_SLICES {
            return Ok(());
        }
        let own_end_ns = if self.slices < self.safe_slices { u64::MAX } else { self.safe_end_ns };
        Err(Error::failed(format!(
            "that is more than {} calls and regions, which no viewer of Chrome's JSON loads. Choose a window, such as \
             --from {} --to {}us, or some --ranks. trace.pftrace shows the whole run",
            count(MOST_SLICES),
            duration(self.selection.window_ns.start).replace(' ', ""),
            team.all_reduce(own_end_ns, |all, own| *all = own.min(*all))? / 1000 + 1,
        )))
    }
}

/// Defines a struct of optional fields, of which JSON has only those that are given.
macro_rules! sparse {
    (struct $name:ident<$life:lifetime> { $($field:ident: $type:ty,)* }) => {
        #[derive(Clone, Default, Serialize)]
        struct $name<$life> { $(#[serde(skip_serializing_if = "Option::is_none")] $field: Option<$type>,)* }
    };
}

// The names are the format's. Times are microseconds.
sparse! {
    struct TraceEvent<'a> {
        ph: char,
        pid: u32,
        tid: u64,
        ts: f64,
        dur: f64,
        cat: &'a str,
        name: Cow<'a, str>,
        args: Args<'a>,
        id2: serde_json::Value,
        bind_id: u64,
        flow_out: bool,
        flow_in: bool,
    }
}

sparse! {
    struct Args<'a> {
        name: String,
        sort_index: u32,
        caller: &'a str,
        line: String,
        peer: u32,
        tag: i64,
        bytes_sent: u64,
        bytes_received: u64,
        communicator: &'a str,
        calls: u64,
        in_mpi_ns: u64,
        never_returned: bool,
        waited_for_rank: u32,
        file: &'a str,
        bytes: u64,
    }
}

fn micros(ns: u64) -> Option<f64> {
    Some(ns as f64 / 1e3)
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let (selection, safe_slices) = (&task.selection, MOST_SLICES / 4 / task.workers as u64);
    let log = || TrackLog::new(target, task.ranks);
    let (sinks, run) = task.fold(|| ChromeSink {
        selection,
        log: log(),
        zero_ns: 0,
        slices: 0,
        safe_slices,
        safe_end_ns: 0,
    })?;
    let chunks = Chunk::all(sinks.iter().map(|sink| &sink.log));
    let (job, notes) = (&run.profile.job, Vec::from_iter(run.profile.notes.iter().map(|note| &note.text)));
    let about = json!({"program": job.program, "complete": job.complete, "notes": notes});

    let path = target.write_file(|out| {
        write!(out, r#"{OPENING}{},"displayTimeUnit":"ns","#, json!(env!("CARGO_PKG_VERSION")))?;
        write!(out, r#""otherData":{about},"traceEvents":["#)?;
        let mut names = Writer { run: &run, json: Vec::new() };
        chunks.chunk_by(|a, b| a.track == b.track).try_for_each(|same| names.name_track(same[0].track))?;
        // The first event needs no comma.
        out.write_all(names.json.get(1..).unwrap_or_default())?;
        let events = |batch: &&[Chunk<'_>]| {
            let mut writer = Writer { run: &run, json: Vec::new() };
            batch.iter().try_for_each(|chunk| writer.write_chunk(chunk)).map(|()| writer.json)
        };
        task.in_parallel(&Chunk::batches(&chunks, BATCH_ENTRIES), events, |json| Ok(out.write_all(&json)?))?;
        Ok(writeln!(out, "\n]}}")?)
    })?;
    let remark =
        sinks.iter().all(|sink| sink.slices == 0).then(|| "No call falls in that window.".to_owned());
    Ok(Exported { path, profile: run.profile, remarks: remark.into_iter().collect() })
}

struct Writer<'a> {
    run: &'a Run,
    /// Events, each after a comma and on a line of its own.
    json: Vec<u8>,
}

impl Writer<'_> {
    fn push(&mut self, track: Track, event: TraceEvent<'_>) -> anyhow::Result<()> {
        // Viewers take process and thread 0 for the kernel's, and may take a thread's number as unique.
        let tid = u64::from(track.number) * u64::from(self.run.profile.job.ranks) + u64::from(track.rank) + 1;
        self.json.extend(b",\n");
        Ok(serde_json::to_writer(
            &mut self.json,
            &TraceEvent { pid: Some(track.rank + 1), tid: Some(tid), ..event },
        )?)
    }

    fn name_track(&mut self, track @ Track { rank, number }: Track) -> anyhow::Result<()> {
        let host = &self.run.profile.ranks[rank as usize].host;
        for (name, args) in [
            ("process_name", Args { name: Some(format!("Rank {rank} on {host}")), ..Args::default() }),
            ("process_sort_index", Args { sort_index: Some(rank), ..Args::default() }),
            ("thread_name", Args { name: Some(format!("Thread {number}")), ..Args::default() }),
        ] {
            self.push(
                track,
                TraceEvent {
                    ph: Some('M'),
                    name: Some(name.into()),
                    args: Some(args),
                    ..TraceEvent::default()
                },
            )?;
        }
        Ok(())
    }

    fn write_chunk(&mut self, chunk: &Chunk<'_>) -> anyhow::Result<()> {
        let (definitions, rank) = self.run.rank(chunk.track.rank).expect("a rank with events has a file");
        let mut id = chunk.first_entry;
        chunk.read(|entry| {
            id += 1;
            self.write_entry(definitions, rank, chunk.track, &entry, id)
        })
    }

    /// No other entry has this `id`.
    fn write_entry(
        &mut self,
        definitions: &Definitions,
        rank: &RankDefinitions,
        track: Track,
        entry: &Entry<Row>,
        id: u64,
    ) -> anyhow::Result<()> {
        let (start_ns, end_ns) = (entry.start_ns, entry.end_ns());
        let slice = |category, name, start_ns, end_ns: u64, args| TraceEvent {
            ph: Some('X'),
            ts: micros(start_ns),
            dur: micros(end_ns - start_ns),
            cat: Some(category),
            name: Some(name),
            args: Some(args),
            ..TraceEvent::default()
        };
        let call = |site: SiteId, args| {
            let (name, location) = (
                rank[site].function.map_or("", |function| function.name()),
                definitions.location(&rank[site]),
            );
            let args = Args {
                caller: Some(&location.caller),
                line: location.line.map(|_| location.short()),
                ..args
            };
            slice("mpi", name.into(), start_ns, end_ns, args)
        };
        let (none, if_any) = (Args::default(), |bytes| Some(bytes).filter(|&bytes| bytes > 0));
        let event = match entry.what {
            Row::Call { site, envelope, sent, received } => {
                let (peer, tag) = (envelope.peer, envelope.tag.map(i64::from));
                let communicator = envelope.communicator.map(|communicator| &*rank[communicator].name);
                call(
                    site,
                    Args {
                        peer,
                        tag,
                        communicator,
                        bytes_sent: if_any(sent),
                        bytes_received: if_any(received),
                        ..none
                    },
                )
            }
            Row::Polls { site, calls, inside_ns } => {
                call(site, Args { calls: Some(calls), in_mpi_ns: Some(inside_ns), ..none })
            }
            Row::Open { site } => call(site, Args { never_returned: Some(true), ..none }),
            Row::Wait { kind, cause, polled_ns, .. } => slice(
                "wait",
                kind.label().into(),
                start_ns + polled_ns,
                end_ns,
                Args { waited_for_rank: Some(cause), ..none },
            ),
            Row::Span { subject, read, written, .. } => {
                let (category, file, bytes) =
                    (rank[subject].category(), rank[subject].file(), read.max(written));
                let args = Args { file, bytes: file.map(|_| bytes).or(if_any(bytes)), ..none };
                let whole = slice(category.name, definitions.name(rank, subject), start_ns, end_ns, args);
                if matches!(category.nesting, Nesting::AroundCalls | Nesting::AmongCalls)
                    || start_ns == end_ns
                {
                    whole
                } else {
                    // Whole slices must nest, so this one is a pair of asynchronous events.
                    let begin = TraceEvent {
                        ph: Some('b'),
                        dur: None,
                        id2: Some(json!({"local": id.to_string()})),
                        ..whole
                    };
                    self.push(track, begin.clone())?;
                    TraceEvent { ph: Some('e'), ts: micros(end_ns), args: None, ..begin }
                }
            }
            Row::Message { to, tag, bytes, .. } => {
                // Each end has a slice of its own: Perfetto draws an arrow from the slice that began first.
                let end = |name: &'static str, ns, args| TraceEvent {
                    bind_id: Some(id),
                    ..slice("message", name.into(), ns, ns, args)
                };
                let args = Args { tag: Some(tag.into()), bytes: Some(bytes), ..Args::default() };
                self.push(track, TraceEvent { flow_out: Some(true), ..end("message sent", start_ns, args) })?;
                // It lands just before the receiving call ends, and so within that call.
                let landed_ns = start_ns + entry.duration_ns.max(2) - 1;
                return self.push(
                    to,
                    TraceEvent { flow_in: Some(true), ..end("message received", landed_ns, none) },
                );
            }
            Row::Received { .. } | Row::Sample { .. } => return Ok(()),
        };
        self.push(track, event)
    }
}
