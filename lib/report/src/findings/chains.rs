//! Follows who waited for whom back to the slow ranks, from each rank's totals alone.

use std::collections::VecDeque;

use rankfold_profile::{Profile, RankSet};

use crate::queries::main_causes;

/// For each rank, its next step on the shortest chain of waits that ends at a slow rank.
pub struct Chains {
    toward_slow: Vec<Option<u32>>,
}

impl Chains {
    pub fn new(profile: &Profile, slow: &RankSet) -> Self {
        let mut waiters = vec![Vec::new(); profile.ranks.len()];
        for (index, rank) in (0..).zip(&profile.ranks) {
            for cause in main_causes(&rank.waited_for).iter() {
                waiters.get_mut(cause as usize).into_iter().for_each(|list| list.push(index));
            }
        }
        let mut toward_slow = vec![None; profile.ranks.len()];
        let mut reached: VecDeque<(u32, u32)> = slow.iter().map(|rank| (rank, rank)).collect();
        while let Some((rank, next)) = reached.pop_front() {
            if let Some(step @ None) = toward_slow.get_mut(rank as usize) {
                *step = Some(next);
                reached.extend(waiters[rank as usize].iter().map(|&waiter| (waiter, rank)));
            }
        }
        Self { toward_slow }
    }

    /// Whether `rank` is slow, or waits for a slow rank through any number of others.
    pub fn reaches_slow(&self, rank: u32) -> bool {
        self.next(rank).is_some()
    }

    fn next(&self, rank: u32) -> Option<u32> {
        *self.toward_slow.get(rank as usize)?
    }

    /// A sentence on the chain that starts with a wait by `waiter` for `cause`, if it is one.
    pub fn describe(&self, waiter: u32, cause: u32) -> Option<String> {
        let rest: Vec<u32> =
            std::iter::successors(Some(cause), |&rank| self.next(rank).filter(|&next| next != rank))
                .collect();
        match rest[..] {
            _ if rest.contains(&waiter) => None,
            [middle, slow] => Some(format!(
                "The delay is passed on: rank {waiter} waits for rank {middle}, which waits for rank {slow}."
            )),
            [first, _, .., slow] => Some(format!(
                "The delay is passed on: rank {waiter} waits for rank {first}, and so on through {} ranks to \
                 rank {slow}.",
                rest.len() - 1
            )),
            _ => None,
        }
    }
}
