//! Counts perf events on every thread, and reads them around each MPI call and each region.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use rankfold_counters::{Counting, Event, MAX_EVENTS};
use rankfold_rank_file::measure::{Batch, Count, Counts, Measurement, Meter, Quantity, Source};
use rustc_hash::FxHashMap;

use super::meters::Group;
use super::threads;
use crate::fault::shielded;
use crate::{locked, recorder};

/// Regions with further names get no counts.
const MOST_REGIONS: usize = 1000;

/// For each event, its count in all and the part of that inside MPI.
type Tally = [[Count; 2]; MAX_EVENTS];
type Tallies = BTreeMap<u32, Tally>;

static EVENTS: OnceLock<Vec<Event>> = OnceLock::new();
/// What the threads that have ended counted, by scope.
static ENDED: Mutex<Tallies> = Mutex::new(BTreeMap::new());
static SCOPES: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());
static HAS_MISSED_THREADS: AtomicBool = AtomicBool::new(false);
static HAS_MISSED_REGIONS: AtomicBool = AtomicBool::new(false);

/// If so, every call takes the slow way, through [`around_call`].
pub fn is_wanted() -> bool {
    crate::settings::options().is_some_and(rankfold_launch::Options::is_counting)
}

#[derive(Default)]
struct Region {
    scope: u32,
    /// A region within itself counts once.
    depth: u32,
    at_begin: Tally,
    total: Tally,
}

#[derive(Default)]
pub struct OfThread {
    counting: Option<Counting>,
    last: [Count; MAX_EVENTS],
    in_mpi: [Count; MAX_EVENTS],
    is_in_mpi: bool,
    regions: FxHashMap<String, Region>,
}

fn join(all: &mut Tally, other: &Tally, with: fn(Count, Count) -> Count) {
    all.as_flattened_mut()
        .iter_mut()
        .zip(other.as_flattened())
        .for_each(|(all, other)| *all = with(*all, *other));
}

impl OfThread {
    pub fn start(&mut self, thread: libc::pid_t) {
        if let Some(events) = EVENTS.get() {
            self.counting = Counting::open(events, thread).ok();
            HAS_MISSED_THREADS.fetch_or(self.counting.is_none(), Ordering::Relaxed);
        }
    }

    pub fn stop(&mut self) {
        if self.counting.is_some() {
            self.add_to(&mut locked(&ENDED));
        }
        *self = Self::default();
    }

    /// Brings the counts up to the present.
    fn update(&mut self) {
        let Some(counting) = &self.counting else { return };
        let is_read = counting.read(|event, now| {
            if self.is_in_mpi {
                self.in_mpi[event] = self.in_mpi[event].plus(now.less(self.last[event]));
            }
            self.last[event] = now;
        });
        if !is_read {
            HAS_MISSED_THREADS.store(true, Ordering::Relaxed);
        }
    }

    fn present(&mut self) -> Tally {
        self.update();
        std::array::from_fn(|event| [self.last[event], self.in_mpi[event]])
    }

    fn add_to(&mut self, tallies: &mut Tallies) {
        let present = self.present();
        join(tallies.entry(Counts::WHOLE).or_default(), &present, Count::plus);
        for region in self.regions.values() {
            let tally = tallies.entry(region.scope).or_default();
            join(tally, &region.total, Count::plus);
            if region.depth > 0 {
                join(tally, &present, Count::plus);
                join(tally, &region.at_begin, Count::less);
            }
        }
    }
}

fn with_this_thread<T>(work: impl FnOnce(&mut OfThread) -> T) -> Option<T> {
    // SAFETY: each thread has its `errno`.
    let errno = unsafe { &mut *libc::__errno_location() };
    let before = *errno;
    let work = || threads::with_this(|thread| work(&mut locked(&thread.counting)));
    let result = (is_wanted() && recorder::is_on()).then(|| shielded(work)).flatten().flatten();
    *errno = before;
    result
}

/// Call it only under the thread's guard.
pub fn around_call(call: impl FnOnce() -> i32) -> i32 {
    /// Also leaves a call whose error handler throws.
    struct Inside;
    impl Drop for Inside {
        fn drop(&mut self) {
            cross(false);
        }
    }
    fn cross(is_in_mpi: bool) {
        with_this_thread(|thread| {
            thread.update();
            thread.is_in_mpi = is_in_mpi;
        });
    }
    cross(true);
    let _inside = Inside;
    call()
}

