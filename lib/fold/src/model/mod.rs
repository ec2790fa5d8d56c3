//! What comes out of the fold: events, the definitions that they refer to, and the trait that takes them.

mod definitions;
mod devices;
mod event;
mod group;
mod ids;
mod measured;
mod outcome;
mod sink;
mod spans;
mod tree;

pub use definitions::*;
pub use devices::*;
pub use event::*;
pub use group::{Group, Side, WorldPeer};
pub use ids::*;
pub use measured::*;
pub use outcome::*;
pub(crate) use sink::Apart;
pub use sink::Sink;
pub use spans::*;
pub use tree::{NodeId, Tree};
