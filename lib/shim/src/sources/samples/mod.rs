//! Samples each thread's stack, from a timer on the thread's own CPU time.
//!
//! Such a timer needs no privileges, and stands still while its thread sleeps. The handler unwinds into
//! the ring; a thread of ours empties that into the rank file, and keeps the unwind tables current.

mod signal;
mod stack;
mod tables;
mod unwind;

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use rankfold_launch::RunDirectory;
use rankfold_rank_file::FileHeader;
use rankfold_rank_file::measure::{LOST_FRAMES, MAX_FRAMES, Ring, Sample, Source};
use rankfold_rank_file::run::ring_file_name;
use rankfold_text::counted;

use self::stack::Stack;
use super::threads::{self, Watched};
use crate::fault::{is_planted, shielded};
use crate::recorder::{self, clock};
use crate::{arch, locked};

const KEEPER_INTERVAL: Duration = Duration::from_millis(250);
/// Code made at run time lies in no module, and would have the keeper woken for every sample.
const KEEPER_REST: Duration = Duration::from_millis(10);
const NO_TIMER: c_int = -1;

struct Sampler {
    memory: MmapRaw,
    /// Where the ring has a file.
    run: Option<Arc<RunDirectory>>,
    rank: u32,
    period_ns: u64,
    counts_kernel: bool,
    keeper: OnceLock<std::thread::Thread>,
    /// Held to empty the ring. False after the last time.
    is_open: Mutex<bool>,
    lacks_timers: AtomicBool,
}

static SAMPLER: OnceLock<Sampler> = OnceLock::new();

pub struct OfThread {
    stack: Stack,
    timer: AtomicI32,
}

impl OfThread {
    /// On the thread itself.
    pub fn new(stack: Range<usize>) -> Self {
        signal::unblock();
        Self { stack: Stack::new(stack), timer: AtomicI32::new(NO_TIMER) }
    }

    pub fn start(&self, thread: libc::pid_t) {
        let Some(sampler) = SAMPLER.get().filter(|_| signal::is_ours()) else { return };
        let time = |ns: u64| libc::timespec {
            tv_sec: (ns / 1_000_000_000) as _,
            tv_nsec: (ns % 1_000_000_000) as _,
        };
        // From a random phase, a thread shorter than the period still gets its due on average.
        let first_ns = 1 + rankfold_launch::digest((thread, clock::host_ns())) % sampler.period_ns;
        let schedule = libc::itimerspec { it_value: time(first_ns), it_interval: time(sampler.period_ns) };
        let mut timer = NO_TIMER;
        // SAFETY: all zeros is a valid event, and the calls get valid places. Older C libraries keep
        // these in a library of their own, hence the system calls.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal::NUMBER);
            event.sigev_notify_thread_id = thread;
            let clock = threads::cpu_clock(thread, sampler.counts_kernel);
            if libc::syscall(libc::SYS_timer_create, clock, &raw const event, &raw mut timer) != 0 {
                return sampler.lacks_timers.store(true, Ordering::Relaxed);
            }
            self.timer.store(timer, Ordering::Relaxed);
            libc::syscall(libc::SYS_timer_settime, timer, 0, &raw const schedule, 0usize);
        }
    }

    pub fn stop(&self) {
        let timer = self.timer.swap(NO_TIMER, Ordering::Relaxed);
        if timer != NO_TIMER {
            // SAFETY: a timer of ours.
            unsafe { libc::syscall(libc::SYS_timer_delete, timer) };
        }
    }
}

/// Whether the kernel fires a CPU timer only as its thread returns to the program
/// (`CONFIG_POSIX_CPU_TIMERS_TASK_WORK`). An older one may fire it within a system call, which then fails
/// with `EINTR`; there the timer must count user time alone.
fn defers_timers(rank: u32) -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    version >= arch::FIRST_KERNEL_TO_DEFER_TIMERS && !is_planted("old-kernel", rank)
}

/// As the library is loaded.
pub fn prepare() {
    signal::reserve();
    tables::note_permanent();
}

