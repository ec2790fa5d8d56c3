//! Sorts any number of items in bounded memory, through a spill file.
//!
//! Items are sorted in batches as they come, and each reading merges the batches.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::spill::{Block, Spill};

/// The memory in which a batch is sorted.
const BATCH_BYTES: usize = if cfg!(test) { 512 } else { 8 << 20 };
/// Items that a batch holds in memory while it is merged.
const BLOCK_ITEMS: usize = if cfg!(test) { 10 } else { 1 << 9 };

pub trait Sortable: Copy + Serialize + DeserializeOwned {
    type Key: Copy + Ord;

    fn key(&self) -> Self::Key;
}

pub struct Sorter<T: Sortable> {
    spill: Spill,
    /// Each with the key of its first item.
    batches: Vec<(T::Key, Vec<Block>)>,
    /// The last batch is never spilled, so that a small run needs no disk.
    last: Vec<T>,
    failure: Option<io::Error>,
}

impl<T: Sortable> Sorter<T> {
    pub fn new(directory: &Path) -> Self {
        Self { spill: Spill::new(directory), batches: Vec::new(), last: Vec::new(), failure: None }
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.last.push(item);
        if self.last.len() == BATCH_BYTES / size_of::<T>() {
            self.failure = self.failure.take().or_else(|| self.spill().err());
            self.last.clear();
        }
    }

    /// Fails if items have been lost.
    pub fn check(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        // A stable sort is also quick on items that come in long runs.
        self.last.sort_by_key(T::key);
        let blocks = self
            .last
            .chunks(BLOCK_ITEMS)
            .map(|items| self.spill.append_items(items))
            .collect::<io::Result<_>>()?;
        self.batches.push((self.last[0].key(), blocks));
        Ok(())
    }

    pub fn finished(mut self) -> Self {
        self.last.sort_by_key(T::key);
        self
    }

    /// Hands `visit` the items of all the finished `sorters` in order, each after the number of its sorter.
    /// Equal ones of a sorter come as they were pushed.
    pub fn merge(sorters: &[Self], mut visit: impl FnMut(usize, T)) -> io::Result<()> {
        let (mut cursors, mut waiting) = (Vec::new(), Vec::new());
        for (number, Self { spill, batches, last, .. }) in sorters.iter().enumerate() {
            let spilled = batches.iter().map(|(first, blocks)| (*first, &blocks[..], &last[..0]));
            for (first, blocks, items) in
                spilled.chain(last.first().map(|first| (first.key(), &[][..], &last[..])))
            {
                waiting.push((first, cursors.len()));
                cursors.push((number, Cursor { spill, blocks: blocks.iter(), items: items.into(), at: 0 }));
            }
        }
        // A batch is only opened when its turn comes, so where items came nearly in order, few are open at once.
        waiting.sort_unstable_by_key(|&batch| Reverse(batch));
        let mut open: BinaryHeap<Reverse<(T::Key, usize)>> = BinaryHeap::new();
        loop {
            if let Some(next) = waiting.pop_if(|next| open.peek().is_none_or(|Reverse(first)| *next < *first))
            {
                open.push(Reverse(next));
            }
            let Some(mut first) = open.peek_mut() else { return Ok(()) };
            let Reverse((next_key, batch)) = &mut *first;
            let (number, cursor) = &mut cursors[*batch];
            visit(*number, *cursor.peek()?.expect("an open batch has an item"));
            cursor.at += 1;
            match cursor.peek()? {
                Some(next) => *next_key = next.key(),
                None => drop(PeekMut::pop(first)),
            }
        }
    }
}

/// How far one batch has been read.
struct Cursor<'a, T: Sortable> {
    spill: &'a Spill,
    blocks: std::slice::Iter<'a, Block>,
    items: Cow<'a, [T]>,
    at: usize,
}

impl<T: Sortable> Cursor<'_, T> {
    #[inline]
    fn peek(&mut self) -> io::Result<Option<&T>> {
        if self.at == self.items.len() {
            (self.items, self.at) = (Vec::new().into(), 0);
            if let Some(&block) = self.blocks.next() {
                self.items = self.spill.read_items(block)?.into();
            }
        }
        Ok(self.items.get(self.at))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    impl Sortable for (u32, u32) {
        type Key = u32;

        fn key(&self) -> u32 {
            self.0
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

        #[test]
        fn every_reading_is_a_stable_sort(keys in vec(vec(0..90u32, 0..400), 1..4)) {
            let (mut sorters, mut expected) = (Vec::new(), Vec::new());
            for (number, keys) in keys.into_iter().enumerate() {
                let mut sorter = Sorter::new(&std::env::temp_dir());
                for item in keys.into_iter().zip(0..) {
                    sorter.push(item);
                    expected.push((number, item));
                }
                sorters.push(sorter.finished());
            }
            expected.sort_by_key(|(_, item)| item.key());
            for _ in 0..2 {
                let mut merged = Vec::new();
                Sorter::merge(&sorters, |number, item| merged.push((number, item))).unwrap();
                prop_assert_eq!(&merged, &expected);
            }
        }
    }
}
