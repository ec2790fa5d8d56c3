//! The second stage: finds the other end of every message and collective, on whichever worker that is,
//! and from those the waits.
//!
//! A rank's `matcher` takes its resolved calls. It sends `packets` for its sends and collectives, puts its
//! receives into its `mailbox`, and keeps each call in `waits` until all its other ends are known. When a
//! round's packets are in, `pairing` pairs sends with receives, and `collectives` finds who came last.

mod collectives;
mod lookahead;
mod mailbox;
mod matcher;
mod packets;
mod pairing;
mod pool;
mod sizes;
mod waits;

pub use collectives::Collectives;
pub use lookahead::Lookahead;
pub use matcher::{Matcher, Matching};
pub use packets::{Arrived, Outbox, Output, Packet};
pub use pairing::Progress;
