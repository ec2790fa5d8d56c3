//! The MPI functions that this library exports: each row of the table, under up to four names.
//!
//! The `PMPI_` names catch Fortran layers, which call those.

use std::sync::atomic::AtomicUsize;

use rankfold_mpi_api::{Kind, Pattern, Position, ROWS, Role, Row};

const FORMS: usize = 4;
const PROFILING: usize = 1;
const LARGE: usize = 2;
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

/// Functions that can return in well under a microsecond get a wrapper compiled for their row.
const fn wrapper_of(position: Position) -> u16 {
    let row = &ROWS[position as usize];
    let is_hot = match row.kind {
        Kind::Message | Kind::Probe | Kind::MatchedReceive | Kind::Complete | Kind::Start => true,
        Kind::Collective(pattern) => {
            matches!(pattern, Pattern::Barrier | Pattern::Broadcast | Pattern::Allreduce)
        }
        Kind::Peek => true,
        Kind::Transfer | Kind::Local => row.has(Role::Win) && !row.defines(),
        _ => false,
    };
    if is_hot && !row.has(Role::Prepared) { position as u16 } else { ANY_FUNCTION }
}

macro_rules! export {
    ($position:ident, $form:expr, $($part:expr),*) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = concat!($($part),*))]
            extern "C" fn stub() {
                crate::arch::stub_body!(
                    EXPORTS,
                    (Position::$position as usize * FORMS + $form) * size_of::<Export>(),
                    wrapper_of(Position::$position)
                )
            }
        };
    };
}

macro_rules! export_rows {
    ($($name:ident $($large:ident)?: $kind:ident $(($pattern:ident))? [$($role:ident)*];)*) => {$(
        export!($name, 0, "MPI_", stringify!($name));
        export!($name, PROFILING, "PMPI_", stringify!($name));
        $(
            export!($name, LARGE, "MPI_", stringify!($name), stringify!($large));
            export!($name, PROFILING + LARGE, "PMPI_", stringify!($name), stringify!($large));
        )?
    )*};
}
rankfold_mpi_api::with_functions!(export_rows);
