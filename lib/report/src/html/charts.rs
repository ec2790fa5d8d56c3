//! Heat maps, which `page.js` paints from data held in an attribute, and bar charts.

use maud::{Markup, html};
use rankfold_profile::text::{bytes, count, duration};
use rankfold_profile::{RankProfile, RankSet, RankState, SizeClass};
use serde_json::{Value, json};

use super::layout::section;
use crate::figures::{percent, ratio, total};
use crate::report::Report;
use crate::wording::capitalised;

const MOST_BARS: usize = 128;
const MOST_MATRIX_CELLS: usize = 128;
const TICKS: usize = 8;

/// The ranks of the `index`-th group of `size`: "7", "32-63".
fn group_label(index: usize, size: usize, ranks: u32) -> String {
    let first = index.saturating_mul(size);
    match first.saturating_add(size).min(ranks as usize).saturating_sub(1) {
        last if last <= first => first.to_string(),
        last => format!("{first}-{last}"),
    }
}

/// "1.00 KiB" as "1 KiB".
fn round(figure: &str) -> String {
    figure.replace(".00 ", " ").replace(".0 ", " ")
}

/// Labels along an axis, each at a fraction of its length.
fn axis(class: &str, ticks: impl IntoIterator<Item = (f64, String)>) -> Markup {
    html! { div class={ "axis " (class) } {
        @for (at, label) in ticks { span style={ "--at:" (format!("{:.2}", 100.0 * at)) "%" } { (label) } }
    } }
}

/// The first rank of every few of `groups` groups, at the middle of its group.
fn rank_ticks(groups: usize, size: usize) -> impl Iterator<Item = (f64, String)> {
    let step = groups.div_ceil(TICKS).next_power_of_two();
    (0..groups)
        .step_by(step)
        .map(move |index| ((index as f64 + 0.5) / groups as f64, index.saturating_mul(size).to_string()))
}

/// Round times from zero to `end_ns`.
fn time_ticks(end_ns: u64, most: u64) -> impl Iterator<Item = (f64, String)> {
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let step = steps.into_iter().find(|step| end_ns / step < most).unwrap_or(u64::MAX);
    let label = |ns| if ns == 0 { "0".to_owned() } else { round(&duration(ns)) };
    (0..=end_ns / step).map(move |index| (ratio(index * step, end_ns), label(index * step)))
}

fn plot(class: &str, titles: [&str; 2], [side, foot]: [Markup; 2], body: Markup) -> Markup {
    html! { div class={ "plot " (class) } {
        .side-title { (titles[0]) } (side) (body) (foot) .foot-title { (titles[1]) }
    } }
}

fn heat_map(label: &str, data: &Value) -> Markup {
    html! { canvas class=[data["kind"].as_str()] role="img" aria-label=(label) data-map=(data.to_string()) {} }
}

fn ramp(kind: &str, low: &str, high: &str) -> Markup {
    html! { .legend { (low) span class={ "ramp " (kind) } {} (high) } }
}

pub fn activity(report: &Report) -> Option<Markup> {
    let (activity, ranks) = (&report.profile.activity, report.profile.job.ranks);
    let (rows, columns) = (activity.mpi_percent.len(), activity.mpi_percent.first()?.len());
    let size = activity.ranks_per_row as usize;
    let end_ns = Some(activity.ns_per_column.saturating_mul(columns as u64)).filter(|&ns| ns > 0)?;
    let times = (0..columns as u64).map(|at| duration(at.saturating_mul(activity.ns_per_column)));
    let data = json!({
        "kind": "activity",
        "rows": (0..rows).map(|row| group_label(row, size, ranks)).collect::<Vec<_>>(),
        "columns": times.collect::<Vec<_>>(),
        "values": activity.mpi_percent,
    });
    let title = "Time in MPI, by rank and time";
    let axes = [axis("down", rank_ticks(rows, size)), axis("across", time_ticks(end_ns, TICKS as u64))];
    let body = html! {
        (ramp("activity", "all computing", "all in MPI"))
        div style={ "--height:" ((rows * 28).clamp(84, 384)) "px" } {
            (plot("", ["rank", "time after MPI_Init"], axes, heat_map(title, &data)))
        }
    };
    let grouping = if size > 1 { format!(" Each row is the mean of {size} ranks.") } else { String::new() };
    Some(section(
        title,
        &format!("A rank that computes while the others are in MPI holds them up.{grouping}"),
        body,
    ))
}

