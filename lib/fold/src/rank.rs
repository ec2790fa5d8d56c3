//! One rank as it is read: each call's time and site, and what it leaves pending.

use std::ops::Range;

use rankfold_rank_file::{Call, Members, Op, RankFile, SPIN_GAP_NS, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Span;
use crate::comms::RankComms;
use crate::context::Context;
use crate::mailbox::Mailbox;
use crate::marks::Marks;
use crate::marks::regions::OUTSIDE;
use crate::note::BrokeOff;
use crate::peer_table::{PairTraffic, PeerTable};
use crate::requests::{Operation, Request, Requests};
use crate::sites::{NO_SITE, RankSites, Tally};
use crate::stuck::Stuck;
use crate::timeline::{Content, Slice, Track};
use crate::waits::{CallId, Prelude};

/// The fruitless polls that a thread made last.
#[derive(Clone, Copy)]
pub struct Polling {
    pub begin_ns: u64,
    pub busy_ns: u64,
    pub shape: Shape,
}

/// One thread.
pub struct Lane {
    /// Its last call that returned, or [`NO_SITE`] after a pause or a gap.
    pub last_site: u32,
    last_step: u32,
    pub last_leave_ns: u64,
    pub polling: Option<Polling>,
    pub track: Track,
}

/// The call whose records are being applied.
pub struct Playing {
    pub span: Span,
    pub prelude: Prelude,
    /// Indices into the rank's sites and communicators. The communicator is that of the last record.
    pub site: u32,
    pub comm: u32,
    /// The innermost region, as a node of the rank's tree.
    pub region: u32,
    pub is_hidden: bool,
    /// It never returned.
    pub is_open: bool,
    pub kept: Option<CallId>,
    pub moved: Tally,
}

/// A rank's time from the end of its `MPI_Init` to the start of its `MPI_Finalize`, or of its silence.
#[derive(Default)]
pub struct Life {
    pub start_ns: u64,
    pub finalize_ns: Option<u64>,
    pub end_ns: u64,
    /// During which some thread was in MPI.
    pub mpi_ns: u64,
    /// Of which the record is lost.
    pub lost_ns: u64,
    /// `mpi_ns` counts all before this.
    counted_to_ns: u64,
    /// The last call before a gap whose end is not yet known.
    gap_from_ns: Option<u64>,
}

pub struct Rank<'a> {
    pub number: u32,
    pub file: &'a RankFile,
    /// By thread number.
    pub lanes: Vec<Lane>,
    pub sites: RankSites,
    pub comms: RankComms,
    pub requests: Requests,
    pub mailbox: Mailbox,
    /// The site, communicator and number of each receive that awaits its size, by its order.
    pub unsized_receives: FxHashMap<u64, (u32, u32, u32)>,
    pub life: Life,
    /// `None` until its first mark.
    pub marks: Option<Box<Marks>>,
    pub received_from: PeerTable<PairTraffic>,
    pub waited_for: PeerTable<u64>,
    activity_row: u32,
    /// It is on the timeline.
    pub is_shown: bool,
    /// Its record is unbroken and has not ended. After a gap, order no longer says what pairs with what.
    pub is_pairing: bool,
    /// Every rank has been read to its end.
    pub has_all_sends: bool,
    /// As far as is known before reading it.
    pub is_file_whole: bool,
    pub has_paused: bool,
    pub has_gap: bool,
    /// Made during pauses. They count only toward the cost of recording.
    pub hidden_calls: u64,
    pub stuck: Vec<Stuck>,
    /// The orders of receives that never completed although their message was sent.
    pub served: FxHashSet<u64>,
}

impl<'a> Rank<'a> {
    pub fn new(file: &'a RankFile, world: &'a Members, cx: &mut Context<'a, '_>) -> Self {
        let lane = |_| Lane {
            last_site: NO_SITE,
            last_step: 0,
            last_leave_ns: 0,
            polling: None,
            track: Track::default(),
        };
        Self {
            number: file.rank,
            file,
            lanes: (0..file.threads.last().map_or(0, |stream| stream.thread + 1)).map(lane).collect(),
            sites: RankSites::default(),
            comms: RankComms::new(file, world, &mut cx.groups),
            requests: Requests::default(),
            mailbox: Mailbox::default(),
            unsized_receives: FxHashMap::default(),
            life: Life::default(),
            marks: None,
            received_from: PeerTable::default(),
            waited_for: PeerTable::default(),
            activity_row: file.rank / cx.ranks_per_row(),
            is_shown: cx.canvas.shows(file.rank),
            is_pairing: true,
            has_all_sends: false,
            is_file_whole: file.stopped.is_none() && file.damage.is_empty(),
            has_paused: false,
            has_gap: false,
            hidden_calls: 0,
            stuck: Vec::new(),
            served: FxHashSet::default(),
        }
    }

