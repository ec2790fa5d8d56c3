//! A tally for each other rank: sparse for the few neighbours that most ranks have, dense for many.

use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct PeerTable<T> {
    sparse: FxHashMap<u32, T>,
    dense: Vec<T>,
}

impl<T: Copy + Default + PartialEq> PeerTable<T> {
    /// The tally of `peer`, in a job of `ranks`.
    #[inline]
    pub fn at(&mut self, peer: u32, ranks: u32) -> &mut T {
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
