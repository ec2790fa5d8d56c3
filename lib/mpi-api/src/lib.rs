//! What Rankfold knows of MPI without `mpi.h`: one table of functions, and the three ABIs.
//!
//! Data only. It calls no library, and knows nothing of how calls are recorded.
#![forbid(unsafe_code)]

pub mod abi;
mod row;
#[macro_use]
mod table;

// It expands the macro of `table`, and so must follow it.
mod lookup;

pub use lookup::{Position, ROWS};
pub use row::{Category, Function, Kind, MAX_ARGUMENTS, Pattern, Role, Row, WaitsFor};
