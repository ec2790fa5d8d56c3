//! Sorts any number of events by time in bounded memory, through a temporary file.
//!
//! The fold learns of a message only when both ends are read, which may be long after it was posted.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::event::Packed;

/// Events sorted in memory at a time: 8 MiB.
const BATCH_EVENTS: usize = if cfg!(test) { 64 } else { 1 << 18 };
/// Events that a batch holds in memory while it is merged.
const BLOCK_EVENTS: usize = if cfg!(test) { 10 } else { 1 << 10 };

pub struct Sorter {
    /// Where the temporary file goes, if that can be written.
    directory: PathBuf,
    file: Option<File>,
    file_bytes: u64,
    unsorted: Vec<Packed>,
    batches: Vec<Batch>,
    failure: Option<io::Error>,
}

/// Sorted events in the file, as compressed blocks.
struct Batch {
    first_order: u64,
    at: u64,
    /// Of the blocks yet to be read, last first.
    block_bytes: Vec<u32>,
    /// Read and not yet merged, last first.
    block: Vec<Packed>,
}

impl Sorter {
    pub fn new(directory: PathBuf) -> Self {
        Self {
            directory,
            file: None,
            file_bytes: 0,
            unsorted: Vec::new(),
            batches: Vec::new(),
            failure: None,
        }
    }

    #[inline]
    pub fn push(&mut self, event: Packed) {
        self.unsorted.push(event);
        if self.unsorted.len() == BATCH_EVENTS {
            self.failure = self.failure.take().or_else(|| self.spill().err());
            self.unsorted.clear();
        }
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        // A stable sort keeps each thread's calls in order, and is quick on events that come in long runs.
        self.unsorted.sort_by_key(|event| event.order);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.directory).or_else(|_| tempfile::tempfile())?),
        };
        let (mut compressor, mut bytes, mut block_bytes) =
            (zstd::bulk::Compressor::new(-1)?, Vec::new(), Vec::new());
        for block in self.unsorted.chunks(BLOCK_EVENTS) {
            let compressed = compressor.compress(bytemuck::cast_slice(block))?;
            block_bytes.push(compressed.len() as u32);
            bytes.extend(compressed);
        }
        file.write_all(&bytes)?;
        block_bytes.reverse();
        self.batches.push(Batch {
            first_order: self.unsorted[0].order,
            at: self.file_bytes,
            block_bytes,
            block: Vec::new(),
        });
        self.file_bytes += bytes.len() as u64;
        Ok(())
    }

    /// Hands `visit` the events of all `sorters` in order, each with the number of its sorter.
    /// Equal ones of a sorter come as they were pushed.
    pub fn merge(sorters: Vec<Self>, mut visit: impl FnMut(usize, Packed)) -> io::Result<()> {
        let (mut files, mut batches) = (Vec::new(), Vec::new());
        for Self { file, mut unsorted, batches: spilled, failure, .. } in sorters {
            failure.map_or(Ok(()), Err)?;
            unsorted.sort_by_key(|event| event.order);
            unsorted.reverse();
            let first_order = unsorted.last().map(|event| event.order);
            let rest = first_order.map(|first_order| Batch {
                first_order,
                at: 0,
                block_bytes: Vec::new(),
                block: unsorted,
            });
            batches.extend(spilled.into_iter().chain(rest).map(|batch| (files.len(), batch)));
            files.push(file);
        }
        // Batches are nearly in order of time, so few are open at once: the rest wait outside the heap.
        let mut waiting: Vec<(u64, usize)> =
            batches.iter().enumerate().map(|(at, (_, batch))| (batch.first_order, at)).collect();
        waiting.sort_unstable_by_key(|&key| Reverse(key));
        let mut open: BinaryHeap<Reverse<(u64, usize)>> = BinaryHeap::new();
        let mut decompressor = zstd::bulk::Decompressor::new()?;
        loop {
            if let Some(next) = waiting.pop_if(|next| open.peek().is_none_or(|Reverse(first)| *next < *first))
            {
                let (file, batch) = &mut batches[next.1];
                batch.refill(files[*file].as_ref(), &mut decompressor)?;
                open.push(Reverse(next));
            }
            let Some(mut first) = open.peek_mut() else { return Ok(()) };
            let (file, batch) = &mut batches[first.0.1];
            batch.block.pop().into_iter().for_each(|event| visit(*file, event));
            batch.refill(files[*file].as_ref(), &mut decompressor)?;
            match batch.block.last() {
                Some(event) => first.0.0 = event.order,
                None => {
                    batch.block = Vec::new();
                    PeekMut::pop(first);
                }
            }
        }
    }
}

impl Batch {
    #[inline]
    fn refill(&mut self, file: Option<&File>, decompressor: &mut zstd::bulk::Decompressor) -> io::Result<()> {
        if self.block.is_empty()
            && let (Some(file), Some(length)) = (file, self.block_bytes.pop())
        {
            let mut compressed = vec![0; length as usize];
            file.read_exact_at(&mut compressed, self.at)?;
            self.at += u64::from(length);
            self.block.resize(BLOCK_EVENTS, bytemuck::Zeroable::zeroed());
            let filled = decompressor
                .decompress_to_buffer::<[u8]>(&compressed, bytemuck::cast_slice_mut(&mut self.block))?;
            self.block.truncate(filled / size_of::<Packed>());
            self.block.reverse();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::event::{Call, Event, Thread};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

        #[test]
        fn sorts_as_a_stable_sort_does(times in proptest::collection::vec(proptest::collection::vec(0..90u64, 0..400), 1..4)) {
            let (mut sorters, mut expected) = (Vec::new(), Vec::new());
            for (rank, times) in (0..).zip(times) {
                let (mut sorter, thread) = (Sorter::new(std::env::temp_dir()), Thread { rank, number: 0 });
                for (site, at_ns) in (0..).zip(times) {
                    let event = Event::Call(Call { thread, site, length_ns: 9, is_fruitless_poll: false });
                    sorter.push(Packed::new(at_ns, event));
                    expected.push((at_ns, event));
                }
                sorters.push(sorter);
            }
            expected.sort_by_key(|(at_ns, _)| *at_ns);
            let mut merged = Vec::new();
            Sorter::merge(sorters, |_, event| merged.push(event.unpack(|site| site))).unwrap();
            prop_assert_eq!(merged, expected);
        }
    }
}
