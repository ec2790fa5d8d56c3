//! What events refer to. All of it is numbered before any event is written, so that threads can share it.

use std::borrow::Cow;

use indexmap::IndexSet;
use rankfold_fold::{Communicator, Nesting, RankDefinitions, SubjectId};
use rankfold_mpi_api::Function;
use rankfold_rank_file::Members;
use rustc_hash::FxBuildHasher;

use super::comms::{Comm, CommTable};
use super::meaning::{Meaning, role};
use super::visits::UNDEFINED;
use super::writers::DefinitionWriter;
use crate::task::Run;
use crate::track_log::Track;

const USER_PARADIGM: u8 = 1;
const MPI_PARADIGM: u8 = 4;
const NO_PARADIGM: u8 = 22;
const PROCESS_PARADIGM_CLASS: u8 = 0;
const MACHINE_DOMAIN: u8 = 0;
const SHARED_MEMORY_DOMAIN: u8 = 1;
const PROCESS: u8 = 1;
const CPU_THREAD: u8 = 1;
const GROUP_OF_LOCATIONS: u8 = 4;
const GROUP_OF_RANKS: u8 = 5;
const UINT64: u8 = 4;
const SOURCE_CODE_LOCATION: u8 = 20;

/// In the order of [`ATTRIBUTES`].
pub enum Attribute {
    Line,
    Polls,
    NeverReturned,
    BytesWritten,
    BytesRead,
}

const ATTRIBUTES: [(&str, &str, u8); 5] = [
    ("SOURCE_CODE_LOCATION", "Where the call was made", SOURCE_CODE_LOCATION),
    ("POLLS", "The fruitless polls that this visit stands for", UINT64),
    ("NEVER_RETURNED", "The recording ended inside this call", UINT64),
    ("BYTES_WRITTEN", "Bytes written to a file", UINT64),
    ("BYTES_READ", "Bytes read from a file", UINT64),
];

/// Thread 0 has its rank's number, as in Score-P's traces.
pub fn location(track: Track) -> u64 {
    u64::from(track.number) << 32 | u64::from(track.rank)
}

/// A thing's number is its place in one of these.
type Numbered<T> = IndexSet<T, FxBuildHasher>;

fn number<T: std::hash::Hash + Eq>(all: &Numbered<T>, one: &T) -> u32 {
    all.get_index_of(one).map_or(UNDEFINED, |index| index as u32)
}

