//! What follows once all calls are read: the source lines of their sites, and the samples and meters.

mod functions;
mod meters;
mod samples;
mod sites;
mod symbols;

pub use functions::Names;
pub use meters::read_meters;
pub use samples::Samples;
pub use sites::name_sites;