    #[inline(always)]
    pub fn play(&mut self, thread: u32, call: &Call<'_>, cx: &mut Context<'_, '_>) {
        let Some(last) = call.shapes.last() else { return };
        if !last.is_mpi() {
            return self.play_mark(thread, call, cx);
        }
        let (mut playing, busy_from_ns) = self.enter(thread, last, call, cx);
        for shape in call.shapes {
            self.apply(shape, &mut playing, cx);
        }
        if let Some(observer) = &mut cx.observer {
            observer.call(self.number, thread, playing.span.site, call, busy_from_ns);
        }
        if let Some(kept) = playing.kept {
            self.release(kept, cx);
        }
        if playing.is_hidden {
            (self.has_paused, self.hidden_calls) = (true, self.hidden_calls + call.calls);
            return;
        }
        let comm = &mut self.comms.all[playing.comm as usize];
        for tally in [&mut self.sites.sites[playing.site as usize].tally, &mut comm.tally] {
            tally.calls += call.calls;
            tally.time_ns += call.inside_ns;
        }
        if self.is_shown && cx.canvas.overlaps(&(call.enter_ns..call.leave_ns)) {
            let track = &mut self.lanes[thread as usize].track;
            cx.canvas.draw_call(track, call, &cx.sites, || match last.op() {
                Op::Polls => {
                    Content::Polls { site: playing.span.site, calls: call.calls, inside_ns: call.inside_ns }
                }
                _ => Content::of_call(&playing, call.shapes, comm),
            });
        }
    }

    /// Accounts for the time up to the end of `call`. Also returns where its time in MPI counts from,
    /// unless it is a run of polls with work between them.
    #[inline(always)]
    pub fn enter(
        &mut self,
        thread: u32,
        shape: &Shape,
        call: &Call<'_>,
        cx: &mut Context<'_, '_>,
    ) -> (Playing, Option<u64>) {
        let Call { enter_ns, leave_ns, .. } = *call;
        let (op, is_hidden) = (shape.op(), shape.is_hidden());
        let lane = &mut self.lanes[thread as usize];
        let gap_ns = enter_ns.saturating_sub(lane.last_leave_ns);
        let spins_on = lane.polling.is_some() && gap_ns <= SPIN_GAP_NS;
        let busy_from_ns = if spins_on { enter_ns - gap_ns } else { enter_ns };

        let from = if is_hidden { NO_SITE } else { lane.last_site };
        let step = self.sites.step(from, &mut lane.last_step, shape, &self.file.modules, &mut cx.sites);
        step.count += 1;
        step.time_ns += if spins_on { 0 } else { gap_ns };
        let site = step.to;
        let id = self.sites.sites[site as usize].id;
        let mut span = Span { rank: self.number, thread, site: id, begin_ns: enter_ns, enter_ns, leave_ns };
        let mut prelude = Prelude::default();

        let mut work_ns = 0;
        if op == Op::Polls {
            work_ns = call.work_ns();
            if work_ns > 0 {
                let from = if is_hidden { NO_SITE } else { site };
                let step =
                    self.sites.step(from, &mut lane.last_step, shape, &self.file.modules, &mut cx.sites);
                (step.count, step.time_ns) =
                    (step.count + call.calls.saturating_sub(1), step.time_ns + work_ns);
            }
            let (begin_ns, busy_ns) =
                lane.polling.map_or((enter_ns, 0), |polls| (polls.begin_ns, polls.busy_ns));
            let busy_ns = busy_ns + (leave_ns - busy_from_ns - work_ns);
            lane.polling = Some(Polling { begin_ns, busy_ns, shape: *shape });
        } else if let Some(polls) = &lane.polling {
            if matches!(op, Op::Done | Op::Probe | Op::MatchedProbe) {
                span.begin_ns = polls.begin_ns;
                let end_ns = if spins_on { enter_ns } else { lane.last_leave_ns };
                prelude = Prelude { end_ns, busy_ns: polls.busy_ns + (enter_ns - busy_from_ns) };
            }
            lane.polling = None;
        }
        (lane.last_site, lane.last_leave_ns) = (if is_hidden { NO_SITE } else { site }, leave_ns);

        if self.life.gap_from_ns.is_some() && thread == 0 {
            self.life.lost_ns += enter_ns.saturating_sub(self.life.gap_from_ns.take().unwrap_or(0));
        }
        match op {
            Op::Init => {}
            Op::Finalize => self.life.finalize_ns = Some(enter_ns),
            _ if self.life.finalize_ns.is_some() => {}
            _ => self.spend_in_mpi(busy_from_ns..leave_ns, work_ns, cx),
        }
        let mut region = OUTSIDE;
        if let Some(marks) = &mut self.marks {
            let is_measured = op != Op::Init && self.life.finalize_ns.is_none();
            let calls = if is_hidden { 0 } else { call.calls };
            region = marks.spend_in_mpi(thread, calls, leave_ns - busy_from_ns - work_ns, is_measured);
        }
        let moved = Tally::default();
        let playing =
            Playing { span, prelude, site, region, comm: 0, is_hidden, is_open: false, kept: None, moved };
        (playing, (work_ns == 0).then_some(busy_from_ns))
    }

