//! The JSON of Chrome's trace viewer: a slice for each call, wait and span, and a flow for each message.

use rankfold_files::{Layout, Signature, Target};
use rankfold_fold::{Error, Event, Job, Nesting, RankDefinitions, Sink, SiteId, Team};
use rankfold_mpi_api::Function;
use rankfold_profile::text::{count, duration};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::format::{Exported, Format};
use crate::rows::{Envelope, Row, row};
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
    default_name: "chrome.json",
    layout: Layout::File { signature: Signature::Head(OPENING) },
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
        chunks.chunk_by(|a, b| a.track == b.track).for_each(|same| names.name_track(same[0].track));
        // The first event needs no comma.
        out.write_all(names.json.get(1..).unwrap_or_default())?;
        let events = |batch: &&[Chunk<'_>]| {
            let mut writer = Writer { run: &run, json: Vec::new() };
            for chunk in *batch {
                for (id, entry) in (chunk.first_entry + 1..).zip(chunk.entries()?) {
                    writer.write_entry(chunk.track, &entry, id);
                }
            }
            Ok(writer.json)
        };
        task.in_parallel(&Chunk::batches(&chunks, BATCH_ENTRIES), events, |json| Ok(out.write_all(&json)?))?;
        Ok(writeln!(out, "\n]}}")?)
    })?;
    let remark =
        sinks.iter().all(|sink| sink.slices == 0).then(|| "No call falls in that window.".to_owned());
    Ok(Exported { path, profile: run.profile, remarks: remark.into_iter().collect() })
}

/// The fields of a JSON object, by the format's names for them. Those that are null are left out.
struct Fields<'a>(&'a [&'a [(&'a str, Value)]]);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let given = self.0.iter().copied().flatten().filter(|(_, value)| !value.is_null());
        serializer.collect_map(given.map(|(name, value)| (name, value)))
    }
}

#[derive(Serialize)]
struct TraceEvent<'a> {
    /// The format's letter for the type of event.
    ph: char,
    pid: u32,
    tid: u64,
    #[serde(flatten)]
    fields: Fields<'a>,
    args: Fields<'a>,
}

macro_rules! fields {
    ($($name:ident: $value:expr),*) => { &[$((stringify!($name), Value::from($value))),*] };
}

fn micros(ns: u64) -> f64 {
    ns as f64 / 1e3
}

fn slice(category: &str, name: &str, start_ns: u64, end_ns: u64) -> [(&'static str, Value); 4] {
    [
        ("ts", micros(start_ns).into()),
        ("dur", micros(end_ns - start_ns).into()),
        ("cat", category.into()),
        ("name", name.into()),
    ]
}

struct Writer<'a> {
    run: &'a Run,
    /// Events, each after a comma and on a line of its own.
    json: Vec<u8>,
}

impl Writer<'_> {
    fn push(&mut self, ph: char, track: Track, fields: &[&[(&str, Value)]], args: &[&[(&str, Value)]]) {
        // Viewers take process and thread 0 for the kernel's, and may take a thread's number as unique.
        let tid = u64::from(track.number) * u64::from(self.run.profile.job.ranks) + u64::from(track.rank) + 1;
        let event = TraceEvent { ph, pid: track.rank + 1, tid, fields: Fields(fields), args: Fields(args) };
        self.json.extend(b",\n");
        serde_json::to_writer(&mut self.json, &event).expect("the keys are text, and a vector grows");
    }

    fn name_track(&mut self, track @ Track { rank, number }: Track) {
        let process = format!("Rank {rank} on {}", self.run.profile.ranks[rank as usize].host);
        let thread = self.run.queue(track).map_or_else(|| format!("Thread {number}"), str::to_owned);
        self.push('M', track, &[fields![name: "process_name"]], &[fields![name: process]]);
        self.push('M', track, &[fields![name: "process_sort_index"]], &[fields![sort_index: rank]]);
        self.push('M', track, &[fields![name: "thread_name"]], &[fields![name: thread]]);
    }

    /// No other entry has this `id`.
    fn write_entry(&mut self, track: Track, entry: &Entry<Row>, id: u64) {
        let (definitions, rank) = self.run.rank(track.rank).expect("a rank with events has a file");
        let (start_ns, end_ns) = (entry.start_ns, entry.end_ns());
        let mut call = |site: SiteId, args: &[(&str, Value)]| {
            let (name, at) =
                (rank[site].function.map_or("", Function::name), definitions.location(&rank[site]));
            let place = fields![caller: &*at.caller, line: at.line.map(|_| at.short())];
            self.push('X', track, &[&slice("mpi", name, start_ns, end_ns)], &[place, args]);
        };
        let if_any = |bytes| Some(bytes).filter(|&bytes| bytes > 0);
        match entry.what {
            Row::Call { site, envelope: Envelope { peer, tag, communicator }, sent, received } => {
                let (name, sent, received) =
                    (communicator.map(|id| &*rank[id].name), if_any(sent), if_any(received));
                call(
                    site,
                    fields![peer: peer, tag: tag, bytes_sent: sent, bytes_received: received, communicator: name],
                );
            }
            Row::Polls { site, calls, inside_ns } => call(site, fields![calls: calls, in_mpi_ns: inside_ns]),
            Row::Open { site } => call(site, fields![never_returned: true]),
            Row::Wait { kind, cause, polled_ns, .. } => {
                let wait = slice("wait", kind.label(), start_ns + polled_ns, end_ns);
                self.push('X', track, &[&wait], &[fields![waited_for_rank: cause]]);
            }
            Row::Span { subject, read, written, .. } => {
                let (category, name, file) =
                    (rank[subject].category(), definitions.name(rank, subject), rank[subject].file());
                let args = fields![file: file, bytes: if_any(read.max(written)).or(file.map(|_| 0))];
                if matches!(category.nesting, Nesting::AroundCalls | Nesting::AmongCalls)
                    || start_ns == end_ns
                {
                    return self.push('X', track, &[&slice(category.name, &name, start_ns, end_ns)], &[args]);
                }
                // Whole slices must nest, so this one is a pair of asynchronous events.
                let pair = fields![cat: category.name, name: name, id2: json!({"local": id.to_string()})];
                self.push('b', track, &[fields![ts: micros(start_ns)], pair], &[args]);
                self.push('e', track, &[fields![ts: micros(end_ns)], pair], &[]);
            }
            // Each end has a slice of its own: Perfetto draws an arrow from the slice that began first.
            Row::Message { to, tag, bytes, .. } => {
                let sent = slice("message", "message sent", start_ns, start_ns);
                self.push(
                    'X',
                    track,
                    &[&sent, fields![bind_id: id, flow_out: true]],
                    &[fields![tag: tag, bytes: bytes]],
                );
                // It lands just before the receiving call ends, and so within that call.
                let landed_ns = start_ns + entry.duration_ns.max(2) - 1;
                let received = slice("message", "message received", landed_ns, landed_ns);
                self.push('X', to, &[&received, fields![bind_id: id, flow_in: true]], &[]);
            }
            Row::Received { .. } | Row::Sample { .. } => {}
        }
    }
}
