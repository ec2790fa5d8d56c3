//! The run again, on a network that costs nothing: calls end as soon as what they need is posted.
//!
//! A rank has one clock, which stands still while any of its threads is inside MPI. That matches how
//! useful time is measured, so the replay is never shorter than the busiest rank's useful time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::event::Instance;

#[derive(Clone, Default)]
struct Rank {
    /// The replayed time that has passed by `busy_until_ns`.
    ideal_ns: u64,
    /// None before the rank's first call, which initialises MPI.
    busy_until_ns: Option<u64>,
    /// When each offer is needed, and the replayed time at which it was made.
    offers: BinaryHeap<Reverse<(u64, u64)>>,
}

#[derive(Default)]
struct Gathering {
    ideal_ns: u64,
    arrivals: u32,
    /// Members that have arrived and need the others, less those that have departed.
    takers: i64,
}

pub struct Replay {
    ranks: Vec<Rank>,
    gatherings: FxHashMap<Instance, Gathering>,
}

impl Replay {
    pub fn new(ranks: u32) -> Self {
        Self { ranks: vec![Rank::default(); ranks as usize], gatherings: FxHashMap::default() }
    }

    #[inline]
    pub fn call(&mut self, rank: u32, enter_ns: u64, leave_ns: u64) {
        let rank = &mut self.ranks[rank as usize];
        while let Some(&Reverse((due_ns, ideal_ns))) = rank.offers.peek()
            && due_ns <= enter_ns
        {
            rank.ideal_ns = rank.ideal_ns.max(ideal_ns);
            rank.offers.pop();
        }
        let busy_until_ns = rank.busy_until_ns.unwrap_or(enter_ns);
        rank.ideal_ns += enter_ns.saturating_sub(busy_until_ns);
        rank.busy_until_ns = Some(busy_until_ns.max(leave_ns));
    }

    #[inline]
    pub fn offer(&mut self, from: u32, to: u32, due_ns: u64) {
        let ideal_ns = self.ranks[from as usize].ideal_ns;
        let to = &mut self.ranks[to as usize];
        if ideal_ns > to.ideal_ns {
            to.offers.push(Reverse((due_ns, ideal_ns)));
        }
    }

    pub fn arrive(&mut self, rank: u32, instance: Instance, gives: bool, takes: bool, members: u32) {
        let given_ns = if gives { self.ranks[rank as usize].ideal_ns } else { 0 };
        self.gather(instance, members, |gathering| {
            gathering.ideal_ns = gathering.ideal_ns.max(given_ns);
            gathering.arrivals += 1;
            gathering.takers += i64::from(takes);
        });
    }

    pub fn depart(&mut self, rank: u32, instance: Instance, members: u32) {
        let ideal_ns = self.gather(instance, members, |gathering| gathering.takers -= 1);
        let rank = &mut self.ranks[rank as usize];
        rank.ideal_ns = rank.ideal_ns.max(ideal_ns);
    }

    /// Returns when the latest giver so far arrived, and forgets a collective that all are through with.
    fn gather(&mut self, instance: Instance, members: u32, change: impl FnOnce(&mut Gathering)) -> u64 {
        let gathering = self.gatherings.entry(instance).or_default();
        change(gathering);
        let Gathering { ideal_ns, arrivals, takers } = *gathering;
        if arrivals >= members && takers == 0 {
            self.gatherings.remove(&instance);
        }
        ideal_ns
    }

    pub fn length_ns(&self) -> u64 {
        self.ranks.iter().map(|rank| rank.ideal_ns).max().unwrap_or(0)
    }
}
