//! Paragraphs and tables within 100 columns. The caller's stream strips the styles where need be.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use rankfold_profile::text::{count, printable};
use textwrap::core::display_width;

use crate::table::{Table, Unit};
use crate::wording::shortened;

const WIDTH: usize = 100;
const GAP: &str = "  ";
const GLUE: &str = "\u{a0}";

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ALARM: Style = AnsiColor::Red.on_default().bold();

/// Wraps `text` after `lead`, and indents its later lines as far.
pub fn paragraph(out: &mut dyn Write, style: Style, lead: &str, text: &str) -> io::Result<()> {
    let indent = " ".repeat(display_width(lead));
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = glued(&printable(text));
    let mut lines = textwrap::wrap(&text, options).into_iter().map(|line| line.replace(GLUE, " "));
    lines.try_for_each(|line| writeln!(out, "{style}{line}{style:#}"))
}

/// Keeps a figure on one line with its unit, and a rank with its number.
fn glued(text: &str) -> String {
    let words: Vec<&str> = text.split(' ').collect();
    let joint = |pair: &[&str]| {
        let is_unit = matches!(pair[1].trim_end_matches(['.', ',']), "ns" | "µs" | "ms" | "s" | "B")
            || pair[1].contains("iB");
        let is_rank =
            matches!(pair[0], "rank" | "ranks") && pair[1].starts_with(|first: char| first.is_ascii_digit());
        if is_unit || is_rank { GLUE } else { " " }
    };
    let joints = words.windows(2).map(joint).chain([""]);
    words.iter().zip(joints).flat_map(|(word, joint)| [word, joint]).collect()
}

impl Table {
    /// Writes the title and at most `most_rows` rows. `more` says how to see the rest.
    pub fn write_text(&self, out: &mut dyn Write, most_rows: usize, more: &str) -> io::Result<()> {
        let rows = self.rows().min(most_rows);
        paragraph(out, STRONG, "", &self.title)?;
        if rows == 0 {
            return paragraph(out, PLAIN, GAP, "This run has none.");
        }
        let columns: Vec<(bool, Vec<String>)> = self
            .shown_columns()
            .map(|column| {
                let cells = (0..rows).map(|row| column.show(row));
                (column.unit == Unit::Text, [column.heading.to_owned()].into_iter().chain(cells).collect())
            })
            .collect();
        let widths = fitted_widths(&columns);
        for row in 0..=rows {
            let mut line = String::new();
            for ((is_text, cells), &width) in columns.iter().zip(&widths) {
                let cell = shortened(&cells[row], width);
                let padding = " ".repeat(width.saturating_sub(display_width(&cell)));
                line.extend(if *is_text { [GAP, &cell, &padding] } else { [GAP, &padding, &cell] });
            }
            let style = if row == 0 { FAINT } else { PLAIN };
            writeln!(out, "{style}{}{style:#}", line.trim_end())?;
        }
        if rows < self.rows() {
            paragraph(out, FAINT, GAP, &format!("and {} more{more}", count((self.rows() - rows) as u64)))?;
        }
        Ok(())
    }

    /// Writes every row, and the caption.
    pub fn write_whole(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_text(out, usize::MAX, "")?;
        if self.caption.is_empty() { Ok(()) } else { paragraph(out, FAINT, "", &self.caption) }
    }
}

/// Narrows the widest columns of text until the table fits. Figures are never cut.
fn fitted_widths(columns: &[(bool, Vec<String>)]) -> Vec<usize> {
    let widest = |cells: &[String]| cells.iter().map(|cell| display_width(cell)).max().unwrap_or(0);
    let capped = |cap: usize| -> Vec<usize> {
        let width = |(is_text, cells): &(bool, Vec<String>)| {
            if *is_text { widest(cells).min(cap) } else { widest(cells) }
        };
        columns.iter().map(width).collect()
    };
    let caps: Vec<usize> = (3..WIDTH).collect();
    let fitting =
        caps.partition_point(|&cap| capped(cap).iter().map(|w| w + GAP.len()).sum::<usize>() <= WIDTH);
    capped(caps[fitting.saturating_sub(1)])
}
