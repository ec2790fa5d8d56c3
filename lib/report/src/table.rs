//! A table of typed cells, from which text, HTML and CSV are all made.

use std::io::{self, Write};

use rankfold_profile::Location;
use rankfold_profile::text::{bytes, count, duration, printable};

use crate::figures::percent;
use crate::places::brief;

#[derive(Default)]
pub struct Table {
    pub title: String,
    /// What a reader must know to read the figures rightly.
    pub caption: String,
    pub(crate) columns: Vec<Column>,
}

pub(crate) struct Column {
    pub heading: &'static str,
    pub unit: Unit,
    pub shown: Shown,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Text,
    /// A rank or a line: a number without separators.
    Label,
    Count,
    Nanoseconds,
    Bytes,
    Fraction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shown {
    Everywhere,
    ToPeople,
    InCsv,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cell {
    Empty,
    Text(String),
    Whole(u64),
    Change(i128),
    Fraction(f64),
}

impl Column {
    /// The cell as people read it.
    pub fn show(&self, row: usize) -> String {
        let scaled = |value: u64| match self.unit {
            Unit::Nanoseconds => duration(value),
            Unit::Bytes => bytes(value),
            Unit::Count => count(value),
            _ => value.to_string(),
        };
        match &self.cells[row] {
            Cell::Empty => String::new(),
            Cell::Text(text) => printable(text),
            Cell::Whole(value) => scaled(*value),
            Cell::Change(0) => "0".to_owned(),
            Cell::Change(change) => {
                format!("{}{}", if *change < 0 { '-' } else { '+' }, scaled(change.unsigned_abs() as u64))
            }
            Cell::Fraction(fraction) => percent(*fraction),
        }
    }

    /// The cell as programs read it.
    pub fn raw(&self, row: usize) -> String {
        match &self.cells[row] {
            Cell::Empty => String::new(),
            // A spreadsheet would run these as formulas.
            Cell::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
                format!("'{}", printable(text))
            }
            Cell::Text(text) => printable(text),
            Cell::Whole(value) => value.to_string(),
            Cell::Change(change) => change.to_string(),
            Cell::Fraction(fraction) => format!("{fraction:.6}"),
        }
    }

    fn csv_heading(&self) -> String {
        let name = self.heading.to_lowercase().replace([' ', '-'], "_");
        match self.unit {
            Unit::Nanoseconds => name + "_ns",
            Unit::Bytes if !name.contains("bytes") => name + "_bytes",
            _ => name,
        }
    }
}

impl Table {
    /// Starts a table with one row for each of `rows`.
    pub(crate) fn of<R>(title: impl Into<String>, rows: impl IntoIterator<Item = R>) -> Builder<R> {
        Builder { rows: rows.into_iter().collect(), table: Self { title: title.into(), ..Self::default() } }
    }

    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }

    /// The columns for people, less those with nothing in them.
    pub(crate) fn shown_columns(&self) -> impl Iterator<Item = &Column> {
        let is_used = |column: &Column| column.cells.iter().any(|cell| *cell != Cell::Empty);
        self.columns.iter().filter(move |column| column.shown != Shown::InCsv && is_used(column))
    }

    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = || self.columns.iter().filter(|column| column.shown != Shown::ToPeople);
        // The csv crate's errors would hide that a pipe was closed, so it writes to memory.
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(columns().map(Column::csv_heading))?;
        for row in 0..self.rows() {
            csv.write_record(columns().map(|column| column.raw(row)))?;
        }
        csv.flush()?;
        out.write_all(csv.get_ref())
    }
}

/// Adds columns, each a heading and how to get its cell from a row. `None` leaves a cell empty.
pub(crate) struct Builder<R> {
    rows: Vec<R>,
    table: Table,
}

impl<R> Builder<R> {
    pub fn column(mut self, heading: &'static str, unit: Unit, cell: impl Fn(&R) -> Cell) -> Self {
        let cells = self.rows.iter().map(cell).collect();
        self.table.columns.push(Column { heading, unit, shown: Shown::Everywhere, cells });
        self
    }

    fn whole<V: Into<Option<u64>>>(self, heading: &'static str, unit: Unit, get: impl Fn(&R) -> V) -> Self {
        self.column(heading, unit, |row| get(row).into().map_or(Cell::Empty, Cell::Whole))
    }

    pub fn text(self, heading: &'static str, get: impl Fn(&R) -> String) -> Self {
        let cell = |text: String| if text.is_empty() { Cell::Empty } else { Cell::Text(text) };
        self.column(heading, Unit::Text, |row| cell(get(row)))
    }

    pub fn label<V: Into<Option<u32>>>(self, heading: &'static str, get: impl Fn(&R) -> V) -> Self {
        self.whole(heading, Unit::Label, |row| get(row).into().map(u64::from))
    }

    pub fn count<V: Into<Option<u64>>>(self, heading: &'static str, get: impl Fn(&R) -> V) -> Self {
        self.whole(heading, Unit::Count, get)
    }

    pub fn time<V: Into<Option<u64>>>(self, heading: &'static str, get: impl Fn(&R) -> V) -> Self {
        self.whole(heading, Unit::Nanoseconds, get)
    }

    pub fn bytes<V: Into<Option<u64>>>(self, heading: &'static str, get: impl Fn(&R) -> V) -> Self {
        self.whole(heading, Unit::Bytes, get)
    }

    pub fn share<V: Into<Option<f64>>>(self, heading: &'static str, get: impl Fn(&R) -> V) -> Self {
        self.column(heading, Unit::Fraction, |row| get(row).into().map_or(Cell::Empty, Cell::Fraction))
    }

    /// One short column for people, and the caller, whole path and line for programs.
    pub fn location(self, get: impl Fn(&R) -> Option<Location>) -> Self {
        self.text("at", |row| get(row).map(|place| brief(&place)).unwrap_or_default())
            .not_in_csv()
            .text("caller", |row| get(row).map(|place| place.caller).unwrap_or_default())
            .only_in_csv()
            .text("file", |row| get(row).and_then(|place| place.file).unwrap_or_default())
            .only_in_csv()
            .label("line", |row| get(row).and_then(|place| place.line))
            .only_in_csv()
    }

    /// Of the column just added.
    pub fn only_in_csv(self) -> Self {
        self.shown(Shown::InCsv)
    }

    /// Of the column just added.
    pub fn not_in_csv(self) -> Self {
        self.shown(Shown::ToPeople)
    }

    fn shown(mut self, shown: Shown) -> Self {
        self.table.columns.last_mut().into_iter().for_each(|column| column.shown = shown);
        self
    }

    pub fn caption(self, caption: impl Into<String>) -> Table {
        Table { caption: caption.into(), ..self.table }
    }
}
