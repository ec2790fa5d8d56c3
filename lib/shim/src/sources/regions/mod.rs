//! Regions, from each API that programs annotate with, and from our own.

mod annotate;
mod interposed;
mod kokkos;
mod nesting;
mod nvtx;

use super::source::{Hooks, Source};

pub static SOURCE: Source =
    Source { switch: &annotate::SWITCH, hooks: Hooks { load: kokkos::choose_variable, ..Hooks::NONE } };
