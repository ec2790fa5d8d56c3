//! The sentences that say what makes a profile partial or uncertain.

use std::collections::{BTreeMap, BTreeSet};

use rankfold_profile::text::{count, counted, duration};
use rankfold_profile::{Note, NoteKind, Profile, RankSet};
use serde::{Deserialize, Serialize};

use super::tallies::Tallies;
use crate::error::Error;
use crate::model::{Definitions, Job};
use crate::workers::{Team, merge_maps};

const MOST_DAMAGED_FILES: usize = 100;

/// Sentences from the stages before the profile.
#[derive(Default)]
pub struct Troubles {
    /// One for each file that was left out or turned out damaged.
    pub damage: Vec<String>,
    /// Why some locations say less than they could.
    pub symbols: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct NoteSums {
    damage: BTreeSet<String>,
    /// The ranks that stopped recording, by the reason.
    stopped: BTreeMap<String, Vec<u32>>,
    paused: Vec<u32>,
    with_gaps: Vec<u32>,
    forgot_causes: bool,
    /// When the first rank reached its bound on disk.
    bounded_ns: Option<u64>,
}

impl NoteSums {
    fn merge(&mut self, other: Self) {
        self.damage.extend(other.damage);
        merge_maps(&mut self.stopped, other.stopped, Vec::extend);
        self.paused.extend(other.paused);
        self.with_gaps.extend(other.with_gaps);
        self.forgot_causes |= other.forgot_causes;
        self.bounded_ns = self.bounded_ns.into_iter().chain(other.bounded_ns).min();
    }
}

/// What the sources that were asked for could not record.
pub fn fill_notices(
    team: &mut Team<'_>,
    definitions: &Definitions,
    profile: &mut Profile,
) -> Result<(), Error> {
    let mut own = BTreeMap::<(NoteKind, String), Vec<u32>>::new();
    for rank in &definitions.ranks {
        for (kind, texts) in
            [(NoteKind::Measurement, &rank.file.notices), (NoteKind::Gpu, &rank.file.unseen_devices)]
        {
            texts.iter().for_each(|text| own.entry((kind, text.clone())).or_default().push(rank.number));
        }
    }
    for ((kind, text), ranks) in
        team.reduce(own, |all, own| merge_maps(all, own, Vec::extend))?.unwrap_or_default()
    {
        let ranks = RankSet::from_iter(ranks);
        let is_of_all = ranks.len() >= definitions.job.roster.recorded() as usize;
        let text = if is_of_all { text } else { format!("On {}: {text}", ranks.phrase()) };
        profile.notes.push(Note { kind, text });
    }
    Ok(())
}

/// Comes last, since it also settles whether the job is complete.
pub fn fill(
    team: &mut Team<'_>,
    definitions: &Definitions,
    tallies: &Tallies,
    troubles: Troubles,
    profile: &mut Profile,
) -> Result<(), Error> {
    let mut own = NoteSums { damage: troubles.damage.into_iter().collect(), ..NoteSums::default() };
    for (rank, tallies) in definitions.ranks.iter().zip(&tallies.ranks) {
        own.damage.extend(rank.file.damage.iter().cloned());
        // One sentence for a file is enough.
        if rank.outcome.has_gap && rank.file.damage.is_empty() {
            own.damage.extend(rank.file.threads.first().map(|stream| stream.gap_note()));
        }
        if let Some(reason) = &rank.file.stopped {
            own.stopped.entry(reason.clone()).or_default().push(rank.number);
        }
        own.paused.extend((tallies.paused_calls > 0).then_some(rank.number));
        own.with_gaps.extend(rank.is_damaged().then_some(rank.number));
        own.forgot_causes |= tallies.forgot_causes;
        own.bounded_ns = own.bounded_ns.into_iter().chain(rank.outcome.bounded_ns).min();
    }
    let Some(sums) = team.reduce(own, NoteSums::merge)? else { return Ok(()) };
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
    let missing = &definitions.job.roster.missing;
    if !missing.is_empty() {
        let (ranks, recorded) = (missing.phrase(), count(definitions.job.roster.recorded().into()));
        note(
            NoteKind::Missing,
            format!("There is no record of {ranks}; all figures are of the other {recorded}."),
        );
    }
    for (reason, ranks) in sums.stopped {
        note(NoteKind::Lost, format!("Calls of {} are missing: {reason}.", phrase(ranks)));
    }
    if let Some(ns) = sums.bounded_ns {
        let Job { wall, roster, .. } = &definitions.job;
        let detailed_ns = *profile.job.detailed_ns.insert(ns.min(wall.end).saturating_sub(wall.start));
        let [detailed, whole] = [detailed_ns, wall.end - wall.start].map(duration);
        let gpu = if profile.gpu.is_some() { ", GPU work" } else { "" };
        let text = format!(
            "Waits, messages, regions, samples{gpu} and the timeline cover only the first {detailed} of {whole}, \
             since {} reached the bound on disk. Counts, bytes and times by call site cover the whole run. For \
             more, record with a larger --max-disk.",
            roster.bounded.phrase()
        );
        note(NoteKind::Summed, text);
    }
    if !sums.paused.is_empty() {
        let text = "Calls made meanwhile are not counted, but efficiency covers the whole run";
        note(
            NoteKind::Paused,
            format!("MPI_Pcontrol paused the recording of {}. {text}.", phrase(sums.paused)),
        );
    }
    if sums.forgot_causes {
        let most = count(tallies.most_causes as u64);
        let text = "their `waited_for` times are lower bounds. Totals count all waits";
        note(NoteKind::Cut, format!("Some ranks waited for more than {most} others, so {text}."));
    }
    troubles.symbols.into_iter().for_each(|problem| note(NoteKind::Symbols, problem));
    notes.sort_by_key(|note| note.kind);
    Ok(())
}
