//! Slots that are used again, for what is kept between a round and the next few.
//!
//! Free slots are handed out in order of address, and without being read. A slab's free list scatters them,
//! and following it missed the cache so often that it took a tenth of the fold's time.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

const BITS: usize = u64::BITS as usize;
/// With no more than this part of the slots free, searching for them costs more than growing.
const SPARE_PART: usize = 8;

/// It is stored as its slots in use, each with its number.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Vec<(usize, T)>", from = "Vec<(usize, T)>")]
pub struct Pool<T: Copy> {
    slots: Vec<T>,
    /// A bit for each slot.
    free: Vec<u64>,
    free_count: usize,
    /// The word of `free` that is being handed out.
    cursor: usize,
}

impl<T: Copy> Default for Pool<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), free_count: 0, cursor: 0 }
    }
}

impl<T: Copy> Pool<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> usize {
        if self.free.get(self.cursor).is_none_or(|&word| word == 0) && !self.advance() {
            self.slots.push(value);
            self.free.resize(self.slots.len().div_ceil(BITS), 0);
            return self.slots.len() - 1;
        }
        let word = &mut self.free[self.cursor];
        let slot = self.cursor * BITS + word.trailing_zeros() as usize;
        *word &= *word - 1;
        self.free_count -= 1;
        self.slots[slot] = value;
        slot
    }

    /// Moves the cursor to the next free slot, unless it is better to grow.
    fn advance(&mut self) -> bool {
        let has_spare = self.free_count * SPARE_PART > self.slots.len();
        let mut words = (self.cursor..self.free.len()).chain(0..self.cursor);
        let found = has_spare.then(|| words.find(|&word| self.free[word] != 0)).flatten();
        self.cursor = found.unwrap_or(self.cursor);
        found.is_some()
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: usize) -> T {
        self.free[slot / BITS] |= 1 << (slot % BITS);
        self.free_count += 1;
        self.slots[slot]
    }

    /// The slots in use, with their numbers.
    pub fn iter(&self) -> impl Iterator<Item = (usize, T)> {
        let is_used = |slot: usize| self.free[slot / BITS] & (1 << (slot % BITS)) == 0;
        self.slots.iter().copied().enumerate().filter(move |&(slot, _)| is_used(slot))
    }
}

impl<T: Copy> From<Pool<T>> for Vec<(usize, T)> {
    fn from(pool: Pool<T>) -> Self {
        pool.iter().collect()
    }
}

impl<T: Copy> From<Vec<(usize, T)>> for Pool<T> {
    fn from(used: Vec<(usize, T)>) -> Self {
        let mut pool = Self::default();
        for (slot, value) in used {
            let unused = pool.slots.len()..slot;
            pool.slots.resize(slot + 1, value);
            pool.free.resize(pool.slots.len().div_ceil(BITS), 0);
            unused.for_each(|slot| _ = pool.remove(slot));
        }
        pool
    }
}

impl<T: Copy> Index<usize> for Pool<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, slot: usize) -> &T {
        &self.slots[slot]
    }
}

impl<T: Copy> IndexMut<usize> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: usize) -> &mut T {
        &mut self.slots[slot]
    }
}
