//! A first guess at each host's clock, from what its ranks recorded.

use std::collections::BTreeMap;
use std::ops::Range;

use rankfold_rank_file::{ClockSync, Decompressor, Event, Op, RankFile};
use serde::{Deserialize, Serialize};

use super::host::HostClock;

/// What some ranks say about their clocks. Here a host is a set of ranks that read one clock.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Survey(BTreeMap<u64, Reading>);

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    ranks: Vec<Range<u32>>,
    /// The first and last comparison of the lowest rank that made most.
    syncs: Option<(u32, ClockSync, ClockSync)>,
    /// The lowest rank, and its [`start_ns`].
    started: Option<(u32, u64)>,
    /// Only for ranks without MPI: the time of day at which the clock read zero.
    epoch_unix_ns: Option<i64>,
    span_ns: Option<Range<u64>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Host {
    pub ranks: Vec<Range<u32>>,
    pub clock: HostClock,
    /// Holds all its calls, by the job's clock.
    pub span_ns: Range<i64>,
    /// How far its clock can be from rank 0's, if anything bounds that.
    pub error_ns: Option<u64>,
    /// How many comparisons it made: none, one at the start, or one at each end.
    pub syncs: u8,
}

/// When, by its host's clock, the rank's `MPI_Init` returned, or else its first MPI call began.
/// For a rank without MPI, when its process started.
pub fn start_ns(file: &RankFile, decompressor: &mut Decompressor) -> Option<u64> {
    /// MPI allows few calls before its start, though any number of marks may come first.
    const MOST_CALLS_BEFORE: usize = 1 << 12;
    let mut first_ns: Option<u64> = None;
    for mut stream in file.threads.iter().filter(|stream| stream.calls > 0).cloned() {
        let mut calls = 0;
        while calls < MOST_CALLS_BEFORE
            && let Some(event) = stream.next_event(decompressor)
        {
            match event {
                Event::Call(call) if call.shapes[0].op() == Op::Init => return Some(call.leave_ns),
                Event::Call(call) if call.shapes[0].is_mpi() => {
                    (first_ns, calls) = (Some(first_ns.unwrap_or(u64::MAX).min(call.enter_ns)), calls + 1);
                }
                _ => {}
            }
        }
    }
    first_ns.or(file.process.started_ns)
}

impl Survey {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a RankFile>) -> Self {
        let (mut survey, mut decompressor) = (Self::default(), Decompressor::default());
        for file in files {
            let domain = file.process.clock_domain;
            let lowest = survey.0.get(&domain).and_then(|reading| reading.started);
            let mut started = || Some((file.rank, start_ns(file, &mut decompressor)?));
            let syncs = file.clock_syncs.first().zip(file.clock_syncs.last());
            let reading = Reading {
                ranks: std::iter::once(file.rank..file.rank + 1).collect(),
                syncs: syncs.map(|(first, last)| (file.rank, *first, *last)),
                started: if lowest.is_none_or(|(rank, _)| file.rank < rank) { started() } else { None },
                epoch_unix_ns: file.process.started_ns.map(|_| file.process.epoch_unix_ns),
                span_ns: file.threads.iter().filter_map(|thread| thread.span_ns.clone()).reduce(cover),
            };
            survey.add(domain, reading);
        }
        survey
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(domain, reading)| self.add(domain, reading));
    }

    /// The hosts in order of their lowest ranks.
    pub fn into_hosts(self) -> Vec<Host> {
        let mut readings: Vec<_> = self.0.into_values().collect();
        readings.sort_by_key(|reading| reading.ranks.iter().map(|ranks| ranks.start).min());
        let is_alone = readings.len() == 1;
        let (mut job_start_ns, mut job_epoch_ns) = (None, None);
        let mut guess = |(number, reading): (usize, Reading)| {
            let end_ns = reading.span_ns.as_ref().map_or(0, |span| span.end);
            let (mut clock, error_ns) = match reading.syncs {
                _ if is_alone => (HostClock::default(), Some(0)),
                Some((_, first, last)) => HostClock::from_syncs(first, last, end_ns),
                None => (HostClock::reference(), (number == 0).then_some(0)),
            };
            if let Some(epoch_ns) = reading.epoch_unix_ns {
                // Processes start when they please, so the time of day is all that hosts have in common.
                clock.offset_ns += epoch_ns.saturating_sub(*job_epoch_ns.get_or_insert(epoch_ns));
            } else if let Some((_, started_ns)) = reading.started {
                // Libraries let ranks out of MPI_Init at about the same time.
                let started_ns = clock.common(started_ns) as i64;
                let job_start_ns = *job_start_ns.get_or_insert(started_ns);
                clock.offset_ns += if reading.syncs.is_none() { job_start_ns - started_ns } else { 0 };
            }
            let span_ns =
                reading.span_ns.map(|span| clock.common(span.start) as i64..clock.common(span.end) as i64);
            let start_ns = job_start_ns.unwrap_or(0);
            let syncs = reading.syncs.map_or(0, |(_, first, last)| 1 + u8::from(first != last));
            Host {
                ranks: reading.ranks,
                syncs,
                span_ns: span_ns.unwrap_or(start_ns..start_ns),
                clock,
                error_ns,
            }
        };
        readings.into_iter().enumerate().map(&mut guess).collect()
    }

    fn add(&mut self, domain: u64, new: Reading) {
        let Some(known) = self.0.get_mut(&domain) else { return drop(self.0.insert(domain, new)) };
        for ranks in new.ranks {
            match known.ranks.last_mut() {
                Some(last) if last.end == ranks.start => last.end = ranks.end,
                _ => known.ranks.push(ranks),
            }
        }
        let both = known.syncs.into_iter().chain(new.syncs);
        known.syncs = both.min_by_key(|&(rank, first, last)| (first == last, rank));
        known.started = known.started.into_iter().chain(new.started).min();
        known.span_ns = known.span_ns.take().into_iter().chain(new.span_ns).reduce(cover);
    }
}

fn cover(a: Range<u64>, b: Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}
