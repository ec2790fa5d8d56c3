//! Turns return addresses into functions, files and lines, after the run.
//!
//! Knows ELF and DWARF, and nothing of rank files. A name or a line is only ever taken from a file
//! shown to be the one that ran, or to be its debug file. [`Symbols`] holds what has been found, and can
//! be stored, so that it outlives those files.

mod debug_file;
mod demangle;
mod elf;
mod frames;
mod module;
mod symbols;

pub use debug_file::DEBUG_ROOT;
pub use demangle::demangled;
pub use module::Module;
pub use symbols::{Addresses, Problem, Symbols};
