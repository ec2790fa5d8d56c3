//! What Rankfold's commands share: folding on threads, loading a profile, and exit statuses.

mod exit;
mod job_runs;
mod load;
pub mod merge;
pub mod report;
pub mod run;

pub use exit::{Outcome, exit_with};
pub use load::{load_profile, store_profile};
pub use merge::{default_jobs, merge};
