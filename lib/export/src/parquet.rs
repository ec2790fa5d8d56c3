//! One Parquet table with a row for each event, in order of rank and thread.

use std::io::Write;
use std::sync::{Arc, mpsc};
use std::{mem, panic, thread};

use parquet::basic::{Compression, Encoding};
use parquet::column::writer::{ColumnWriter, get_typed_column_writer_mut};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rankfold_files::{Layout, Product, Signature, Target};
use rankfold_fold::Interner;
use rankfold_profile::WaitKind;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use crate::comms::Gist;
use crate::event::{Act, Event, Lane, What};
use crate::thread_log::{Sieve, ThreadLog};
use crate::watch::Job;
use crate::{CREATOR, Exported, Format, Selection, Task};

pub const FORMAT: Format = Format {
    name: "parquet",
    about: "Every event as a row, for pandas, Polars and DuckDB",
    takes_selection: true,
    product: Product {
        name: "parquet export",
        option: "-o",
        default_name: "events.parquet",
        layout: Layout::File { signature: Signature::Tail("Rankfold version ") },
    },
    write,
};

const GROUP_ROWS: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Int,
    Long,
    /// A long whose values hardly repeat, so that a dictionary would not pay.
    Time,
    /// Held as an index into the table's texts.
    Text,
}

macro_rules! columns {
    ($($name:ident: $kind:ident,)*) => {
        const COLUMNS: &[(&str, Type)] = &[$((stringify!($name), Type::$kind),)*];

        #[derive(Clone, Copy, Default)]
        struct Row { $($name: Option<u64>,)* }

        impl Row {
            #[inline]
            fn cells(&self) -> [&Option<u64>; COLUMNS.len()] {
                [$(&self.$name,)*]
            }
        }
    };
}

columns! {
    kind: Text,
    rank: Int,
    thread: Int,
    name: Text,
    start_ns: Time,
    end_ns: Time,
    time_ns: Time,
    calls: Long,
    peer: Int,
    tag: Int,
    communicator: Text,
    bytes_sent: Long,
    bytes_received: Long,
    wait: Text,
    caller: Text,
    file: Text,
    line: Int,
    stack: Text,
}

struct Selected<'a> {
    selection: &'a Selection,
    stacks: FxHashSet<u32>,
}

impl Sieve for Selected<'_> {
    fn keeps(&mut self, lane: Lane, event: &Event) -> bool {
        let is_selected = match event.what {
            What::Begin { .. } => false,
            What::Message { to, .. } if self.selection.has_rank(to.rank) => true,
            _ => self.selection.has_rank(lane.rank),
        };
        if let What::Sample { stack, .. } = event.what {
            self.stacks.insert(stack);
        }
        is_selected && self.selection.touches(&event.time())
    }
}

/// Makes rows of events.
struct Rows<'a> {
    job: &'a Job,
    /// Rows with the texts that go with each site, subject and stack.
    sites: Vec<Row>,
    subjects: Vec<Row>,
    stacks: FxHashMap<u32, Row>,
    comms: Vec<Option<u64>>,
    waits: [Option<u64>; WaitKind::ALL.len()],
    kinds: [Option<u64>; 4],
}

impl<'a> Rows<'a> {
    fn new(job: &'a Job, stacks: FxHashSet<u32>, texts: &mut Interner<String>) -> Self {
        let mut text = |text: &str| Some(texts.number(text.to_owned()).into());
        let sites = job.sites.iter().map(|(function, location)| Row {
            name: text(function.name()),
            caller: text(&location.caller),
            file: location.file.as_deref().and_then(&mut text),
            line: location.line.map(u64::from),
            ..Row::default()
        });
        let sites = sites.collect();
        let subjects = job.subjects.iter().map(|named| Row {
            kind: text(named.kind),
            name: text(&named.name),
            file: named.path.as_deref().and_then(&mut text),
            calls: Some(1),
            ..Row::default()
        });
        let subjects = subjects.collect();
        let stacks = stacks.into_iter().map(|number| {
            let functions = job.stack(number);
            let (name, stack) = (functions.last().and_then(|name| text(name)), text(&functions.join(";")));
            (number, Row { kind: text("sample"), name, stack, ..Row::default() })
        });
        Self {
            job,
            sites,
            subjects,
            stacks: stacks.collect(),
            comms: job.comms.labels().iter().map(|label| text(label)).collect(),
            waits: WaitKind::ALL.map(|kind| json!(kind).as_str().and_then(&mut text)),
            kinds: ["call", "open_call", "message", "wait"].map(text),
        }
    }

