//! What the MPI source keeps for each thread.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::objects::{Caches, Comm};
use super::requests::Requests;
use super::site::Sites;
use crate::fault::catch_panic;
use crate::recorder::{BufferOfThread, Writer};
use crate::state;
use crate::threads::PerThread;

static THREADS: PerThread<Thread> = PerThread::new();

pub struct Thread {
    changes_seen: u64,
    pub is_paused: bool,
    pub buffer: BufferOfThread,
    pub caches: Caches,
    pub requests: Requests,
    /// What the last call that could free a communicator did free, and its handle, in case the call fails.
    pub freed: Option<(usize, Arc<Comm>)>,
    pub sites: Sites,
}

/// The way to this thread's [`Thread`]. No borrow is held across a call to MPI, which may call back.
#[derive(Clone, Copy)]
pub struct Recording(NonNull<Thread>);

impl Recording {
    /// `None` if nothing is being recorded. Call it only under the thread's guard.
    #[inline(always)]
    pub fn current(initialises_mpi: bool) -> Option<Self> {
        let mut existing = THREADS.pointer().map(Self);
        if existing
            .as_mut()
            .is_some_and(|thread| thread.get().changes_seen == state::changes(Ordering::Relaxed))
        {
            return existing;
        }
        Self::make_current(initialises_mpi)
    }

    #[inline(always)]
    pub fn get(&mut self) -> &mut Thread {
        // SAFETY: it is this thread's, which the guard keeps from being in here twice.
        unsafe { self.0.as_mut() }
    }

    #[cold]
    #[inline(never)]
    fn make_current(initialises_mpi: bool) -> Option<Self> {
        let changes = state::changes(Ordering::Acquire);
        let writer = Writer::current(initialises_mpi)?;
        catch_panic(|| {
            let mut recording = Self(THREADS.pointer().unwrap_or_else(|| {
                THREADS.set(Box::new(Thread {
                    changes_seen: 0,
                    is_paused: false,
                    // SAFETY: the writer is this thread's, and outlives this because it was made first.
                    buffer: unsafe { BufferOfThread::new(writer) },
                    caches: Caches::default(),
                    requests: Requests::default(),
                    freed: None,
                    sites: Sites::new(),
                }))
            }));
            let thread = recording.get();
            (thread.changes_seen, thread.is_paused) = (changes, state::is_paused());
            thread.caches.refresh();
            recording
        })
    }
}
