//! Turns events into slices, and keeps the timeline within its budget meanwhile.
//!
//! All ranks share one grain. Calls at least that long keep their slices, waits and arrows; shorter
//! ones merge into summaries. The grain starts at zero and doubles whenever the job is over budget.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rankfold_profile::RankSet;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::measured::{Counter, Plot, ShownSample};
use super::options::TimelineOptions;
use super::spans::SpanSlice;
use super::track::{ArrowEnd, ArrowPart, Content, FunctionShare, Slice, TrackSlices, WaitMark};
use crate::bins::{TimeBins, add_areas};
use crate::error::Error;
use crate::list::at;
use crate::model::{
    Call, CallKind, Event, InMpi, Job, Message, Operation, RankDefinitions, Sample, Sink, Span, Wait,
};
use crate::workers::Team;

const COUNTER_BINS: u64 = 4096;
/// Shorter waits are too small to see, and would double the slices.
const SHORTEST_SHOWN_WAIT_NS: u64 = 1000;
const FINEST_GRAIN_NS: u64 = 128;
/// Once there are summaries, each rank adds no more than this part of the budget: more would only load slower.
const RANKS_TO_FILL_BUDGET: u64 = 8;
/// The timeline has at most one sample for this many slices of its budget.
const SLICES_PER_SAMPLE: u64 = 4;
/// With more ranks on the timeline, only the first have their meters plotted.
const MOST_PLOTTED_RANKS: usize = 64;

/// One worker's part of the timeline. Times are on the job's common clock.
#[derive(Default)]
pub struct Timeline {
    pub ranks: Vec<RankTracks>,
    /// Calls shorter than this may be within summaries. Zero in full detail.
    pub grain_ns: u64,
    /// The time shown.
    pub window: Range<u64>,
    /// Worker 0 has them for the whole job.
    pub counters: Vec<Counter>,
    pub plots: Vec<Plot>,
    /// The ranks shown, over all workers, if not all.
    pub shown: Option<RankSet>,
}

impl Timeline {
    /// How many calls it shows only within summaries.
    pub fn summarised_calls(&self) -> u64 {
        self.ranks.iter().flat_map(|rank| &rank.tracks).map(TrackSlices::summarised_calls).sum()
    }

    #[inline]
    fn shows(&self, rank: u32) -> bool {
        self.shown.as_ref().is_none_or(|shown| shown.contains(rank))
    }

    #[inline]
    fn overlaps(&self, time: &Range<u64>) -> bool {
        time.start <= self.window.end && time.end >= self.window.start
    }
}

pub struct RankTracks {
    pub rank: u32,
    is_shown: bool,
    /// By number.
    pub tracks: Vec<TrackSlices>,
    /// By thread, then by time.
    pub samples: Vec<ShownSample>,
}

impl RankTracks {
    #[inline(always)]
    fn track(&mut self, track: u32) -> &mut TrackSlices {
        at(&mut self.tracks, track as usize)
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Cost {
    /// Instants count too.
    slices: u64,
    arrows: u64,
    /// Starts of arrows that have yet to reach their senders' workers.
    unsent: u64,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.slices += other.slices;
        self.arrows += other.arrows;
        self.unsent += other.unsent;
    }

    fn add_arrow_end(&mut self, end: &ArrowEnd, grain_ns: u64) {
        self.slices += u64::from(end.needs_instant(grain_ns));
        self.arrows += u64::from(end.part() != ArrowPart::Start);
    }
}

/// The receiver's worker decides on an arrow, and sends this to the sender's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ArrowStart {
    end: ArrowEnd,
    rank: u32,
    track: u32,
}

pub struct TimelineSink {
    /// Until the end it has all of the worker's ranks, shown or not.
    timeline: Timeline,
    max_slices: u64,
    /// Of this worker's tracks.
    cost: Cost,
    /// Workers number their arrows in turn.
    next_arrow: u64,
    workers: u64,
    arrow_starts: Vec<ArrowStart>,
    ranks_in_mpi: TimeBins,
    bytes_in_flight: TimeBins,
    /// The CPU time that a shown sample stands for, and by rank and thread that which none stands for yet.
    sample_ns: u64,
    unshown_ns: FxHashMap<(u32, u32), u64>,
}

