//! Samples each thread's stack, from a timer on the thread's own CPU time.
//!
//! The signal's handler unwinds into a ring. A thread of ours empties that into the rank file, and keeps the
//! unwind tables current.

mod signal;
mod stack;
mod tables;
mod timer;
mod walk;

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use rankfold_launch::RunDirectory;
use rankfold_rank_file::measure::{self, LOST_FRAMES, MAX_FRAMES, Ring, Sample};
use rankfold_rank_file::run::ring_file_name;
use rankfold_text::counted;

use self::stack::Stack;
use self::timer::{Schedule, Timer};
use super::source::{Ending, Hooks, Source, Start, Switch, ThreadStart, describe, notice};
use crate::fault::catch_panic;
use crate::recorder::{self, clock};
use crate::threads::{self, PerThread, Registry};
use crate::unwind::LiveStack;
use crate::{arch, locked, state};

static SWITCH: Switch = Switch::new(|options| options.sample_rate().is_some());
pub static SOURCE: Source = Source {
    switch: &SWITCH,
    hooks: Hooks {
        load: tables::note_permanent,
        start,
        thread_start: Some(ThreadStart { set_creating: signal::show_programs_mask, begin: begin_thread }),
        fork: signal::give_back_in_child,
        finish,
        ..Hooks::NONE
    },
};

const COLLECTOR_INTERVAL: Duration = Duration::from_millis(250);
/// Code made at run time lies in no module, and would have the collector woken for every sample.
const COLLECTOR_REST: Duration = Duration::from_millis(10);

struct Sampler {
    memory: MmapRaw,
    schedule: Schedule,
    /// The thread that empties the ring.
    collector: OnceLock<std::thread::Thread>,
    /// Held to empty the ring. `None` after the last time.
    ring_place: Mutex<Option<RingPlace>>,
    is_over: AtomicBool,
    lacks_timers: AtomicBool,
}

enum RingPlace {
    /// A mapped file of this run and rank, which outlasts a kill.
    File(Arc<RunDirectory>, u32),
    Memory,
}

struct SampledThread {
    stack: Stack,
    timer: Timer,
    /// Set before the timer starts.
    number: AtomicU32,
}

static SAMPLER: OnceLock<Sampler> = OnceLock::new();
static THREADS: PerThread<SampledThread> = PerThread::new();
static HAS_GIVEN_UP_THREADS: AtomicBool = AtomicBool::new(false);

fn begin_thread() {
    let is_over = SAMPLER.get().is_some_and(|sampler| sampler.is_over.load(Ordering::Relaxed));
    if is_over || !state::is_on() || (SAMPLER.get().is_some() && THREADS.pointer().is_some()) {
        return;
    }
    signal::install(on_signal);
    signal::unblock();
    if THREADS.pointer().is_none() {
        let stack = Stack::new(threads::own_stack());
        THREADS.set(Box::new(SampledThread { stack, timer: Timer::new(), number: AtomicU32::new(0) }));
    }
    if let Some(sampler) = SAMPLER.get() {
        let mut registry = threads::lock();
        let number = registry.own_number(false);
        THREADS.with(|thread| sampler.start_timer(thread, threads::own_id(), number));
    }
}

fn start(start: &Start) {
    if let Some(sampler) = SAMPLER.get() {
        // The ring's file belongs to the run that the process has left.
        return locked(&sampler.ring_place).iter_mut().for_each(|place| *place = RingPlace::Memory);
    }
    const BYTES: usize = 8 * Ring::WORDS;
    let (run, file) = (start.run, start.file);
    let in_file = run.ranks().and_then(|ranks| {
        recorder::map_live_file(&ranks, &ring_file_name(file.rank), file, BYTES, |live| {
            live.write_all(file.bytes())
        })
    });
    let place = if in_file.is_ok() { RingPlace::File(run.clone(), file.rank) } else { RingPlace::Memory };
    let memory = match in_file.or_else(|_| MmapOptions::new().len(BYTES).map_anon().map(MmapRaw::from)) {
        Ok(memory) => memory,
        Err(error) => return start.warn(format!("There are no samples: they got no buffer ({error}).")),
    };
    let schedule = Schedule::new(start.options.sample_rate().unwrap_or(1), file.rank);
    describe(measure::Source::Sampling { period_ns: schedule.period_ns });
    if !schedule.counts_kernel {
        notice("Samples leave out time in the kernel: this one is too old to sample it safely.");
    }
    tables::refresh();
    let sampler = SAMPLER.get_or_init(|| Sampler {
        memory,
        schedule,
        collector: OnceLock::new(),
        ring_place: Mutex::new(Some(place)),
        is_over: AtomicBool::new(false),
        lacks_timers: AtomicBool::new(false),
    });
    if let Some(collector) = recorder::spawn(|| sampler.collect()) {
        sampler.collector.get_or_init(|| collector);
    }
    sampler.check_signal();
    sampler.start_all(&mut threads::lock());
}

impl Sampler {
    /// Call it under the lock of the registry, which `stop_all` takes.
    fn start_timer(&self, thread: &SampledThread, id: libc::pid_t, number: Option<u16>) {
        if !self.is_over.load(Ordering::Relaxed) {
            thread.number.store(number.unwrap_or(0).into(), Ordering::Release);
            let has_started = number.is_some() && thread.timer.start(id, self.schedule);
            self.lacks_timers.fetch_or(!has_started, Ordering::Relaxed);
        }
    }

