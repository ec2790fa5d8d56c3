//! One Parquet table with a row for each event, in order of rank and thread.

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::{
    ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer_mut,
};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use rankfold_files::{Layout, Signature, Target};
use rankfold_fold::{Definitions, Error, Event, Job, RankDefinitions, Sink, SiteId, Team};
use rankfold_profile::Profile;
use rustc_hash::FxBuildHasher;
use serde_json::json;

use crate::format::{CREATOR, Exported, Format};
use crate::rows::{Row, row};
use crate::task::{Run, Selection, Task};
use crate::track_log::{Chunk, Entry, Track, TrackLog};

pub const FORMAT: Format = Format {
    name: "parquet",
    about: "Every event as a row, for pandas, Polars and DuckDB",
    takes_selection: true,
    default_name: "events.parquet",
    layout: Layout::File { signature: Signature::Tail("Rankfold version ") },
    write,
};

const GROUP_ROWS: u64 = 1 << 17;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Int,
    Long,
    /// A long whose values hardly repeat, so that a dictionary would not pay.
    Time,
    /// Held as an index into [`Texts`].
    Text,
}

macro_rules! columns {
    ($($name:ident: $kind:ident,)*) => {
        const COLUMNS: &[(&str, Type)] = &[$((stringify!($name), Type::$kind),)*];

        #[derive(Clone, Copy, Default)]
        struct Cells { $($name: Option<u64>,)* }

        impl Cells {
            #[inline]
            fn in_order(&self) -> [Option<u64>; COLUMNS.len()] {
                [$(self.$name,)*]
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

struct ParquetSink<'a> {
    selection: &'a Selection,
    log: TrackLog<'a>,
    zero_ns: u64,
}

impl Sink for ParquetSink<'_> {
    fn begin(&mut self, job: &Job) {
        self.zero_ns = job.wall.start;
    }

    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        // The two ranks differ for a message, which is kept if either end is selected.
        if let Some((track, entry)) = row(self.zero_ns, rank, event)
            && (self.selection.has_rank(track.rank) || self.selection.has_rank(rank.number))
            && self.selection.touches(entry.start_ns..entry.end_ns())
        {
            self.log.push(track, &entry);
        }
    }

    fn end_round(&mut self, _: &mut Team<'_>, _: &Job) -> Result<(), Error> {
        self.log.check()
    }
}

/// The texts of a row group, each made once in the form that the library takes.
#[derive(Default)]
struct Texts(IndexMap<Box<str>, ByteArray, FxBuildHasher>);

impl Texts {
    fn cell(&mut self, text: &str) -> Option<u64> {
        Some(self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into(), text.into()).0)
            as u64)
    }

    fn at_site(
        &mut self,
        definitions: &Definitions,
        rank: &RankDefinitions,
        kind: &str,
        site: SiteId,
    ) -> Cells {
        let location = definitions.location(&rank[site]);
        Cells {
            kind: self.cell(kind),
            name: rank[site].function.and_then(|function| self.cell(function.name())),
            caller: self.cell(&location.caller),
            file: location.file.as_deref().and_then(|file| self.cell(file)),
            line: location.line.map(u64::from),
            ..Cells::default()
        }
    }
}

fn cells(run: &Run, track: Track, entry: &Entry<Row>, texts: &mut Texts) -> Cells {
    let (definitions, rank) = run.rank(track.rank).expect("a rank with events has a file");
    let mut at = |kind, site| texts.at_site(definitions, rank, kind, site);
    let cells = match entry.what {
        Row::Call { site, envelope, sent, received } => {
            let at = at("call", site);
            Cells {
                calls: Some(1),
                peer: envelope.peer.map(u64::from),
                tag: envelope.tag.map(u64::from),
                communicator: envelope
                    .communicator
                    .and_then(|communicator| texts.cell(&rank[communicator].name)),
                bytes_sent: Some(sent),
                bytes_received: Some(received),
                ..at
            }
        }
        Row::Polls { site, calls, inside_ns } => {
            Cells { calls: Some(calls), time_ns: Some(inside_ns), ..at("call", site) }
        }
        Row::Open { site } => at("open_call", site),
        Row::Received { site, bytes } => Cells { bytes_received: Some(bytes), ..at("call", site) },
        Row::Message { to, tag, bytes, .. } => {
            let (peer, tag) = (Some(to.rank.into()), tag.try_into().ok());
            Cells { kind: texts.cell("message"), peer, tag, bytes_sent: Some(bytes), ..Cells::default() }
        }
        Row::Wait { site, kind, cause, wait_ns, .. } => {
            let at = at("wait", site);
            Cells { wait: texts.cell(kind.into()), peer: Some(cause.into()), time_ns: Some(wait_ns), ..at }
        }
        Row::Span { subject, is_resumed, read, written } => Cells {
            kind: texts.cell(rank[subject].category().name),
            name: texts.cell(&definitions.name(rank, subject)),
            file: rank[subject].file().and_then(|file| texts.cell(file)),
            calls: Some((!is_resumed).into()),
            bytes_sent: Some(written),
            bytes_received: Some(read),
            ..Cells::default()
        },
        Row::Sample { stack, weight_ns } => {
            let functions = definitions.stacks.names(stack);
            let (name, stack) =
                (functions.last().and_then(|name| texts.cell(name)), texts.cell(&functions.join(";")));
            Cells { kind: texts.cell("sample"), name, stack, time_ns: Some(weight_ns), ..Cells::default() }
        }
    };
    Cells {
        rank: Some(track.rank.into()),
        thread: cells.stack.is_none().then_some(track.number.into()),
        start_ns: Some(entry.start_ns),
        end_ns: Some(entry.end_ns()),
        time_ns: cells.time_ns.or(Some(entry.duration_ns)),
        // Never null, so that pandas keeps them whole numbers.
        calls: cells.calls.or(Some(0)),
        bytes_sent: cells.bytes_sent.or(Some(0)),
        bytes_received: cells.bytes_received.or(Some(0)),
        ..cells
    }
}

