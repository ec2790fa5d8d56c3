//! The JSON of Chrome's trace viewer: a slice for each call, wait and region, and a flow for each message.

use std::fmt::{self, Display};
use std::io::{self, Write};

use anyhow::ensure;
use rankfold_files::{Layout, Product, Signature, Target};
use rankfold_profile::text::{count, duration};
use serde_json::json;

use crate::comms::Gist;
use crate::event::{Act, Event, Lane, What};
use crate::thread_log::{Sieve, ThreadLog};
use crate::watch::Job;
use crate::{Exported, Format, Selection, Task};

const OPENING: &str = r#"{"rankfoldVersion":"#;
/// About 600 MB of JSON, which is past what viewers load.
const MOST_CALLS: u64 = 2_000_000;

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

struct Window<'a> {
    selection: &'a Selection,
    calls: u64,
    /// The latest start among the first calls, well short of the limit since ranks are read by turns.
    safe_end_ns: u64,
}

impl Sieve for Window<'_> {
    fn keeps(&mut self, lane: Lane, event: &Event) -> bool {
        let selection = self.selection;
        if !selection.touches(&event.time()) || !selection.has_rank(lane.rank) {
            return false;
        }
        match event.what {
            // Where clocks disagree, a message may seem to take no time, and its arrow would be reversed.
            What::Message { to, is_completed, .. } => {
                (event.duration_ns > 1 || !is_completed)
                    && selection.has_rank(to.rank)
                    && [event.start_ns, event.end_ns()].iter().all(|ns| selection.window_ns.contains(ns))
            }
            What::Wait { polled_ns, .. } => {
                polled_ns < event.duration_ns && event.start_ns + polled_ns < selection.window_ns.end
            }
            What::Begin { .. } | What::Sample { .. } => false,
            _ => {
                self.calls += 1;
                if self.calls <= MOST_CALLS / 4 {
                    self.safe_end_ns = self.safe_end_ns.max(event.start_ns);
                }
                true
            }
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.calls <= MOST_CALLS,
            "that is more than {} calls and regions, which no viewer of Chrome's JSON loads. Choose a window, such as \
             --from {} --to {}, or some --ranks. trace.pftrace shows the whole run",
            count(MOST_CALLS),
            duration(self.selection.window_ns.start).replace(' ', ""),
            format_args!("{}us", self.safe_end_ns / 1000 + 1),
        );
        Ok(())
    }
}

