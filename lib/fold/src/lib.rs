//! Folds rank files into a profile and a timeline: clocks, matching and waits.
//!
//! The fold is written once, as workers that each own some ranks, read them in windows of time and
//! swap bytes through an [`Exchange`]. It knows nothing of threads, MPI libraries or output formats.
#![forbid(unsafe_code)]

mod error;
mod exchange;
mod options;

pub use error::Error;
pub use exchange::{Alone, Exchange, ThreadExchange};
pub use options::{Share, TimelineOptions};
