//! Finds the definitions of symbols, above all those that our exports of the same names hide.

pub mod dynamic;
mod next;
mod scope;

pub use next::NextDefinition;
pub(crate) use next::next_definitions;
pub use scope::Scope;
