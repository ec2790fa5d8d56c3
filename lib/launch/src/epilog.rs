//! Pointers from a scheduler's job to its runs. An epilog is told only the job and the user.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use crate::digest;

/// Holds a symbolic link to each run of `job` that may need folding. `None` if `job` is no file name.
pub fn pointer_directory(home: &Path, job: &str) -> Option<PathBuf> {
    (Path::new(job).file_name()? == job).then(|| home.join(".cache/rankfold/jobs").join(job))
}

fn pointer(run: &Path) -> Option<PathBuf> {
    let job = env::var("SLURM_JOB_ID").or_else(|_| env::var("PBS_JOBID")).ok()?;
    Some(pointer_directory(&env::home_dir()?, &job)?.join(format!("{:016x}", digest(run))))
}

pub(crate) fn point_at(run: &Path) -> io::Result<()> {
    let Some(pointer) = pointer(run) else { return Ok(()) };
    DirBuilder::new().recursive(true).mode(0o700).create(pointer.parent().unwrap_or(&pointer))?;
    symlink(run, pointer)
}

/// For a run that its job has folded.
pub fn forget(run: &Path) {
    if let Some(pointer) = pointer(run) {
        let _ = fs::remove_file(&pointer);
        let _ = pointer.parent().map(fs::remove_dir);
    }
}
