//! The parts of the page that are sentences: heading, findings and efficiency.

use maud::{Markup, html};
use rankfold_profile::text::{duration, printable};

use super::layout::section;
use super::table;
use crate::diff::Diff;
use crate::figures::percent;
use crate::finding::{ACCEPTABLE_EFFICIENCY, Finding};
use crate::overview::Verdict;
use crate::report::Report;
use crate::wording::capitalised;
use crate::{stall, tables};

const MOST_CAVEATS: usize = 20;
const MOST_ROWS: usize = 200;

pub fn heading(report: &Report) -> Markup {
    let caveats = report.caveats();
    let library = &report.profile.job.mpi_library;
    html! {
        header {
            p.brand { "Rankfold report" }
            h1 { (printable(report.program())) }
            p.extent { (report.extent()) @if !library.is_empty() { " · " (printable(library)) } }
            @if let Some(state) = report.state() { p.notice { strong { (state) } } }
            @for caveat in caveats.iter().take(MOST_CAVEATS) { p.notice { (printable(caveat)) } }
            @if caveats.len() > MOST_CAVEATS {
                p.notice { (caveats.len() - MOST_CAVEATS) " more notes: see " code { "--csv notes" } "." }
            }
        }
    }
}

fn cards(report: &Report, findings: &[Finding]) -> Markup {
    html! {
        ol.findings {
            @for finding in findings {
                li.card.alarm[finding.stake_ns.is_none()] {
                    @if let Some(stake_ns) = finding.stake_ns {
                        .stake { b { (duration(report.per_rank(stake_ns))) } "at stake" }
                    }
                    div {
                        h3 { (printable(&finding.headline)) }
                        ul { @for sentence in &finding.evidence { li { (printable(sentence)) } } }
                        p { b { "Next: " } (printable(&finding.next_step)) }
                    }
                }
            }
        }
    }
}

pub fn stall(report: &Report) -> Option<Markup> {
    report.has_unfinished_ranks().then(|| {
        html! {
            @if !report.stalls.is_empty() { (section("What holds the job up", "", cards(report, &report.stalls))) }
            (table::section(&stall::table(report), "where", MOST_ROWS))
        }
    })
}

pub fn findings(report: &Report) -> Option<Markup> {
    let body = match report.verdict() {
        Some(Verdict::Healthy(text)) => html! { .card.healthy { h3 { (text) } } },
        Some(Verdict::Undecided(text)) => html! { .card.undecided { h3 { (text) } } },
        None if report.findings.is_empty() => return None,
        None => cards(report, &report.findings),
    };
    Some(section("Findings", "", body))
}

pub fn critical_path(report: &Report) -> Option<Markup> {
    let sentences = tables::critical::summary(report);
    let (first, rest) = sentences.split_first()?;
    let body = html! { .card.undecided { div { h3 { (printable(first)) } @for sentence in rest { p { (sentence) } } } } };
    Some(section("Critical path and root causes", "", body))
}

pub fn efficiency(report: &Report) -> Option<Markup> {
    let gauges: Vec<_> = report.efficiencies().into_iter().chain(report.hybrid_efficiencies()).collect();
    let body = html! {
        .gauges {
            @for gauge in &gauges {
                .gauge.low[gauge.value < ACCEPTABLE_EFFICIENCY] {
                    h3 { (capitalised(gauge.name)) }
                    b { (percent(gauge.value)) }
                    .track { div style={ "width:" (format!("{:.1}", 100.0 * gauge.value)) "%" } {} }
                    p.caption { (gauge.meaning) }
                }
            }
        }
    };
    let caption = [
        Some(report.time_split()?),
        report.gpu_split(),
        Some("The tick marks 80%, which counts as acceptable.".to_owned()),
    ];
    let caption = caption.into_iter().flatten().collect::<Vec<_>>().join(" ");
    (!gauges.is_empty()).then(|| section("Efficiency", &caption, body))
}

pub fn changes(diff: &Diff) -> Markup {
    let body = html! {
        .card.undecided { div {
            h3 { (diff.headline()) }
            ul { @for remark in diff.warnings().iter().chain(&diff.remarks()) { li { (printable(remark)) } } }
        } }
        (table::grid(&diff.totals(), "totals", MOST_ROWS))
    };
    html! {
        (section("Against the baseline", "", body))
        (table::section(&diff.changes(), "changes", MOST_ROWS))
        @let regions = diff.regions();
        @if regions.rows() > 0 {
            (section(&regions.title, &regions.caption, table::grid(&regions, "region-changes", MOST_ROWS)))
        }
    }
}
