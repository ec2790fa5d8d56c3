//! The program's MPI calls.
//!
//! A call of one of the [`exports`] is put into records by [`call`].

pub mod arguments;
pub mod call;
pub mod exports;
pub mod library;
pub mod objects;
mod requests;
pub mod site;
mod thread;

use super::source::{Hooks, Source, Switch};

static SWITCH: Switch = Switch::new(|_| true);
pub static SOURCE: Source =
    Source { switch: &SWITCH, hooks: Hooks { load: library::on_load, ..Hooks::NONE } };
