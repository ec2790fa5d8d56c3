//! Stores records. Each thread fills a [`Buffer`] of its own, and full buffers become chunks of the
//! rank file. Knows nothing of MPI.

mod buffer;
mod c_allocator;
pub mod clock;
mod cost;
mod heartbeat;
mod lane;
mod output;
mod rank_file;
mod thread;

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub use buffer::Buffer;
pub use heartbeat::spawn;
pub use lane::map_live_file;
use output::Output;
use rankfold_launch::RunDirectory;
use rankfold_rank_file::{Definition, FileHeader, Process};
pub use thread::{Recording, Thread, has_threads};

/// Counts the changes that threads must take note of. Comparing it is all that gates a call.
static CHANGES: AtomicU64 = AtomicU64::new(1);
static IS_ON: AtomicBool = AtomicBool::new(true);
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

pub fn announce_change() {
    CHANGES.fetch_add(1, Ordering::Release);
}

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Acquire)
}

/// Ends recording without a word or a write. Safe in a forked child.
pub fn turn_off() {
    IS_ON.store(false, Ordering::Release);
    announce_change();
}

pub fn set_paused(is_paused: bool) {
    IS_PAUSED.store(is_paused, Ordering::Release);
    announce_change();
}

pub fn is_paused() -> bool {
    IS_PAUSED.load(Ordering::Relaxed)
}

/// Adds measurements to the rank file. False if they could not be kept.
pub fn measure(batch: &rankfold_rank_file::measure::Batch) -> bool {
    batch.is_empty() || output::store_measurements(batch)
}

pub fn define(definition: &Definition) {
    Output::with(|output| output.define(definition));
}

/// Ends recording early, and gives the reason to the user and to the rank file.
pub fn stop(reason: &str) {
    Output::with(|output| output.stop(reason));
}

/// Gives the recording its file. What was recorded before now moves there.
pub fn attach(run: Arc<RunDirectory>, file: File, header: FileHeader, process: Process) -> io::Result<()> {
    let file = rank_file::RankFile::begin(run, file, header, process)?;
    Output::with(|output| output.attach(file));
    // Moves this thread's buffer into its live file at once, in case the job dies before its next call.
    Recording::current(true);
    define(&Definition::Cost { ns_per_call: cost::estimate() });
    Ok(())
}

/// Completes the rank file of a rank that has finalised MPI. Later events are not recorded.
pub fn finish() {
    define(&Definition::Cost { ns_per_call: cost::estimate() });
    Output::with(Output::finish);
}

/// For a process that exits without finalising: its live files stay, and get the last word. False if this
/// thread was interrupted while it wrote, so that nothing more can be.
pub fn leave_unfinished() -> bool {
    Output::try_with(|output| output.beat(true)).is_some()
}

/// The numbers of the threads that may have left a live file.
pub fn threads() -> Vec<u32> {
    Output::with(|output| output.lanes().map(|lane| lane.number.into()).collect())
}