pub fn imbalance(report: &Report) -> Option<Markup> {
    let (ranks, measured_ns) = (&report.profile.ranks, report.profile.job.measured_ns);
    if report.whole_ns() == 0 {
        return None;
    }
    let size = ranks.len().div_ceil(MOST_BARS);
    // A mean would hide the one slow rank that the chart is there to show.
    let bar = |group: &[RankProfile]| {
        let recorded = group.iter().rev().filter(|rank| rank.state != RankState::Missing);
        let Some(rank) = recorded.max_by_key(|rank| rank.useful_ns) else {
            let ranks: RankSet = group.iter().map(|rank| rank.rank).collect();
            return html! { .bar data-tip={ (capitalised(&ranks.phrase())) ": not recorded" } {} };
        };
        let waiting_ns = rank.wait_ns.min(rank.mpi_ns);
        let parts =
            [("computing", rank.useful_ns), ("waiting", waiting_ns), ("other", rank.mpi_ns - waiting_ns)];
        let [computing, waiting, other] = parts.map(|(_, ns)| duration(ns));
        let tip =
            format!("Rank {}: {computing} computing, {waiting} waiting, {other} otherwise in MPI", rank.rank);
        let height = |ns| format!("height:{:.2}%", 100.0 * ratio(ns, measured_ns));
        html! { .bar data-tip=(tip) { @for (class, ns) in parts { div class=(class) style=(height(ns)) {} } } }
    };
    let bars = html! { .bars.few[ranks.len() <= 32] { @for group in ranks.chunks(size) { (bar(group)) } } };
    let axes = [
        axis("up", time_ticks(measured_ns, 6)),
        axis("across", rank_ticks(ranks.len().div_ceil(size), size)),
    ];
    let body = html! {
        .legend {
            span.key.computing {} "computing" span.key.waiting {} "waiting for other ranks"
            span.key.other {} "otherwise in MPI"
        }
        (plot("", ["", "rank"], axes, bars))
    };
    let grouping =
        if size > 1 { format!(" Each bar is the busiest of {size} ranks.") } else { String::new() };
    Some(section(
        "Imbalance by rank",
        &format!("In a balanced run all ranks compute equally long.{grouping}"),
        body,
    ))
}

pub fn messages(report: &Report) -> Option<Markup> {
    (report.profile.messages.matched > 0).then(|| html! { .pair { (matrix(report)) (sizes(report)) } })
}

/// Sums squares of `step` by `step` cells.
fn coarsened(cells: &[Vec<u64>], step: usize) -> Vec<Vec<u64>> {
    let row = |rows: &[Vec<u64>]| {
        let square = |first| total(rows.iter().flat_map(|row| row.iter().skip(first).take(step).copied()));
        (0..cells.len()).step_by(step).map(square).collect()
    };
    cells.chunks(step).map(row).collect()
}

fn matrix(report: &Report) -> Markup {
    let matrix = &report.profile.messages.matrix;
    let step = matrix.bytes.len().div_ceil(MOST_MATRIX_CELLS).max(1);
    let (volumes, size) = (coarsened(&matrix.bytes, step), step * matrix.ranks_per_cell as usize);
    let labels: Vec<String> =
        (0..volumes.len()).map(|at| group_label(at, size, report.profile.job.ranks)).collect();
    let largest = volumes.iter().flatten().copied().max().unwrap_or(0);
    let data = json!({
        "kind": "traffic", "rows": labels, "columns": labels, "values": volumes,
        "counts": coarsened(&matrix.count, step), "largest": largest,
    });
    let axes = ["down", "across"].map(|class| axis(class, rank_ticks(labels.len(), size)));
    let body = html! {
        (ramp("traffic", "none", &bytes(largest)))
        (plot("square", ["sender", "receiver"], axes, heat_map("Traffic matrix", &data)))
    };
    let grouping = if size > 1 { format!(" A cell sums {size} by {size} ranks.") } else { String::new() };
    section("Traffic matrix", &format!("Point-to-point bytes, on a square-root scale.{grouping}"), body)
}

fn sizes(report: &Report) -> Markup {
    let classes = &report.profile.messages.sizes;
    let column = |class: &SizeClass, figure: fn(&SizeClass) -> u64, show: fn(u64) -> String| {
        let largest = classes.iter().map(figure).max().unwrap_or(0);
        let share = percent(ratio(figure(class), total(classes.iter().map(figure))));
        html! { .measure data-tip={ (share) " of all" } {
            div style={ "--part:" (format!("{:.3}", ratio(figure(class), largest))) } {}
            (show(figure(class)))
        } }
    };
    let body = html! {
        .histogram {
            span.caption { "size" } span.caption { "messages" } span.caption { "bytes" }
            @for class in classes {
                span {
                    (round(&bytes(class.min_bytes)))
                    @if class.max_bytes > class.min_bytes { " – " (round(&bytes(class.max_bytes.saturating_add(1)))) }
                }
                (column(class, |class| class.count, count))
                (column(class, |class| class.bytes, bytes))
            }
        }
        (super::table::grid(&crate::tables::messages::traffic(report), "traffic", 2))
    };
    section("Message sizes", "Each class runs from its lower bound to just under its upper one.", body)
}
