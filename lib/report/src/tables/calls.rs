//! Tables of time in and between MPI calls.

use std::cmp::Reverse;

use rankfold_profile::{CallSite, Spread, StretchEnd};

use crate::places::brief;
use crate::queries::{is_start_or_end, main_causes, waited_ns};
use crate::report::Report;
use crate::table::{Builder, Table};

const SPREAD: &str = "Min, mean and max are of each rank's summed time. Share is of all ranks' time from \
    MPI_Init to MPI_Finalize, so those two have none.";

impl<R> Builder<R> {
    /// The columns of a time's spread over ranks.
    pub fn spread(self, get: impl Fn(&R) -> Spread) -> Self {
        self.time("total", |row| get(row).total)
            .only_in_csv()
            .time("min", |row| get(row).min)
            .time("mean", |row| get(row).mean)
            .time("max", |row| get(row).max)
            .label("max rank", |row| get(row).max_rank)
    }
}

/// None for the calls that lie outside the measured time.
fn share(report: &Report, function: &str, time: Spread) -> Option<f64> {
    (!is_start_or_end(function)).then(|| report.share(time.total))
}

pub fn functions(report: &Report) -> Table {
    let mut functions: Vec<_> = report.profile.functions.iter().collect();
    functions.sort_by_key(|function| is_start_or_end(&function.name));
    Table::of("Time by function", functions)
        .text("function", |function| function.name.clone())
        .share("share", |function| share(report, &function.name, function.time_ns))
        .count("calls", |function| function.calls)
        .spread(|function| function.time_ns)
        .bytes("sent", |function| function.bytes_sent)
        .bytes("received", |function| function.bytes_received)
        .only_in_csv()
        .caption(SPREAD)
}

pub fn sites(report: &Report) -> Table {
    let mut sites: Vec<&CallSite> = report.profile.call_sites.iter().collect();
    sites.sort_by_key(|site| is_start_or_end(&site.function));
    Table::of("Time by call site", sites)
        .text("function", |site| site.function.clone())
        .location(|site| Some(site.location.clone()))
        .text("in", |site| site.location.line.map(|_| site.location.caller.clone()).unwrap_or_default())
        .not_in_csv()
        .share("share", |site| share(report, &site.function, site.time_ns))
        .count("calls", |site| site.calls)
        .time("total", |site| site.time_ns.total)
        .only_in_csv()
        .time("mean", |site| site.time_ns.mean)
        .time("max", |site| site.time_ns.max)
        .time("waiting", |site| report.per_rank(waited_ns(site)))
        .bytes("sent", |site| site.bytes_sent)
        .only_in_csv()
        .bytes("received", |site| site.bytes_received)
        .only_in_csv()
        .caption("Mean and max are of each rank's summed time. Waiting is the part of the mean spent waiting for other ranks.")
}

pub fn waits(report: &Report) -> Table {
    let sites = report.profile.call_sites.iter();
    let mut waits: Vec<_> = sites.flat_map(|site| site.waits.iter().map(move |wait| (site, wait))).collect();
    waits.sort_by_key(|(_, found)| Reverse(found.wait.total_ns));
    Table::of("Wait states", waits)
        .text("kind", |(_, found)| found.wait.kind.label().to_owned())
        .text("function", |(site, _)| site.function.clone())
        .location(|(site, _)| Some(site.location.clone()))
        .share("share", |(_, found)| report.share(found.wait.total_ns))
        .time("total", |(_, found)| found.wait.total_ns)
        .text("waiters", |(_, found)| found.waiters.to_string())
        .text("waiting for", |(_, found)| main_causes(&found.wait.causes).to_string())
        .caption(
            "Times are summed over ranks. Ranks with less than a tenth of the largest part are not named.",
        )
}

pub fn computation(report: &Report) -> Table {
    let place = |end: &StretchEnd| brief(&end.location);
    Table::of("Time between MPI calls", &report.profile.computation)
        .text("after call", |stretch| stretch.after.function.clone())
        .only_in_csv()
        .text("after", |stretch| place(&stretch.after))
        .text("before call", |stretch| stretch.before.function.clone())
        .only_in_csv()
        .text("before", |stretch| place(&stretch.before))
        .share("share", |stretch| report.share(stretch.time_ns.total))
        .count("count", |stretch| stretch.count)
        .spread(|stretch| stretch.time_ns)
        .caption("The longest stretches only. Min, mean and max are of each rank's summed time.")
}

pub fn communicators(report: &Report) -> Table {
    Table::of("Communicators", &report.profile.communicators)
        .text("name", |comm| comm.name.clone())
        .count("size", |comm| u64::from(comm.size))
        .share("share", |comm| report.share(comm.time_ns))
        .count("calls", |comm| comm.calls)
        .time("total", |comm| comm.time_ns)
        .bytes("sent", |comm| comm.bytes_sent)
        .bytes("received", |comm| comm.bytes_received)
        .caption("Times are summed over ranks. Name a communicator with MPI_Comm_set_name.")
}
