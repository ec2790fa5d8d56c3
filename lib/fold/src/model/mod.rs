//! What comes out of the fold: events, the definitions that they refer to, and the trait that takes them.

mod definitions;
mod event;
mod group;
mod measured;
mod outcome;
mod sink;
mod spans;
mod tree;

pub use definitions::*;
pub use event::*;
pub use group::{Group, WorldPeer};
pub use measured::*;
pub use outcome::*;
pub use sink::Sink;
pub use spans::*;
pub use tree::{NodeId, Tree};
