//! What a rank says once about itself and the things that its records name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::CommId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    Process(Process),
    Module(Module),
    Communicator(Communicator),
    /// The program named a communicator, window or file. The last name holds.
    Name {
        comm: CommId,
        name: String,
    },
    /// The name of a region or a file, before any mark uses it. Two labels may have one text.
    Label {
        label: crate::Label,
        text: String,
    },
    /// A sentence on what a source that was asked for could not record.
    Notice {
        text: String,
    },
    /// A sentence on work of a GPU that is not recorded.
    UnseenDevice {
        text: String,
    },
    Device(crate::device::Device),
    DeviceCommunicator(crate::device::DeviceCommunicator),
    ClockSync(ClockSync),
    Source(crate::measure::Source),
    /// The estimated cost of recording a call. The last estimate holds.
    Cost {
        ns_per_call: f64,
    },
    /// A reason why records are missing from here on, as a phrase: "the disk is full".
    Stopped {
        reason: String,
    },
    /// The file has neared its bound on disk. What follows is its tail, whose calls are summed by site.
    Bounded {
        from_ns: u64,
    },
    /// Nothing follows.
    End(End),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub host: String,
    /// Equal for ranks that read the same clock.
    pub clock_domain: u64,
    pub pid: u32,
    /// The executable's file name.
    pub program: String,
    /// First line of the MPI library's version text.
    pub mpi_library: String,
    /// Only for a rank without MPI: when its process started, by the host's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_ns: Option<u64>,
    /// Nanoseconds since 1970 at which the host's clock read zero.
    pub epoch_unix_ns: i64,
    /// A short list of scheduler and MPI variables. Only rank 0 is sure to have them.
    pub environment: BTreeMap<String, String>,
}

impl Process {
    pub fn has_mpi(&self) -> bool {
        self.started_ns.is_none()
    }
}

/// An executable or shared library that holds a call site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    /// The addresses that it took in the process.
    pub start: u64,
    pub end: u64,
    /// An address in the process, less this, is an ELF virtual address.
    pub bias: u64,
    pub path: String,
    pub build_id: Vec<u8>,
    /// The file's mtime since 1970.
    pub modified_ns: u64,
}

/// A communicator, or a window or file with the members of the one it was made on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicator {
    pub id: CommId,
    /// The same on all members, of both groups if there are two, and unique in the job.
    pub identity: u64,
    pub members: Members,
    /// The other group of an inter-communicator, which peers then refer to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<Members>,
}

/// World ranks in a communicator's order, as arithmetic runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Members(pub Vec<MemberRun>);

/// First world rank, step and count. The first is -1 for processes of another world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemberRun(pub i32, pub i32, pub u32);

impl Members {
    pub fn all(ranks: u32) -> Self {
        Self(vec![MemberRun(0, 1, ranks)])
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|run| u64::from(run.2)).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each member's world rank, or `None` for one of another world.
    pub fn iter(&self) -> impl Iterator<Item = Option<u32>> + '_ {
        self.0.iter().flat_map(|&MemberRun(first, step, count)| {
            (0..i64::from(count)).map(move |at| (i64::from(first) + at * i64::from(step)).try_into().ok())
        })
    }

    /// Whether there are no more members than a job can have, and each is foreign or below `ranks`.
    pub(crate) fn fits(&self, ranks: u32) -> bool {
        let is_rank = |rank: i64| (0..i64::from(ranks)).contains(&rank);
        self.len() <= u64::from(crate::MAX_RANKS)
            && self.0.iter().all(|&MemberRun(first, step, count)| {
                let last = i64::from(first) + (i64::from(count) - 1) * i64::from(step);
                let distinct = count == 1 || (count > 1 && step != 0);
                (first == -1 && step == 0) || (distinct && is_rank(first.into()) && is_rank(last))
            })
    }
}

impl FromIterator<Option<u32>> for Members {
    fn from_iter<I: IntoIterator<Item = Option<u32>>>(ranks: I) -> Self {
        let mut runs: Vec<MemberRun> = Vec::new();
        for rank in ranks {
            let rank = rank.map_or(-1, |rank| rank as i32);
            match runs.last_mut() {
                Some(MemberRun(first, step, count @ 1)) if (*first < 0) == (rank < 0) => {
                    (*step, *count) = (rank - *first, 2);
                }
                Some(MemberRun(first, step, count))
                    if (*first < 0) == (rank < 0) && *first + *step * *count as i32 == rank =>
                {
                    *count += 1;
                }
                _ => runs.push(MemberRun(rank, i32::from(rank >= 0), 1)),
            }
        }
        Self(runs)
    }
}

/// A comparison of this host's clock with rank 0's, made at the start and at the end of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockSync {
    /// When, by this host's clock.
    pub at_ns: u64,
    /// What to add to this host's time to get rank 0's.
    pub offset_ns: i64,
    /// The offset is wrong by no more than this.
    pub uncertainty_ns: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub at_ns: u64,
    /// The rank finalised MPI. If not, it exited without.
    pub finalized: bool,
    /// How many chunks each thread wrote.
    pub chunks: Vec<u32>,
}