    fn start_all(&self, registry: &mut Registry) {
        registry.number_each(&THREADS, |id, number, thread| self.start_timer(thread, id, number));
    }

    fn stop_all(&self) {
        self.is_over.store(true, Ordering::Relaxed);
        threads::lock().for_each(&THREADS, |_, thread| thread.timer.stop());
    }

    fn ring(&self) -> Ring<'_> {
        // SAFETY: a mapping of that size, which is never unmapped and only ever accessed atomically.
        Ring::new(unsafe { &*self.memory.as_ptr().cast() })
    }

    fn empty_ring(&self) {
        let batch = self.ring().peek();
        if recorder::measure(&batch) {
            self.ring().release(&batch);
        }
    }

    /// False if the program has taken the signal, and sampling is over.
    fn check_signal(&self) -> bool {
        static TOLD: Once = Once::new();
        let is_ours = signal::is_still_installed(on_signal);
        if !is_ours {
            self.stop_all();
            TOLD.call_once(|| notice("Sampling ended early: the program took over SIGURG by a system call."));
        }
        is_ours
    }

    fn collect(&self) {
        // A thread of ours must not outlive the program's.
        while catch_panic(|| self.collect_once()) == Some(true) && threads::any_left() {
            std::thread::sleep(COLLECTOR_REST);
            std::thread::park_timeout(COLLECTOR_INTERVAL - COLLECTOR_REST);
        }
        self.stop_all();
    }

    /// False once sampling is over.
    fn collect_once(&self) -> bool {
        // Before the lock: the thread that finishes may be in a destructor, holding the loader's.
        tables::refresh();
        let place = locked(&self.ring_place);
        let Some(place) = place.as_ref().filter(|_| state::is_on()) else { return false };
        let goes_on = self.check_signal();
        if self.ring().is_due() || matches!(place, RingPlace::Memory) || !goes_on {
            self.empty_ring();
        }
        goes_on
    }
}

/// After an abrupt end, the samples stay in their ring.
fn finish(ending: Ending) {
    let Some(sampler) = SAMPLER.get().filter(|_| ending == Ending::Orderly) else { return };
    sampler.stop_all();
    tables::refresh();
    let mut place = locked(&sampler.ring_place);
    sampler.empty_ring();
    sampler.check_signal();
    if sampler.lacks_timers.load(Ordering::Relaxed) {
        notice("Some threads were not sampled, for want of timers. Raise `ulimit -i`.");
    }
    if HAS_GIVEN_UP_THREADS.load(Ordering::Relaxed) {
        notice("Sampling ended early on threads that had SIGURG blocked when the program was sent one.");
    }
    if let dropped @ 1.. = sampler.ring().dropped() {
        notice(format!("The buffer had no room for {}. Lower --sample-rate.", counted(dropped, "sample")));
    }
    if let Some(RingPlace::File(run, rank)) = place.take().filter(|_| state::is_on()) {
        let _ = run.ranks().and_then(|ranks| ranks.remove(&ring_file_name(rank)));
    }
}

/// A sample takes no lock, allocates nothing, and leaves `errno` as it was. The program's handler may jump or
/// unwind out of this frame, so it holds nothing to drop.
unsafe extern "C-unwind" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let give_up_thread = || {
        THREADS.with(|thread| thread.timer.stop());
        HAS_GIVEN_UP_THREADS.store(true, Ordering::Relaxed);
    };
    // SAFETY: the kernel passes both structures, and `errno` is this thread's own.
    unsafe {
        let Some(periods) = timer::periods_of(&*info) else {
            return signal::deliver(info, context.cast(), give_up_thread);
        };
        if state::is_on() && !state::is_paused() {
            let (errno, registers) = (*libc::__errno_location(), arch::interrupted(&*context.cast()));
            let _ =
                std::panic::catch_unwind(|| THREADS.with(|thread| take_sample(thread, periods, registers)));
            *libc::__errno_location() = errno;
        }
    }
}

fn take_sample(thread: &SampledThread, periods: u32, registers: arch::Registers) {
    let Some(sampler) = SAMPLER.get() else { return };
    let keep = |frames: &[u64]| {
        let (at_ns, thread) = (clock::host_ns(), thread.number.load(Ordering::Acquire));
        sampler.ring().push(Sample { at_ns, thread, periods, frames });
    };
    let is_whole = match thread.stack.above(registers.general[arch::STACK_POINTER]) {
        Some(stack) => with_whole_stack(registers, &stack, &keep),
        None => {
            keep(&[registers.pc + 1, LOST_FRAMES]);
            true
        }
    };
    // A stack that broke off may have met a library that is new.
    if !is_whole || sampler.ring().is_due() {
        sampler.collector.get().inspect(|collector| collector.unpark());
    }
}

/// Apart, so that its large frame is only taken from a stack that has room for it.
#[inline(never)]
fn with_whole_stack(registers: arch::Registers, stack: &LiveStack, keep: &dyn Fn(&[u64])) -> bool {
    let mut frames = [LOST_FRAMES; MAX_FRAMES];
    let depth = tables::with(|tables| walk::walk(tables, registers, stack, &mut frames));
    keep(&frames[..depth]);
    frames[depth - 1] != LOST_FRAMES
}
