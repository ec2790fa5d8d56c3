//! Writes what the fold finds: `trace.pftrace` and `profile.json`.
//!
//! Knows nothing of how workers are run. Every driver calls [`fold_to_files`] on each of its workers.
#![forbid(unsafe_code)]

mod closing;

use std::path::{Path, PathBuf};

pub use rankfold_fold::{Alone, Error, Exchange, Share, TimelineOptions};
use rankfold_profile::Profile;

/// What worker 0 has written.
#[derive(Clone, Debug)]
pub struct Folded {
    pub profile: Profile,
    /// Holds both outputs.
    pub directory: PathBuf,
    /// Calls that the timeline shows only within summary slices.
    pub summarised_calls: u64,
}

/// Folds `share`, together with the other workers of `exchange`, who must all give the same `timeline`.
///
/// Worker 0 alone writes, into the directory `output`, and alone returns `Some`. Outputs appear by
/// rename. If one worker fails, all return an error. No thread is started. `progress` is told the
/// calls read so far and in all, over the whole job.
pub fn fold_to_files(
    _exchange: &mut dyn Exchange,
    _share: Share,
    _output: &Path,
    _timeline: &TimelineOptions,
    _progress: &dyn Fn(u64, u64),
) -> Result<Option<Folded>, Error> {
    Err(Error::Failed("this build cannot fold yet".to_owned()))
}
