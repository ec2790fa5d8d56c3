//! Every table of a report, by the name that `--table` and `--csv` take.

mod calls;
pub(crate) mod critical;
mod gpu;
mod job;
pub(crate) mod marks;
pub(crate) mod measured;
pub(crate) mod messages;

use crate::report::Report;
use crate::stall;
use crate::table::Table;

pub struct Entry {
    pub name: &'static str,
    /// For `--help`.
    pub about: &'static str,
    /// How many rows the default screen shows, if the table has any.
    pub(crate) screen_rows: usize,
    /// How many rows the HTML page holds, if the table has any.
    pub(crate) page_rows: usize,
    pub build: fn(&Report) -> Table,
}

/// The tables that only `--critical-path` fills. It shows them in place of the usual ones.
pub const OF_CRITICAL_PATH: [&str; 3] = ["causes", "path", "blame"];

const fn entry(
    name: &'static str,
    (screen_rows, page_rows): (usize, usize),
    build: fn(&Report) -> Table,
    about: &'static str,
) -> Entry {
    Entry { name, about, screen_rows, page_rows, build }
}

pub const ALL: &[Entry] = &[
    entry("findings", (0, 0), job::findings, "The findings, with their ranks and lines"),
    entry("efficiency", (0, 0), job::efficiency, "The efficiencies of the POP model"),
    entry("causes", (6, 100), critical::causes, "Root causes of the waiting (reads the rank files)"),
    entry("path", (6, 100), critical::path, "What the critical path is made of (reads the rank files)"),
    entry("blame", (0, 0), critical::blame, "Both of those by rank (reads the rank files)"),
    entry("functions", (6, 200), calls::functions, "Time by MPI function, and its spread over ranks"),
    entry("sites", (5, 500), calls::sites, "Time by call site"),
    entry("regions", (6, 200), marks::regions, "Time, MPI and waiting in the regions that the program names"),
    entry("region-tree", (0, 500), marks::region_tree, "The same, under the regions around them"),
    entry("openmp", (4, 200), marks::openmp, "Parallel regions and their idle time (needs --openmp)"),
    entry("threads", (0, 6), marks::thread_time, "How all threads' time divides (needs --openmp)"),
    entry("files", (4, 200), marks::files, "Time and bytes by file (needs --io)"),
    entry("kernels", (6, 300), gpu::kernels, "Time by GPU kernel (needs --gpu)"),
    entry("copies", (4, 10), gpu::copies, "GPU copies by direction, and fills (needs --gpu)"),
    entry("nccl", (4, 100), gpu::collectives, "NCCL's collectives and their waiting (needs --gpu)"),
    entry("gpus", (0, 256), gpu::ranks, "Each rank's use of its GPUs (needs --gpu)"),
    entry("samples", (8, 300), measured::samples, "CPU time by function (rankfold-run --sample)"),
    entry("lines", (0, 100), measured::lines, "The same by source line"),
    entry("tree", (0, 0), measured::tree, "The same by path of calls"),
    entry("counters", (8, 200), measured::counters, "Counted events (rankfold-run --counters)"),
    entry("waits", (0, 200), calls::waits, "Wait states by call site, with who waited for whom"),
    entry("computation", (0, 200), calls::computation, "Time between MPI calls"),
    entry("communicators", (0, 100), calls::communicators, "Time and bytes by communicator"),
    entry("ranks", (0, 256), job::ranks, "Computing, MPI and waiting time of each rank"),
    entry("hosts", (0, 128), job::hosts, "The same by host"),
    entry("resources", (0, 128), measured::resources, "Memory, CPU use and binding of each rank"),
    entry("system", (6, 128), measured::system, "Network, temperature and energy (rankfold-run --system)"),
    entry("traffic", (0, 0), messages::traffic, "Messages inside and between hosts"),
    entry("sizes", (0, 0), messages::sizes, "Messages by size"),
    entry("pairs", (0, 100), messages::pairs, "Messages by sender and receiver"),
    entry("where", (0, 0), stall::table, "Where each rank of an unfinished job is"),
    entry("notes", (0, 0), job::notes, "All that makes a figure partial or uncertain"),
];
