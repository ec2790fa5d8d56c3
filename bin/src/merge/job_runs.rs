//! Folds what a scheduler's job left unfolded. Epilogs do this on every node of the job at once.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use rankfold_launch::epilog::pointer_directory;
use rankfold_profile::text::printable;
use rankfold_rank_file::run::{RANKS_DIRECTORY, RUN_ID_FILE, WORLDS_DIRECTORY};
use rustix::fs::{FlockOperation, Mode};

use crate::{Outcome, store_profile};

/// Ranks on other nodes may outlive this node's by Slurm's `KillWait`, which is 30 s unless set.
const PATIENCE: Duration = Duration::from_secs(40);

/// Folds each run of `job` that has no up-to-date profile. A job without runs is no error.
pub fn fold_job(job: &str) -> anyhow::Result<Outcome> {
    let home = std::env::home_dir().context("cannot tell your home directory. Set HOME")?;
    let pointers = pointer_directory(&home, job.trim())
        .with_context(|| format!("'{job}' is not a job id. Give the value of SLURM_JOB_ID or PBS_JOBID"))?;
    let (mut outcome, mut failure) = (Outcome::Done, None);
    if !pointers.exists() {
        say(&format!("job {job} has no run left to fold"));
    }
    for pointer in entries(&pointers) {
        let mut is_done = true;
        for run in runs_behind(&pointer) {
            match fold_once_ended(&run) {
                Ok(Some(found)) => outcome = outcome.max(found),
                Ok(None) => is_done = false,
                Err(error) => {
                    is_done = false;
                    failure.replace(error).inspect(|earlier| say(&format!("{earlier:#}")));
                }
            }
        }
        if is_done {
            let _ = fs::remove_file(&pointer);
        }
    }
    let _ = fs::remove_dir(&pointers);
    failure.map_or(Ok(outcome), Err)
}

/// The run that `pointer` names, the job's earlier runs that it displaced, and their spawned worlds.
fn runs_behind(pointer: &Path) -> Vec<PathBuf> {
    let Ok(run) = fs::read_link(pointer) else { return Vec::new() };
    let changed = |path: &Path| fs::symlink_metadata(path).and_then(|found| found.modified()).ok();
    let aside = [run.as_os_str().as_encoded_bytes(), b".old-"].concat();
    let displaced = entries(run.parent().unwrap_or(&run)).filter(|other| {
        other.as_os_str().as_encoded_bytes().starts_with(&aside)
            && changed(&other.join(RANKS_DIRECTORY)) >= changed(pointer)
    });
    let runs = std::iter::once(run.clone()).chain(displaced);
    let with_worlds =
        runs.flat_map(|run| std::iter::once(run.clone()).chain(entries(&run.join(WORLDS_DIRECTORY))));
    with_worlds.filter(|run| run.join(RANKS_DIRECTORY).is_dir()).collect()
}

/// `None` if another process is folding the run, or if its ranks will not end.
fn fold_once_ended(run: &Path) -> anyhow::Result<Option<Outcome>> {
    let ranks = run.join(RANKS_DIRECTORY);
    // Only saves work, as outputs appear by rename. So a file system without locks is no obstacle.
    let lock = File::options().write(true).open(ranks.join(RUN_ID_FILE));
    let locked = lock.as_ref().map(|file| rustix::fs::flock(file, FlockOperation::NonBlockingLockExclusive));
    if matches!(locked, Ok(Err(rustix::io::Errno::WOULDBLOCK))) {
        say(&format!("{} is being folded by another process", run.display()));
        return Ok(None);
    }
    // An epilog has its daemon's umask. The outputs must be no more public than the job made its files.
    let allowed = fs::metadata(&ranks).with_context(|| format!("cannot read {}", ranks.display()))?;
    rustix::process::umask(Mode::from_raw_mode(!allowed.permissions().mode() & 0o077));

    let started = Instant::now();
    loop {
        let profile = store_profile(run)?;
        if !profile.job.running {
            say(&format!("{} is folded", run.display()));
            return Ok(Some(Outcome::of(&profile)));
        }
        if started.elapsed() > PATIENCE {
            say(&format!("{} is folded so far, but its job still runs", run.display()));
            return Ok(None);
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn say(line: &str) {
    let _ = writeln!(io::stderr(), "rankfold: {}", printable(line));
}
