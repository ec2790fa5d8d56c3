//! What a process can learn, without MPI, from the launcher that started it.

use std::path::Path;
use std::{env, fs};

use rankfold_rank_file::MAX_RANKS;
use serde::{Deserialize, Serialize};

use crate::digest;

/// The variables for a process's rank and for the job's size. Launchers come before the schedulers that
/// they run under. A batch script has `SLURM_PROCID` and `SLURM_NTASKS` too, but no step.
const PLACE_VARIABLES: [(&str, &str); 7] = [
    (TORCH_RANK, "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PALS_RANKID", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];
const TORCH_RANK: &str = "RANK";
/// torchrun's run id is `none` unless the user gives one, so the address where its ranks meet is needed too.
const TORCH_VARIABLES: &[&str] =
    &["MASTER_PORT", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "SLURM_JOB_ID"];

/// Each set has the same values on all ranks of one launch. Launchers come before the schedulers that
/// they run under, whose step variables may differ between hosts.
const LAUNCH_VARIABLES: &[&[&str]] = &[
    &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
    &["OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"],
    &["PALS_APID"],
    &["ALPS_APP_ID"],
    &["FLUX_JOB_ID"],
    &["MPIRUN_ID"],
    &["SLURM_STEP_ID", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"],
];

/// A process's place in its job, as its launcher tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub rank: u32,
    pub ranks: u32,
    /// Told by torchrun, or by a launcher that sets PyTorch's variables as it does.
    pub is_torch: bool,
}

impl Place {
    /// `None` for a process that no launcher has started.
    pub fn from_environment() -> Option<Self> {
        rank_variables().find_map(|(rank, ranks)| {
            let place = Self { rank: number(rank)?, ranks: number(ranks)?, is_torch: rank == TORCH_RANK };
            (place.rank < place.ranks && place.ranks <= MAX_RANKS).then_some(place)
        })
    }

    /// The same on all ranks of the job. Jobs in a row may share it, but not jobs that run at once.
    pub fn job_key(self) -> u64 {
        if !self.is_torch {
            return mpi_job_key(self.ranks);
        }
        // This is AGENT/attempt_N/LOCAL_RANK/error.json, and an agent makes up its directory's name.
        // There is an agent on each host.
        let error_file =
            env::var_os("TORCHELASTIC_ERROR_FILE").filter(|_| number("GROUP_WORLD_SIZE") == Some(1));
        let agent = error_file.as_ref().and_then(|file| Path::new(file).ancestors().nth(2));
        digest((values(TORCH_VARIABLES), agent, self.ranks))
    }
}

/// `RANK` is a common word, so it counts only beside the port that PyTorch also needs.
fn rank_variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    PLACE_VARIABLES.into_iter().filter(|&(rank, _)| rank != TORCH_RANK || number("MASTER_PORT").is_some())
}

fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.trim().parse().ok()
}

fn values(variables: &[&str]) -> Vec<Option<String>> {
    variables.iter().map(|name| env::var(name).ok()).collect()
}

/// Whether this process should speak for its job while MPI cannot say which rank it is.
pub fn is_first_process() -> bool {
    rank_variables().find_map(|(rank, _)| number(rank)).is_none_or(|rank| rank == 0)
}

pub(crate) fn mpi_job_key(ranks: u32) -> u64 {
    digest((launch_identity(), ranks))
}

fn launch_identity() -> Vec<Option<String>> {
    let present = |values: &Vec<Option<String>>| values[0].is_some();
    Some(values(&["I_MPI_HYDRA_UUID", "HYDRA_BSTRAP_PGID"]))
        .filter(present)
        .or_else(hydra_identity)
        .or_else(|| LAUNCH_VARIABLES.iter().map(|names| values(names)).find(present))
        .unwrap_or_default()
}

/// MPICH's launcher names a job only on the command line of the proxy that starts its ranks.
fn hydra_identity() -> Option<Vec<Option<String>>> {
    env::var_os("PMI_FD").or_else(|| env::var_os("PMI_PORT"))?;
    let parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).find_map(|pid| {
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let after = |option| command.split('\0').skip_while(|word| *word != option).nth(1).map(String::from);
        let is_proxy = command.split('\0').next()?.contains("hydra_pmi_proxy");
        is_proxy.then(|| vec![after("--control-port"), after("--pgid")])
    })
}
