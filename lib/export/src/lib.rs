//! Writes a run in the formats of other tools. The shim must not depend on this crate.
//!
//! Each format is a [`rankfold_fold::Sink`] on every worker of a fold, and knows nothing of matching or
//! clocks. Source lines are only known once the fold has ended, so a format writes afterwards: a profile from
//! the sums of `call_tree`, and a timeline from what it put in a `track_log`. Spans are told apart only by
//! their category's fields. A format is one module and one row of [`FORMATS`].
#![deny(unsafe_code)]

mod call_tree;
mod chrome;
mod folded;
mod format;
mod hatchet;
#[allow(unsafe_code)]
mod otf2;
mod parquet;
mod rows;
mod task;
mod tau;
mod track_log;

pub use format::{Exported, Format};
pub use task::{Selection, Task};

pub static FORMATS: [Format; 6] =
    [otf2::FORMAT, tau::FORMAT, hatchet::FORMAT, folded::FORMAT, chrome::FORMAT, parquet::FORMAT];
