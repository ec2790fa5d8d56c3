//! What comes out of the fold: events, the definitions that they refer to, and the trait that takes them.

mod definitions;
mod event;
mod group;
mod outcome;
mod sink;
mod spans;
mod measured;
mod tree;

pub use definitions::*;
pub use event::*;
pub use group::{Group, WorldPeer};
pub use outcome::*;
pub use sink::Sink;
pub use spans::*;
pub use measured::*;
pub use tree::{NodeId, Tree};
