//! Keeps the timeline within its budget while calls are read.
//!
//! All ranks share one grain. Calls at least that long keep their slices, waits and arrows; shorter
//! ones merge into summaries. The grain starts at zero and doubles whenever the job is over budget.

use std::ops::Range;

use rankfold_mpi_api::Function;
use rankfold_profile::{RankSet, WaitKind};
use rankfold_rank_file::Call;
use serde::{Deserialize, Serialize};

use super::{ArrowEnd, ArrowPart, Bar, Content, FunctionShare, Slice, Track, WaitMark};
use crate::TimelineOptions;
use crate::bins::TimeBins;
use crate::sites::SiteTable;

const COUNTER_BINS: u64 = 4096;
/// Shorter waits are too small to see, and would double the slices.
const SHORTEST_SHOWN_WAIT_NS: u64 = 1000;
/// Runs of polls that are further apart were not one loop.
const LONGEST_CUT_NS: u64 = 10_000;
const FINEST_GRAIN_NS: u64 = 128;
/// Once there are summaries, each rank adds no more than this part of the budget: more would only load slower.
const RANKS_TO_FILL_BUDGET: u64 = 8;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    /// Instants count too.
    slices: u64,
    arrows: u64,
}

impl Cost {
    pub fn add(&mut self, other: Self) {
        self.slices += other.slices;
        self.arrows += other.arrows;
    }

    fn add_arrow_end(&mut self, end: &ArrowEnd, grain_ns: u64) {
        self.slices += u64::from(end.needs_instant(grain_ns));
        self.arrows += u64::from(end.part() != ArrowPart::Start);
    }
}

pub struct Canvas {
    pub shown: Option<RankSet>,
    shown_count: u64,
    pub window: Range<u64>,
    pub max_slices: u64,
    pub grain_ns: u64,
    /// Past this grain nothing more can merge.
    coarsest_grain_ns: u64,
    /// Of this worker's tracks.
    pub cost: Cost,
    /// Workers number their arrows in turn.
    next_arrow: u64,
    workers: u64,
    pub ranks_in_mpi: TimeBins,
    pub bytes_in_flight: TimeBins,
}

impl Canvas {
    pub fn new(
        options: &TimelineOptions,
        ranks: u32,
        wall: &Range<u64>,
        worker: usize,
        workers: usize,
    ) -> Self {
        let at = |since_ns: u64| wall.start.saturating_add(since_ns).min(wall.end);
        let window = at(options.from_ns)..at(options.to_ns);
        let first_ranks = || RankSet::from_ranges([0..=TimelineOptions::DEFAULT_MAX_RANKS - 1]);
        let shown = options.ranks.clone().or((ranks > TimelineOptions::DEFAULT_MAX_RANKS).then(first_ranks));
        Self {
            shown_count: shown.as_ref().map_or(ranks.into(), |shown| shown.len() as u64).min(ranks.into()),
            shown,
            max_slices: options.max_slices,
            grain_ns: 0,
            coarsest_grain_ns: wall.end,
            cost: Cost::default(),
            next_arrow: worker as u64 + 1,
            workers: workers as u64,
            ranks_in_mpi: TimeBins::new(window.clone(), COUNTER_BINS),
            bytes_in_flight: TimeBins::new(window.clone(), COUNTER_BINS),
            window,
        }
    }

    #[inline]
    pub fn shows(&self, rank: u32) -> bool {
        self.shown.as_ref().is_none_or(|shown| shown.contains(rank))
    }

    #[inline]
    pub fn overlaps(&self, time: &Range<u64>) -> bool {
        time.start <= self.window.end && time.end >= self.window.start
    }

    #[inline]
    pub fn draw(&mut self, track: &mut Track, slice: Slice) {
        self.cost.slices += 1;
        track.slices.push(slice);
    }

    #[inline]
    pub fn draw_bar(&mut self, track: &mut Track, bar: Bar) {
        if self.overlaps(&(bar.enter_ns..bar.leave_ns)) {
            let bars = &mut track.bars[bar.subject.band() as usize];
            self.cost.slices -= bars.len() as u64;
            bar.join(bars, self.grain_ns);
            self.cost.slices += bars.len() as u64;
        }
    }