    fn of(&self, lane: Lane, event: &Event, acts: &[Act]) -> Row {
        let [call, open_call, message, wait] = self.kinds;
        let at = |site: u32| self.sites[site as usize];
        let row = match event.what {
            What::Call { site } => {
                let Gist { peer, tag, side, bytes_sent, bytes_received } = self.job.comms.gist(acts);
                Row {
                    kind: call,
                    calls: Some(1),
                    peer: peer.map(u64::from),
                    tag: tag.map(u64::from),
                    communicator: side.and_then(|side| self.comms[side as usize]),
                    bytes_sent: Some(bytes_sent),
                    bytes_received: Some(bytes_received),
                    ..at(site)
                }
            }
            What::Polls { site, calls, inside_ns } => {
                Row { kind: call, calls: Some(calls), time_ns: Some(inside_ns), ..at(site) }
            }
            What::Open { site } => Row { kind: open_call, ..at(site) },
            What::Message { to, tag, bytes, .. } => {
                let (peer, tag) = (Some(to.rank.into()), tag.try_into().ok());
                Row { kind: message, peer, tag, bytes_sent: Some(bytes), ..Row::default() }
            }
            What::Wait { site, kind, cause, wait_ns, .. } => {
                let (peer, time_ns) = (Some(cause.into()), Some(wait_ns));
                Row { kind: wait, wait: self.waits[kind as usize], peer, time_ns, ..at(site) }
            }
            What::Begin { subject, is_resumed } | What::End { subject, is_resumed } => {
                Row { calls: Some((!is_resumed).into()), ..self.subjects[subject as usize] }
            }
            What::Io { subject, bytes_read, bytes_written } => {
                let (bytes_sent, bytes_received) = (Some(bytes_written), Some(bytes_read));
                Row { bytes_sent, bytes_received, ..self.subjects[subject as usize] }
            }
            What::Aside { subject } => self.subjects[subject as usize],
            What::Sample { stack, weight_ns } => Row { time_ns: Some(weight_ns), ..self.stacks[&stack] },
        };
        Row {
            rank: Some(lane.rank.into()),
            thread: row.stack.is_none().then_some(lane.thread.into()),
            start_ns: Some(event.start_ns),
            end_ns: Some(event.end_ns()),
            time_ns: row.time_ns.or(Some(event.duration_ns)),
            // Never null, so that pandas keeps them whole numbers.
            calls: row.calls.or(Some(0)),
            bytes_sent: row.bytes_sent.or(Some(0)),
            bytes_received: row.bytes_received.or(Some(0)),
            ..row
        }
    }
}

/// One column of a row group.
#[derive(Default)]
struct Column {
    /// For each row, whether it has a value.
    levels: Vec<i16>,
    values: Vec<u64>,
}

impl Column {
    fn write_as<T: DataType>(
        &self,
        writer: &mut ColumnWriter<'_>,
        convert: impl Fn(u64) -> T::T,
    ) -> Result<()> {
        let (mut values, mut batch) = (self.values.iter().copied(), Vec::new());
        for levels in self.levels.chunks(1024) {
            batch.clear();
            batch.extend(values.by_ref().take(levels.iter().sum::<i16>() as usize).map(&convert));
            get_typed_column_writer_mut::<T>(writer).write_batch(&batch, Some(levels), None)?;
        }
        Ok(())
    }
}

/// The rows of one row group.
#[derive(Default)]
struct Group([Column; COLUMNS.len()]);

