//! The encoders that turn full buffers into chunks. Each takes about 0.5 MiB, so threads share a few.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::{Condvar, Mutex, PoisonError};

use rankfold_rank_file::{ChunkPlace, Encoder, FileHeader, Record};

use super::clock;
use crate::allocator::with_own_allocator;
use crate::{locked, state};

/// Further threads that fill their buffers at the same moment wait their turn.
const MOST_ENCODERS: usize = 8;

/// No encoder is ever dropped, since zstd would give our memory to `free`.
type Kept = ManuallyDrop<Box<Encoder>>;

struct Pool {
    idle: Vec<Kept>,
    in_use: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), in_use: 0 });
static RETURNED: Condvar = Condvar::new();

/// Whether the caller may wait for an encoder. It may not if it holds the lock of the output, which the
/// threads that have the encoders need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    Allowed,
    Forbidden,
}

/// Goes back to the pool when dropped, as it also is in a panic.
struct Borrowed(Option<Kept>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        let mut pool = locked(&POOL);
        pool.idle.extend(self.0.take());
        pool.in_use -= 1;
        RETURNED.notify_one();
    }
}

fn borrow(waiting: Waiting) -> io::Result<Borrowed> {
    let must_wait = |pool: &mut Pool| waiting == Waiting::Allowed && pool.in_use >= MOST_ENCODERS;
    let mut pool = RETURNED.wait_while(locked(&POOL), must_wait).unwrap_or_else(PoisonError::into_inner);
    let encoder = match pool.idle.pop() {
        Some(encoder) => encoder,
        // Made under the lock, so that at most one draws on the allocator's reserve.
        None if state::is_on() => ManuallyDrop::new(Box::new(with_own_allocator(Encoder::new)?)),
        None => return Err(io::Error::other("recording has ended")),
    };
    pool.in_use += 1;
    Ok(Borrowed(Some(encoder)))
}

/// Gives `store` the chunk that holds `records`.
pub fn with_chunk(
    file: &FileHeader,
    place: ChunkPlace,
    records: &[Record],
    waiting: Waiting,
    store: impl FnOnce(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut borrowed, scale) = (borrow(waiting)?, clock::scale());
    let encoder = borrowed.0.as_mut().expect("it is taken only as it is dropped");
    store(with_own_allocator(|| encoder.records(file, place, records, &scale))?)
}
