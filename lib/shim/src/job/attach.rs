//! Gives this process its file in a run, and starts the sources.

use std::io;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rankfold_launch::{Job, RunDirectory, Settings};
use rankfold_rank_file::{FileHeader, MAX_RANKS, Process};

use super::closing;
use crate::fault::catch_panic;
use crate::recorder::{self, clock};
use crate::{message, sources};

/// Where a rank's measured time begins.
pub enum Start<'a> {
    /// At the end of `MPI_Init`, in the library of this name.
    Mpi(&'a str),
    /// At this time of the host's clock.
    Process(u64),
}

/// If there is no run to be had, recording is turned off and rank 0 says why.
pub fn attach(settings: &Settings, job: &Job, start: Start<'_>) -> Option<Arc<RunDirectory>> {
    let joined = catch_panic(|| join_and_start(settings, job, start));
    if let Some(Ok(run)) = joined {
        return Some(run);
    }
    recorder::turn_off();
    if let Some(Err(error)) = joined.filter(|_| job.rank == 0) {
        message::say(&format!(
            "Cannot record into {error}. The program runs untraced; give another directory with -o."
        ));
    }
    None
}

/// Once this rank's file exists, others count on the rank. So no later failure is returned from here.
fn join_and_start(settings: &Settings, job: &Job, start: Start<'_>) -> io::Result<Arc<RunDirectory>> {
    if job.ranks > MAX_RANKS {
        return Err(io::Error::other(format!("a run: it can have at most {MAX_RANKS} ranks")));
    }
    let (run, file) = RunDirectory::join(settings, job)?;
    if let Some(aside) = &run.earlier_run {
        message::say(&format!("The earlier run is now in {}.", closing::shown(aside).display()));
    }
    let run = Arc::new(run);
    catch_panic(|| {
        let unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64);
        let (mpi_library, started_ns) = match start {
            Start::Mpi(title) => (title.to_owned(), None),
            Start::Process(ns) => (String::new(), Some(ns)),
        };
        let process = Process {
            epoch_unix_ns: unix_ns - clock::host_ns() as i64,
            host: clock::host_name(),
            clock_domain: clock::domain(),
            pid: std::process::id(),
            program: job.program.clone(),
            mpi_library,
            started_ns,
            environment: rankfold_launch::kept_environment(),
        };
        let header = FileHeader::new(run.id, job.rank, job.ranks);
        let attached = recorder::attach(run.clone(), file, header, process);
        if let Err(error) = attached.map(|()| sources::start(&run, &header)) {
            recorder::turn_off();
            if job.rank == 0 {
                message::say(&format!(
                    "Cannot write in {}: {error}. The program runs untraced.",
                    run.first_path().display()
                ));
            }
        }
    });
    Ok(run)
}