impl Group {
    fn rows(&self) -> usize {
        self.0[0].levels.len()
    }

    #[inline]
    fn push(&mut self, row: &Row) {
        for (column, cell) in self.0.iter_mut().zip(row.cells()) {
            column.levels.push(cell.is_some().into());
            if let Some(value) = cell {
                column.values.push(*value);
            }
        }
    }
}

struct Table<W: Write> {
    file: SerializedFileWriter<W>,
    texts: Vec<ByteArray>,
}

impl<W: Write + Send> Table<W> {
    fn new(out: W, job: &Job, texts: &[String]) -> Result<Self> {
        let notes = json!({"job": job.profile.job, "notes": job.profile.notes});
        let mut properties = WriterProperties::builder()
            .set_created_by(format!("{CREATOR} version {}", env!("CARGO_PKG_VERSION")))
            .set_key_value_metadata(Some(vec![KeyValue::new("rankfold".to_owned(), notes.to_string())]))
            .set_compression(Compression::ZSTD(Default::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let mut fields = String::new();
        for &(name, kind) in COLUMNS {
            fields += &match kind {
                Type::Int => format!("optional int32 {name};"),
                Type::Long | Type::Time => format!("optional int64 {name};"),
                Type::Text => format!("optional binary {name} (STRING);"),
            };
            properties = match kind {
                Type::Time => properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED),
                // Every group has nearly all texts, so their range would spare a reader nothing.
                Type::Text => properties.set_column_statistics_enabled(name.into(), EnabledStatistics::None),
                _ => properties,
            };
        }
        let schema = parse_message_type(&format!("message events {{ {fields} }}"))?;
        Ok(Self {
            file: SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?,
            texts: texts.iter().map(|text| text.as_str().into()).collect(),
        })
    }

    /// Leaves `rows` empty.
    fn write_group(&mut self, rows: &mut Group) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for (column, (_, kind)) in rows.0.iter_mut().zip(COLUMNS) {
            let mut writer = group.next_column()?.expect("the schema has these columns");
            let out = writer.untyped();
            match kind {
                Type::Int => column.write_as::<Int32Type>(out, |value| value as i32),
                Type::Long | Type::Time => {
                    column.write_as::<Int64Type>(out, |value| value.try_into().unwrap_or(i64::MAX))
                }
                Type::Text => column.write_as::<ByteArrayType>(out, |text| self.texts[text as usize].clone()),
            }?;
            writer.close()?;
            column.levels.clear();
            column.values.clear();
        }
        group.close().map(drop)
    }
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let mut selected = Selected { selection: &task.selection, stacks: FxHashSet::default() };
    let (spill, job) = ThreadLog::fill(task, target, &mut selected)?;
    let mut texts = Interner::default();
    let rows = Rows::new(&job, selected.stacks, &mut texts);
    let path = target.write_file(|out| {
        let mut table = Table::new(out, &job, &texts.values)?;
        // Encoding takes as long as making the rows, so it has a thread, and two groups go to and fro.
        let ((to_encoder, full), (to_filler, empty)) = (mpsc::channel(), mpsc::channel());
        to_filler.send(Group::default())?;
        thread::scope(|scope| {
            let encoder = thread::Builder::new().spawn_scoped(scope, move || {
                for mut group in full {
                    table.write_group(&mut group)?;
                    _ = to_filler.send(group);
                }
                table.file.close()
            })?;
            let mut group = Group::default();
            let filled = spill.lanes().try_for_each(|lane| {
                spill.read(task, lane, |event, acts| {
                    if group.rows() == GROUP_ROWS {
                        to_encoder.send(mem::replace(&mut group, empty.recv()?))?;
                    }
                    group.push(&rows.of(lane, event, acts));
                    Ok(())
                })
            });
            if group.rows() > 0 {
                _ = to_encoder.send(group);
            }
            drop(to_encoder);
            // If the encoder failed, that is also why the filling did.
            encoder.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            filled
        })
    })?;
    Ok(Exported { path, profile: job.profile, remarks: Vec::new() })
}
