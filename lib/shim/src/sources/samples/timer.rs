//! A timer on one thread's CPU time. It needs no privileges, and stands still while its thread sleeps.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

use super::signal;
use crate::fault::is_planted;
use crate::recorder::clock;
use crate::{arch, threads};

const NOT_STARTED: c_int = -1;
const STOPPED: c_int = -2;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub period_ns: u64,
    pub counts_kernel: bool,
}

impl Schedule {
    pub fn new(rate: u32, rank: u32) -> Self {
        Self { period_ns: 1_000_000_000 / u64::from(rate.max(1)), counts_kernel: defers_timers(rank) }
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

/// What our timers put in their signals, which tells those from the signals of the program's timers.
fn signature() -> *mut libc::c_void {
    static SIGNATURE: u8 = 0;
    (&raw const SIGNATURE).cast_mut().cast()
}

/// How many periods a signal stands for, or `None` if no timer of ours sent it.
pub fn periods_of(info: &libc::siginfo_t) -> Option<u32> {
    // SAFETY: a timer's signal has a value, and its overrun lies where a process's user does.
    unsafe {
        let is_ours = info.si_code == libc::SI_TIMER && info.si_value().sival_ptr == signature();
        // The kernel looks at timers only once a tick.
        is_ours.then(|| info.si_uid().saturating_add(1))
    }
}

/// It runs at most once. Older C libraries keep the timer functions apart, hence the system calls.
pub struct Timer(AtomicI32);

impl Timer {
    pub fn new() -> Self {
        Self(AtomicI32::new(NOT_STARTED))
    }

    /// False if the kernel has no timer to give.
    pub fn start(&self, thread: libc::pid_t, schedule: Schedule) -> bool {
        let time = |ns: u64| libc::timespec {
            tv_sec: (ns / 1_000_000_000) as _,
            tv_nsec: (ns % 1_000_000_000) as _,
        };
        // From a random phase, a thread shorter than the period still gets its due on average.
        let first_ns = 1 + rankfold_launch::digest((thread, clock::host_ns())) % schedule.period_ns;
        let times = libc::itimerspec { it_value: time(first_ns), it_interval: time(schedule.period_ns) };
        let (mut timer, clock) = (NOT_STARTED, threads::cpu_clock(thread, schedule.counts_kernel));
        // SAFETY: all zeros is a valid event, the pointers are valid, and the timer is the one just made.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal::NUMBER);
            (event.sigev_notify_thread_id, event.sigev_value.sival_ptr) = (thread, signature());
            if libc::syscall(libc::SYS_timer_create, clock, &raw const event, &raw mut timer) != 0 {
                return false;
            }
            match self.0.compare_exchange(NOT_STARTED, timer, Ordering::Relaxed, Ordering::Relaxed) {
                Ok(_) => libc::syscall(libc::SYS_timer_settime, timer, 0, &raw const times, 0usize),
                Err(_) => libc::syscall(libc::SYS_timer_delete, timer),
            };
        }
        true
    }

    /// Safe in a signal handler.
    pub fn stop(&self) {
        if let timer @ 0.. = self.0.swap(STOPPED, Ordering::Relaxed) {
            // SAFETY: it is a timer of ours, which nothing else can name now.
            unsafe { libc::syscall(libc::SYS_timer_delete, timer) };
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.stop();
    }
}
