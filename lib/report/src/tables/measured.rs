//! Tables of samples, counters, resources and the hosts' meters.

use rankfold_profile::text::{bytes, counted, duration};
use rankfold_profile::{HostMeasure, HostMeter, Part, Profile};

use crate::figures::{percent, ratio, total};
use crate::queries::hot_line;
use crate::report::Report;
use crate::table::Table;
use crate::wording::shortened;

fn share(profile: &Profile, ns: u64) -> f64 {
    ratio(ns, profile.sampling.as_ref().map_or(0, |sampling| sampling.total_ns))
}

/// What the samples are, or how to get some.
pub(crate) fn basis(profile: &Profile) -> String {
    let Some(sampling) = &profile.sampling else {
        return "This run has no samples: record it with rankfold-run --sample.".to_owned();
    };
    let (samples, period) = (counted(sampling.samples, "sample"), duration(sampling.period_ns));
    let broken = match share(profile, sampling.incomplete_ns) {
        part @ 0.01.. => format!(" {} have incomplete stacks.", percent(part)),
        _ => String::new(),
    };
    let used_ns = total(profile.resources.iter().filter_map(|rank| rank.cpu_ns));
    let unsampled_ns = used_ns.saturating_sub(sampling.total_ns);
    let missed = match ratio(unsampled_ns, used_ns) {
        part @ 0.05.. if unsampled_ns / 4 > sampling.period_ns => {
            format!(" They miss {} of it.", percent(part))
        }
        _ => String::new(),
    };
    format!("CPU time, from {samples} {period} apart.{broken}{missed}")
}

pub fn samples(&Report { profile, .. }: &Report) -> Table {
    Table::of("Sampled functions", &profile.samples)
        .text("function", |row| row.function.clone())
        .text("module", |row| row.module.clone())
        .only_in_csv()
        .share("self", |row| share(profile, row.self_ns))
        .share("total", |row| share(profile, row.total_ns))
        .time("self", |row| row.self_ns)
        .only_in_csv()
        .time("total", |row| row.total_ns)
        .only_in_csv()
        .time("min", |row| row.self_by_rank.min)
        .time("max", |row| row.self_by_rank.max)
        .label("max rank", |row| row.self_by_rank.max_rank)
        .text("hot line", |row| hot_line(profile, row).unwrap_or_default())
        .caption(format!(
            "{} Total includes callees. Min and max are of a rank's time in the function itself.",
            basis(profile)
        ))
}

pub fn lines(&Report { profile, .. }: &Report) -> Table {
    let table = Table::of("Hot lines", profile.sampling.iter().flat_map(|sampling| &sampling.lines))
        .location(|row| Some(row.location.clone()))
        .text("in", |row| row.location.caller.clone())
        .not_in_csv()
        .share("share", |row| share(profile, row.time_ns.total));
    table.spread(|row| row.time_ns).caption("Only code built with -g has lines.")
}

pub fn tree(&Report { profile, .. }: &Report) -> Table {
    /// Names are shortened here, or a narrow screen would cut into their indentation.
    const WIDTH: usize = 56;
    const DEEPEST: usize = 28;
    let indented = |name, depth: u32| {
        let indent = DEEPEST.min(depth as usize);
        "·".repeat(indent) + &shortened(name, WIDTH - indent)
    };
    let contexts = profile.sampling.as_ref().map_or(&[][..], |sampling| &sampling.tree);
    Table::of("Calling contexts", contexts.iter().zip(depths(profile)))
        .text("function", |(row, depth)| indented(name(profile, row.function), *depth))
        .not_in_csv()
        .label("depth", |(_, depth)| *depth)
        .only_in_csv()
        .text("function", |(row, _)| name(profile, row.function).to_owned())
        .only_in_csv()
        .share("self", |(row, _)| share(profile, row.self_ns))
        .share("total", |(row, _)| share(profile, row.time_ns.total))
        .time("min", |(row, _)| row.time_ns.min)
        .time("max", |(row, _)| row.time_ns.max)
        .label("max rank", |(row, _)| row.time_ns.max_rank)
        .caption(format!("{} Total, min and max include callees.", basis(profile)))
}

