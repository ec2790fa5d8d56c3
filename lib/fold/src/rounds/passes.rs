//! The two ways through a run: all of it, taking checkpoints, or from the last checkpoint before a window to
//! soon after it.

use rankfold_profile::Profile;
use serde::{Deserialize, Serialize};

use super::crossings::LongSpan;
use super::index::{Cut, Index, Loaded};
use super::rank::{Rank, SavedRank};
use super::sinks::Sinks;
use super::worker::Worker;
use crate::error::Error;
use crate::matching::Arrived;
use crate::model::{Apart, Definitions, Event, Lifetime, OwnedEvent, Sink, Span, Subject};
use crate::store::Store;
use crate::workers::Team;

/// Between checkpoints the job reads this many records of each rank, on average. A rank's saved state is then
/// a few hundredths of the file that it covers.
const RECORDS_PER_RANK: u64 = 1 << 15;
/// But a small job reads no fewer than this in all, and a long one has no more checkpoints than the second.
const FEWEST_RECORDS: u64 = 1 << 18;
const MOST_CHECKPOINTS: u64 = 256;
const END: &str = "end";

/// The part of a checkpoint that is no rank's.
#[derive(Serialize, Deserialize)]
struct JobState {
    broken: Vec<u32>,
    /// The members of collectives that others have yet to reach.
    arrivals: Vec<Arrived>,
}

/// A rank's part of a checkpoint: its state, the events that last beyond it, and how many spans have ended.
type RankState = (SavedRank, Vec<(u64, OwnedEvent)>, u64);

/// Reads every call. It takes checkpoints if it is given an `index` to list them in.
pub fn read_all(
    worker: &mut Worker,
    team: &mut Team<'_>,
    (mut index, store): (Option<&mut Index>, Option<&Store>),
    sinks: &mut Sinks<'_>,
    progress: &dyn Fn(u64, u64),
) -> Result<(), Error> {
    let all_calls = worker.all_calls(team)?;
    let fewest_records = (RECORDS_PER_RANK * u64::from(worker.job.roster.recorded())).max(FEWEST_RECORDS);
    let (mut records, mut calls_before) = (0, 0);
    worker.keeps_crossings = index.is_some();
    while let Some(status) = worker.round(team, sinks)? {
        progress(status.calls_read.min(all_calls), all_calls);
        records += status.records;
        let is_due =
            records >= fewest_records && status.calls_read - calls_before >= all_calls / MOST_CHECKPOINTS;
        if let Some(index) = index.as_deref_mut().filter(|_| is_due && status.next_ns != u64::MAX) {
            take_checkpoint(worker, team, (index, store), status.next_ns, sinks)?;
            (records, calls_before) = (0, status.calls_read);
        }
    }
    worker.answer_the_rest(team, sinks)
}

fn take_checkpoint(
    worker: &mut Worker,
    team: &mut Team<'_>,
    (index, store): (&mut Index, Option<&Store>),
    read_to_ns: u64,
    sinks: &mut Sinks<'_>,
) -> Result<(), Error> {
    worker.deliver_answers(team, sinks)?;
    let crossings = &mut sinks.crossings;
    let valid_from_ns = team.all_reduce(crossings.latest_ns + 1, |all, own| *all = own.max(*all))?;
    let arrivals = team.reduce(Vec::from_iter(worker.collectives.waiting().copied()), Vec::extend)?;
    let roster = &worker.job.roster;
    let broken = (0..roster.ranks()).filter(|&rank| roster.is_broken(rank)).collect();
    let ranks = worker.ranks.iter().zip(&crossings.ranks);
    let ranks = ranks.map(|(rank, own)| (rank.definitions.number, (rank.saved(), &own.lasting, own.spans)));
    let job = JobState { broken, arrivals: arrivals.unwrap_or_default() };
    index.save_part(team, (store, &index.cuts.len().to_string()), job, ranks)?;
    // A window is read on past two checkpoints, so only spans that cross two can be open where it stops.
    crossings.long_before_ns = index.cuts.last().map_or(0, |cut| cut.read_to_ns);
    index.cuts.push(Cut { read_to_ns, valid_from_ns });
    Ok(())
}

/// Saves what a window needs of the end of the run. Worker 0 alone has the `profile`.
pub fn save_end(
    team: &mut Team<'_>,
    (index, store): (&Index, Option<&Store>),
    definitions: &Definitions,
    long_spans: impl Iterator<Item = Vec<LongSpan>>,
    profile: Option<&Profile>,
) -> Result<(), Error> {
    let ranks = definitions.ranks.iter().zip(long_spans);
    let ranks = ranks.map(|(rank, spans)| (rank.number, (rank.outcome.lifetime, spans)));
    index.save_part(team, (store, END), profile, ranks)
}

