//! Tables of what GPUs did.

use rankfold_profile::Gpu;

use crate::figures::ratio;
use crate::queries::main_causes;
use crate::report::Report;
use crate::table::Table;
use crate::wording::short_kernel;

fn rows<'a, R>(report: &Report<'a>, list: fn(&'a Gpu) -> &'a Vec<R>) -> impl Iterator<Item = &'a R> {
    report.profile.gpu.iter().flat_map(list)
}

pub fn kernels(report: &Report) -> Table {
    Table::of("Kernels", rows(report, |gpu| &gpu.kernels))
        .text("kernel", |kernel| short_kernel(&kernel.name))
        .not_in_csv()
        .text("name", |kernel| kernel.name.clone())
        .only_in_csv()
        .count("calls", |kernel| kernel.calls)
        .time("total", |kernel| kernel.time_ns.total)
        .time("mean call", |kernel| kernel.time_ns.total.checked_div(kernel.calls))
        .time("longest call", |kernel| kernel.longest_ns)
        .only_in_csv()
        .time("max", |kernel| kernel.time_ns.max)
        .label("on rank", |kernel| kernel.time_ns.max_rank)
        .caption(
            "Times are the device's own. Total is summed over ranks; max is the largest sum of one rank.",
        )
}

pub fn copies(report: &Report) -> Table {
    Table::of("GPU copies and fills", rows(report, |gpu| &gpu.copies))
        .text("name", |copy| copy.name.clone())
        .count("calls", |copy| copy.calls)
        .bytes("bytes", |copy| copy.bytes)
        .time("total", |copy| copy.time_ns.total)
        .time("max", |copy| copy.time_ns.max)
        .label("on rank", |copy| copy.time_ns.max_rank)
        .caption("Total is summed over ranks; max is the largest sum of one rank.")
}

pub fn collectives(report: &Report) -> Table {
    Table::of("NCCL", rows(report, |gpu| &gpu.collectives))
        .text("function", |collective| collective.function.clone())
        .count("members", |collective| u64::from(collective.members))
        .count("calls", |collective| collective.calls)
        .count("untimed", |collective| Some(collective.untimed_calls).filter(|&calls| calls > 0))
        .bytes("bytes", |collective| collective.bytes)
        .time("total", |collective| collective.time_ns)
        .time("waiting", |collective| collective.wait_ns)
        .text("for ranks", |collective| main_causes(&collective.waited_for).to_string())
        .caption(
            "Figures are summed over ranks. Calls in a graph, or that share another's kernel, are untimed.",
        )
}

pub fn ranks(report: &Report) -> Table {
    Table::of("GPU use by rank", rows(report, |gpu| &gpu.ranks))
        .label("rank", |rank| rank.rank)
        .text("devices", |rank| rank.devices.join(", "))
        .share("busy share", |rank| ratio(rank.busy_ns, report.profile.job.measured_ns))
        .time("busy", |rank| rank.busy_ns)
        .time("waiting", |rank| rank.wait_ns)
        .time("launching", |rank| rank.launch_ns)
        .count("lost", |rank| Some(rank.lost_operations).filter(|&lost| lost > 0))
        .caption(
            "Busy is while any of the rank's work runs. Waiting and launching are the time of its threads.",
        )
}
