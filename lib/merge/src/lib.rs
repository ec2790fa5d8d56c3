//! Writes what the fold finds: `trace.pftrace` and `profile.json`.
//!
//! Knows nothing of how workers are run. Every driver calls [`fold_to_files`] on each of its workers.
#![forbid(unsafe_code)]

mod closing;
mod earlier;
mod json;
mod output;
mod perfetto;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rankfold_files::Staged;
use rankfold_fold::Team;
pub use rankfold_fold::{Alone, Error, Exchange, Share, TimelineOptions};
use rankfold_profile::{NoteKind, Profile, RankSet};
use rankfold_rank_file::RunId;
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
    /// The run had a profile that knows more than this fold could find out. `profile` is that one, and
    /// also has this fold's notes of damage.
    pub is_earlier_profile: bool,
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
        let run =
            team.all_reduce(share.files.first().map(|file| file.run.0), |all, own| *all = all.or(own))?;
        let holds_run =
            || run.filter(|_| is_writer).map_or(Ok(false), |run| output::holds_run(output, RunId(run)));
        let is_in_place = holds_run()?;
        // A place that cannot be written to is better known before the work than after.
        stage(TRACE_FILE)?;
        let is_asked_for = *timeline != TimelineOptions::default();
        let affordable = team.broadcast(is_writer.then(|| output::affordable_slices(output)))?;
        let timeline =
            &TimelineOptions { max_slices: timeline.max_slices.min(affordable), ..timeline.clone() };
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
        if holds_run()? != is_in_place {
            return Err(Error::failed(format!("{} was moved while it was being folded", output.display())));
        }
        let earlier = earlier::if_better(&output.join(PROFILE_FILE), &profile, is_in_place);
        let (mut profile, unused) = match earlier {
            Some(earlier) => (earlier, Some(profile)),
            None => (profile, None),
        };
        // An earlier profile is written again, or every report would take it for stale.
        json::write_profile(&profile, &mut json)
            .and_then(|()| json.flush())
            .map_err(cannot_write(output, PROFILE_FILE))?;
        if unused.is_none() || is_asked_for || !output.join(TRACE_FILE).exists() {
            trace.publish().map_err(cannot_write(output, TRACE_FILE))?;
        }
        // The profile comes last, since it is what says that a run has been folded.
        json.publish().map_err(cannot_write(output, PROFILE_FILE))?;
        let is_earlier_profile = unused.is_some();
        let new_notes = unused.into_iter().flat_map(|unused| unused.notes);
        profile.notes.extend(new_notes.filter(|note| note.kind == NoteKind::Damaged));
        let (directory, summarised_calls) = (output.to_owned(), summarised_calls.unwrap_or(0));
        Ok(Some(Folded { profile, directory, summarised_calls, first_ranks, is_earlier_profile }))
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
