//! The MPI functions that this library exports: each row of the table, under up to four names.
//!
//! The `PMPI_` names catch Fortran layers, which call those.

use std::sync::atomic::AtomicUsize;

use rankfold_mpi_api::{ROWS, Row};

pub const FORMS: usize = 4;
pub const PROFILING: usize = 1;
pub const LARGE: usize = 2;
/// In place of a function's position: the shared wrapper, which looks up the row as it runs.
pub const ANY_FUNCTION: u16 = u16::MAX;

pub struct Export {
    /// The definition that ours hides; zero until the library is found, or if it has none.
    pub linked: AtomicUsize,
    /// The same, for the quick way. It stays zero if counters are to be read around each call.
    pub next: AtomicUsize,
    pub function: u16,
    pub is_profiling: bool,
    pub is_large: bool,
}

impl Export {
    pub fn row(&self) -> &'static Row {
        &ROWS[usize::from(self.function)]
    }

    /// `None` for a form that the function does not have.
    pub fn name(&self) -> Option<String> {
        let prefix = if self.is_profiling { "P" } else { "" };
        let suffix = if self.is_large { "_c" } else { "" };
        (self.row().has_large_form || !self.is_large).then(|| [prefix, self.row().name, suffix].concat())
    }
}

pub static EXPORTS: [Export; ROWS.len() * FORMS] = {
    let mut exports = [const {
        Export {
            linked: AtomicUsize::new(0),
            next: AtomicUsize::new(0),
            function: 0,
            is_profiling: false,
            is_large: false,
        }
    }; ROWS.len() * FORMS];
    let mut at = 0;
    while at < ROWS.len() * FORMS {
        exports[at].function = (at / FORMS) as u16;
        exports[at].is_profiling = at & PROFILING != 0;
        exports[at].is_large = at & LARGE != 0;
        at += 1;
    }
    exports
};
