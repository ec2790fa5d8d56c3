//! Notices that a rank which others are waiting for will never come.
//!
//! A rank may reach `MPI_Finalize` hours after the others, so lateness alone says little. Whoever knows
//! better leaves a file in the run: a rank that got an error from MPI, saw a process on its host die, or
//! cannot communicate itself. MPI cannot carry that news, since it is MPI that is stuck.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankfold_launch::RunDirectory;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::recorder::clock;

const GAVE_UP_FILE: &str = "gave-up";
/// For a host that has died unnoticed by MPI, or ranks that share no directory. A job that has run for
/// longer waits as long again.
const LEAST_PATIENCE: Duration = Duration::from_secs(3600);

pub struct Watch {
    run: Option<Arc<RunDirectory>>,
    /// The ranks whose processes this one can see.
    neighbours: Vec<Pid>,
    started: Instant,
}

/// A word that is equal for processes that mean the same by a process id, and this one's id.
pub fn own_process() -> [u64; 2] {
    let pid = u64::from(std::process::id());
    let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(pid, |found| found.ino());
    [rankfold_launch::digest((clock::domain(), namespace)), pid]
}

impl Watch {
    pub fn new(run: Option<Arc<RunDirectory>>) -> Self {
        Self { run, neighbours: Vec::new(), started: Instant::now() }
    }

    /// Takes the [`own_process`] of each rank.
    pub fn add_processes(&mut self, processes: impl Iterator<Item = [u64; 2]>) {
        let [own_namespace, _] = own_process();
        let visible = processes.filter(|&[namespace, _]| namespace == own_namespace);
        self.neighbours.extend(visible.filter_map(|[_, pid]| Pid::from_raw(pid as i32)));
    }

    /// Fails if a wait that began at `since` is in vain.
    pub fn check(&self, since: Instant) -> io::Result<()> {
        let is_in_vain = since.elapsed() > LEAST_PATIENCE.max(since - self.started)
            || self.neighbours.iter().any(|&pid| test_kill_process(pid) == Err(Errno::SRCH))
            || self
                .run
                .as_ref()
                .is_some_and(|run| run.ranks().and_then(|ranks| ranks.read(GAVE_UP_FILE)).is_ok());
        if is_in_vain { Err(io::Error::other("a rank will not come")) } else { Ok(()) }
    }

    /// Tells all ranks to wait for nobody any more.
    pub fn give_up(&self) {
        let _ = self.run.as_ref().map(|run| run.ranks()?.create(GAVE_UP_FILE));
    }
}