pub struct Definitions<'a> {
    run: &'a Run,
    functions: Numbered<Function>,
    /// The regions that follow those of functions: each a name, and whether it is an operation on a file.
    spans: Numbered<(Cow<'a, str>, bool)>,
    lines: Numbered<(&'a str, u32)>,
    /// By the fold's number for a location.
    pub line_numbers: Vec<Option<u32>>,
    pub comms: CommTable,
}

impl<'a> Definitions<'a> {
    pub fn new(run: &'a Run, comms: CommTable) -> Self {
        let (mut functions, mut spans, mut lines) = <(Numbered<_>, Numbered<_>, Numbered<_>)>::default();
        for (definitions, rank) in run.ranks() {
            functions.extend(rank.sites.iter().filter_map(|site| site.function));
            for (id, subject) in (0..).map(SubjectId).zip(&rank.subjects) {
                if matches!(subject.category().nesting, Nesting::AroundCalls | Nesting::AmongCalls) {
                    spans.insert((definitions.name(rank, id), subject.file().is_some()));
                }
            }
        }
        let line_numbers = (run.definitions[0].locations.iter())
            .map(|location| Some(lines.insert_full((location.file.as_deref()?, location.line?)).0 as u32))
            .collect();
        Self { run, functions, spans, lines, line_numbers, comms }
    }

    pub fn function_region(&self, function: Function) -> u32 {
        number(&self.functions, &function)
    }

    /// For each of a rank's subjects, its region. Only those that nest with calls have one.
    pub fn span_regions(
        &self,
        definitions: &rankfold_fold::Definitions,
        rank: &'a RankDefinitions,
    ) -> Vec<u32> {
        let region = |id| number(&self.spans, &(definitions.name(rank, id), rank[id].file().is_some()));
        (0..rank.subjects.len() as u32)
            .map(|id| region(SubjectId(id)).saturating_add(self.functions.len() as u32))
            .collect()
    }

    /// `locations` has each track with its number of events.
    pub fn write(&self, out: &mut DefinitionWriter<'_>, locations: &[(Track, u64)]) -> anyhow::Result<()> {
        let (about, none, mpi) = (&self.run.profile.job, out.text("")?, out.text("MPI")?);
        out.clock(1_000_000_000, 0, about.wall_ns, about.started_unix_s.saturating_mul(1_000_000_000))?;
        out.paradigm(MPI_PARADIGM, mpi, PROCESS_PARADIGM_CLASS)?;
        for (id, (name, description, kind)) in (0..).zip(ATTRIBUTES) {
            let (name, description) = (out.text(name)?, out.text(description)?);
            out.attribute(id, name, description, kind)?;
        }
        self.write_locations(out, locations)?;
        for (id, &function) in (0..).zip(&self.functions) {
            let name = out.text(function.name())?;
            // Scalasca and Vampir expect "MPI" for the file of an MPI function.
            out.region(id, name, name, none, Meaning::of(function).role, MPI_PARADIGM, 0, mpi, 0, 0)?;
        }
        for (id, (name, is_io)) in (self.functions.len() as u32..).zip(&self.spans) {
            let (role, paradigm) =
                if *is_io { (role::FILE_IO, NO_PARADIGM) } else { (role::CODE, USER_PARADIGM) };
            let name = out.text(name)?;
            out.region(id, name, name, none, role, paradigm, 0, UNDEFINED, 0, 0)?;
        }
        for (id, &(file, line)) in (0..).zip(&self.lines) {
            let file = out.text(file)?;
            out.source_line(id, file, line)?;
        }
        self.write_comms(out)
    }

    fn write_locations(
        &self,
        out: &mut DefinitionWriter<'_>,
        locations: &[(Track, u64)],
    ) -> anyhow::Result<()> {
        let (machine, node) = (out.text("machine")?, out.text("node")?);
        out.system_node(0, machine, machine, UNDEFINED)?;
        out.system_domain(0, MACHINE_DOMAIN)?;
        let mut hosts = IndexSet::new();
        for rank in &self.run.profile.ranks {
            let (index, is_new) = hosts.insert_full(&rank.host);
            // Node 0 is the machine.
            let host = 1 + index as u32;
            if is_new {
                let name = out.text(if rank.host.is_empty() { "unknown" } else { &rank.host })?;
                out.system_node(host, name, node, 0)?;
                out.system_domain(host, SHARED_MEMORY_DOMAIN)?;
            }
            let name = out.text(&format!("MPI Rank {}", rank.rank))?;
            out.location_group(rank.rank, name, PROCESS, host, UNDEFINED)?;
        }
        for &(track, events) in locations {
            let name = match (self.run.queue(track), track.number) {
                (Some(queue), _) => out.text(queue)?,
                (None, 0) => out.text("Master thread")?,
                (None, thread) => out.text(&format!("Thread {thread}"))?,
            };
            out.location(location(track), name, CPU_THREAD, events, track.rank)?;
        }
        Ok(())
    }

    fn write_comms(&self, out: &mut DefinitionWriter<'_>) -> anyhow::Result<()> {
        let world: Vec<_> = (0..self.run.profile.job.ranks.into()).collect();
        out.group(0, GROUP_OF_LOCATIONS, MPI_PARADIGM, &world)?;
        let mut groups = Numbered::<Members>::default();
        let mut group = |out: &mut DefinitionWriter<'_>, members: &Members| {
            let (index, is_new) = groups.insert_full(members.clone());
            let id = 1 + index as u32;
            if is_new {
                out.group(
                    id,
                    GROUP_OF_RANKS,
                    MPI_PARADIGM,
                    &Vec::from_iter(members.iter().flatten().map(u64::from)),
                )?;
            }
            anyhow::Ok(id)
        };
        let defined = |comm: Comm| {
            &self.run.rank(comm.rank).expect("a rank with events has a file").1[comm.communicator]
        };
        self.comms.read(|id, comm| {
            let Communicator { group: sides, name, .. } = defined(comm);
            let (name, local) = (out.text(name)?, group(out, &sides.local)?);
            match sides.remote.as_ref().map(|remote| group(out, remote)).transpose()? {
                Some(remote) => out.inter_comm(id, name, local, remote, UNDEFINED, 0)?,
                None => out.comm(id, name, local, UNDEFINED, 0)?,
            }
            comm.window.map_or(Ok(()), |window| out.window(window, name, id, 0))
        })
    }
}