impl Sink for TimelineSink {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        match event {
            Event::InMpi(InMpi { time, share }) => self.ranks_in_mpi.add(time.start, time.end, *share),
            Event::Message(message) => self.add_message(rank, message),
            _ if !self.timeline.ranks[rank.index].is_shown => {}
            Event::Call(call, operations) => self.add_call(rank, call, operations),
            Event::Wait(wait) => self.add_wait(rank, wait),
            Event::Span(span) => self.add_span(rank, span),
            Event::Gap { track, ns } if ns > 0 && self.timeline.overlaps(&(ns..ns)) => {
                let slices = &mut self.timeline.ranks[rank.index].track(track).slices;
                slices.push(Slice { enter_ns: ns, leave_ns: ns, content: Content::Gap });
                self.cost.slices += 1;
            }
            Event::Sample(sample) => self.add_sample(rank, sample),
            Event::Readings(readings) if rank.number < self.first_unplotted() => {
                let Timeline { plots, window, .. } = &mut self.timeline;
                plots.extend(readings.series.iter().filter_map(|series| Plot::of(series, rank, window)));
            }
            _ => {}
        }
    }

    fn end_round(&mut self, team: &mut Team<'_>, job: &Job) -> Result<(), Error> {
        if self.timeline.shown.as_ref().is_some_and(RankSet::is_empty) {
            return Ok(());
        }
        let mut total =
            team.all_reduce(Cost { unsent: self.arrow_starts.len() as u64, ..self.cost }, Cost::add)?;
        let has_unsent = total.unsent > 0;
        // Past a grain as long as the run, nothing more can merge.
        while self.is_over_budget(total, job) && self.timeline.grain_ns <= job.wall.end {
            self.coarsen();
            total = team.all_reduce(self.cost, Cost::add)?;
        }
        if has_unsent { self.send_arrow_starts(team, job) } else { Ok(()) }
    }
}

impl TimelineSink {
    pub fn new(options: &TimelineOptions, job: &Job, team: &Team<'_>) -> Self {
        let first_ranks = || RankSet::from_ranges([0..=TimelineOptions::DEFAULT_MAX_RANKS - 1]);
        let shown = options
            .ranks
            .clone()
            .or((job.roster.ranks() > TimelineOptions::DEFAULT_MAX_RANKS).then(first_ranks));
        let mut timeline = Timeline { shown, window: job.window.clone(), ..Timeline::default() };
        let tracks = |rank| RankTracks {
            rank,
            is_shown: timeline.shows(rank),
            tracks: Vec::new(),
            samples: Vec::new(),
        };
        timeline.ranks = job.roster.own().map(tracks).collect();
        Self {
            timeline,
            max_slices: options.max_slices,
            cost: Cost::default(),
            next_arrow: team.worker() as u64 + 1,
            workers: team.workers() as u64,
            arrow_starts: Vec::new(),
            ranks_in_mpi: TimeBins::new(job.window.clone(), COUNTER_BINS),
            bytes_in_flight: TimeBins::new(job.window.clone(), COUNTER_BINS),
            sample_ns: 1,
            unshown_ns: FxHashMap::default(),
        }
    }

    pub fn shows_at(&self, rank: u32, ns: u64) -> bool {
        self.timeline.shows(rank) && self.timeline.overlaps(&(ns..ns))
    }

    /// The samples of all workers that it has room for stand for `shown_ns` of CPU time.
    pub fn expect_samples(&mut self, period_ns: u64, shown_ns: u64) {
        let most_shown = (self.max_slices / SLICES_PER_SAMPLE).max(1);
        self.sample_ns = period_ns.max(shown_ns.div_ceil(most_shown)).max(1);
    }

    fn first_unplotted(&self) -> u32 {
        match &self.timeline.shown {
            Some(shown) => shown.iter().nth(MOST_PLOTTED_RANKS).unwrap_or(u32::MAX),
            None => MOST_PLOTTED_RANKS as u32,
        }
    }

