//! What stands above the ranks. A trace may travel without its profile, so it says what it leaves out.

use rankfold_fold::timeline::Timeline;
use rankfold_profile::text::{counted, duration};
use rankfold_profile::{NoteKind, Profile, RankSet, RankState};

use super::blocks::Blocks;
use super::layout::Layout;
use super::proto::track_event::Type;
use super::sequence::Sequence;

/// Each note takes a row.
const MOST_NOTES_OF_A_KIND: usize = 3;

pub fn write_heading(
    profile: &Profile,
    timeline: &Timeline,
    origin_ns: u64,
    layout: &mut Layout,
    blocks: &mut Blocks,
) {
    let job = &profile.job;
    let program = if job.program.is_empty() { "MPI job" } else { &job.program };
    layout.process(format!("{program} ({})", counted(job.ranks.into(), "rank")), blocks);

    let notes = notes(profile, timeline);
    if !notes.is_empty() {
        let mut sequence = Sequence::open(layout.named("Notes", blocks), origin_ns, blocks);
        for note in &notes {
            // Only calls have names that start with MPI_.
            sequence.event().name = Some(format!("Note: {note}"));
            sequence.emit(Type::SliceBegin, timeline.window.start);
        }
        notes.iter().for_each(|_| sequence.emit(Type::SliceEnd, timeline.window.end));
    }
}

fn notes(profile: &Profile, timeline: &Timeline) -> Vec<String> {
    let mut notes = Vec::new();
    if timeline.grain_ns > 0 {
        notes.push(format!(
            "Calls under {} are summarised. For full detail of a part, use rankfold-merge --from, --to or --ranks.",
            duration(timeline.grain_ns)
        ));
    }
    notes.extend(
        timeline
            .shown
            .iter()
            .map(|shown| format!("Showing only {}. The counters cover all.", shown.phrase())),
    );
    let unfinished = profile.ranks.iter().filter(|rank| rank.state == RankState::Unfinished);
    let unfinished: RankSet = unfinished.map(|rank| rank.rank).collect();
    if !unfinished.is_empty() {
        notes.push(format!("The recording ends before {} finished.", unfinished.phrase()));
    }
    for kind in
        profile.notes.chunk_by(|one, next| one.kind == next.kind).filter(|kind| kind[0].kind != NoteKind::Cut)
    {
        notes.extend(kind.iter().take(MOST_NOTES_OF_A_KIND).map(|note| note.text.clone()));
        let more = kind.len().saturating_sub(MOST_NOTES_OF_A_KIND) as u64;
        notes.extend(
            (more > 0).then(|| format!("profile.json has {} like these.", counted(more, "more note"))),
        );
    }
    notes
}
