//! Whether a fold may write into a directory, and how much.

use std::path::Path;

use rankfold_fold::Error;
use rankfold_rank_file::run::{RANKS_DIRECTORY, read_run_id};
use rankfold_rank_file::{Run, RunId};

/// Whether `directory` holds rank files of `run`. Fails if it holds another run's.
pub fn holds_run(directory: &Path, run: RunId) -> Result<bool, Error> {
    let claimed = read_run_id(&directory.join(RANKS_DIRECTORY));
    // The rank files have the last word, but take longer to ask.
    let found = || Run::discover(&[directory]).ok().map(|found| found.id).or(claimed);
    match claimed.filter(|&claimed| claimed == run).or_else(found) {
        Some(other) if other != run => Err(Error::failed(format!(
            "{} holds another run, whose outputs must stay. Choose another place with rankfold-merge -o",
            directory.display()
        ))),
        found => Ok(found.is_some()),
    }
}

/// The most slices that a timeline in `directory` may have, so that it leaves the disk to the program.
pub fn affordable_slices(directory: &Path) -> u64 {
    /// A little more than a slice takes with its arrow, once compressed.
    const BYTES_PER_SLICE: u64 = 16;
    const FREE_BYTES_PER_TIMELINE_BYTE: u64 = 20;
    const FEWEST: u64 = 1000;
    // Some file systems give no size at all.
    let disk = rustix::fs::statvfs(directory).ok().filter(|disk| disk.f_blocks > 0);
    let free = disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    (free / FREE_BYTES_PER_TIMELINE_BYTE / BYTES_PER_SLICE).max(FEWEST)
}
