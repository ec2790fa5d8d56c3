//! Tables that sort by a click on a heading.

use maud::{Markup, html};
use rankfold_profile::text::count;

use crate::table::{Table, Unit};
use crate::wording::shortened;

/// Template names and scattered rank sets run to thousands of characters.
const LONGEST_CELL: usize = 72;

/// `name` is the one that `--csv` takes.
pub fn section(table: &Table, name: &str, most_rows: usize) -> Markup {
    let body = html! {
        (grid(table, name, most_rows))
        @if table.rows() > most_rows {
            p.caption {
                "The first " (most_rows) " of " (count(table.rows() as u64)) " rows. For all of them, use "
                code { "--csv " (name) } "."
            }
        }
    };
    super::layout::section(&table.title, &table.caption, body)
}

pub fn grid(table: &Table, name: &str, most_rows: usize) -> Markup {
    let columns: Vec<_> = table.shown_columns().collect();
    html! {
        .scroll tabindex="0" {
            table id=(name) {
                thead { tr {
                    @for column in &columns {
                        th.text[column.unit == Unit::Text] { button { (column.heading) } }
                    }
                } }
                tbody {
                    @for row in 0..table.rows().min(most_rows) {
                        tr {
                            @for column in &columns {
                                @if column.unit == Unit::Text {
                                    td.text { (shortened(&column.show(row), LONGEST_CELL)) }
                                } @else {
                                    td data-v=(column.raw(row)) { (column.show(row)) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
