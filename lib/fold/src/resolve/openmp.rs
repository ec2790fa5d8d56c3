//! Follows a rank's OpenMP teams, and divides each thread's time in them.

use std::ops::Range;

use rankfold_profile::ThreadTime;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Construct, Event, RankDefinitions, Sink, SiteId, SpanKind, SubjectId};

/// No program nests teams this deep, but a damaged file may seem to.
const MOST_DEPTH: usize = 256;

/// A thread's part in a team.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Part {
    team: u64,
    /// `None` for a team that began in a pause.
    subject: Option<SubjectId>,
    since_ns: u64,
    /// The thread's totals at that time.
    before: ThreadTime,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Thread {
    /// Outermost first.
    parts: Vec<Part>,
    waiting_since_ns: Option<u64>,
    /// Its waits and its time in MPI so far.
    totals: ThreadTime,
}

#[derive(Serialize, Deserialize)]
struct Team {
    site: SiteId,
    subject: Option<SubjectId>,
    since_ns: u64,
    members: Vec<u32>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Teams {
    threads: Vec<Thread>,
    /// By their handles.
    open: FxHashMap<u64, Team>,
    threads_in_teams: u32,
    /// When the rank last went from no team to one, and its time in MPI by then.
    parallel_since_ns: u64,
    mpi_before_ns: u64,
}

impl Teams {
    pub fn new(threads: usize) -> Self {
        Self { threads: vec![Thread::default(); threads], ..Self::default() }
    }

    #[inline]
    pub fn count_mpi(&mut self, thread: u32, ns: u64) {
        self.threads[thread as usize].totals.mpi_ns += ns;
    }

    pub fn fork(
        &mut self,
        handle: u64,
        site: SiteId,
        is_paused: bool,
        now_ns: u64,
        rank: &mut RankDefinitions,
    ) {
        if self.open.is_empty() {
            (self.parallel_since_ns, self.mpi_before_ns) = (now_ns, rank.outcome.lifetime.mpi_ns);
        }
        let subject = (!is_paused).then(|| rank.subject(SpanKind::Parallel, None, Some(site)));
        self.open.entry(handle).or_insert(Team { site, subject, since_ns: now_ns, members: Vec::new() });
    }

    pub fn work(&mut self, thread: u32, handle: u64, since_ns: u64, rank: &mut RankDefinitions) {
        let Thread { parts, totals, .. } = &mut self.threads[thread as usize];
        if let Some(team) = self.open.get_mut(&handle).filter(|_| parts.len() < MOST_DEPTH) {
            team.members.push(thread);
            self.threads_in_teams += u32::from(parts.is_empty());
            let most_threads = &mut rank.outcome.openmp.most_threads;
            *most_threads = self.threads_in_teams.max(*most_threads);
            parts.push(Part { team: handle, subject: team.subject, since_ns, before: *totals });
        }
    }

    pub fn wait(&mut self, thread: u32, now_ns: u64) {
        let thread = &mut self.threads[thread as usize];
        if !thread.parts.is_empty() {
            thread.waiting_since_ns.get_or_insert(now_ns);
        }
    }

    pub fn resume(&mut self, thread: u32, now_ns: u64, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        if let Some(since_ns) = self.threads[thread as usize].waiting_since_ns.take() {
            let waited_ns = self.end_wait(thread, SpanKind::BarrierWait, since_ns..now_ns, rank, sink);
            self.threads[thread as usize].totals.barrier_ns += waited_ns;
        }
    }

    pub fn wait_for_lock(
        &mut self,
        thread: u32,
        time: Range<u64>,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        self.threads[thread as usize].totals.lock_ns +=
            self.end_wait(thread, SpanKind::LockWait, time, rank, sink);
    }

    /// Returns the measured part of the wait.
    fn end_wait(
        &self,
        thread: u32,
        kind: SpanKind,
        time: Range<u64>,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) -> u64 {
        let parts = &self.threads[thread as usize].parts;
        if parts.last().is_some_and(|part| part.subject.is_some()) {
            let subject = rank.subject(kind, None, None);
            sink.event(rank, Event::Span(&rank.span(thread, subject, time.clone(), parts.len())));
        }
        rank.outcome.lifetime.measured_ns(time)
    }

    /// Takes the thread from its innermost team, and returns how its time there divides.
    fn leave(
        &mut self,
        thread: u32,
        now_ns: u64,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) -> Option<ThreadTime> {
        self.resume(thread, now_ns, rank, sink);
        let Thread { parts, totals, .. } = &mut self.threads[thread as usize];
        let Part { subject, since_ns, before, .. } = parts.pop()?;
        let mut time = ThreadTime {
            mpi_ns: totals.mpi_ns - before.mpi_ns,
            barrier_ns: totals.barrier_ns - before.barrier_ns,
            lock_ns: totals.lock_ns - before.lock_ns,
            ..ThreadTime::default()
        };
        time.useful_ns = rank.outcome.lifetime.measured_ns(since_ns..now_ns).saturating_sub(time.total_ns());
        if parts.is_empty() {
            self.threads_in_teams -= 1;
            rank.outcome.openmp.thread_time.add(&time);
        }
        if let Some(subject) = subject {
            sink.event(rank, Event::Span(&rank.span(thread, subject, since_ns..now_ns, parts.len())));
        }
        Some(time)
    }

    pub fn join(&mut self, handle: u64, now_ns: u64, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        let Some(Team { site, subject, since_ns, members }) = self.open.remove(&handle) else { return };
        let mut thread_time = ThreadTime::default();
        for &member in &members {
            let mut last = None;
            while self.threads[member as usize].parts.iter().any(|part| part.team == handle) {
                last = self.leave(member, now_ns, rank, sink);
            }
            thread_time.add(&last.unwrap_or_default());
        }
        let (lifetime, times) = (&rank.outcome.lifetime, &mut rank.outcome.openmp);
        let (time_ns, threads) = (lifetime.measured_ns(since_ns..now_ns), members.len() as u32);
        thread_time.other_ns = time_ns.saturating_mul(threads.into()).saturating_sub(thread_time.total_ns());
        if subject.is_some() && now_ns >= lifetime.start_ns {
            times.constructs.entry(site).or_default().add(&Construct {
                calls: 1,
                threads,
                time_ns,
                thread_time,
            });
        }
        if self.open.is_empty() {
            times.parallel_ns += lifetime.measured_ns(self.parallel_since_ns..now_ns);
            times.parallel_mpi_ns += lifetime.mpi_ns - self.mpi_before_ns;
        }
    }

    /// Ends the teams that the thread is in.
    pub fn cut(&mut self, thread: u32, last_call_ns: u64, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        for part in self.threads[thread as usize].parts.clone().into_iter().rev() {
            self.join(part.team, last_call_ns.max(part.since_ns), rank, sink);
        }
    }

    pub fn finish(&mut self, end_ns: u64, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        let mut open: Vec<_> = self.open.iter().map(|(handle, team)| (team.since_ns, *handle)).collect();
        open.sort_unstable();
        open.into_iter()
            .rev()
            .for_each(|(since_ns, handle)| self.join(handle, end_ns.max(since_ns), rank, sink));
    }
}
