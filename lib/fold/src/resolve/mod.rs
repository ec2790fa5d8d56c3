//! The first stage: all that can be settled about a rank from its own file.
//!
//! A `reader` merges the rank's threads in order of time. The `resolver` turns each call that it reads into
//! events, with the help of the other modules, each of which follows one kind of state.

mod communicators;
mod devices;
mod marks;
mod openmp;
mod operations;
mod reader;
mod regions;
mod requests;
mod resolver;
mod sites;
mod stuck;
mod time_in_mpi;

pub use reader::{Reader, SavedReader};
pub use resolver::{Resolver, Tables};
pub use sites::{ModuleKey, SiteTable, place_of};
pub use stuck::Unreturned;
