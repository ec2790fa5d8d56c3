//! Writes what the fold finds: `trace.pftrace` and `profile.json`.
//!
//! Knows nothing of how workers are run. Every driver calls [`fold_to_files`] on each of its workers.
#![forbid(unsafe_code)]

mod closing;
mod earlier;
mod json;
mod perfetto;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rankfold_files::Staged;
use rankfold_fold::Team;
pub use rankfold_fold::{Alone, Error, Exchange, Share, TimelineOptions};
use rankfold_profile::{Profile, RankSet};
use rankfold_rank_file::run::{PROFILE_FILE, TRACE_FILE};

/// What worker 0 has written.
#[derive(Clone, Debug)]
pub struct Folded {
    pub profile: Profile,
    /// Holds both outputs.
    pub directory: PathBuf,
    /// Calls that the timeline shows only within summary slices.
    pub summarised_calls: u64,
    /// The ranks on the timeline, where the job has too many to show and none were asked for.
    pub first_ranks: Option<RankSet>,
}

/// Folds `share`, together with the other workers of `exchange`, who must all give the same `timeline`.
///
/// Worker 0 alone writes, into the directory `output`, and alone returns `Some`. Outputs appear by
/// rename. If one worker fails, all return an error. No thread is started. `progress` is told the
/// calls read so far and in all, over the whole job.
pub fn fold_to_files(
    exchange: &mut dyn Exchange,
    share: Share,
    output: &Path,
    timeline: &TimelineOptions,
    progress: &dyn Fn(u64, u64),
) -> Result<Option<Folded>, Error> {
    Team::run(exchange, |team| {
        let is_writer = team.worker() == 0;
        let stage = |name| {
            is_writer
                .then(|| Staged::create(&output.join(name)))
                .transpose()
                .map_err(cannot_write(output, name))
        };
        // A place that cannot be written to is better known before the work than after.
        stage(TRACE_FILE)?;
        let mut fold = rankfold_fold::fold(team, share, timeline, None, progress)?;
        let summarised_calls = team.reduce(fold.timeline.summarised_calls(), |all, own| *all += own)?;
        let first_ranks = fold.timeline.shown.clone().filter(|_| timeline.ranks.is_none());

        let mut trace = stage(TRACE_FILE)?;
        perfetto::write_trace(team, &mut fold, |bytes| {
            trace
                .iter_mut()
                .try_for_each(|trace| trace.write_all(bytes))
                .map_err(cannot_write(output, TRACE_FILE))
        })?;
        let (Some(profile), Some(trace), Some(mut json)) = (fold.profile, trace, stage(PROFILE_FILE)?) else {
            return Ok(None);
        };
        let profile = earlier::if_better_named(&output.join(PROFILE_FILE), &profile).unwrap_or(profile);
        json::write_profile(&profile, &mut json)
            .and_then(|()| json.flush())
            .map_err(cannot_write(output, PROFILE_FILE))?;
        // The profile comes last, since it is what says that a run has been folded.
        trace.publish().map_err(cannot_write(output, TRACE_FILE))?;
        json.publish().map_err(cannot_write(output, PROFILE_FILE))?;
        let (directory, summarised_calls) = (output.to_owned(), summarised_calls.unwrap_or(0));
        Ok(Some(Folded { profile, directory, summarised_calls, first_ranks }))
    })
}

fn cannot_write(directory: &Path, name: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let path = directory.join(name);
        Error::failed(format!(
            "cannot write {}: {cause}. Choose another place with rankfold-merge -o",
            path.display()
        ))
    }
}
