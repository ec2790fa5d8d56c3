//! One page that needs no network. Every list in it is bounded, so its size does not follow the job's.

mod charts;
mod flame;
mod layout;
mod summary;
mod table;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rankfold_profile::text::printable;

use crate::diff::Diff;
use crate::report::Report;
use crate::tables;

/// In page order, after the heading. Each gives nothing where it has nothing to show.
const SECTIONS: &[fn(&Report) -> Option<Markup>] = &[
    summary::stall,
    summary::findings,
    summary::critical_path,
    summary::efficiency,
    charts::activity,
    charts::imbalance,
    flame::graph,
    charts::messages,
    listed_tables,
];

/// At the start of every page: what tells ours from a file that must not be overwritten.
pub const SIGNATURE: &str = r#"<meta name="generator" content="Rankfold">"#;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

impl Report<'_> {
    /// The page, with the changes from `baseline` first if there is one.
    pub fn html(&self, baseline: Option<&Report>) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    (PreEscaped(SIGNATURE))
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (printable(self.program())) " · Rankfold" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    main {
                        (summary::heading(self))
                        @if let Some(before) = baseline { (summary::changes(&Diff { before, after: self })) }
                        @for section in SECTIONS.iter().filter_map(|section| section(self)) { (section) }
                    }
                    #tip hidden {}
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        };
        page.into_string()
    }
}

fn listed_tables(report: &Report) -> Option<Markup> {
    Some(html! {
        @for entry in tables::ALL.iter().filter(|entry| entry.page_rows > 0) {
            @let built = (entry.build)(report);
            @if built.rows() > 0 { (table::section(&built, entry.name, entry.page_rows)) }
        }
    })
}
