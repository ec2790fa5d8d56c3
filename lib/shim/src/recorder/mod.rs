//! Stores records. Each thread fills a [`Buffer`] of its own, and full buffers become chunks of the
//! rank file. Knows nothing of MPI or of any other source.

mod buffer;
pub mod clock;
mod cost;
mod disk;
mod encoders;
mod heartbeat;
mod memory;
mod output;
mod polls;
mod rank_file;
mod view;
mod writer;

use std::fs::File;
use std::io;
use std::sync::Arc;

pub use buffer::Buffer;
pub use heartbeat::{on_each_beat, spawn};
pub use memory::map_live_file;
use output::Output;
use rankfold_launch::RunDirectory;
use rankfold_rank_file::{Definition, FileHeader, Process};
pub use writer::Track;
pub use writer::{BufferOfThread, Writer};

pub use crate::state::{announce_change, is_on, set_paused, turn_off};

/// Adds measurements to the rank file. False if they could not be kept.
pub fn measure(batch: &rankfold_rank_file::measure::Batch) -> bool {
    batch.is_empty() || output::store_measurements(batch)
}

pub fn define(definition: &Definition) {
    Output::with(|output| output.define(definition));
}

/// Gives the recording its file. What was recorded before now moves there.
pub fn attach(run: Arc<RunDirectory>, file: File, header: FileHeader, process: Process) -> io::Result<()> {
    let file = rank_file::RankFile::begin(run, file, header, process)?;
    Output::with(|output| output.attach(file));
    // Moves this thread's buffer into its live file at once, in case the job dies before its next call.
    Writer::current(true);
    define(&Definition::Cost { ns_per_call: cost::estimate() });
    Ok(())
}

/// Brings the live files up to date. Only those that could not be mapped are ever behind.
pub fn flush() {
    Output::with(|output| output.beat(false));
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
    Output::with(|output| output.buffers().map(|memory| memory.number.into()).collect())
}
