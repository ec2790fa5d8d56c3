//! Reads all meters together from the heartbeat, ever less often, so that a long run's readings stay few.

mod counters;
mod group;
mod resources;
mod system;

use std::sync::Mutex;

use group::Group;
use rankfold_rank_file::measure::{self, Batch, Measurement};

use super::source::{Ending, Hooks, Source, Start, Switch, describe};
use crate::locked;
use crate::recorder::{self, clock};

static SWITCH: Switch =
    Switch::new(|options| !options.no_resources || options.system || options.is_counting());
pub static SOURCE: Source = Source { switch: &SWITCH, hooks: Hooks { start, beat, finish, ..Hooks::NONE } };

/// The time to the next reading is this part of the run so far, and at least a heartbeat.
const PARTS_OF_RUN: u64 = 256;
/// An energy counter may wrap within minutes.
const LONGEST_INTERVAL_NS: u64 = 30_000_000_000;

struct Meters {
    groups: Vec<Box<dyn Group>>,
    start_ns: u64,
    next_ns: u64,
}

static METERS: Mutex<Option<Meters>> = Mutex::new(None);

impl Meters {
    fn read(&mut self) {
        let (mut values, mut batch, at_ns) = (Vec::new(), Batch::default(), clock::host_ns());
        self.groups.iter_mut().for_each(|group| group.read(&mut values, &mut batch));
        batch.push(&Measurement::Reading { at_ns, values: &values });
        recorder::measure(&batch);
        self.next_ns = at_ns + ((at_ns - self.start_ns) / PARTS_OF_RUN).min(LONGEST_INTERVAL_NS);
    }
}

fn start(start: &Start) {
    let mut meters = locked(&METERS);
    if meters.is_some() || crate::state::is_attached_at_exit() {
        return;
    }
    let mut groups: Vec<Box<dyn Group>> = Vec::new();
    if !start.options.no_resources {
        groups.push(Box::new(resources::Resources::open()));
    }
    if start.options.system {
        groups.extend(system::open(start.run));
    }
    groups.extend(counters::open());
    if !groups.is_empty() {
        groups.iter().flat_map(|group| group.meters()).map(measure::Source::Meter).for_each(describe);
        let start_ns = clock::host_ns();
        meters.insert(Meters { groups, start_ns, next_ns: start_ns }).read();
    }
}

fn beat() {
    if let Some(meters) = locked(&METERS).as_mut().filter(|meters| clock::host_ns() >= meters.next_ns) {
        meters.read();
    }
}

fn finish(ending: Ending) {
    let meters = match ending {
        Ending::Orderly => Some(locked(&METERS)),
        Ending::Abrupt => METERS.try_lock().ok().filter(|_| super::counters::can_be_read()),
    };
    meters.and_then(|mut meters| meters.take()).iter_mut().for_each(Meters::read);
}