/// The calling thread begins or ends a region. Call it only under the thread's guard.
pub fn region(name: &str, begins: bool) {
    with_this_thread(|thread| {
        if !thread.regions.contains_key(name) {
            let Some(scope) = begins.then(|| scope(name)).flatten() else { return };
            thread.regions.insert(name.to_owned(), Region { scope, ..Region::default() });
        }
        let present = thread.present();
        let Some(region) = thread.regions.get_mut(name) else { return };
        match (begins, region.depth) {
            (true, 0) => region.at_begin = present,
            (false, 1) => {
                join(&mut region.total, &present, Count::plus);
                join(&mut region.total, &region.at_begin, Count::less);
            }
            _ => {}
        }
        region.depth = region.depth.saturating_add_signed(if begins { 1 } else { -1 });
    });
}

fn scope(name: &str) -> Option<u32> {
    let mut scopes = locked(&SCOPES);
    let next = scopes.len() as u32 + 1;
    if !scopes.contains_key(name) {
        if scopes.len() == MOST_REGIONS {
            HAS_MISSED_REGIONS.store(true, Ordering::Relaxed);
            return None;
        }
        super::define(Source::Region { name: name.to_owned() });
    }
    Some(*scopes.entry(name.to_owned()).or_insert(next))
}

#[derive(Default)]
struct Counters {
    events: &'static [Event],
    /// What the rank file has.
    written: Tallies,
    /// Whether it has been told of missed threads, and of missed regions.
    has_told: [bool; 2],
}

/// `None` if there is nothing to count.
pub fn open(names: &[String], troubles: &mut Vec<String>) -> Option<Box<dyn Group>> {
    let mut events: Vec<Event> = Vec::new();
    for name in names.iter().flat_map(|list| rankfold_counters::names_in(list)) {
        match Event::named(name).and_then(|event| event.check().map(|()| event)) {
            Ok(event) if events.iter().any(|known| known.name == event.name) => {}
            Ok(_) if events.len() == MAX_EVENTS => {
                troubles
                    .push(format!("{name} is not counted: a run can have at most {MAX_EVENTS} counters."));
            }
            Ok(event) => events.push(event),
            Err(reason) => troubles.push(format!("{name} is not counted: {reason}.")),
        }
    }
    events.iter().for_each(|event| super::define(Source::Event { name: event.name.clone() }));
    let events = (!events.is_empty()).then(|| EVENTS.get_or_init(|| events))?;
    Some(Box::new(Counters { events, ..Counters::default() }))
}

impl Group for Counters {
    fn meters(&self) -> Vec<Meter> {
        self.events.iter().map(|event| Meter { quantity: Quantity::Events, of: event.name.clone() }).collect()
    }

    fn read(&mut self, values: &mut Vec<u64>, batch: &mut Batch) {
        let threads = threads::lock();
        let mut tallies = locked(&ENDED).clone();
        threads.all.iter().for_each(|thread| locked(&thread.counting).add_to(&mut tallies));
        drop(threads);
        let whole = tallies.entry(Counts::WHOLE).or_default();
        values.extend(whole[..self.events.len()].iter().map(|[all, _]| all.scaled()));
        for (&scope, tally) in tallies.iter().filter(|(scope, tally)| self.written.get(scope) != Some(tally))
        {
            batch.push(&Measurement::Counts(Counts { scope, events: &tally[..self.events.len()] }));
        }
        self.written = tallies;

        let troubles = [
            (
                &HAS_MISSED_THREADS,
                "Counts miss some threads: their descriptors ran out or were closed. Raise `ulimit -n`.",
            ),
            (&HAS_MISSED_REGIONS, "Only the first 1,000 names of regions have counts."),
        ];
        for ((has_happened, text), has_told) in troubles.into_iter().zip(&mut self.has_told) {
            if has_happened.load(Ordering::Relaxed) && !std::mem::replace(has_told, true) {
                super::trouble(text.to_owned());
            }
        }
    }
}
