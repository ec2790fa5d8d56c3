//! A tally for each other rank: sparse for the few neighbours that most ranks have, dense for many.

use rankfold_profile::Traffic;
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct PeerTable<T> {
    sparse: FxHashMap<u32, T>,
    dense: Vec<T>,
}

impl<T: Copy + Default + PartialEq> PeerTable<T> {
    /// The tally of `peer`, in a job of `ranks`.
    #[inline(always)]
    pub fn at(&mut self, peer: u32, ranks: u32) -> &mut T {
        if (peer as usize) < self.dense.len() {
            &mut self.dense[peer as usize]
        } else {
            self.sparse_at(peer, ranks)
        }
    }

    fn sparse_at(&mut self, peer: u32, ranks: u32) -> &mut T {
        if self.dense.is_empty() {
            if (self.sparse.len() + 16) * 20 < ranks as usize {
                return self.sparse.entry(peer).or_default();
            }
            self.make_dense(ranks);
        }
        &mut self.dense[peer as usize]
    }

    #[cold]
    fn make_dense(&mut self, ranks: u32) {
        self.dense = vec![T::default(); ranks as usize];
        for (peer, tally) in std::mem::take(&mut self.sparse) {
            self.dense[peer as usize] = tally;
        }
    }

    /// The tallies that are not zero, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, T)> + '_ {
        let sparse = self.sparse.iter().map(|(&peer, &tally)| (peer, tally));
        sparse.chain((0..).zip(self.dense.iter().copied())).filter(|(_, tally)| *tally != T::default())
    }
}

impl PeerTable<u64> {
    /// Adds to the time of `peer`, but keeps no more than `most` peers. Returns whether it had to forget the
    /// half of them with the least time, after which times are lower bounds.
    #[inline]
    pub fn add_within(&mut self, most: usize, peer: u32, ns: u64, ranks: u32) -> bool {
        if ranks as usize <= most {
            *self.at(peer, ranks) += ns;
            return false;
        }
        let is_full = self.sparse.len() >= most && !self.sparse.contains_key(&peer);
        if is_full {
            let mut times = Vec::from_iter(self.sparse.drain());
            times.select_nth_unstable_by_key(most / 2, |&(peer, ns)| (std::cmp::Reverse(ns), peer));
            self.sparse.extend(times.into_iter().take(most / 2));
        }
        *self.sparse.entry(peer).or_default() += ns;
        is_full
    }
}

/// A pair's messages in 12 bytes, since a job may have millions of pairs: 40 bits count them, and 56
/// their bytes. That is a trillion messages and 64 PiB between two ranks.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C, packed(4))]
pub struct PairTraffic {
    /// The count's high bits, then the bytes.
    high: u64,
    count_low: u32,
}

impl PairTraffic {
    const BYTE_BITS: u32 = 56;

    #[inline]
    pub fn add_message(&mut self, bytes: u64) {
        let has_wrapped;
        (self.count_low, has_wrapped) = self.count_low.overflowing_add(1);
        self.high = self.high.wrapping_add(bytes).wrapping_add(u64::from(has_wrapped) << Self::BYTE_BITS);
    }

    pub fn unpacked(self) -> Traffic {
        let count = (self.high >> Self::BYTE_BITS) << u32::BITS | u64::from(self.count_low);
        Traffic { count, bytes: self.high % (1 << Self::BYTE_BITS) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_that_waits_for_all_others_keeps_a_few_and_the_main_one() {
        const RANKS: u32 = 16_384;
        let mut table = PeerTable::default();
        for peer in 0..RANKS {
            table.add_within(64, peer, 100, RANKS);
            table.add_within(64, 77, 10, RANKS);
        }
        assert!(table.dense.is_empty() && table.sparse.len() <= 64);
        assert_eq!(table.iter().max_by_key(|&(_, ns)| ns), Some((77, 100 + 10 * u64::from(RANKS))));
    }

    #[test]
    fn a_count_carries_past_32_bits() {
        let mut pair = PairTraffic { high: 5, count_low: u32::MAX };
        pair.add_message(1 << 40);
        assert_eq!(pair.unpacked(), Traffic { count: 1 << 32, bytes: (1 << 40) + 5 });
    }
}
