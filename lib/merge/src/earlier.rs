//! Keeps a fold from replacing a profile with one that says less.

use std::path::Path;

use rankfold_profile::{NoteKind, Profile};

/// The profile at `path`, if it is of the same calls as `new` and has names that `new` could not get.
///
/// A fold stores names in the run, but release 0.1 did not, and neither can a fold of a read-only run. Once
/// the program is rebuilt, the profile is then all that has them.
pub fn if_better_named(path: &Path, new: &Profile) -> Option<Profile> {
    let problems =
        |profile: &Profile| profile.notes.iter().filter(|note| note.kind == NoteKind::Symbols).count();
    let calls =
        |Profile { job, .. }: &Profile| (job.started_unix_s, job.ranks, job.calls, job.complete, job.running);
    if problems(new) == 0 || !path.is_file() {
        return None;
    }
    let earlier: Profile = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
    let is_same_run = calls(&earlier) == calls(new) && earlier.job.program == new.job.program;
    (is_same_run && problems(&earlier) < problems(new)).then_some(earlier)
}
