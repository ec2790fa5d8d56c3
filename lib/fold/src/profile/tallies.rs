//! What the events of each of a worker's ranks add up to.

use rankfold_profile::{FileUse, Traffic, WaitKind, summed};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::peer_table::{PairTraffic, PeerTable};
use crate::bins::TimeBins;
use crate::list::at;
use crate::model::{
    Action, Call, CallKind, CommunicatorId, Event, Job, Message, Operation, Origin, RankDefinitions, SiteId,
    Span, SpanKind, Stage, SubjectId, Totals, Unmatched, Wait, Within,
};

/// The heat map has at most this many rows of ranks.
const ACTIVITY_ROWS: u32 = 128;
const ACTIVITY_BINS: u64 = 1024;
/// The job's ranks together keep their waits for this many causes, but each for no fewer than the second.
const CAUSES_OF_JOB: u32 = 1 << 22;
const FEWEST_CAUSES: u32 = 64;
pub const WAIT_KINDS: usize = WaitKind::ALL.len();

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub calls: u64,
    pub time_ns: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

summed! { Tally: calls time_ns bytes_sent bytes_received; }

#[derive(Clone, Copy, Default)]
pub struct SiteTally {
    pub tally: Tally,
    pub messages_sent: u64,
    pub wait_ns: [u64; WAIT_KINDS],
}

/// The computation between calls at two sites.
#[derive(Clone, Copy, Default)]
pub struct StretchTally {
    /// `None` where the call before is not known.
    pub sites: Option<(SiteId, SiteId)>,
    pub count: u64,
    pub time_ns: u64,
}

/// A time, and how it was spent.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spent {
    pub time_ns: u64,
    pub measured_ns: u64,
    pub mpi_calls: u64,
    pub mpi_ns: u64,
    pub wait_ns: u64,
    pub io_ns: u64,
}

summed! { Spent: time_ns measured_ns mpi_calls mpi_ns wait_ns io_ns; }

#[derive(Clone, Copy, Default)]
pub struct PathTally {
    pub calls: u64,
    /// The spans of this path, with the waits of only its own calls.
    pub spans: Spent,
    /// The spans that lay right within those. With recursion they need not be of its children.
    pub inner: Spent,
}

#[derive(Default)]
pub struct RankTallies {
    /// Each of these four is indexed by the rank's own ids, and may end before the last.
    pub sites: Vec<SiteTally>,
    pub stretches: Vec<StretchTally>,
    pub communicators: Vec<Tally>,
    pub regions: Vec<PathTally>,
    /// The work between polls, which counts as a stretch from their site to itself.
    pub between_polls: FxHashMap<SiteId, StretchTally>,
    pub files: FxHashMap<SubjectId, FileUse>,
    /// The time of file operations from `MPI_Init` to `MPI_Finalize`.
    pub measured_io_ns: u64,
    pub received_from: PeerTable<PairTraffic>,
    pub waited_for: PeerTable<u64>,
    /// It waited for so many ranks that `waited_for` had to forget the least of them.
    pub forgot_causes: bool,
    /// They count only toward the cost of recording.
    pub paused_calls: u64,
    activity_row: usize,
}