    /// Counts `time`, less `work_ns` spread over it, unless another thread was in MPI then.
    #[inline(always)]
    pub fn spend_in_mpi(&mut self, time: Range<u64>, work_ns: u64, cx: &mut Context<'_, '_>) {
        let from_ns = time.start.max(self.life.counted_to_ns).max(self.life.start_ns);
        if from_ns >= time.end {
            return;
        }
        if work_ns > 0 {
            return self.spend_part(
                from_ns..time.end,
                1.0 - work_ns as f64 / (time.end - time.start) as f64,
                cx,
            );
        }
        self.life.mpi_ns += time.end - from_ns;
        self.life.counted_to_ns = time.end;
        self.show_in_mpi(from_ns..time.end, Self::WHOLE, cx);
    }

    /// The weight in time bins of a rank that is wholly in MPI.
    pub const WHOLE: u64 = 1 << 10;

    #[cold]
    fn spend_part(&mut self, time: Range<u64>, share: f64, cx: &mut Context<'_, '_>) {
        self.life.mpi_ns += ((time.end - time.start) as f64 * share).round() as u64;
        self.show_in_mpi(time, (Self::WHOLE as f64 * share).round() as u64, cx);
    }

    #[inline(always)]
    pub fn show_in_mpi(&self, time: Range<u64>, weight: u64, cx: &mut Context<'_, '_>) {
        cx.activity[self.activity_row as usize].add(time.start, time.end, weight);
        cx.canvas.ranks_in_mpi.add(time.start, time.end, weight);
    }

    /// Takes note that records of `thread` were lost here.
    #[cold]
    pub fn meet_gap(&mut self, thread: u32, cx: &mut Context<'_, '_>) {
        if let Some(observer) = &mut cx.observer {
            observer.gap(self.number, thread);
        }
        self.cut_marks(thread, cx);
        let lane = &mut self.lanes[thread as usize];
        (lane.last_site, lane.polling, self.has_gap) = (NO_SITE, None, true);
        let lost_from_ns = lane.last_leave_ns;
        if thread == 0 && lost_from_ns > 0 {
            self.life.gap_from_ns.get_or_insert(lost_from_ns);
        }
        if self.is_shown && lost_from_ns > 0 && cx.canvas.overlaps(&(lost_from_ns..lost_from_ns)) {
            let slice = Slice { enter_ns: lost_from_ns, leave_ns: lost_from_ns, content: Content::Gap };
            cx.canvas.draw(&mut lane.track, slice);
        }
        // The completions of active requests may be among the lost records.
        self.requests.drop_active();
        self.stop_pairing(cx);
    }

    /// Ends the rank's life: at its last sign of life if all up to then is recorded, or else at its last call.
    pub fn end(&mut self, alive_ns: u64, cx: &mut Context<'_, '_>) {
        let is_whole = self.life.gap_from_ns.is_none() && self.is_file_whole;
        let last_call_ns = self.lanes.iter().map(|lane| lane.last_leave_ns).max().unwrap_or(0);
        let is_open = self.file.threads.iter().any(|stream| stream.open_call.is_some());
        let silent_ns = if is_whole || is_open { alive_ns } else { last_call_ns };
        self.life.end_ns = self.life.finalize_ns.unwrap_or(silent_ns).max(self.life.start_ns);
        self.end_marks(silent_ns, cx);
        self.stop_pairing(cx);
    }

    fn stop_pairing(&mut self, cx: &mut Context<'_, '_>) {
        if self.is_pairing {
            let is_orderly = self.life.finalize_ns.is_some() && !self.has_gap;
            if is_orderly {
                // A receive that nobody waited for has still taken its message.
                let is_receive = |request: &Request| {
                    matches!(request.operation, Operation::Receive { .. } | Operation::Wildcard { .. })
                };
                let leaked: Vec<_> = self.requests.all_active().copied().filter(is_receive).collect();
                leaked.iter().for_each(|request| self.forget(request, cx));
            }
            self.is_pairing = false;
            self.mailbox.close();

            if !is_orderly {
                let note = BrokeOff { rank: self.number };
                (0..cx.outbox.workers()).for_each(|worker| cx.outbox.post_to_worker(worker, note));
            }
        }
    }
}