/// Nanoseconds, shown as the format's microseconds.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Viewers take process and thread 0 for the kernel's, and may take a thread's number as unique.
fn ids(Lane { rank, thread }: Lane, ranks: u32) -> String {
    let tid = u64::from(thread) * u64::from(ranks) + u64::from(rank) + 1;
    format!(r#""pid":{},"tid":{tid}"#, rank + 1)
}

struct Writer<'a, W> {
    out: W,
    job: &'a Job,
    /// As JSON: each site's fields in `args`, and each communicator's name.
    sites: Vec<String>,
    comms: Vec<String>,
    /// Of flows and of slices that need not nest.
    last_id: u64,
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let mut window = Window { selection: &task.selection, calls: 0, safe_end_ns: 0 };
    let (spill, job) = ThreadLog::fill(task, target, &mut window)?;
    let sites = job.sites.iter().map(|(_, location)| match location.line {
        Some(_) => format!(r#""caller":{},"line":{}"#, json!(location.caller), json!(location.short())),
        None => format!(r#""caller":{}"#, json!(location.caller)),
    });
    let comms = job.comms.labels().iter().map(|label| json!(label).to_string()).collect();
    let notes: Vec<_> = job.profile.notes.iter().map(|note| &note.text).collect();
    let about =
        json!({"program": job.profile.job.program, "complete": job.profile.job.complete, "notes": notes});

    let path = target.write_file(|out| {
        write!(out, r#"{OPENING}{},"displayTimeUnit":"ns","#, json!(env!("CARGO_PKG_VERSION")))?;
        write!(out, r#""otherData":{about},"traceEvents":["#)?;
        let mut writer = Writer { out, job: &job, sites: sites.collect(), comms, last_id: 0 };
        for (position, lane) in spill.lanes().enumerate() {
            let ids = ids(lane, job.profile.job.ranks);
            writer.name_lane(lane, &ids, if position == 0 { "" } else { "," })?;
            spill.read(task, lane, |event, acts| Ok(writer.event(&ids, event, acts)?))?;
        }
        Ok(writeln!(writer.out, "\n]}}")?)
    })?;
    let remarks = (window.calls == 0).then(|| "No call falls in that window.".to_owned());
    Ok(Exported { path, profile: job.profile, remarks: remarks.into_iter().collect() })
}

impl<W: Write> Writer<'_, W> {
    fn name_lane(&mut self, Lane { rank, thread }: Lane, ids: &str, mut separator: &str) -> io::Result<()> {
        let host = &self.job.profile.ranks[rank as usize].host;
        for (name, args) in [
            ("process_name", json!({"name": format!("Rank {rank} on {host}")})),
            ("process_sort_index", json!({"sort_index": rank})),
            ("thread_name", json!({"name": format!("Thread {thread}")})),
        ] {
            write!(self.out, "{separator}\n{{\"ph\":\"M\",{ids},\"name\":\"{name}\",\"args\":{args}}}")?;
            separator = ",";
        }
        Ok(())
    }

    /// Leaves the slice's `args` open.
    fn open_slice(
        &mut self,
        ids: &str,
        kind: &str,
        quoted_name: impl Display,
        start_ns: u64,
        end_ns: u64,
    ) -> io::Result<()> {
        let (ts, dur) = (Micros(start_ns), Micros(end_ns - start_ns));
        write!(self.out, ",\n{{\"ph\":\"X\",{ids},\"ts\":{ts},\"dur\":{dur},")?;
        write!(self.out, r#""cat":"{kind}","name":{quoted_name},"args":{{"#)
    }

    fn open_call(&mut self, ids: &str, site: u32, event: &Event) -> io::Result<()> {
        let function = self.job.sites[site as usize].0.name();
        self.open_slice(ids, "mpi", format_args!("\"{function}\""), event.start_ns, event.end_ns())?;
        self.out.write_all(self.sites[site as usize].as_bytes())
    }

    fn event(&mut self, ids: &str, event: &Event, acts: &[Act]) -> io::Result<()> {
        match event.what {
            What::Call { site } => {
                self.open_call(ids, site, event)?;
                let Gist { peer, tag, side, bytes_sent, bytes_received } = self.job.comms.gist(acts);
                for (name, value) in [
                    ("peer", peer.map(u64::from)),
                    ("tag", tag.map(u64::from)),
                    ("bytes_sent", Some(bytes_sent).filter(|&bytes| bytes > 0)),
                    ("bytes_received", Some(bytes_received).filter(|&bytes| bytes > 0)),
                ] {
                    value.map_or(Ok(()), |value| write!(self.out, r#","{name}":{value}"#))?;
                }
                if let Some(side) = side {
                    write!(self.out, r#","communicator":{}"#, self.comms[side as usize])?;
                }
            }
            What::Polls { site, calls, inside_ns } => {
                self.open_call(ids, site, event)?;
                write!(self.out, r#","calls":{calls},"in_mpi_ns":{inside_ns}"#)?;
            }
            What::Open { site } => {
                self.open_call(ids, site, event)?;
                write!(self.out, r#","never_returned":true"#)?;
            }
            What::Wait { kind, cause, polled_ns, .. } => {
                self.open_slice(
                    ids,
                    "wait",
                    json!(kind.label()),
                    event.start_ns + polled_ns,
                    event.end_ns(),
                )?;
                write!(self.out, r#""waited_for_rank":{cause}"#)?;
            }
            What::Aside { subject } if event.duration_ns > 0 => {
                self.last_id += 1;
                let named = &self.job.subjects[subject as usize];
                let about = format!(
                    r#""cat":"{}","name":{},"id2":{{"local":"{}"}}"#,
                    named.kind,
                    json!(named.name),
                    self.last_id
                );
                return [('b', event.start_ns), ('e', event.end_ns())].into_iter().try_for_each(
                    |(phase, ns)| {
                        write!(self.out, ",\n{{\"ph\":\"{phase}\",{ids},\"ts\":{},{about}}}", Micros(ns))
                    },
                );
            }
            What::End { subject, .. } | What::Aside { subject } | What::Io { subject, .. } => {
                let named = &self.job.subjects[subject as usize];
                self.open_slice(ids, named.kind, json!(named.name), event.start_ns, event.end_ns())?;
                if let What::Io { bytes_read, bytes_written, .. } = event.what {
                    write!(
                        self.out,
                        r#""file":{},"bytes":{}"#,
                        json!(named.path),
                        bytes_read.max(bytes_written)
                    )?;
                }
            }
            What::Begin { .. } | What::Sample { .. } => return Ok(()),
            What::Message { to, tag, bytes, .. } => {
                // Each end has a slice of its own: Perfetto draws an arrow from the slice that began first.
                self.last_id += 1;
                self.open_slice(ids, "message", r#""message sent""#, event.start_ns, event.start_ns)?;
                write!(
                    self.out,
                    r#""tag":{tag},"bytes":{bytes}}},"bind_id":{},"flow_out":true}}"#,
                    self.last_id
                )?;
                let (receiver, landed_ns) = (
                    self::ids(to, self.job.profile.job.ranks),
                    event.start_ns + event.duration_ns.max(2) - 1,
                );
                self.open_slice(&receiver, "message", r#""message received""#, landed_ns, landed_ns)?;
                return write!(self.out, r#"}},"bind_id":{},"flow_in":true}}"#, self.last_id);
            }
        }
        self.out.write_all(b"}}")
    }
}
