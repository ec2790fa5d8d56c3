//! What Rankfold's commands share: folding on threads, loading a profile, and exit statuses.

mod exit;
mod load;
pub mod merge;
pub mod report;
pub mod run;
mod threads;

pub use exit::{Outcome, exit_with};
pub use load::{load_profile, store_profile};
pub use threads::{default_jobs, merge};
