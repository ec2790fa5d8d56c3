//! Folds rank files into one stream of events, with clocks, requests, messages and waits all settled.
//!
//! The fold is written once, as workers that each own some ranks, read them in rounds and swap bytes
//! through an [`Exchange`]. It knows nothing of threads, MPI libraries or output formats.
//!
//! Each folder is a stage, and imports only from those above it in this list:
//!
//! - `workers`: who has which rank, and how workers talk.
//! - `store`: what one fold keeps in the run for later ones.
//! - `model`: the [`Event`]s, their [`Definitions`], and the [`Sink`] that takes them.
//! - `clock`: the map from each host's time to the job's.
//! - `resolve`: turns one rank's records into events.
//! - `matching`: finds the other ends of messages and collectives, and so the waits.
//! - `names`: looks up the source lines of sites, and reads samples and meters.
//! - `profile` and `timeline`: the two sinks that every fold has.
//! - `rounds`: drives them all.
//!
//! `docs/architecture.md` follows a message through the stages.
#![forbid(unsafe_code)]

mod bins;
mod clock;
mod error;
mod list;
mod matching;
mod model;
mod names;
mod profile;
mod resolve;
mod rounds;
mod store;
pub mod timeline;
mod workers;

pub use error::Error;
pub use model::*;
pub use rounds::{Fold, fold};
pub use timeline::TimelineOptions;
pub use workers::{Alone, Exchange, Roster, Share, Team, ThreadExchange};
