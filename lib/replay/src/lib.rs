//! The critical path of a run, the root causes of its waits, and its replay on an ideal network.
//!
//! Knows nothing of matching. A [`DependencySink`] on each worker of a fold notes the calls and what they
//! needed of other ranks. Together they make a [`DependencyLog`], which can be read any number of times, in
//! order of time. Each analysis is a reader of it, whose memory follows the threads and the messages in flight.
#![forbid(unsafe_code)]

mod critical_path;
mod log;
mod replay;

use std::io;

pub use critical_path::Piece;
pub use log::{DependencyLog, DependencySink, Event};

pub struct CriticalPath {
    /// The measured time, had every call ended as soon as what it needed was posted.
    pub ideal_ns: u64,
    /// A rank reached its bound on disk, and both the path and the replay end there.
    pub is_cut_short: bool,
    /// All that is on the path or caused a wait.
    pub pieces: Vec<Piece>,
}

/// Finds the critical path while another thread replays the run. `progress` is told the measured time
/// covered so far, and all of it.
pub fn analyse(log: &DependencyLog, progress: &dyn Fn(u64, u64)) -> io::Result<CriticalPath> {
    std::thread::scope(|scope| {
        let replay = std::thread::Builder::new().spawn_scoped(scope, || replay::on_ideal_network(log))?;
        let pieces = critical_path::find(log, progress)?;
        let ideal_ns = replay.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))?;
        Ok(CriticalPath { ideal_ns, is_cut_short: log.is_cut_short, pieces })
    })
}
