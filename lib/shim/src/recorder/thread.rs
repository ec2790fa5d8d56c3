//! What a recording thread owns, from its first event to its end.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::output::{self, Output};
use super::{Buffer, CHANGES, IS_PAUSED, is_on};
use crate::fault::shielded;
use crate::guard::Local;
use crate::sources::mpi::call::Requests;
use crate::sources::mpi::objects::{Caches, Comm};
use crate::sources::mpi::site::Sites;
use crate::sources::regions::OpenRegions;

static THREADS: AtomicUsize = AtomicUsize::new(0);

/// Whether any thread that has recorded is still there.
pub fn has_threads() -> bool {
    THREADS.load(Ordering::SeqCst) > 0
}

pub struct Thread {
    changes_seen: u64,
    pub is_paused: bool,
    pub buffer: Buffer,
    pub caches: Caches,
    pub requests: Requests,
    /// What the last call that could free a communicator did free, and its handle, in case the call fails.
    pub freed: Option<(usize, Arc<Comm>)>,
    pub sites: Sites,
    /// Kept only for `--counters`.
    pub regions: OpenRegions,
    has_asked_for_file: bool,
}

/// The way to this thread's [`Thread`]. No borrow is held across a call to MPI, which may call back.
#[derive(Clone, Copy)]
pub struct Recording(NonNull<Thread>);

impl Recording {
    /// `None` if nothing is being recorded. Call it only under the thread's guard.
    #[inline(always)]
    pub fn current(initialises_mpi: bool) -> Option<Self> {
        let mut existing = NonNull::new(Local::get().thread.get()).map(Self);
        if existing
            .as_mut()
            .is_some_and(|thread| thread.get().changes_seen == CHANGES.load(Ordering::Relaxed))
        {
            return existing;
        }
        Self::catch_up(existing, initialises_mpi)
    }

    #[inline(always)]
    pub fn get(&mut self) -> &mut Thread {
        // SAFETY: it is this thread's, which the guard keeps from being in here twice.
        unsafe { self.0.as_mut() }
    }

    #[cold]
    #[inline(never)]
    fn catch_up(existing: Option<Self>, initialises_mpi: bool) -> Option<Self> {
        shielded(|| Self::take_note_of_changes(existing, initialises_mpi))?
    }

    fn take_note_of_changes(existing: Option<Self>, initialises_mpi: bool) -> Option<Self> {
        let changes = CHANGES.load(Ordering::Acquire);
        if !is_on() {
            return None;
        }
        let mut recording = existing.or_else(|| Self::create(initialises_mpi))?;
        let thread = recording.get();
        thread.changes_seen = changes;
        thread.is_paused = IS_PAUSED.load(Ordering::Acquire);
        thread.caches.refresh();
        if !thread.has_asked_for_file
            && let Some(image) = Output::with(|output| output.move_to_file(thread.buffer.lane))
        {
            (thread.buffer.image, thread.has_asked_for_file) = (image, true);
            super::heartbeat::start();
        }
        Some(recording)
    }

    fn create(initialises_mpi: bool) -> Option<Self> {
        // SAFETY: it has no arguments.
        let is_main = unsafe { libc::syscall(libc::SYS_gettid) } == i64::from(std::process::id());
        let (image, lane) = Output::with(|output| output.open_lane(is_main || initialises_mpi))?;
        let thread = Box::leak(Box::new(Thread {
            changes_seen: 0,
            is_paused: false,
            buffer: Buffer::new(image, lane),
            caches: Caches::default(),
            requests: Requests::default(),
            freed: None,
            sites: Sites::new(),
            regions: OpenRegions::default(),
            has_asked_for_file: false,
        }));
        THREADS.fetch_add(1, Ordering::SeqCst);
        let thread = NonNull::from(thread);
        Local::get().thread.set(thread.as_ptr());
        // Rust's thread-local destructors also run at `exit`, before handlers that may still call MPI.
        static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
        let mut key = 0;
        // SAFETY: `retire` takes what is set here.
        unsafe {
            let key =
                KEY.get_or_init(|| (libc::pthread_key_create(&mut key, Some(retire)) == 0).then_some(key));
            key.map(|key| libc::pthread_setspecific(key, thread.as_ptr().cast()));
        }
        Some(Self(thread))
    }
}

/// Runs as a thread ends. If it records again after this, it starts anew.
unsafe extern "C" fn retire(thread: *mut c_void) {
    THREADS.fetch_sub(1, Ordering::SeqCst);
    if !is_on() {
        return;
    }
    let local = Local::get();
    let _guard = local.enter_own_work();
    local.thread.set(null_mut());
    // SAFETY: it was leaked from a box, and nothing points to it now.
    let thread = unsafe { Box::from_raw(thread.cast::<Thread>()) };
    shielded(|| {
        output::seal(thread.buffer.image, thread.buffer.lane);
        Output::with(|output| output.close_lane(thread.buffer.lane));
    });
}
