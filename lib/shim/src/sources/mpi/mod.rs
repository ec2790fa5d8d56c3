//! The program's MPI calls.
//!
//! A call of one of the [`exports`] is put into records by [`call`].

pub mod call;
pub mod exports;
pub mod library;
pub mod objects;
pub mod site;