impl RankTallies {
    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.sites.iter().for_each(|site| total.add(&site.tally));
        total
    }

    /// The tallies of the site and of the communicator that something counts toward.
    #[inline(always)]
    fn both(&mut self, site: SiteId, communicator: CommunicatorId) -> [&mut Tally; 2] {
        [&mut at(&mut self.sites, site.index()).tally, at(&mut self.communicators, communicator.index())]
    }

    #[inline(always)]
    fn add_bytes(&mut self, origin: Origin, communicator: CommunicatorId, (sent, received): (u64, u64)) {
        if sent | received != 0 {
            for tally in self.both(origin.site, communicator) {
                tally.bytes_sent = tally.bytes_sent.saturating_add(sent);
                tally.bytes_received = tally.bytes_received.saturating_add(received);
            }
        }
    }

    #[inline(always)]
    fn add_call(&mut self, call: &Call, operations: &[Operation]) {
        let Call { origin, stretch, .. } = *call;
        let tally = at(&mut self.stretches, stretch.number as usize);
        if tally.count == 0 {
            tally.sites = stretch.after.map(|after| (after, origin.site));
        }
        (tally.count, tally.time_ns) = (tally.count + 1, tally.time_ns + stretch.ns);
        if call.kind == CallKind::Open {
            return;
        }
        for operation in operations.iter().filter(|operation| !operation.origin.is_paused) {
            self.add_bytes(operation.origin, operation.communicator, operation.moved());
            match (operation.action, operation.stage) {
                (Action::Send, Stage::Whole | Stage::Started) => {
                    at(&mut self.sites, origin.site.index()).messages_sent += 1
                }
                (Action::Send, Stage::Aborted) => self.take_back(operation),
                _ => {}
            }
        }
        if origin.is_paused {
            self.paused_calls += call.calls;
            return;
        }
        for tally in self.both(origin.site, call.communicator) {
            (tally.calls, tally.time_ns) = (tally.calls + call.calls, tally.time_ns + call.inside_ns);
        }
        if call.work_ns > 0 {
            self.add_work_between_polls(call);
        }
    }

    #[cold]
    fn add_totals(&mut self, totals: &Totals) {
        let Totals { origin, communicator, calls, inside_ns, messages_sent, sent, received, .. } = *totals;
        if origin.is_paused {
            self.paused_calls = self.paused_calls.saturating_add(calls);
            return;
        }
        let more = Tally { calls, time_ns: inside_ns, bytes_sent: sent, bytes_received: received };
        self.both(origin.site, communicator).into_iter().for_each(|tally| tally.add(&more));
        let messages = &mut self.sites[origin.site.index()].messages_sent;
        *messages = messages.saturating_add(messages_sent);
    }

    #[cold]
    fn take_back(&mut self, send: &Operation) {
        for tally in self.both(send.origin.site, send.communicator) {
            tally.bytes_sent = tally.bytes_sent.saturating_sub(send.sent);
        }
        let messages = &mut self.sites[send.origin.site.index()].messages_sent;
        *messages = messages.saturating_sub(1);
    }

    #[inline(never)]
    fn add_work_between_polls(&mut self, polls: &Call) {
        let site = polls.origin.site;
        let tally = self.between_polls.entry(site).or_default();
        let (count, time_ns) = (tally.count + polls.calls.saturating_sub(1), tally.time_ns + polls.work_ns);
        *tally = StretchTally { sites: Some((site, site)), count, time_ns };
    }

    #[inline(never)]
    fn add_span(&mut self, kind: SpanKind, span: &Span) {
        let (time_ns, none) = (span.leave_ns - span.enter_ns, FileUse::default());
        let used = match kind {
            SpanKind::Region | SpanKind::Range => {
                let (Within { mpi_calls, mpi_ns, io_ns }, measured_ns) = (span.within, span.measured_ns);
                let spent = Spent { time_ns, measured_ns, mpi_calls, mpi_ns, wait_ns: 0, io_ns };
                at(&mut self.regions, span.outer.index()).inner.add(&spent);
                let own = at(&mut self.regions, span.path.index());
                own.spans.add(&spent);
                own.calls += u64::from(!span.is_resumed);
                return;
            }
            SpanKind::FileRead => FileUse { reads: 1, bytes_read: span.bytes_read, read_ns: time_ns, ..none },
            SpanKind::FileWrite => {
                FileUse { writes: 1, bytes_written: span.bytes_written, write_ns: time_ns, ..none }
            }
            SpanKind::FileOpen => FileUse { opens: 1, other_ns: time_ns, ..none },
            SpanKind::FileClose | SpanKind::FileSync => FileUse { other_ns: time_ns, ..none },
            _ => return,
        };
        self.files.entry(span.subject).or_default().add(&used);
        self.measured_io_ns = self.measured_io_ns.saturating_add(span.measured_ns);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MessageCounts {
    pub unmatched_sends: u64,
    pub unmatched_receives: u64,
    pub cut_by_pause: u64,
    pub other_worlds: u64,
    pub guessed: u64,
    /// Messages that seem to arrive before they were sent.
    pub violations: u64,
}

summed! { MessageCounts: unmatched_sends unmatched_receives cut_by_pause other_worlds guessed violations; }

pub struct Tallies {
    /// In the order of the worker's ranks.
    pub ranks: Vec<RankTallies>,
    /// For each shared site and kind of wait, the time by the rank that caused it.
    pub causes: Vec<[PeerTable<u64>; WAIT_KINDS]>,
    pub counts: MessageCounts,
    /// Matched messages by the number of bits in their size.
    pub sizes: Vec<Traffic>,
    /// Time in MPI, for each row of the heat map.
    pub activity: Vec<TimeBins>,
    pub ranks_per_row: u32,
    pub most_causes: usize,
    job_ranks: u32,
}

impl Tallies {
    pub fn new(job: &Job) -> Self {
        let job_ranks = job.roster.ranks();
        let ranks_per_row = job_ranks.div_ceil(ACTIVITY_ROWS);
        let rows = 0..job_ranks.div_ceil(ranks_per_row);
        let of_rank =
            |rank: u32| RankTallies { activity_row: (rank / ranks_per_row) as usize, ..Default::default() };
        Self {
            ranks: job.roster.own().map(of_rank).collect(),
            causes: Vec::new(),
            counts: MessageCounts::default(),
            sizes: vec![Traffic::default(); u64::BITS as usize + 1],
            activity: rows.map(|_| TimeBins::new(job.measured.clone(), ACTIVITY_BINS)).collect(),
            ranks_per_row,
            most_causes: (CAUSES_OF_JOB / job_ranks).max(FEWEST_CAUSES) as usize,
            job_ranks,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        match event {
            Event::Call(call, operations) => self.ranks[rank.index].add_call(call, operations),
            Event::Span(span) => self.ranks[rank.index].add_span(rank[span.subject].kind, span),
            Event::InMpi(busy) => {
                self.activity[self.ranks[rank.index].activity_row].add(
                    busy.time.start,
                    busy.time.end,
                    busy.share,
                );
            }
            Event::Message(&Message { sent, completed, bytes, .. }) => {
                self.add_message(rank, sent.rank, bytes);
                self.counts.violations += u64::from(completed.is_some_and(|call| call.leave_ns < sent.ns));
            }
            Event::Unmatched(Unmatched::Send) => self.counts.unmatched_sends += 1,
            Event::Unmatched(Unmatched::Receive) => self.counts.unmatched_receives += 1,
            Event::Unmatched(Unmatched::Paused) => self.counts.cut_by_pause += 1,
            Event::Unmatched(Unmatched::OtherWorld) => self.counts.other_worlds += 1,
            Event::Unmatched(Unmatched::Guessed) => self.counts.guessed += 1,
            Event::Unmatched(Unmatched::Ambiguous { from, bytes }) => self.add_message(rank, from, bytes),
            Event::Received { origin, communicator, bytes, .. } => {
                self.ranks[rank.index].add_bytes(origin, communicator, (0, bytes));
            }
            Event::Totals(totals) => self.ranks[rank.index].add_totals(totals),
            Event::Wait(wait) => self.add_wait(rank, wait),
            _ => {}
        }
    }

    #[inline(always)]
    fn add_message(&mut self, rank: &RankDefinitions, from: u32, bytes: u64) {
        self.ranks[rank.index].received_from.at(from, self.job_ranks).add_message(bytes);
        self.sizes[(u64::BITS - bytes.leading_zeros()) as usize] += Traffic { count: 1, bytes };
    }

    #[inline]
    fn add_wait(&mut self, rank: &RankDefinitions, &Wait { call, kind, cause, wait_ns, .. }: &Wait) {
        let (own, Origin { site, region, .. }) = (&mut self.ranks[rank.index], call.origin);
        at(&mut own.sites, site.index()).wait_ns[kind as usize] += wait_ns;
        if region.index() > 0 {
            at(&mut own.regions, region.index()).spans.add(&Spent { wait_ns, ..Spent::default() });
        }
        own.forgot_causes |= own.waited_for.add_within(self.most_causes, cause.rank, wait_ns, self.job_ranks);
        *at(&mut self.causes, rank[site].shared as usize)[kind as usize].at(cause.rank, self.job_ranks) +=
            wait_ns;
    }
}
