//! The rank's memory, CPU time and context switches, and the CPUs that its busy threads may use.

use std::collections::BTreeSet;

use rankfold_rank_file::measure::{Batch, Meter, Quantity, Source, UNREAD};
use rustc_hash::FxHashMap;

use super::group::{Group, KernelFile};
use crate::recorder::clock;
use crate::sources::source::describe;
use crate::threads::cpu_clock;

const QUANTITIES: [Quantity; 6] = [
    Quantity::ResidentBytes,
    Quantity::PeakResidentBytes,
    Quantity::CpuNs,
    Quantity::QueuedNs,
    Quantity::VoluntarySwitches,
    Quantity::InvoluntarySwitches,
];
/// A thread is busy if it gets this part of the CPU time that the busiest gets.
const BUSY_PART: u64 = 4;
/// Over less time, threads that take turns on a CPU may not each have had one.
const SHORTEST_SURVEY_NS: u64 = 100_000_000;

pub struct Resources {
    status: Option<KernelFile>,
    scheduling: Option<KernelFile>,
    tasks: Option<KernelFile>,
    /// The totals at the first reading.
    origin: Option<[Option<u64>; 4]>,
    /// Each thread's CPU time at the last survey, and when that was.
    surveyed: (FxHashMap<libc::pid_t, u64>, u64),
    /// The most busy threads for each CPU so far.
    crowding: f64,
}

fn cpu_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: a valid place to write.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

fn allowed_cpus(thread: libc::pid_t) -> impl Iterator<Item = u32> {
    /// Linux has at most 8192 CPUs, eight times what `cpu_set_t` holds.
    const WORDS: usize = 128;
    let mut mask = [0u64; WORDS];
    // SAFETY: a valid place of that size.
    unsafe { libc::sched_getaffinity(thread, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    let words = (0..).zip(mask).filter(|(_, word)| *word != 0);
    words.flat_map(|(at, word)| (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| 64 * at + bit))
}

impl Resources {
    /// On the thread that initialises MPI.
    pub fn open() -> Self {
        describe(Source::Binding { threads: 1, cpus: allowed_cpus(0).collect() });
        Self {
            status: KernelFile::open("/proc/self/status").ok(),
            scheduling: KernelFile::open("/proc/thread-self/schedstat").ok(),
            tasks: KernelFile::open("/proc/self/task").ok(),
            origin: None,
            surveyed: Default::default(),
            crowding: 0.0,
        }
    }

    fn thread_times(&self) -> Option<FxHashMap<libc::pid_t, u64>> {
        let directory = self.tasks.as_ref()?.get()?;
        rustix::fs::seek(directory, rustix::fs::SeekFrom::Start(0)).ok()?;
        let mut buffer = Vec::<u8>::with_capacity(4096);
        let mut entries = rustix::fs::RawDir::new(directory, buffer.spare_capacity_mut());
        let mut times = FxHashMap::default();
        while let Some(entry) = entries.next() {
            let thread = entry.ok()?.file_name().to_str().ok().and_then(|name| name.parse().ok());
            times.extend(thread.and_then(|thread| Some((thread, cpu_ns(cpu_clock(thread, true))?))));
        }
        Some(times)
    }

    /// Notes the binding whenever it is more crowded than it has been.
    fn survey(&mut self) -> Option<()> {
        let now_ns =
            Some(clock::host_ns()).filter(|now_ns| now_ns - self.surveyed.1 >= SHORTEST_SURVEY_NS)?;
        let times = self.thread_times()?;
        let (before, before_ns) = std::mem::replace(&mut self.surveyed, (times, now_ns));
        let used = |(&thread, &ns): (&_, &u64)| {
            (thread, ns.saturating_sub(before.get(&thread).copied().unwrap_or(0)))
        };
        let used: Vec<_> = self.surveyed.0.iter().map(used).collect();
        // In a rank that sleeps, our own thread would be among the busiest.
        let is_awake = |&ns: &u64| before_ns > 0 && ns > (now_ns - before_ns) / 200;
        let most_ns = used.iter().map(|(_, ns)| *ns).max().filter(is_awake)?;
        let busy = || used.iter().filter(|(_, ns)| *ns >= most_ns / BUSY_PART && is_awake(ns));
        let cpus: BTreeSet<u32> = busy().flat_map(|(thread, _)| allowed_cpus(*thread)).collect();
        let threads = busy().count() as u32;
        let crowding = f64::from(threads) / cpus.len() as f64;
        if crowding > self.crowding && !cpus.is_empty() {
            self.crowding = crowding;
            describe(Source::Binding { threads, cpus: cpus.into_iter().collect() });
        }
        Some(())
    }
}

impl Group for Resources {
    fn meters(&self) -> Vec<Meter> {
        QUANTITIES.map(|quantity| Meter { quantity, of: String::new() }).into()
    }

    fn read(&mut self, values: &mut Vec<u64>, _: &mut Batch) {
        let status = self.status.as_ref().and_then(KernelFile::text).unwrap_or_default();
        let bytes = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
        };
        // SAFETY: all zeros is a valid value, and a valid place to write.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::getrusage(libc::RUSAGE_SELF, &mut usage) == 0).then_some(usage)
        };
        // With its statistics turned off, the kernel says that the thread has never run.
        let scheduling =
            self.scheduling.as_ref().and_then(KernelFile::text).filter(|text| text.trim() != "0 0 0");
        let totals = [
            cpu_ns(libc::CLOCK_PROCESS_CPUTIME_ID),
            scheduling.and_then(|text| text.split_whitespace().nth(1)?.parse().ok()),
            usage.map(|usage| usage.ru_nvcsw as u64),
            usage.map(|usage| usage.ru_nivcsw as u64),
        ];
        let since_start = totals.into_iter().zip(*self.origin.get_or_insert(totals));
        let since_start = since_start.map(|(now, origin)| now?.checked_sub(origin?));
        let levels = [bytes("VmRSS:"), bytes("VmHWM:")];
        values.extend(levels.into_iter().chain(since_start).map(|value| value.unwrap_or(UNREAD)));
        self.survey();
    }
}
