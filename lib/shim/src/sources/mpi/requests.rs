//! What a thread notes of the requests that a call is given, before the call changes them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rankfold_mpi_api::{Kind, Role};

use super::arguments::Arguments;
use super::library::{Library, StatusSpace, out};
use crate::fault::catch_panic;
use crate::recorder::Buffer;

/// A test is over in a moment, so a dead job's report needs few of its requests.
const SHOWN_OF_A_TEST: usize = 8;

/// Until a program cancels something, no status needs a look.
pub static HAS_CANCELLED: AtomicBool = AtomicBool::new(false);

/// Changes when any thread starts a persistent request, but only if it was read since the last time, so
/// that starts seldom write to it. It is odd once it has been read.
static STARTS: AtomicU64 = AtomicU64::new(0);

/// A number that is the same at two calls only if no persistent request was started between them.
pub fn starts_so_far() -> u64 {
    let starts = STARTS.load(Ordering::Relaxed);
    if starts & 1 == 1 { starts } else { STARTS.fetch_or(1, Ordering::Relaxed) | 1 }
}

#[derive(Default)]
pub struct Requests {
    /// As they were on entry: completion overwrites them.
    pub handles: Vec<u64>,
    /// For the statuses that the program ignores.
    pub statuses: Vec<StatusSpace>,
}

/// `None` if there is no memory for them, and recording has stopped.
#[inline(always)]
fn at_least<T: Clone + Default>(items: &mut Vec<T>, count: usize) -> Option<&mut [T]> {
    #[cold]
    #[inline(never)]
    fn grow<T: Clone + Default>(items: &mut Vec<T>, count: usize) {
        catch_panic(|| {
            let mut larger = Vec::new();
            larger.try_reserve_exact(count.next_power_of_two()).expect("no memory for a call's requests");
            larger.resize(larger.capacity(), T::default());
            // A suspended user-level thread may have lent the old ones to MPI.
            std::mem::forget(std::mem::replace(items, larger));
        });
    }
    if items.len() < count {
        grow(items, count);
    }
    items.get_mut(..count)
}

impl Requests {
    #[inline(always)]
    pub fn remember<const F: u16>(
        &mut self,
        library: &Library,
        arguments: &mut Arguments<F>,
        buffer: &mut Buffer,
    ) -> Option<()> {
        let row = arguments.row();
        let count = arguments.request_count();
        let handles = at_least(&mut self.handles, count)?;
        for (index, handle) in handles.iter_mut().enumerate() {
            *handle = arguments.request(library, index);
        }
        match row.kind {
            Kind::Complete if row.has(Role::Flag) => buffer.set_awaited(handles, SHOWN_OF_A_TEST),
            Kind::Complete => buffer.set_awaited(handles, usize::MAX),
            Kind::Start if STARTS.load(Ordering::Relaxed) & 1 == 1 => {
                _ = STARTS.fetch_add(1, Ordering::Relaxed)
            }
            Kind::Cancel => HAS_CANCELLED.store(true, Ordering::Relaxed),
            _ => {}
        }
        if arguments.word(Role::Statuses) == Some(library.abi.status_ignore) {
            arguments.replace(Role::Statuses, out(at_least(&mut self.statuses, count)?));
        }
        Some(())
    }
}
