//! How much memory a worker may take, so that it fails before the kernel has to kill anything.

use std::fs;
use std::path::Path;

/// With less than this, no worker is started.
pub const LEAST_NEED: u64 = 8 << 20;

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

/// The part of what the host and the cgroup have left that falls to the worker of `rank`.
pub fn for_worker(rank: u32, ranks_on_host: usize) -> Option<u64> {
    let on_host = number_after("/proc/meminfo".as_ref(), "MemAvailable:").map(|kib| kib << 10);
    let free = CONTROLLERS.iter().filter_map(Controller::headroom).chain(on_host).min()?;
    // An eighth is for the first worker, which gathers the profile, and an eighth for the kernel and MPI.
    Some(free / 4 * 3 / ranks_on_host as u64 + if rank == 0 { free / 8 } else { 0 })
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