    /// `content` is only made for a call that gets a slice.
    #[inline(always)]
    pub fn draw_call(
        &mut self,
        track: &mut Track,
        call: &Call<'_>,
        sites: &SiteTable,
        content: impl FnOnce() -> Content,
    ) {
        let Call { enter_ns, leave_ns, calls, inside_ns, .. } = *call;
        let share = FunctionShare { function: Function(call.shapes[0].id), calls, inside_ns };
        if leave_ns - enter_ns < self.grain_ns
            && track.absorb((enter_ns, leave_ns), share, self.grain_ns, sites)
        {
            return;
        }
        let content = content();
        // The recorder may cut one loop of polls into several runs.
        if let Some(Slice { content: Content::Polls { site, calls, inside_ns }, leave_ns: end_ns, .. }) =
            track.slices.last_mut()
            && enter_ns <= *end_ns + LONGEST_CUT_NS
            && matches!(content, Content::Polls { site: next, .. } if next == *site)
        {
            (*calls, *inside_ns, *end_ns) = (*calls + share.calls, *inside_ns + share.inside_ns, leave_ns);
        } else {
            self.draw(track, Slice { enter_ns, leave_ns, content });
        }
    }

    /// Marks a wait from the start of a slice that ends at `slice_end_ns`.
    #[inline]
    pub fn draw_wait(
        &mut self,
        track: &mut Track,
        time: Range<u64>,
        slice_end_ns: u64,
        kind: WaitKind,
        cause: u32,
    ) {
        let slice_ns = slice_end_ns - time.start;
        if slice_ns >= self.grain_ns
            && time.end >= time.start + SHORTEST_SHOWN_WAIT_NS
            && self.overlaps(&(time.start..slice_end_ns))
        {
            self.cost.slices += 1;
            track.waits.push(WaitMark { from_ns: time.start, to_ns: time.end, slice_ns, kind, cause });
        }
    }

    /// Ends an arrow on the receiver's `track`, if it is to be shown, and returns its start for the sender's.
    #[inline]
    pub fn draw_arrow(
        &mut self,
        track: &mut Track,
        sender: u32,
        send: Range<u64>,
        receive: Range<u64>,
    ) -> Option<ArrowEnd> {
        let longest_ns = (send.end - send.start).max(receive.end - receive.start);
        if longest_ns < self.grain_ns
            || receive.end <= send.start
            || !(self.overlaps(&send) && self.overlaps(&receive) && self.shows(sender))
        {
            return None;
        }
        let id = self.next_arrow;
        self.next_arrow += self.workers;
        let end = |call: &Range<u64>, part: ArrowPart| ArrowEnd {
            enter_ns: call.start,
            leave_ns: call.end,
            longest_ns,
            tagged_id: id << 2 | part as u64,
        };
        let part = if send.start < receive.start { ArrowPart::End } else { ArrowPart::LateEnd };
        self.draw_arrow_end(track, end(&receive, part));
        Some(end(&send, ArrowPart::Start))
    }

    #[inline]
    pub fn draw_arrow_end(&mut self, track: &mut Track, end: ArrowEnd) {
        if end.longest_ns >= self.grain_ns {
            self.cost.add_arrow_end(&end, self.grain_ns);
            track.arrows.push(end);
        }
    }

    /// Whether a job whose tracks cost `total` should take a coarser grain.
    pub fn is_over_budget(&self, total: Cost) -> bool {
        let most = match self.grain_ns {
            0 => self.max_slices,
            // A budget that is small already is not cut further.
            _ => (self.max_slices / RANKS_TO_FILL_BUDGET * self.shown_count.min(RANKS_TO_FILL_BUDGET))
                .max(self.max_slices.min(TimelineOptions::DEFAULT_MAX_SLICES / RANKS_TO_FILL_BUDGET)),
        };
        total.slices.max(total.arrows) > most && self.grain_ns <= self.coarsest_grain_ns
    }

    pub fn coarsen<'t>(&mut self, tracks: impl Iterator<Item = &'t mut Track>, sites: &SiteTable) {
        self.grain_ns = (self.grain_ns * 2).max(FINEST_GRAIN_NS);
        self.cost = Cost::default();
        for track in tracks {
            track.coarsen(self.grain_ns, sites);
            self.cost.slices += (track.slices.len() + track.waits.len()) as u64;
            self.cost.slices += track.bars.iter().map(|bars| bars.len() as u64).sum::<u64>();
            track.arrows.iter().for_each(|end| self.cost.add_arrow_end(end, self.grain_ns));
        }
    }
}
