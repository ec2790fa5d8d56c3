//! The one registry of the program's threads: their numbers, and what the recorder and each source keep for them.
//!
//! A thread joins when something is first kept for it. As it ends, all that was kept is dropped, in the
//! reverse order of its making. So a type's `Drop` is the place for work at the end of a thread.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use rankfold_rank_file::MAX_THREADS;

use crate::fault::catch_panic;
use crate::guard::{Local, THREAD_STATES};
use crate::locked;

/// The numbers of ended threads are given out again only past this, so most programs get a track a thread.
const FRESH_NUMBERS: u16 = 256;

/// A value of type `T` for each thread. Unlike Rust's own thread-locals, which may call the loader, reading
/// it takes two loads and is safe in a signal handler.
pub struct PerThread<T> {
    /// Its place in each thread's [`Local`]. Zero, a place that stays empty, until its first use.
    place: AtomicUsize,
    value: PhantomData<fn() -> T>,
}

/// A value that is kept for a thread, with its type erased.
struct State {
    place: usize,
    value: *mut (),
    drop: unsafe fn(*mut ()),
}

// SAFETY: only a value's own thread drops it, and others see it only if it is `Sync`.
unsafe impl Send for State {}

struct Thread {
    id: libc::pid_t,
    number: Option<u16>,
    states: Vec<State>,
}

pub struct Registry {
    /// By the address of their [`Local`].
    threads: BTreeMap<usize, Thread>,
    places: usize,
    is_zero_taken: bool,
    highest_number: u16,
    free_numbers: BTreeSet<u16>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    threads: BTreeMap::new(),
    places: 0,
    is_zero_taken: false,
    highest_number: 0,
    free_numbers: BTreeSet::new(),
});
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The process whose threads these are. A forked copy may have been made while any lock was held.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// What is kept for a thread is dropped under this lock, so it is never taken under a lock that a `Drop` takes.
pub fn lock() -> MutexGuard<'static, Registry> {
    locked(&REGISTRY)
}

/// False where a signal handler has interrupted this thread in the registry, or another thread is there.
pub fn is_unlocked() -> bool {
    REGISTRY.try_lock().is_ok()
}

/// Whether any thread that has joined is still there.
pub fn any_left() -> bool {
    COUNT.load(Ordering::SeqCst) > 0
}

/// False in a child of `fork` or `vfork`.
pub fn is_our_process() -> bool {
    let process = std::process::id();
    let owner = PROCESS.compare_exchange(0, process, Ordering::Relaxed, Ordering::Relaxed);
    owner.err().is_none_or(|owner| owner == process)
}

/// Makes this the process whose threads are followed, if it is a forked copy that becomes a rank.
pub fn adopt_process() {
    if !is_our_process() {
        PROCESS.store(std::process::id(), Ordering::Relaxed);
        let mut registry = lock();
        // The others were not copied, and what was kept for them is their process's to drop.
        registry.threads.retain(|&key, _| key == own_key());
        registry.threads.values_mut().for_each(|thread| thread.id = own_id());
        COUNT.store(registry.threads.len(), Ordering::SeqCst);
    }
}

fn own_key() -> usize {
    std::ptr::from_ref(Local::get()) as usize
}

pub fn own_id() -> libc::pid_t {
    // SAFETY: it has no arguments. Older C libraries have no function for it.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

/// Empty if it cannot be known.
pub fn own_stack() -> Range<usize> {
    // SAFETY: the attributes are read and destroyed only if they were filled in.
    unsafe {
        let (mut attributes, mut start, mut bytes) = (std::mem::zeroed(), null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut bytes);
            libc::pthread_attr_destroy(&mut attributes);
        }
        start as usize..start as usize + bytes
    }
}

/// The kernel's number for a clock of one thread's CPU time, as in its `posix-timers_types.h`.
pub fn cpu_clock(thread: libc::pid_t, counts_kernel: bool) -> libc::clockid_t {
    const OF_THREAD: i32 = 4;
    const USER_TIME: i32 = 1;
    const ALL_TIME: i32 = 2;
    !thread << 3 | OF_THREAD | if counts_kernel { ALL_TIME } else { USER_TIME }
}

impl<T> PerThread<T> {
    pub const fn new() -> Self {
        Self { place: AtomicUsize::new(0), value: PhantomData }
    }

    /// The calling thread's value, which stays where it is until the thread ends.
    #[inline(always)]
    pub fn pointer(&self) -> Option<NonNull<T>> {
        // SAFETY: `set` gives out no place beyond the array.
        let value = unsafe { Local::get().states.get_unchecked(self.place.load(Ordering::Relaxed)) };
        NonNull::new(value.get().cast())
    }

    /// For a value that is only ever shared.
    pub fn with<R>(&self, work: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: it is dropped only on this thread, after its pointer has been cleared.
        self.pointer().map(|value| work(unsafe { value.as_ref() }))
    }

    /// As [`Self::with`], making the value at its first use.
    pub fn with_or_default<R>(&self, work: impl FnOnce(&T) -> R) -> R
    where
        T: Default,
    {
        // SAFETY: it is dropped only on this thread, after its pointer has been cleared.
        work(unsafe { self.pointer().unwrap_or_else(|| self.set(Box::default())).as_ref() })
    }

