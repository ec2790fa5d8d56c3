//! Keeps a rank file within a bound on its size, without losing count of any call.
//!
//! The file's *head* is appended to until it nears the bound, and then ends with a
//! [`crate::Definition::Bounded`]. Later chunks go to its *tail*. Whenever the tail has filled, what it holds
//! is summed by call site into a *snapshot*, which starts the next generation of the tail. The reader takes
//! the latest generation and sums the rest in the same way, so a kill at any moment loses nothing.

mod appender;
mod persistent;
mod snapshot;
mod sum;
mod tail;

pub use appender::{Appender, Destination, SMALLEST_BOUND};
pub(crate) use snapshot::Snapshot;
pub use snapshot::Unsealed;
pub(crate) use tail::read as read_tail;
