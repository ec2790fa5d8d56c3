//! Slots that are used again, for what is kept between a round and the next few.
//!
//! Free slots are handed out in order of address, so what one rank asks for in a row lies together.
//! A slab's free list scatters them, and cache misses then take most of a large job's time.

use std::ops::{Index, IndexMut};

const BITS: usize = u64::BITS as usize;

pub struct Pool<T> {
    slots: Vec<T>,
    /// A bit for each slot.
    free: Vec<u64>,
    free_count: usize,
    /// The word of `free` that is being handed out.
    cursor: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), free_count: 0, cursor: 0 }
    }
}

impl<T> Pool<T> {
    /// A released slot, which still has its old value. `None` if so few are free that it is better to grow.
    #[inline(always)]
    pub fn reuse(&mut self) -> Option<u32> {
        if self.free.get(self.cursor).is_none_or(|&word| word == 0) {
            self.advance()?;
        }
        let word = &mut self.free[self.cursor];
        let slot = self.cursor * BITS + word.trailing_zeros() as usize;
        *word &= *word - 1;
        self.free_count -= 1;
        Some(slot as u32)
    }

    fn advance(&mut self) -> Option<()> {
        if self.free_count * 8 <= self.slots.len() {
            return None;
        }
        self.cursor =
            (self.cursor..self.free.len()).chain(0..self.cursor).find(|&word| self.free[word] != 0)?;
        Some(())
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        if let Some(slot) = self.reuse() {
            self[slot] = value;
            return slot;
        }
        self.slots.push(value);
        self.free.resize(self.slots.len().div_ceil(BITS), 0);
        self.slots.len() as u32 - 1
    }

    #[inline(always)]
    pub fn release(&mut self, slot: u32) {
        self.free[slot as usize / BITS] |= 1 << (slot as usize % BITS);
        self.free_count += 1;
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, slot: u32) -> &T {
        &self.slots[slot as usize]
    }
}

impl<T> IndexMut<u32> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: u32) -> &mut T {
        &mut self.slots[slot as usize]
    }
}