    #[inline(always)]
    fn add_call(&mut self, rank: &RankDefinitions, call: &Call, operations: &[Operation]) {
        let Call { origin, function, enter_ns, leave_ns, calls, inside_ns, .. } = *call;
        let is_open = call.kind == CallKind::Open;
        if (origin.is_paused && !is_open) || !self.timeline.overlaps(&(enter_ns..leave_ns)) {
            return;
        }
        let (grain_ns, track) = (self.timeline.grain_ns, self.timeline.ranks[rank.index].track(origin.track));
        let share = FunctionShare { function, calls, inside_ns };
        if is_open || leave_ns - enter_ns >= grain_ns || !track.absorb(enter_ns..leave_ns, share, grain_ns) {
            self.cost.slices += u64::from(track.add_call(rank, call, operations));
        }
    }

    #[inline]
    fn add_wait(&mut self, rank: &RankDefinitions, wait: &Wait) {
        let Wait { call, cause, kind, wait_ns, polled_ns, polls_end_ns } = *wait;
        // It is shown in the polls before the call or in the call itself, whichever had more of it.
        let slice = if polled_ns > wait_ns - polled_ns {
            call.begin_ns..polls_end_ns
        } else {
            call.enter_ns..call.leave_ns
        };
        let (from_ns, to_ns, slice_ns) = (slice.start, cause.ns.min(slice.end), slice.end - slice.start);
        if slice_ns >= self.timeline.grain_ns
            && to_ns >= from_ns + SHORTEST_SHOWN_WAIT_NS
            && self.timeline.overlaps(&slice)
        {
            let track = self.timeline.ranks[rank.index].track(call.origin.track);
            track.waits.push(WaitMark { from_ns, to_ns, slice_ns, kind, cause: cause.rank });
            self.cost.slices += 1;
        }
    }

    #[inline(never)]
    fn add_span(&mut self, rank: &RankDefinitions, span: &Span) {
        if self.timeline.overlaps(&(span.enter_ns..span.leave_ns)) {
            let grain_ns = self.timeline.grain_ns;
            let slices = self.timeline.ranks[rank.index].track(span.track).row(rank[span.subject].kind);
            self.cost.slices -= slices.len() as u64;
            SpanSlice::of(span).join(slices, grain_ns);
            self.cost.slices += slices.len() as u64;
        }
    }

    #[inline(always)]
    fn add_message(&mut self, rank: &RankDefinitions, message: &Message) {
        let Message { sent, posted, bytes, .. } = *message;
        let send = sent.ns..sent.ns + message.send_call_ns;
        let (track, receive) = match message.completed {
            Some(call) => (call.origin.track, call.enter_ns..call.leave_ns),
            // With no completion to point at, the arrow ends where both have been posted.
            None => (posted.track, posted.ns.max(sent.ns + 1)..posted.ns.max(sent.ns + 1)),
        };
        self.bytes_in_flight.add(send.start, receive.end, bytes);
        let (timeline, longest_ns) = (&self.timeline, message.send_call_ns.max(receive.end - receive.start));
        if longest_ns < timeline.grain_ns
            || receive.end <= send.start
            || !(timeline.overlaps(&send) && timeline.overlaps(&receive))
            || !(timeline.ranks[rank.index].is_shown && timeline.shows(sent.rank))
        {
            return;
        }
        let id = self.next_arrow;
        self.next_arrow += self.workers;
        let part = if send.start < receive.start { ArrowPart::End } else { ArrowPart::LateEnd };
        self.add_arrow_end(rank.index, track, ArrowEnd::new(id, part, receive, longest_ns));
        let end = ArrowEnd::new(id, ArrowPart::Start, send, longest_ns);
        self.arrow_starts.push(ArrowStart { end, rank: sent.rank, track: sent.track });
    }

    fn add_arrow_end(&mut self, rank_index: usize, track: u32, end: ArrowEnd) {
        if end.longest_ns >= self.timeline.grain_ns {
            self.cost.add_arrow_end(&end, self.timeline.grain_ns);
            self.timeline.ranks[rank_index].track(track).arrows.push(end);
        }
    }

