//! The frame that all parts of the page share.

use maud::{Markup, html};

pub fn section(title: &str, caption: &str, body: Markup) -> Markup {
    html! {
        section {
            h2 { (title) }
            @if !caption.is_empty() { p.caption { (caption) } }
            (body)
        }
    }
}
