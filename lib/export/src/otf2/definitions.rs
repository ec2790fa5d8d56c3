//! What events refer to. Each thing gets its number when an event first needs it, and is defined at the end.

use std::collections::BTreeMap;

use rankfold_fold::Interner;
use rankfold_mpi_api::Function;

use super::archive::DefinitionWriter;
use super::meaning::{Meaning, role};
use crate::comms::Comms;
use crate::event::Lane;
use crate::watch::Job;

pub const UNDEFINED: u32 = u32::MAX;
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
pub fn location(lane: Lane) -> u64 {
    u64::from(lane.thread) << 32 | u64::from(lane.rank)
}

#[derive(Clone, Copy)]
pub struct Site {
    pub region: u32,
    pub line: Option<u32>,
}

pub struct Definitions<'a> {
    pub job: &'a Job,
    /// By the fold's numbers.
    pub sites: Vec<Site>,
    functions: Interner<Function>,
    /// The regions that follow those of functions: each a name, and whether it is an operation on a file.
    others: Interner<(&'a str, bool)>,
    lines: Interner<(&'a str, u32)>,
    /// For each side, the first side of its communicator. `None` if it has members of another world.
    first_sides: Vec<Option<u32>>,
    comms: Interner<u32>,
    /// By their communicators.
    windows: Interner<u32>,
    /// With their numbers of events.
    pub locations: Vec<(Lane, u64)>,
}

impl<'a> Definitions<'a> {
    pub fn new(job: &'a Job) -> Self {
        let (mut functions, mut lines) = (Interner::default(), Interner::default());
        let sites = job.sites.iter().map(|(function, location)| Site {
            region: functions.number(*function),
            line: location.file.as_deref().zip(location.line).map(|line| lines.number(line)),
        });
        let is_native: Vec<_> =
            job.comms.groups.iter().map(|group| group.iter().all(Option::is_some)).collect();
        let mut firsts = BTreeMap::new();
        let first_sides = (0..).zip(&job.comms.sides).map(|(number, side)| {
            let groups = [side.local, side.remote.unwrap_or(side.local)];
            let key = (side.identity, groups[0].min(groups[1]));
            groups
                .iter()
                .all(|&group| is_native[group as usize])
                .then(|| *firsts.entry(key).or_insert(number))
        });
        let mut comms = Interner::default();
        comms.number(Comms::WORLD);
        let (sites, first_sides) = (sites.collect(), first_sides.collect());
        Self {
            job,
            sites,
            functions,
            others: Interner::default(),
            lines,
            first_sides,
            comms,
            windows: Interner::default(),
            locations: Vec::new(),
        }
    }

    #[inline]
    pub fn comm(&mut self, side: Option<u32>) -> Option<u32> {
        match self.first_sides[side? as usize]? {
            Comms::WORLD => Some(0),
            side => Some(self.comms.number(side)),
        }
    }

    pub fn region_of(&mut self, subject: u32) -> u32 {
        let named = &self.job.subjects[subject as usize];
        self.functions.values.len() as u32 + self.others.number((&named.name, named.path.is_some()))
    }

    pub fn window(&mut self, comm: u32) -> u32 {
        self.windows.number(comm)
    }

    pub fn write(&self, out: &mut DefinitionWriter<'_>) -> anyhow::Result<()> {
        let (about, none, mpi) = (&self.job.profile.job, out.text("")?, out.text("MPI")?);
        out.clock(1_000_000_000, 0, about.wall_ns, about.started_unix_s.saturating_mul(1_000_000_000))?;
        out.paradigm(MPI_PARADIGM, mpi, PROCESS_PARADIGM_CLASS)?;
        for (id, (name, description, kind)) in (0..).zip(ATTRIBUTES) {
            let (name, description) = (out.text(name)?, out.text(description)?);
            out.attribute(id, name, description, kind)?;
        }
        self.write_locations(out)?;
        for (id, &function) in (0..).zip(&self.functions.values) {
            let name = out.text(function.name())?;
            // Scalasca and Vampir expect "MPI" for the file of an MPI function.
            out.region(id, name, name, none, Meaning::of(function).role, MPI_PARADIGM, 0, mpi, 0, 0)?;
        }
        for (id, &(name, is_io)) in (self.functions.values.len() as u32..).zip(&self.others.values) {
            let (role, paradigm) =
                if is_io { (role::FILE_IO, NO_PARADIGM) } else { (role::CODE, USER_PARADIGM) };
            let name = out.text(name)?;
            out.region(id, name, name, none, role, paradigm, 0, UNDEFINED, 0, 0)?;
        }
        for (id, &(file, line)) in (0..).zip(&self.lines.values) {
            let file = out.text(file)?;
            out.source_line(id, file, line)?;
        }
        self.write_comms(out)
    }

    fn write_locations(&self, out: &mut DefinitionWriter<'_>) -> anyhow::Result<()> {
        let (machine, node) = (out.text("machine")?, out.text("node")?);
        out.system_node(0, machine, machine, UNDEFINED)?;
        out.system_domain(0, MACHINE_DOMAIN)?;
        let mut hosts = Interner::default();
        for rank in &self.job.profile.ranks {
            let (known, host) = (hosts.values.len(), 1 + hosts.number(&rank.host));
            if hosts.values.len() > known {
                let name = out.text(if rank.host.is_empty() { "unknown" } else { &rank.host })?;
                out.system_node(host, name, node, 0)?;
                out.system_domain(host, SHARED_MEMORY_DOMAIN)?;
            }
            let name = out.text(&format!("MPI Rank {}", rank.rank))?;
            out.location_group(rank.rank, name, PROCESS, host, UNDEFINED)?;
        }
        for &(lane, events) in &self.locations {
            let name = match lane.thread {
                0 => out.text("Master thread")?,
                thread => out.text(&format!("Thread {thread}"))?,
            };
            out.location(location(lane), name, CPU_THREAD, events, lane.rank)?;
        }
        Ok(())
    }

    fn write_comms(&self, out: &mut DefinitionWriter<'_>) -> anyhow::Result<()> {
        let (comms, labels) = (&self.job.comms, self.job.comms.labels());
        let world: Vec<_> = (0..self.job.profile.job.ranks.into()).collect();
        out.group(0, GROUP_OF_LOCATIONS, MPI_PARADIGM, &world)?;
        let mut groups = Interner::default();
        let mut group = |out: &mut DefinitionWriter<'_>, number: u32| {
            let (known, id) = (groups.values.len(), 1 + groups.number(number));
            if groups.values.len() > known {
                let ranks = comms.groups[number as usize].iter().flatten().map(|&rank| rank.into());
                out.group(id, GROUP_OF_RANKS, MPI_PARADIGM, &ranks.collect::<Vec<_>>())?;
            }
            anyhow::Ok(id)
        };
        for (id, &number) in (0..).zip(&self.comms.values) {
            let (side, name) = (&comms.sides[number as usize], out.text(&labels[number as usize])?);
            match (group(out, side.local)?, side.remote.map(|remote| group(out, remote)).transpose()?) {
                (local, Some(remote)) => out.inter_comm(id, name, local, remote, UNDEFINED, 0)?,
                (local, None) => out.comm(id, name, local, UNDEFINED, 0)?,
            }
        }
        for (id, &comm) in (0..).zip(&self.windows.values) {
            let name = out.text(&labels[self.comms.values[comm as usize] as usize])?;
            out.window(id, name, comm, 0)?;
        }
        Ok(())
    }
}
