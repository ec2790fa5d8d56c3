//! Who a process is: which rank, of which job.

use std::collections::BTreeMap;
use std::env;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::launcher::{Place, mpi_job_key};
use crate::{Settings, digest};

const SCHEDULER_JOB_VARIABLES: &[&str] = &["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];
/// With the scheduler's job id, all of the environment that a run stores: the rest may hold secrets.
const KEPT_VARIABLES: &[&str] =
    &["SLURM_STEP_ID", "SLURM_JOB_PARTITION", "SLURM_CPUS_PER_TASK", "PBS_QUEUE", "OMP_NUM_THREADS"];

/// What a run records. One `rankfold-run` may start many programs, through a script or a launcher. Where
/// it has runs of several of these kinds, the last kind is what the user meant, and the others only helped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// One of the system's own commands.
    Command,
    /// Any other program without MPI.
    Program,
    /// The ranks, without MPI, of a launcher that itself ran under `rankfold-run`.
    InnerJob,
    Mpi,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// The same on all ranks, and as far as the launcher allows, on no other job.
    pub key: u64,
    pub rank: u32,
    pub ranks: u32,
    /// This rank's program, without its directory.
    pub program: String,
    /// Spawned or started by a rank of another job.
    pub is_nested: bool,
    pub subject: Subject,
}

pub fn unique_key() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

impl Job {
    pub fn of_mpi(rank: u32, ranks: u32, is_nested: bool) -> Self {
        let key = if ranks == 1 { unique_key() } else { mpi_job_key(ranks) };
        Self { key, rank, ranks, program: own_program(), is_nested, subject: Subject::Mpi }
    }

    /// Without a `place`, the process is the only rank.
    pub fn without_mpi(settings: &Settings, place: Option<Place>, subject: Subject) -> Self {
        let (rank, ranks) = place.map_or((0, 1), |place| (place.rank, place.ranks));
        let launch = place.filter(|_| subject == Subject::InnerJob).map_or(settings.launch, Place::job_key);
        // A script may run other programs on some of its ranks, which must not pass for ranks of one run.
        let program = own_program();
        Self {
            key: digest((launch, subject, (settings.launched_pid != std::process::id()).then_some(&program))),
            rank,
            ranks,
            program,
            is_nested: false,
            subject,
        }
    }

    /// `PROGRAM-JOB`, made of characters that need no quoting.
    pub(crate) fn name(&self) -> String {
        let scheduled = SCHEDULER_JOB_VARIABLES.iter().find_map(|name| env::var(name).ok());
        let plain = |text: &str| -> String {
            let keep = |c: char| if c.is_alphanumeric() || ".+-".contains(c) { c } else { '_' };
            text.chars().take(24).map(keep).collect()
        };
        let scheduled = scheduled.map(|id| plain(&id) + "-").unwrap_or_default();
        format!("{}-{scheduled}{:06x}", plain(&self.program), self.key >> 40)
    }
}

fn own_program() -> String {
    let path = env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn kept_environment() -> BTreeMap<String, String> {
    let names = SCHEDULER_JOB_VARIABLES.iter().chain(KEPT_VARIABLES);
    names.filter_map(|&name| Some((name.to_owned(), env::var(name).ok()?))).collect()
}
