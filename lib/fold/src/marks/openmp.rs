//! Follows a rank's OpenMP teams, and divides each thread's time in them.

use std::ops::Range;

use rankfold_profile::ThreadTime;
use rankfold_rank_file::Shape;
use rustc_hash::FxHashMap;

use super::Scene;
use crate::SiteId;
use crate::timeline::{Bar, Subject};

/// No program nests teams this deep, but a damaged file may seem to.
const MOST_DEPTH: usize = 256;

/// A thread's place in a team.
#[derive(Clone, Copy)]
struct Seat {
    team: u64,
    site: SiteId,
    is_hidden: bool,
    since_ns: u64,
    before: ThreadTime,
}

#[derive(Clone, Default)]
struct Thread {
    /// Outermost first.
    seats: Vec<Seat>,
    waiting_since_ns: Option<u64>,
    /// Its waits and its time in MPI so far, from which seats take differences.
    spent: ThreadTime,
}

struct Team {
    site: SiteId,
    is_hidden: bool,
    since_ns: u64,
    members: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct Construct {
    pub calls: u64,
    pub threads: u32,
    pub time_ns: u64,
    pub thread_time: ThreadTime,
}

/// All its times are within the measured time.
#[derive(Default)]
pub struct Teams {
    threads: Vec<Thread>,
    open: FxHashMap<u64, Team>,
    sites: FxHashMap<u64, SiteId>,
    pub constructs: FxHashMap<SiteId, Construct>,
    seated: u32,
    pub most_threads: u32,
    /// When the rank last went from no team to one, and its time in MPI by then.
    parallel_since: (u64, u64),
    /// The time with some team open, and the rank's time in MPI within it.
    pub parallel_ns: u64,
    pub parallel_mpi_ns: u64,
    /// Of threads while they had a seat.
    pub thread_time: ThreadTime,
}

impl Teams {
    pub fn new(threads: usize) -> Self {
        Self { threads: vec![Thread::default(); threads], ..Self::default() }
    }

    #[inline]
    pub fn spend_in_mpi(&mut self, thread: u32, ns: u64) {
        self.threads[thread as usize].spent.mpi_ns += ns;
    }

    pub fn fork(&mut self, shape: &Shape, now_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        if self.open.is_empty() {
            self.parallel_since = (now_ns, scene.life.mpi_ns);
        }
        let number = || scene.cx.sites.number(shape, &scene.file.modules);
        let site = *self.sites.entry(shape.site).or_insert_with(number);
        let team = Team { site, is_hidden: shape.is_hidden(), since_ns: now_ns, members: Vec::new() };
        self.open.entry(shape.handle).or_insert(team);
    }

    pub fn work(&mut self, thread: u32, handle: u64, since_ns: u64) {
        let state = &mut self.threads[thread as usize];
        if let Some(Team { site, is_hidden, members, .. }) =
            self.open.get_mut(&handle).filter(|_| state.seats.len() < MOST_DEPTH)
        {
            members.push(thread);
            self.seated += u32::from(state.seats.is_empty());
            self.most_threads = self.most_threads.max(self.seated);
            state.seats.push(Seat {
                team: handle,
                site: *site,
                is_hidden: *is_hidden,
                since_ns,
                before: state.spent,
            });
        }
    }

    pub fn wait(&mut self, thread: u32, now_ns: u64) {
        let thread = &mut self.threads[thread as usize];
        if !thread.seats.is_empty() {
            thread.waiting_since_ns.get_or_insert(now_ns);
        }
    }

    pub fn resume(&mut self, thread: u32, now_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        if let Some(since_ns) = self.threads[thread as usize].waiting_since_ns.take() {
            self.threads[thread as usize].spent.barrier_ns += scene.measured_ns(since_ns..now_ns);
            self.draw_wait(thread, Subject::BarrierWait, since_ns..now_ns, scene);
        }
    }

    pub fn wait_for_lock(&mut self, thread: u32, time: Range<u64>, scene: &mut Scene<'_, '_, '_>) {
        self.threads[thread as usize].spent.lock_ns += scene.measured_ns(time.clone());
        self.draw_wait(thread, Subject::LockWait, time, scene);
    }

    fn draw_wait(&self, thread: u32, subject: Subject, time: Range<u64>, scene: &mut Scene<'_, '_, '_>) {
        let seats = &self.threads[thread as usize].seats;
        if seats.last().is_some_and(|seat| !seat.is_hidden) {
            scene.draw(thread, Bar::new(subject, time, seats.len()));
        }
    }

    /// Takes the thread from its innermost team, and returns how its time there divides.
    fn leave(&mut self, thread: u32, now_ns: u64, scene: &mut Scene<'_, '_, '_>) -> Option<ThreadTime> {
        self.resume(thread, now_ns, scene);
        let Thread { seats, spent, .. } = &mut self.threads[thread as usize];
        let Seat { site, is_hidden, since_ns, before, .. } = seats.pop()?;
        let mut time = ThreadTime {
            mpi_ns: spent.mpi_ns - before.mpi_ns,
            barrier_ns: spent.barrier_ns - before.barrier_ns,
            lock_ns: spent.lock_ns - before.lock_ns,
            ..ThreadTime::default()
        };
        time.useful_ns = scene.measured_ns(since_ns..now_ns).saturating_sub(time.total_ns());
        if seats.is_empty() {
            self.seated -= 1;
            self.thread_time.add(&time);
        }
        if !is_hidden {
            scene.draw(thread, Bar::new(Subject::Parallel(site), since_ns..now_ns, seats.len()));
        }
        Some(time)
    }

    pub fn join(&mut self, handle: u64, now_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        let Some(Team { site, is_hidden, since_ns, members }) = self.open.remove(&handle) else { return };
        let (time_ns, mut thread_time) = (scene.measured_ns(since_ns..now_ns), ThreadTime::default());
        for &member in &members {
            let mut last = None;
            while self.threads[member as usize].seats.iter().any(|seat| seat.team == handle) {
                last = self.leave(member, now_ns, scene);
            }
            thread_time.add(&last.unwrap_or_default());
        }
        thread_time.other_ns =
            time_ns.saturating_mul(members.len() as u64).saturating_sub(thread_time.total_ns());
        if !is_hidden && now_ns >= scene.life.start_ns {
            let construct = self.constructs.entry(site).or_default();
            construct.calls += 1;
            construct.threads = construct.threads.max(members.len() as u32);
            construct.time_ns = construct.time_ns.saturating_add(time_ns);
            construct.thread_time.add(&thread_time);
        }
        if self.open.is_empty() {
            self.parallel_ns += scene.measured_ns(self.parallel_since.0..now_ns);
            self.parallel_mpi_ns += scene.life.mpi_ns - self.parallel_since.1;
        }
    }

    /// Ends the teams that the thread is in.
    pub fn cut(&mut self, thread: u32, last_call_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        for seat in self.threads[thread as usize].seats.clone().into_iter().rev() {
            self.join(seat.team, last_call_ns.max(seat.since_ns), scene);
        }
    }

    pub fn finish(&mut self, end_ns: u64, scene: &mut Scene<'_, '_, '_>) {
        let mut open: Vec<_> = self.open.iter().map(|(handle, team)| (team.since_ns, *handle)).collect();
        open.sort_unstable();
        open.into_iter().rev().for_each(|(since_ns, handle)| self.join(handle, end_ns.max(since_ns), scene));
    }
}