fn name(profile: &Profile, function: u32) -> &str {
    profile.samples.get(function as usize).map_or("", |function| &function.function)
}

/// Of each calling context, from zero.
pub(crate) fn depths(profile: &Profile) -> Vec<u32> {
    let mut depths: Vec<u32> = Vec::new();
    for context in profile.sampling.iter().flat_map(|sampling| &sampling.tree) {
        depths
            .push(context.parent.and_then(|parent| depths.get(parent as usize)).map_or(0, |depth| depth + 1));
    }
    depths
}

pub fn counters(&Report { profile, .. }: &Report) -> Table {
    let rows = profile
        .counters
        .iter()
        .flat_map(|scope| scope.events.iter().map(move |(name, event)| (scope, name, event)));
    let is_instructions = |name: &str| ["instructions", "PAPI_TOT_INS"].contains(&name);
    Table::of("Counters", rows)
        .text("region", |(scope, ..)| scope.region.clone().unwrap_or_default())
        .text("in", |(scope, ..)| if scope.part == Part::Mpi { "MPI" } else { "computation" }.to_owned())
        .text("event", |(_, name, _)| (*name).clone())
        .count("total", |(.., event)| event.count.total)
        .count("min", |(.., event)| event.count.min)
        .count("max", |(.., event)| event.count.max)
        .label("max rank", |(.., event)| event.count.max_rank)
        .text("IPC", |(scope, name, _)| {
            scope.ipc.filter(|_| is_instructions(name)).map(|ipc| format!("{ipc:.2}")).unwrap_or_default()
        })
        .share("counted", |(.., event)| Some(event.running_share).filter(|&share| share < 1.0))
        .caption("Over all threads, from rankfold-run --counters. Min and max compare ranks.")
}

pub fn resources(&Report { profile, .. }: &Report) -> Table {
    Table::of("Resources", &profile.resources)
        .label("rank", |row| row.rank)
        .text("CPUs", |row| row.cpus.to_string())
        .count("busy threads", |row| u64::from(row.busy_threads))
        .bytes("peak memory", |row| row.peak_resident_bytes)
        .share("CPU use", |row| row.cpu_ns.map(|ns| ratio(ns, row.elapsed_ns)))
        .time("queued", |row| row.queued_ns)
        .count("switches", |row| row.voluntary_switches)
        .count("preempted", |row| row.involuntary_switches)
        .caption(
            "100% is one CPU. Queued is the time that the rank's first MPI thread was ready but had no CPU.",
        )
}

pub fn system(&Report { profile, .. }: &Report) -> Table {
    let described = |&HostMeter { measure, value, elapsed_ns, .. }: &HostMeter| {
        let per_second = ratio(value, elapsed_ns) * 1e9;
        let traffic = || format!("{}, {}/s", bytes(value), bytes(per_second as u64));
        match measure {
            HostMeasure::ReceivedBytes => ("received", "bytes", traffic()),
            HostMeasure::SentBytes => ("sent", "bytes", traffic()),
            HostMeasure::PeakMillicelsius => {
                ("peak temperature", "millicelsius", format!("{:.0} °C", value as f64 / 1e3))
            }
            HostMeasure::Microjoules => {
                ("energy", "microjoules", format!("{:.1} J, {:.1} W", value as f64 / 1e6, per_second / 1e6))
            }
            HostMeasure::Other => ("other", "", value.to_string()),
        }
    };
    Table::of("Host meters", &profile.system)
        .text("host", |row| row.host.clone())
        .text("device", |row| row.device.clone())
        .text("measure", |row| described(row).0.to_owned())
        .text("value", |row| described(row).2)
        .not_in_csv()
        .count("value", |row| row.value)
        .only_in_csv()
        .text("unit", |row| described(row).1.to_owned())
        .only_in_csv()
        .time("elapsed", |row| row.elapsed_ns)
        .only_in_csv()
        .caption("From rankfold-run --system. They count all that the host did, other jobs included.")
}
