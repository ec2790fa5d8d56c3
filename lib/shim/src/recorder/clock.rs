//! The cycle counter, and its tie to the host's clock.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rankfold_rank_file::{Anchor, Tick, TickScale};

use crate::arch;

static HAS_COUNTER: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn now() -> Tick {
    Tick(if HAS_COUNTER.load(Ordering::Relaxed) { arch::counter() } else { host_ns() })
}

/// The one clock that time servers do not bend, so that it stays in proportion to the counter.
#[inline(never)]
pub fn host_ns() -> u64 {
    read_ns(libc::CLOCK_MONOTONIC_RAW)
}

pub fn thread_cpu_ns() -> u64 {
    read_ns(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn read_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: a valid place to write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn anchor() -> Anchor {
    anchor_of(now)
}

/// The present by any other clock, and by the host's. The tightest of a few readings counts, since any one may be
/// interrupted.
pub fn anchor_of(now: impl Fn() -> Tick) -> Anchor {
    let read = |_| {
        let (before, ns, after) = (now().0, host_ns(), now().0);
        (after.wrapping_sub(before), Anchor { tick: Tick(before.midpoint(after)), ns })
    };
    (0..4).map(read).min_by_key(|(width, _)| *width).unwrap_or_default().1
}

/// Chooses what [`now`] reads. Every thread passes here before it first reads that.
fn origin() -> Anchor {
    static ORIGIN: OnceLock<Anchor> = OnceLock::new();
    *ORIGIN.get_or_init(|| {
        let sources =
            std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
        let is_steady =
            sources.is_ok_and(|names| names.split_whitespace().any(|name| name == arch::CLOCK_SOURCE));
        HAS_COUNTER.store(is_steady, Ordering::Relaxed);
        anchor()
    })
}

/// Exact for the present.
pub fn scale() -> TickScale {
    let origin = origin();
    TickScale::through(anchor(), origin)
}

/// How many ticks make `ns`. A counter may tick 25 million times a second, or a hundred times as often.
pub fn ticks_in(ns: u64) -> u64 {
    /// Over less time, the slowest counters are not measured to within a percent or so.
    const SHORTEST_MEASUREMENT_NS: u64 = 20_000;
    static TICKS_PER_NS: OnceLock<f64> = OnceLock::new();
    let measure = || {
        let origin = origin();
        while host_ns() < origin.ns + SHORTEST_MEASUREMENT_NS {}
        let now = anchor();
        now.tick.0.saturating_sub(origin.tick.0) as f64 / (now.ns - origin.ns) as f64
    };
    (ns as f64 * TICKS_PER_NS.get_or_init(measure)) as u64
}

/// The same line as [`scale`], but held at its other end, so that keeping it current is one store.
pub fn scale_from_origin() -> TickScale {
    TickScale::through(origin(), anchor())
}

/// Equal for processes that read the same clock: those of one boot and one time namespace.
pub fn domain() -> u64 {
    let read = |path| std::fs::read(path).ok();
    let boot = read("/proc/sys/kernel/random/boot_id").unwrap_or_else(|| host_name().into());
    rankfold_launch::digest((boot, read("/proc/self/timens_offsets")))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