/// The stored parts that a window is read with.
pub struct Window {
    start: Option<(u64, Loaded<JobState, RankState>)>,
    /// Reading may stop once it is past this.
    stop_ns: u64,
    end: Loaded<Profile, (Lifetime, Vec<LongSpan>)>,
}

/// What an index does for the job's window.
pub enum Shortcut {
    /// The window needs the whole run read.
    None,
    /// A file that the index lists cannot be used.
    Broken,
    Window(Box<Window>),
}

impl Shortcut {
    pub fn find(
        worker: &Worker,
        team: &mut Team<'_>,
        index: &Index,
        store: Option<&Store>,
    ) -> Result<Self, Error> {
        let (window, roster) = (&worker.job.window, &worker.job.roster);
        let first = index.cuts.iter().rposition(|cut| cut.valid_from_ns <= window.start);
        let last = index.cuts.iter().filter(|cut| cut.read_to_ns > window.end).nth(1);
        if first.is_none() && last.is_none() {
            return Ok(Self::None);
        }
        let Some(end) = index.load_part(team, (store, END), roster)? else { return Ok(Self::Broken) };
        let mut start = None;
        if let Some(number) = first {
            let Some(loaded) = index.load_part(team, (store, &number.to_string()), roster)? else {
                return Ok(Self::Broken);
            };
            start = Some((index.cuts[number].read_to_ns, loaded));
        }
        let stop_ns = last.map_or(u64::MAX, |cut| cut.read_to_ns.max(cut.valid_from_ns));
        Ok(Self::Window(Box::new(Window { start, stop_ns, end })))
    }
}

impl Window {
    /// Reads what the job's window needs, and returns the whole run's stored profile on worker 0.
    pub fn read(
        self,
        worker: &mut Worker,
        team: &mut Team<'_>,
        sinks: &mut Sinks<'_>,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Option<Profile>, Error> {
        if let Some((read_to_ns, start)) = self.start {
            resume(worker, team, read_to_ns, start, sinks)?;
        }
        let (all_calls, window_end_ns) = (worker.all_calls(team)?, worker.job.window.end);
        loop {
            let Some(status) = worker.round(team, sinks)? else { break worker.answer_the_rest(team, sinks)? };
            progress(status.calls_read.min(all_calls), all_calls);
            if status.next_ns > self.stop_ns {
                // What began in the window may need the calls of a much later time to be settled.
                let is_settled = worker.ranks.iter().filter_map(Rank::oldest_ns).all(|ns| ns > window_end_ns);
                if team.all_reduce(is_settled, |all, own| *all &= own)? {
                    break sinks.end_round(team, &worker.job)?;
                }
            }
        }
        for (Rank { definitions: rank, .. }, (lifetime, long_spans)) in
            worker.ranks.iter_mut().zip(self.end.ranks)
        {
            rank.outcome.lifetime = lifetime;
            let ended = sinks.crossings.ranks[rank.index].spans;
            let open = long_spans
                .into_iter()
                .filter(|long| long.ordinal >= ended && long.span.enter_ns <= window_end_ns);
            for LongSpan { span, subject: Subject { kind, label, site }, .. } in open {
                let subject = rank.subject(kind, label, site);
                Apart(sinks).event(rank, Event::Span(&Span { subject, ..span }));
            }
        }
        Ok(self.end.job)
    }
}

fn resume(
    worker: &mut Worker,
    team: &mut Team<'_>,
    read_to_ns: u64,
    start: Loaded<JobState, RankState>,
    sinks: &mut Sinks<'_>,
) -> Result<(), Error> {
    let (broken, arrivals) = start.job.map(|job| (job.broken, job.arrivals)).unzip();
    let broken: Vec<u32> = team.broadcast(broken)?;
    worker.resume(read_to_ns, &broken, arrivals.unwrap_or_default());
    for (rank, (saved, lasting, spans)) in worker.ranks.iter_mut().zip(start.ranks) {
        rank.restore(saved, &mut worker.tables);
        lasting.iter().for_each(|(_, owned)| Apart(sinks).event(&rank.definitions, owned.event()));
        sinks.crossings.ranks[rank.definitions.index].spans = spans;
    }
    Ok(())
}
