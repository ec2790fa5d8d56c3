//! Keeps a fold from replacing a profile with one that says less.

use std::path::Path;

use rankfold_profile::{NoteKind, Profile};

/// The profile at `path`, if it is of the same run as `new` and has names or calls that `new` could not get.
///
/// A fold stores names in the run, but release 0.1 did not, and neither can a fold of a read-only run. Once
/// the program is rebuilt, the profile is then all that has them. So it is for the calls of a rank file that
/// has been damaged since, or lies on another host's disk. Those count only for a fold `in_place`, since
/// elsewhere the user may mean to fold a part of the run.
pub fn if_better(path: &Path, new: &Profile, in_place: bool) -> Option<Profile> {
    let notes = |profile: &Profile, kind| profile.notes.iter().filter(|note| note.kind == kind).count();
    let may_lack_calls = in_place && notes(new, NoteKind::Damaged) + notes(new, NoteKind::Missing) > 0;
    if !(may_lack_calls || notes(new, NoteKind::Symbols) > 0) || !path.is_file() {
        return None;
    }
    let earlier: Profile = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
    let calls =
        |Profile { job, .. }: &Profile| (job.started_unix_s, job.ranks, job.calls, job.complete, job.running);
    let has_more_names = calls(&earlier) == calls(new)
        && earlier.job.program == new.job.program
        && notes(&earlier, NoteKind::Symbols) < notes(new, NoteKind::Symbols);
    let has_more_calls = may_lack_calls && !earlier.job.running && earlier.job.calls > new.job.calls;
    (has_more_names || has_more_calls).then_some(earlier)
}
