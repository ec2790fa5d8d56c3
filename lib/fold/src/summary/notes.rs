//! The sentences that say what makes a profile partial or uncertain.

use std::collections::{BTreeMap, BTreeSet};

use rankfold_profile::text::{count, counted};
use rankfold_profile::{Note, NoteKind, Profile, RankSet};
use serde::{Deserialize, Serialize};

use super::atlas::Atlas;
use super::gauge::merge_maps;
use crate::pass::Pass;
use crate::{Error, Team};

const MOST_DAMAGED_FILES: usize = 100;

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    damage: BTreeSet<String>,
    /// The ranks that stopped recording, by the reason.
    stopped: BTreeMap<String, Vec<u32>>,
    paused: Vec<u32>,
    with_gaps: Vec<u32>,
}

impl Sums {
    fn merge(&mut self, other: Self) {
        self.damage.extend(other.damage);
        merge_maps(&mut self.stopped, other.stopped, Vec::extend);
        self.paused.extend(other.paused);
        self.with_gaps.extend(other.with_gaps);
    }
}

/// Comes last, since it also settles whether the job is complete.
pub fn fill(
    team: &mut Team<'_>,
    pass: &Pass<'_, '_>,
    atlas: &Atlas,
    profile: &mut Profile,
) -> Result<(), Error> {
    let mut own = Sums { damage: pass.damage.iter().cloned().collect(), ..Sums::default() };
    for rank in &pass.ranks {
        own.damage.extend(rank.file.damage.iter().cloned());
        if let Some(reason) = &rank.file.stopped {
            own.stopped.entry(reason.clone()).or_default().push(rank.number);
        }
        own.paused.extend(rank.has_paused.then_some(rank.number));
        own.with_gaps.extend((rank.has_gap || !rank.file.damage.is_empty()).then_some(rank.number));
    }
    let Some(sums) = team.reduce(own, Sums::merge)? else { return Ok(()) };
    profile.job.complete &= sums.stopped.is_empty() && sums.with_gaps.is_empty();

    let notes = &mut profile.notes;
    let mut note = |kind, text| notes.push(Note { kind, text });
    let phrase = |ranks: Vec<u32>| RankSet::from_iter(ranks).phrase();
    let unnamed = sums.damage.len().saturating_sub(MOST_DAMAGED_FILES) as u64;
    sums.damage.into_iter().take(MOST_DAMAGED_FILES).for_each(|text| note(NoteKind::Damaged, text));
    if unnamed > 0 {
        note(NoteKind::Damaged, format!("The same goes for {}.", counted(unnamed, "more file")));
    }
    let messages = &profile.messages;
    if !sums.with_gaps.is_empty() && messages.unmatched_sends + messages.unmatched_receives > 0 {
        let ranks = phrase(sums.with_gaps);
        note(
            NoteKind::Lost,
            format!("Past the damage, the messages of {ranks} are unmatched, and their waits unknown."),
        );
    }
    let missing = &pass.cx.roster.missing;
    if !missing.is_empty() {
        let (ranks, recorded) = (missing.phrase(), count(pass.cx.roster.recorded().into()));
        note(
            NoteKind::Missing,
            format!("There is no record of {ranks}; all figures are of the other {recorded}."),
        );
    }
    for (reason, ranks) in sums.stopped {
        note(NoteKind::Lost, format!("Calls of {} are missing: {reason}.", phrase(ranks)));
    }
    if !sums.paused.is_empty() {
        let text = "Calls made meanwhile are not counted, but efficiency covers the whole run";
        note(
            NoteKind::Paused,
            format!("MPI_Pcontrol paused the recording of {}. {text}.", phrase(sums.paused)),
        );
    }
    atlas.problems.iter().for_each(|problem| note(NoteKind::Symbols, problem.clone()));
    notes.sort_by_key(|note| note.kind);
    Ok(())
}