/// Cells of one column that have yet to be encoded.
#[derive(Default)]
struct Column {
    /// For each row, 1 if it has a value. Parquet calls these definition levels.
    levels: Vec<i16>,
    values: Vec<u64>,
}

impl Column {
    fn encode_as<T: DataType>(
        &mut self,
        writer: &mut ColumnWriter<'_>,
        convert: impl Fn(u64) -> T::T,
    ) -> anyhow::Result<()> {
        let values: Vec<_> = self.values.drain(..).map(convert).collect();
        get_typed_column_writer_mut::<T>(writer).write_batch(&values, Some(&self.levels), None)?;
        self.levels.clear();
        Ok(())
    }
}

/// Makes one row group in memory, and returns the bytes and description of each column.
fn encode_group(
    run: &Run,
    schema: &SchemaDescriptor,
    properties: &Arc<WriterProperties>,
    chunks: &[Chunk<'_>],
) -> anyhow::Result<Vec<(Bytes, ColumnCloseResult)>> {
    let mut outputs: Vec<_> = COLUMNS.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
    let mut writers: Vec<_> = (schema.columns().iter().zip(&mut outputs))
        .map(|(column, out)| {
            get_column_writer(column.clone(), properties.clone(), Box::new(SerializedPageWriter::new(out)))
        })
        .collect();
    let (mut texts, mut columns) = (Texts::default(), <[Column; COLUMNS.len()]>::default());
    for chunk in chunks {
        for entry in chunk.entries()? {
            for (column, cell) in
                columns.iter_mut().zip(cells(run, chunk.track, &entry, &mut texts).in_order())
            {
                column.levels.push(cell.is_some().into());
                column.values.extend(cell);
            }
        }
        for ((column, writer), (_, kind)) in columns.iter_mut().zip(&mut writers).zip(COLUMNS) {
            match kind {
                Type::Int => column.encode_as::<Int32Type>(writer, |value| value as i32),
                Type::Long | Type::Time => {
                    column.encode_as::<Int64Type>(writer, |value| value.try_into().unwrap_or(i64::MAX))
                }
                Type::Text => {
                    column.encode_as::<ByteArrayType>(writer, |text| texts.0[text as usize].clone())
                }
            }?;
        }
    }
    let closed = writers.into_iter().map(ColumnWriter::close).collect::<Result<Vec<_>, _>>()?;
    outputs.into_iter().zip(closed).map(|(out, closed)| Ok((out.into_inner()?.into(), closed))).collect()
}

fn describe_table(profile: &Profile) -> anyhow::Result<(SchemaDescriptor, Arc<WriterProperties>)> {
    let notes = json!({"job": profile.job, "notes": profile.notes});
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
    Ok((SchemaDescriptor::new(Arc::new(schema)), Arc::new(properties.build())))
}

fn write(task: &Task<'_>, target: &Target) -> anyhow::Result<Exported> {
    let (sinks, run) = task.fold(|| ParquetSink {
        selection: &task.selection,
        log: TrackLog::new(target, task.ranks),
        zero_ns: 0,
    })?;
    let chunks = Chunk::all(sinks.iter().map(|sink| &sink.log));
    let (schema, properties) = describe_table(&run.profile)?;
    let path = target.write_file(|out| {
        let mut file = SerializedFileWriter::new(out, schema.root_schema_ptr(), properties.clone())?;
        let encode = |group: &&[Chunk<'_>]| encode_group(&run, &schema, &properties, group);
        task.in_parallel(&Chunk::batches(&chunks, GROUP_ROWS), encode, |columns| {
            let mut group = file.next_row_group()?;
            columns.into_iter().try_for_each(|(bytes, closed)| group.append_column(&bytes, closed))?;
            Ok(group.close().map(drop)?)
        })?;
        Ok(file.close().map(drop)?)
    })?;
    Ok(Exported { path, profile: run.profile, remarks: Vec::new() })
}
