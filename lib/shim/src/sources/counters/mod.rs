//! Counts perf events on every thread, and reads them around each MPI call and each region. The meters
//! put the counts in the rank file.

mod thread;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, OnceLock};

use rankfold_counters::{Event, MAX_EVENTS};
use rankfold_launch::Options;
use rankfold_rank_file::{Label, measure};
pub use thread::Tallies;
use thread::ThreadCounts;

use super::labels;
use super::source::{Ending, Hooks, Source, Start, Switch, ThreadStart, describe, notice};
use crate::fault::catch_panic;
use crate::threads::{self, PerThread};
use crate::{locked, settings, state};

static SWITCH: Switch = Switch::new(Options::is_counting);
pub static SOURCE: Source = Source {
    switch: &SWITCH,
    hooks: Hooks {
        start,
        thread_start: Some(ThreadStart { set_creating: |_| {}, begin: begin_thread }),
        finish,
        ..Hooks::NONE
    },
};

/// Regions with further names get no counts.
const MOST_REGIONS: usize = 1000;

static EVENTS: OnceLock<Vec<Event>> = OnceLock::new();
static THREADS: PerThread<CountedThread> = PerThread::new();
/// What the threads that have ended counted.
static ENDED: Mutex<Tallies> = Mutex::new(BTreeMap::new());
static SCOPES: Mutex<BTreeMap<&str, u32>> = Mutex::new(BTreeMap::new());
static IS_FINISHED: AtomicBool = AtomicBool::new(false);

/// If so, every call takes the slow way, through [`around_call`].
pub fn is_wanted() -> bool {
    settings::options().is_some_and(Options::is_counting)
}

/// `None` until counting has started, and if there is nothing to count.
pub fn events() -> Option<&'static [Event]> {
    EVENTS
        .get()
        .map(Vec::as_slice)
        .filter(|events| !events.is_empty() && !IS_FINISHED.load(Ordering::Relaxed))
}

#[derive(Default)]
struct CountedThread(Mutex<ThreadCounts>);

impl CountedThread {
    fn add_to(&self, tallies: &mut Tallies) {
        static TOLD: Once = Once::new();
        let mut counts = locked(&self.0);
        counts.add_to(tallies);
        if counts.has_failed {
            TOLD.call_once(|| {
                notice(
                    "Counts miss some threads: their descriptors ran out or were closed. Raise `ulimit -n`.",
                );
            });
        }
    }
}

impl Drop for CountedThread {
    fn drop(&mut self) {
        if state::is_on() {
            self.add_to(&mut locked(&ENDED));
        }
    }
}

fn begin_thread() {
    if !state::is_on() {
        return;
    }
    THREADS.with_or_default(|thread| {
        events().inspect(|events| locked(&thread.0).start(events, threads::own_id()));
    });
}

fn start(start: &Start) {
    EVENTS.get_or_init(|| choose_events(start));
    if let Some(events) = events() {
        threads::lock().for_each(&THREADS, |id, thread| locked(&thread.0).start(events, id));
    }
}

fn choose_events(start: &Start) -> Vec<Event> {
    let mut events: Vec<Event> = Vec::new();
    for name in start.options.counters.iter().flat_map(|list| rankfold_counters::names_in(list)) {
        match Event::named(name).and_then(|event| event.check().map(|()| event)) {
            Ok(event) if events.iter().any(|known| known.name == event.name) => {}
            Ok(_) if events.len() == MAX_EVENTS => {
                start.warn(format!("{name} is not counted: a run can have at most {MAX_EVENTS} counters."));
            }
            Ok(event) => events.push(event),
            Err(reason) => start.warn(format!("{name} is not counted: {reason}.")),
        }
    }
    events.iter().for_each(|event| describe(measure::Source::Event { name: event.name.clone() }));
    events
}

/// Gives the program its descriptors back.
fn finish(ending: Ending) {
    if ending == Ending::Orderly {
        IS_FINISHED.store(true, Ordering::Relaxed);
        threads::lock().for_each(&THREADS, |_, thread| *locked(&thread.0) = ThreadCounts::default());
    }
}

/// What all threads have counted so far.
pub fn tallies() -> Tallies {
    let threads = threads::lock();
    let mut tallies = locked(&ENDED).clone();
    threads.for_each(&THREADS, |_, thread| thread.add_to(&mut tallies));
    tallies
}

/// False if [`tallies`] might wait for ever, because a signal handler has interrupted this thread in here.
pub fn can_be_read() -> bool {
    threads::is_unlocked() && THREADS.with(|thread| thread.0.try_lock().is_ok()) != Some(false)
}

fn with_this_thread(work: impl FnOnce(&mut ThreadCounts)) {
    if SWITCH.is_on() && state::is_on() {
        // SAFETY: `errno` is this thread's own.
        let errno = unsafe { &mut *libc::__errno_location() };
        let before = *errno;
        catch_panic(|| THREADS.with(|thread| work(&mut locked(&thread.0))));
        *errno = before;
    }
}

/// Call it only under the thread's guard.
pub fn around_call(call: impl FnOnce() -> i32) -> i32 {
    /// Also leaves a call whose error handler throws.
    struct InMpi;
    impl Drop for InMpi {
        fn drop(&mut self) {
            with_this_thread(|counts| counts.set_in_mpi(false));
        }
    }
    with_this_thread(|counts| counts.set_in_mpi(true));
    let _in_mpi = InMpi;
    call()
}

/// The calling thread opens or closes a region. Call it only under the thread's guard.
pub fn region(label: Label, is_open: bool) {
    with_this_thread(|counts| counts.set_region_open(label, is_open, || scope(labels::text(label)?)));
}

fn scope(name: &'static str) -> Option<u32> {
    static TOLD: Once = Once::new();
    let mut scopes = locked(&SCOPES);
    let next = scopes.len() as u32 + 1;
    if !scopes.contains_key(name) {
        if scopes.len() == MOST_REGIONS {
            TOLD.call_once(|| notice("Only the first 1,000 names of regions have counts."));
            return None;
        }
        describe(measure::Source::Region { name: name.to_owned() });
    }
    Some(*scopes.entry(name).or_insert(next))
}
