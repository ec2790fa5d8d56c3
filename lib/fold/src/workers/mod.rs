//! The workers of a fold: which ranks each has, and how they talk to each other.

mod exchange;
mod roster;
mod share;
mod team;

pub use exchange::{Alone, Exchange, ThreadExchange};
pub use roster::Roster;
pub use share::Share;
pub use team::{Team, merge_maps};