    /// Gives the calling thread its value, which it does not yet have.
    pub fn set(&self, value: Box<T>) -> NonNull<T> {
        unsafe fn drop_box<T>(value: *mut ()) {
            // SAFETY: it was leaked from a box below.
            drop(unsafe { Box::from_raw(value.cast::<T>()) });
        }
        let (value, mut registry) = (NonNull::from(Box::leak(value)), lock());
        if self.place.load(Ordering::Relaxed) == 0 {
            registry.places += 1;
            assert!(registry.places < THREAD_STATES, "too many kinds of state for a thread");
            self.place.store(registry.places, Ordering::Relaxed);
        }
        let (place, erased) = (self.place.load(Ordering::Relaxed), value.as_ptr().cast());
        registry.own().states.push(State { place, value: erased, drop: drop_box::<T> });
        Local::get().states[place].set(erased);
        value
    }
}

impl Thread {
    fn value<T: Sync>(&self, values: &PerThread<T>) -> Option<&T> {
        let state = self.states.iter().find(|state| state.place == values.place.load(Ordering::Relaxed))?;
        // SAFETY: only `values` has this place, and a value is dropped only under the lock of the registry.
        Some(unsafe { &*state.value.cast() })
    }
}

impl Registry {
    fn own(&mut self) -> &mut Thread {
        // A thread that vanished in a fork has not left, and this one may have been given its memory.
        let is_foreign = |state: &State| Local::get().states[state.place].get() != state.value;
        if self.threads.get(&own_key()).is_some_and(|thread| thread.states.iter().any(is_foreign)) {
            self.threads.remove(&own_key());
            COUNT.fetch_sub(1, Ordering::SeqCst);
        }
        self.threads.entry(own_key()).or_insert_with(|| {
            // Rust's thread-local destructors also run at `exit`, before handlers that may still call MPI.
            static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
            let mut key = 0;
            // SAFETY: the key is used only if it was made, and `leave` ignores its value.
            unsafe {
                KEY.get_or_init(|| (libc::pthread_key_create(&mut key, Some(leave)) == 0).then_some(key))
                    .map(|key| libc::pthread_setspecific(key, NonNull::dangling().as_ptr()));
            }
            is_our_process();
            COUNT.fetch_add(1, Ordering::SeqCst);
            Thread { id: own_id(), number: None, states: Vec::new() }
        })
    }

    /// Shows `visit` the value of each thread that has one, with the kernel's id of the thread.
    pub fn for_each<T: Sync>(&self, values: &PerThread<T>, mut visit: impl FnMut(libc::pid_t, &T)) {
        for thread in self.threads.values() {
            thread.value(values).inspect(|value| visit(thread.id, value));
        }
    }

    /// The number that the calling thread has in the rank file. Zero goes to the main thread, or else to
    /// the one that `initialises_mpi`. `None` if all numbers are in use.
    pub fn own_number(&mut self, initialises_mpi: bool) -> Option<u16> {
        self.own();
        self.number_at(own_key(), initialises_mpi)
    }

    /// As [`Self::for_each`], and gives each of those threads its number.
    pub fn number_each<T: Sync>(
        &mut self,
        values: &PerThread<T>,
        mut visit: impl FnMut(libc::pid_t, Option<u16>, &T),
    ) {
        let keys: Vec<usize> = self.threads.keys().copied().collect();
        for key in keys {
            if self.threads[&key].value(values).is_some() {
                let (number, thread) = (self.number_at(key, false), &self.threads[&key]);
                thread.value(values).inspect(|value| visit(thread.id, number, value));
            }
        }
    }

    fn number_at(&mut self, key: usize, initialises_mpi: bool) -> Option<u16> {
        let thread = self.threads.get(&key)?;
        if thread.number.is_some() {
            return thread.number;
        }
        let may_be_zero = initialises_mpi || thread.id as u32 == std::process::id();
        let is_zero = may_be_zero && !std::mem::replace(&mut self.is_zero_taken, true);
        let number = if is_zero { 0 } else { self.reused_number().or_else(|| self.fresh_number())? };
        self.threads.get_mut(&key)?.number = Some(number);
        Some(number)
    }

    fn reused_number(&mut self) -> Option<u16> {
        (self.highest_number + 1 >= FRESH_NUMBERS).then(|| self.free_numbers.pop_first())?
    }

    /// A number that no thread has had.
    pub fn fresh_number(&mut self) -> Option<u16> {
        self.highest_number = Some(self.highest_number + 1).filter(|&next| u32::from(next) < MAX_THREADS)?;
        Some(self.highest_number)
    }

    fn remove_own(&mut self) -> Option<()> {
        let thread = self.threads.remove(&own_key())?;
        for state in thread.states.iter().rev() {
            Local::get().states[state.place].set(null_mut());
            // SAFETY: the function was made for this value, to which nothing points now.
            catch_panic(|| unsafe { (state.drop)(state.value) });
        }
        match thread.number? {
            0 => self.is_zero_taken = false,
            number => _ = self.free_numbers.insert(number),
        }
        Some(())
    }
}

/// Runs as a thread ends. If it records again after this, it joins anew.
unsafe extern "C" fn leave(_: *mut c_void) {
    if is_our_process() {
        let _guard = Local::get().enter_own_work();
        catch_panic(|| lock().remove_own());
    }
    COUNT.fetch_sub(1, Ordering::SeqCst);
}
