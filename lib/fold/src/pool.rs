//! Slots that are used again, for what is kept between a round and the next few.
//!
//! Unlike a slab, it neither tags nor moves its values, which took a tenth of the fold's time.

use std::ops::{Index, IndexMut};

pub struct Pool<T> {
    slots: Vec<T>,
    free: Vec<u32>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }
}

impl<T> Pool<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        if let Some(slot) = self.free.pop() {
            self.slots[slot as usize] = value;
            return slot;
        }
        self.slots.push(value);
        self.slots.len() as u32 - 1
    }

    /// The slot's value stays as it is until the next insert.
    #[inline(always)]
    pub fn release(&mut self, slot: u32) {
        self.free.push(slot);
    }

    /// The old value that the next insert will replace.
    pub fn next_replaced(&mut self) -> Option<&mut T> {
        self.free.last().map(|&slot| &mut self.slots[slot as usize])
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
