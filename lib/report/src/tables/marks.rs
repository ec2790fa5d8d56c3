//! Tables of regions, OpenMP and files.

use rankfold_profile::{Region, RegionNode, ThreadTime};

use crate::figures::ratio;
use crate::places::short_path;
use crate::report::Report;
use crate::table::{Builder, Table};

const REGIONS: &str = "Times are of a rank, summed over its threads, and include inner regions. Work leaves those \
    out, and MPI too. Share is of all ranks' time from MPI_Init to MPI_Finalize.";

impl<R> Builder<R> {
    fn region(self, report: &Report, get: impl Fn(&R) -> &Region) -> Self {
        let has_io = report.profile.io.is_some();
        self.share("share", |row| report.share(get(row).measured_ns))
            .count("calls", |row| get(row).calls)
            .time("total", |row| get(row).time_ns.total)
            .only_in_csv()
            .time("min", |row| get(row).time_ns.min)
            .only_in_csv()
            .time("mean", |row| get(row).time_ns.mean)
            .time("max", |row| get(row).time_ns.max)
            .label("max rank", |row| get(row).time_ns.max_rank)
            .only_in_csv()
            .time("work", |row| get(row).own_work_ns.mean)
            .count("MPI calls", |row| get(row).mpi_calls)
            .only_in_csv()
            .time("in MPI", |row| report.per_rank(get(row).mpi_ns))
            .time("waiting", |row| get(row).wait_ns.map(|ns| report.per_rank(ns)))
            .time("in files", |row| has_io.then(|| report.per_rank(get(row).io_ns)))
    }

    /// The parts that parallel regions and the whole run have in common, as shares.
    fn thread_time(self, get: impl Fn(&R) -> ThreadTime) -> Self {
        let part = |row: &R, part: fn(ThreadTime) -> u64| ratio(part(get(row)), get(row).total_ns());
        self.share("useful", |row| part(row, |time| time.useful_ns))
            .share("barriers", |row| part(row, |time| time.barrier_ns))
            .share("locks", |row| part(row, |time| time.lock_ns))
            .share("in MPI", |row| part(row, |time| time.mpi_ns))
            .share("other", |row| part(row, |time| time.other_ns))
            .only_in_csv()
    }
}

pub fn regions(report: &Report) -> Table {
    Table::of("Time by region", &report.profile.regions)
        .text("region", |region| region.name.clone())
        .region(report, |region| region)
        .caption(REGIONS)
}

pub fn region_tree(report: &Report) -> Table {
    const MOST_INDENT: u32 = 16;
    let indented = |node: &RegionNode| "· ".repeat(node.depth.min(MOST_INDENT) as usize) + &node.region.name;
    Table::of("Regions by path", &report.profile.region_tree)
        .text("path", |node| indented(node))
        .not_in_csv()
        .label("depth", |node| node.depth)
        .only_in_csv()
        .text("region", |node| node.region.name.clone())
        .only_in_csv()
        .region(report, |node| &node.region)
        .caption(
            "Each region is listed under the one around it. The columns are those of the regions by name.",
        )
}

pub fn openmp(report: &Report) -> Table {
    Table::of("OpenMP parallel regions", report.profile.openmp.iter().flat_map(|openmp| &openmp.regions))
        .location(|region| Some(region.location.clone()))
        .share("share", |region| report.share(region.time_ns.total))
        .count("calls", |region| region.calls)
        .count("threads", |region| u64::from(region.threads))
        .time("mean", |region| region.time_ns.mean)
        .time("max", |region| region.time_ns.max)
        .thread_time(|region| region.thread_time)
        .caption("Mean and max are of each rank's time from fork to join. The last columns divide its threads' time.")
}

pub fn thread_time(report: &Report) -> Table {
    let time = report.profile.openmp.as_ref().map(|openmp| openmp.thread_time);
    let parts = time.into_iter().flat_map(|time| {
        [
            ("computing", time.useful_ns),
            ("in MPI, or idle beside it", time.mpi_ns),
            ("idle outside parallel regions", time.serial_ns),
            ("waiting at barriers", time.barrier_ns),
            ("waiting for locks", time.lock_ns),
            ("starting, or left out of a team", time.other_ns),
        ]
    });
    Table::of("Time of all threads", parts)
        .text("state", |(state, _)| (*state).to_owned())
        .share("share", |(_, ns)| time.map(|time| ratio(*ns, time.total_ns())))
        .time("total", |(_, ns)| *ns)
        .caption("Each rank counts as many threads as it ever had in parallel regions at one time.")
}

pub fn files(report: &Report) -> Table {
    Table::of("Files", report.profile.io.iter().flat_map(|io| &io.files))
        .text("file", |file| short_path(&file.path))
        .not_in_csv()
        .text("path", |file| file.path.clone())
        .only_in_csv()
        .count("ranks", |file| u64::from(file.ranks))
        .count("opens", |file| file.used.opens)
        .count("reads", |file| file.used.reads)
        .bytes("read", |file| file.used.bytes_read)
        .count("writes", |file| file.used.writes)
        .bytes("written", |file| file.used.bytes_written)
        .time("total", |file| file.time_ns.total)
        .time("max", |file| file.time_ns.max)
        .time("reading", |file| file.used.read_ns)
        .only_in_csv()
        .time("writing", |file| file.used.write_ns)
        .only_in_csv()
        .caption(
            "Total is summed over ranks; max is of one rank. Stdio counts where its buffer meets the file.",
        )
}
