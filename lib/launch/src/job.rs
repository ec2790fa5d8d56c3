//! What a process can learn of its job from the launcher that started it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::{env, fs};

use crate::digest;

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
const SCHEDULER_JOB_VARIABLES: &[&str] = &["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];
const RANK_VARIABLES: &[&str] =
    &["PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID"];
/// With the scheduler's job id, all of the environment that a run stores: the rest may hold secrets.
const KEPT_VARIABLES: &[&str] =
    &["SLURM_STEP_ID", "SLURM_JOB_PARTITION", "SLURM_CPUS_PER_TASK", "PBS_QUEUE", "OMP_NUM_THREADS"];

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
}

impl Job {
    pub fn new(rank: u32, ranks: u32, is_nested: bool) -> Self {
        let key = match ranks {
            1 => RandomState::new().hash_one(std::process::id()),
            _ => digest((launch_identity(), ranks)),
        };
        let path = env::args_os().next().unwrap_or_default();
        let program = Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { key, rank, ranks, program, is_nested }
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

fn launch_identity() -> Vec<Option<String>> {
    let values = |names: &[&str]| names.iter().map(|name| env::var(name).ok()).collect::<Vec<_>>();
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

/// Whether this process should speak for its job while MPI cannot say which rank it is.
pub fn is_first_process() -> bool {
    RANK_VARIABLES.iter().find_map(env::var_os).is_none_or(|rank| rank == "0")
}

pub fn kept_environment() -> BTreeMap<String, String> {
    let names = SCHEDULER_JOB_VARIABLES.iter().chain(KEPT_VARIABLES);
    names.filter_map(|&name| Some((name.to_owned(), env::var(name).ok()?))).collect()
}
