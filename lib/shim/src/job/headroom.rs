//! Whether a rank has the memory to fold. Running out would kill the program just before its last output.

use std::fs;
use std::path::Path;

use memmap2::MmapOptions;

const LEAST_NEED: u64 = 8 << 20;
const MOST_NEED: u64 = 80 << 20;
/// A byte of a rank file is at most about two calls, and a call kept for the timeline about 100 bytes.
const NEED_PER_FILE_BYTE: u64 = 200;

/// A memory controller of cgroups, version 2 or 1.
struct Controller {
    name: &'static str,
    root: &'static str,
    limit_file: &'static str,
    /// The lines of `memory.stat` for what the kernel cannot take back.
    held: [&'static str; 2],
}

const CONTROLLERS: [Controller; 2] = [
    Controller { name: "", root: "/sys/fs/cgroup", limit_file: "memory.max", held: ["anon ", "shmem "] },
    Controller {
        name: "memory",
        root: "/sys/fs/cgroup/memory",
        limit_file: "memory.limit_in_bytes",
        held: ["total_rss ", "total_shmem "],
    },
];

/// `neighbours` counts the ranks on this host, which may all draw on the same memory.
pub fn suffices(rank_file: &Path, neighbours: usize) -> bool {
    let file_bytes = fs::metadata(rank_file).map_or(0, |file| file.len());
    let need = (LEAST_NEED + NEED_PER_FILE_BYTE * file_bytes).min(MOST_NEED);
    let on_host = number_after("/proc/meminfo".as_ref(), "MemAvailable:").map(|kib| kib << 10);
    let shared = CONTROLLERS.iter().filter_map(Controller::headroom).chain(on_host).min();
    // The trial meets the limits of this process alone, such as `ulimit -v`.
    shared.is_none_or(|free| free >= need * neighbours as u64)
        && MmapOptions::new().len(need as usize).map_anon().is_ok()
}

fn number_after(file: &Path, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

impl Controller {
    fn headroom(&self) -> Option<u64> {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = groups
            .lines()
            .find_map(|line| line.split_once(':')?.1.strip_prefix(self.name)?.strip_prefix(":/"))?;
        let within = |group: &Path| {
            let held = self.held.iter().filter_map(|label| number_after(&group.join("memory.stat"), label));
            Some(number_after(&group.join(self.limit_file), "")?.saturating_sub(held.sum()))
        };
        Path::new(own).ancestors().filter_map(|group| within(&Path::new(self.root).join(group))).min()
    }
}