pub fn start(run: &Arc<RunDirectory>, file: &FileHeader, rate: u32, troubles: &mut Vec<String>) {
    if !signal::install(on_signal) {
        return troubles
            .push("There are no samples: the program handles SIGURG, which the sampler needs.".into());
    }
    const BYTES: usize = 8 * Ring::WORDS;
    let in_file = run.ranks().and_then(|ranks| {
        recorder::map_live_file(&ranks, &ring_file_name(file.rank), file, BYTES, |live| {
            live.write_all(file.bytes())
        })
    });
    let run = in_file.is_ok().then(|| run.clone());
    let memory = match in_file.or_else(|_| MmapOptions::new().len(BYTES).map_anon().map(MmapRaw::from)) {
        Ok(memory) => memory,
        Err(error) => return troubles.push(format!("There are no samples: they got no buffer ({error}).")),
    };
    let (period_ns, counts_kernel) = (1_000_000_000 / u64::from(rate.max(1)), defers_timers(file.rank));
    super::define(Source::Sampling { period_ns });
    if !counts_kernel {
        super::trouble(
            "Samples leave out time in the kernel: this one is too old to sample it safely.".into(),
        );
    }
    tables::refresh();
    let sampler = SAMPLER.get_or_init(|| Sampler {
        memory,
        run,
        rank: file.rank,
        period_ns,
        counts_kernel,
        keeper: OnceLock::new(),
        is_open: Mutex::new(true),
        lacks_timers: AtomicBool::new(false),
    });
    let keep = move || {
        // A thread of ours must not outlive the program's.
        while shielded(|| sampler.tend()) == Some(true)
            && (recorder::has_threads() || !threads::lock().all.is_empty())
        {
            std::thread::sleep(KEEPER_REST);
            std::thread::park_timeout(KEEPER_INTERVAL - KEEPER_REST);
        }
        threads::lock().all.iter().for_each(|thread| thread.sampling.stop());
    };
    if let Some(keeper) = recorder::spawn(keep) {
        sampler.keeper.get_or_init(|| keeper);
    }
}

impl Sampler {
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

    /// False once sampling is over.
    fn tend(&self) -> bool {
        // Before the lock: the thread that finishes may be in a destructor, holding the loader's.
        tables::refresh();
        let is_open = locked(&self.is_open);
        if !*is_open || !recorder::is_on() {
            return false;
        }
        let goes_on = signal::is_still_installed(on_signal);
        if self.ring().is_due() || self.run.is_none() || !goes_on {
            self.empty_ring();
        }
        if !goes_on {
            note_signal_taken();
        }
        goes_on
    }
}

fn note_signal_taken() {
    static NOTED: std::sync::Once = std::sync::Once::new();
    NOTED.call_once(|| {
        super::trouble("Sampling ended early: the program took over SIGURG, which it needs.".into())
    });
}

pub fn finish() {
    let Some(sampler) = SAMPLER.get() else { return };
    threads::lock().all.iter().for_each(|thread| thread.sampling.stop());
    tables::refresh();
    let mut is_open = locked(&sampler.is_open);
    *is_open = false;
    sampler.empty_ring();
    if !signal::is_still_installed(on_signal) {
        note_signal_taken();
    }
    if sampler.lacks_timers.load(Ordering::Relaxed) {
        super::trouble("Some threads were not sampled, for want of timers. Raise `ulimit -i`.".into());
    }
    if let dropped @ 1.. = sampler.ring().dropped() {
        let dropped = counted(dropped, "sample");
        super::trouble(format!("The buffer had no room for {dropped}. Lower --sample-rate."));
    }
    if let Some(ranks) = sampler.run.as_ref().filter(|_| recorder::is_on()).and_then(|run| run.ranks().ok()) {
        let _ = ranks.remove(&ring_file_name(sampler.rank));
    }
}

/// Takes no lock, allocates nothing, and leaves `errno` as it was.
extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and each thread has its `errno`.
    unsafe {
        if recorder::is_on()
            && !recorder::is_paused()
            && signal::is_ours()
            && (*info).si_code == libc::SI_TIMER
        {
            let errno = *libc::__errno_location();
            // A timer's overrun lies where a process's user does. The kernel looks at timers once a tick.
            let periods = (*info).si_uid().saturating_add(1);
            let registers = arch::interrupted(&*context.cast());
            let _ = std::panic::catch_unwind(|| {
                threads::with_this(|thread| take_sample(thread, periods, registers))
            });
            *libc::__errno_location() = errno;
        }
    }

    fn take_sample(thread: &Watched, periods: u32, registers: arch::Registers) {
        let Some(sampler) = SAMPLER.get() else { return };
        let keep = |frames: &[u64]| {
            sampler.ring().push(Sample { at_ns: clock::host_ns(), thread: thread.number, periods, frames });
        };
        let is_whole = match thread.sampling.stack.above(registers.general[arch::STACK_POINTER]) {
            Some(stack) => with_whole_stack(registers, &stack, &keep),
            None => {
                keep(&[registers.pc + 1, LOST_FRAMES]);
                true
            }
        };
        // A stack that broke off may have met a library that is new.
        if !is_whole || sampler.ring().is_due() {
            sampler.keeper.get().inspect(|keeper| keeper.unpark());
        }
    }
}

/// Apart, so that its large frame is only taken from a stack that has room for it.
#[inline(never)]
fn with_whole_stack(registers: arch::Registers, stack: &stack::Readable, keep: &dyn Fn(&[u64])) -> bool {
    let mut frames = [LOST_FRAMES; MAX_FRAMES];
    let depth = tables::with(|tables| unwind::walk(tables, registers, stack, &mut frames));
    keep(&frames[..depth]);
    frames[depth - 1] != LOST_FRAMES
}
