//! Measurements: what a rank learns between its calls, by sampling stacks and reading meters.
//!
//! A [`Source`] says once what is measured. Each measurement is a few words, and batches of them become
//! chunks of their own kind. Samples first pass through a [`Ring`], which a signal handler can write.

mod batch;
mod kinds;
mod lasting;
mod reader;
mod ring;

pub use batch::Batch;
pub use kinds::*;
pub(crate) use lasting::Lasting;
pub use reader::Measurements;
pub use ring::Ring;
