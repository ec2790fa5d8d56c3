//! One thread's counts: in all, inside MPI, and in each region.

use std::collections::BTreeMap;

use rankfold_counters::{Counting, Event, MAX_EVENTS};
use rankfold_rank_file::Label;
use rankfold_rank_file::measure::{Count, Counts};
use rustc_hash::FxHashMap;

/// For each event, its count in all and the part of that inside MPI.
type Tally = [[Count; 2]; MAX_EVENTS];
/// By scope.
pub type Tallies = BTreeMap<u32, Tally>;

#[derive(Default)]
struct Region {
    scope: u32,
    is_open: bool,
    at_begin: Tally,
    total: Tally,
}

#[derive(Default)]
pub struct ThreadCounts {
    counting: Option<Counting>,
    /// The counters could not be opened, or have been closed behind our back.
    pub has_failed: bool,
    last: [Count; MAX_EVENTS],
    in_mpi: [Count; MAX_EVENTS],
    is_in_mpi: bool,
    regions: FxHashMap<u32, Box<Region>>,
}

fn join(all: &mut Tally, other: &Tally, with: fn(Count, Count) -> Count) {
    all.as_flattened_mut()
        .iter_mut()
        .zip(other.as_flattened())
        .for_each(|(all, other)| *all = with(*all, *other));
}

impl ThreadCounts {
    /// Does nothing if it has started.
    pub fn start(&mut self, events: &[Event], thread: libc::pid_t) {
        if self.counting.is_none() {
            self.counting = Counting::open(events, thread).ok();
            self.has_failed = self.counting.is_none();
        }
    }

    /// Brings the counts up to the present.
    fn update(&mut self) {
        let Some(counting) = &self.counting else { return };
        self.has_failed |= !counting.read(|event, now| {
            if self.is_in_mpi {
                self.in_mpi[event] = self.in_mpi[event].plus(now.less(self.last[event]));
            }
            self.last[event] = now;
        });
    }

    fn present(&mut self) -> Tally {
        self.update();
        std::array::from_fn(|event| [self.last[event], self.in_mpi[event]])
    }

    pub fn set_in_mpi(&mut self, is_in_mpi: bool) {
        self.update();
        self.is_in_mpi = is_in_mpi;
    }

    /// `scope` is asked at this thread's first meeting with `label`.
    pub fn set_region_open(&mut self, label: Label, is_open: bool, scope: impl FnOnce() -> Option<u32>) {
        if !self.regions.contains_key(&label.0) {
            let Some(scope) = is_open.then(scope).flatten() else { return };
            self.regions.entry(label.0).or_default().scope = scope;
        }
        let present = self.present();
        let Some(region) = self.regions.get_mut(&label.0) else { return };
        match (std::mem::replace(&mut region.is_open, is_open), is_open) {
            (false, true) => region.at_begin = present,
            (true, false) => {
                join(&mut region.total, &present, Count::plus);
                join(&mut region.total, &region.at_begin, Count::less);
            }
            _ => {}
        }
    }

    pub fn add_to(&mut self, tallies: &mut Tallies) {
        let present = self.present();
        join(tallies.entry(Counts::WHOLE).or_default(), &present, Count::plus);
        for region in self.regions.values() {
            let tally = tallies.entry(region.scope).or_default();
            join(tally, &region.total, Count::plus);
            if region.is_open {
                join(tally, &present, Count::plus);
                join(tally, &region.at_begin, Count::less);
            }
        }
    }
}
