//! The symbols that the loader binds the program's MPI calls to: a few instructions for each export.

use rankfold_mpi_api::{Kind, Pattern, Position, ROWS, Role};

use super::Wrapper;
use crate::sources::mpi::exports::{ANY_FUNCTION, EXPORTS, Export, FORMS, LARGE, PROFILING};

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
                    Wrapper<{ wrapper_of(Position::$position) }>
                )
            }
        };
    };
}

macro_rules! export_rows {
    ($($name:ident $($large:ident)?: $($column:ident $(($detail:ident))?),* [$($role:ident)*];)*) => {$(
        export!($name, 0, "MPI_", stringify!($name));
        export!($name, PROFILING, "PMPI_", stringify!($name));
        $(
            export!($name, LARGE, "MPI_", stringify!($name), stringify!($large));
            export!($name, PROFILING + LARGE, "PMPI_", stringify!($name), stringify!($large));
        )?
    )*};
}
rankfold_mpi_api::with_functions!(export_rows);
