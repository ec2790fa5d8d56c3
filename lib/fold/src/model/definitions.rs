//! What the numbers in events stand for.

use std::borrow::Cow;
use std::ops::{Index, Range};
use std::sync::Arc;

use indexmap::IndexSet;
use rankfold_mpi_api::Function;
use rankfold_profile::{Location, StretchEnd};
use rankfold_rank_file::RankFile;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::group::Group;
use super::ids::{CommunicatorId, SiteId, SubjectId};
use super::measured::Stacks;
use super::outcome::Outcome;
use super::spans::{Span, SpanKind, Subject};
use super::tree::{NodeId, Tree};
use crate::workers::Roster;

/// What every worker knows of the job before any call is read.
pub struct Job {
    pub roster: Roster,
    /// From the first call's entry to the last sign of life.
    pub wall: Range<u64>,
    /// From the earliest end of `MPI_Init` to the latest start of `MPI_Finalize`. Until all calls have been
    /// read, it ends where `wall` does.
    pub measured: Range<u64>,
    /// The time that was asked for. Events that do not touch it may be left out.
    pub window: Range<u64>,
    /// Some rank has one of NCCL's communicators.
    pub has_device_communicators: bool,
}

/// One worker's table of definitions, once the fold has ended.
pub struct Definitions {
    pub job: Job,
    /// This worker's ranks, in order.
    pub ranks: Vec<RankDefinitions>,
    /// The places of all call sites of the job. The list is sorted, and the same on every worker.
    pub locations: Vec<Location>,
    pub stacks: Stacks,
}

impl Definitions {
    /// The rank must be this worker's.
    pub fn rank(&self, number: u32) -> &RankDefinitions {
        &self.ranks[self.job.roster.index_of(number)]
    }

    pub fn location(&self, site: &Site) -> &Location {
        &self.locations[site.line.location as usize]
    }

    /// A call's function and place, as the profile gives them.
    pub fn describe(&self, line: Line) -> StretchEnd {
        let function = line.function.map_or("", Function::name).to_owned();
        StretchEnd { function, location: self.locations[line.location as usize].clone() }
    }

    /// The name to show for a span.
    pub fn name<'a>(&self, rank: &'a RankDefinitions, subject: SubjectId) -> Cow<'a, str> {
        let subject = &rank[subject];
        match subject.site {
            Some(site) => format!("{} {}", subject.name(), self.location(&rank[site]).short()).into(),
            None => subject.name().into(),
        }
    }
}

/// One rank's definitions. They grow as it is read, and an event only names what is there already.
/// Index them by an id: `rank[call.origin.site].function`.
#[derive(Clone, Default)]
pub struct RankDefinitions {
    /// In `MPI_COMM_WORLD`.
    pub number: u32,
    /// Its place among this worker's ranks.
    pub index: usize,
    pub file: Arc<RankFile>,
    pub sites: Vec<Site>,
    pub communicators: Vec<Communicator>,
    pub subjects: IndexSet<Subject, FxBuildHasher>,
    /// Paths of regions. A range is a child of the root. So that recursion cannot grow the tree, a region
    /// right within itself has the same node, and one that is further up its path already has no children:
    /// what begins within it becomes its sibling.
    pub regions: Tree<SubjectId>,
    /// The names of its device queues. Their track numbers follow those of its threads.
    pub queues: Vec<Arc<str>>,
    /// It is only whole once the fold has ended.
    pub outcome: Outcome,
}

impl RankDefinitions {
    /// Whether every record up to its last sign of life is there, so that what is absent did not happen.
    pub(crate) fn has_every_record(&self) -> bool {
        !self.is_damaged() && self.file.stopped.is_none() && self.file.summary.is_none()
    }

    /// How many thread numbers the rank uses.
    pub fn threads(&self) -> u32 {
        self.file.threads.last().map_or(0, |stream| stream.thread + 1)
    }

    /// How many track numbers it uses.
    pub fn tracks(&self) -> u32 {
        self.threads() + self.queues.len() as u32
    }

    pub fn track(&self, track: u32) -> Track<'_> {
        let queue = track.checked_sub(self.threads()).and_then(|queue| self.queues.get(queue as usize));
        queue.map_or(Track::Thread(track), |name| Track::Queue(name))
    }

    /// Whether it finalised MPI and ended its file.
    pub fn is_finished(&self) -> bool {
        self.file.end.as_ref().is_some_and(|end| end.finalized)
    }

    pub fn is_damaged(&self) -> bool {
        self.outcome.has_gap || !self.file.damage.is_empty()
    }

    /// Whether the region that `path` ends in is also further up that path.
    pub fn is_repeat(&self, path: NodeId) -> bool {
        let mut subjects = self.regions.path(path).map(|(_, subject)| subject);
        subjects.next().is_some_and(|own| subjects.any(|outer| outer == own))
    }

    /// A span with nothing but its times.
    #[inline]
    pub(crate) fn span(&self, track: u32, subject: SubjectId, time: Range<u64>, depth: usize) -> Span {
        let (enter_ns, leave_ns, depth) = (time.start, time.end.max(time.start), depth as u32);
        let measured_ns = self.outcome.lifetime.measured_ns(time);
        Span { track, subject, enter_ns, leave_ns, measured_ns, depth, ..Span::default() }
    }

    pub(crate) fn subject(
        &mut self,
        kind: SpanKind,
        label: Option<Arc<str>>,
        site: Option<SiteId>,
    ) -> SubjectId {
        SubjectId(self.subjects.insert_full(Subject { kind, label, site }).0 as u32)
    }
}

/// What a track number stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Track<'a> {
    Thread(u32),
    /// A device's queue, by its name. It has only spans.
    Queue(&'a str),
}

macro_rules! indexed {
    ($($id:ident => $table:ident: $definition:ident,)*) => {$(
        impl Index<$id> for RankDefinitions {
            type Output = $definition;

            #[inline(always)]
            fn index(&self, id: $id) -> &$definition {
                &self.$table[id.index()]
            }
        }
    )*};
}

indexed! {
    SiteId => sites: Site,
    CommunicatorId => communicators: Communicator,
    SubjectId => subjects: Subject,
}

/// A call of one function from one address, or the place of a span.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Site {
    /// `None` for the place of a span.
    pub function: Option<Function>,
    /// The return address in the rank's process.
    pub address: u64,
    /// The same for all of this worker's ranks that call this function from this code, and counted from zero.
    #[serde(skip)]
    pub shared: u32,
    /// It is only filled in once the fold has ended.
    #[serde(skip)]
    pub line: Line,
}

/// A site as all ranks and workers know it. A compiler may make several calls of one line, which share this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    /// Index into [`Definitions::locations`].
    pub location: u32,
    pub function: Option<Function>,
}

/// The members and name of communicators, windows or files. All that have both alike share one definition,
/// so that a program which keeps making them does not grow the table. Their identities tell them apart.
#[derive(Clone, Default)]
pub struct Communicator {
    pub group: Arc<Group>,
    /// The program's name for it, or else a phrase for its members. Empty for [`CommunicatorId::NONE`].
    pub name: Arc<str>,
}
