//! How the commands write files. Knows nothing of what is in them.
//!
//! A [`Staged`] file takes its name only when it is whole. A [`Target`] is an output whose place the user
//! chose, and which therefore must not replace a file of theirs. A [`Spill`] holds what does not fit in
//! memory, and has no name. A [`Sorter`] sorts through one.
#![forbid(unsafe_code)]

mod sorter;
mod spill;
mod staged;
mod target;

pub use sorter::{Sortable, Sorter};
pub use spill::{Block, Spill};
pub use staged::Staged;
pub use target::{Layout, Product, Signature, Target};