    fn send_arrow_starts(&mut self, team: &mut Team<'_>, job: &Job) -> Result<(), Error> {
        let mut outgoing = team.empty_parts();
        for start in self.arrow_starts.drain(..) {
            outgoing[job.roster.worker_of(start.rank)].extend_from_slice(bytemuck::bytes_of(&start));
        }
        for bytes in team.swap(outgoing)?.iter().flat_map(|part| part.chunks_exact(size_of::<ArrowStart>())) {
            let ArrowStart { end, rank, track } = bytemuck::pod_read_unaligned(bytes);
            self.add_arrow_end(job.roster.index_of(rank), track, end);
        }
        Ok(())
    }

    #[inline(never)]
    fn add_sample(&mut self, rank: &RankDefinitions, &Sample { track, ns, weight_ns, stack, .. }: &Sample) {
        if self.timeline.overlaps(&(ns..ns)) {
            let unshown_ns = self.unshown_ns.entry((rank.number, track)).or_insert(self.sample_ns / 2);
            let due_ns = *unshown_ns + weight_ns;
            *unshown_ns = due_ns % self.sample_ns;
            let copies = std::iter::repeat_n(
                ShownSample { thread: track, at_ns: ns, stack },
                (due_ns / self.sample_ns) as usize,
            );
            self.timeline.ranks[rank.index].samples.extend(copies);
        }
    }

    /// Whether a job whose tracks cost `total` should take a coarser grain.
    fn is_over_budget(&self, total: Cost, job: &Job) -> bool {
        let ranks = u64::from(job.roster.ranks());
        let shown = self.timeline.shown.as_ref().map_or(ranks, |shown| ranks.min(shown.len() as u64));
        let most = match self.timeline.grain_ns {
            0 => self.max_slices,
            // A budget that is small already is not cut further.
            _ => (self.max_slices / RANKS_TO_FILL_BUDGET * shown.min(RANKS_TO_FILL_BUDGET))
                .max(self.max_slices.min(TimelineOptions::DEFAULT_MAX_SLICES / RANKS_TO_FILL_BUDGET)),
        };
        total.slices.max(total.arrows) > most
    }

    fn coarsen(&mut self) {
        let grain_ns = (self.timeline.grain_ns * 2).max(FINEST_GRAIN_NS);
        (self.timeline.grain_ns, self.cost) = (grain_ns, Cost::default());
        for track in self.timeline.ranks.iter_mut().flat_map(|rank| &mut rank.tracks) {
            track.coarsen(grain_ns);
            let spans: usize = track.rows.iter().map(|row| row.slices.len()).sum();
            self.cost.slices += (track.slices.len() + track.waits.len() + spans) as u64;
            track.arrows.iter().for_each(|end| self.cost.add_arrow_end(end, grain_ns));
        }
    }

    pub fn finish(self, team: &mut Team<'_>) -> Result<Timeline, Error> {
        let mut timeline = self.timeline;
        for (name, is_bytes, bins, unit) in [
            ("Ranks in MPI", false, &self.ranks_in_mpi, InMpi::WHOLE),
            ("Bytes in flight", true, &self.bytes_in_flight, 1),
        ] {
            let (start_ns, end_ns, step_ns) = (bins.start_ns(), timeline.window.end, bins.width_ns());
            let mean = |(at, area): (u64, u128)| {
                let width_ns =
                    step_ns.min(end_ns.checked_sub(start_ns + at * step_ns).filter(|&rest| rest > 0)?);
                Some(area as f64 / (width_ns as f64 * unit as f64))
            };
            if let Some(areas) = team.reduce(bins.areas(), add_areas)? {
                let means = (0..).zip(areas).map_while(mean).collect();
                timeline.counters.push(Counter { name, is_bytes, start_ns, end_ns, step_ns, means });
            }
        }
        timeline.ranks.retain(|rank| rank.is_shown);
        for rank in &mut timeline.ranks {
            rank.samples.sort_unstable();
            rank.tracks.iter_mut().for_each(|track| track.rows.sort_by_key(|row| row.kind));
        }
        Ok(timeline)
    }
}
