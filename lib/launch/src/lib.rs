//! What `rankfold-run` and its shim agree on, and how a job's ranks find each other.
//!
//! Works through the environment and the file system alone: some ranks may be untraced, and must never
//! meet a message of ours.
#![forbid(unsafe_code)]

pub mod agreement;
mod directory;
pub mod epilog;
pub mod fold_time;
mod job;
mod launcher;
mod origin;
mod role;
mod run_directory;
mod settings;
pub mod worker;

use std::hash::{Hash, Hasher};

pub use directory::{Directory, high_copy, identity};
pub use job::{Job, Subject, kept_environment, unique_key};
pub use launcher::{Place, is_first_process};
pub use role::Role;
pub use run_directory::RunDirectory;
pub use settings::{
    CUDA_VARIABLE, KOKKOS_OLD_VARIABLE, KOKKOS_VARIABLE, NCCL_VARIABLE, NESTED_VARIABLE, NO_PROGRAM,
    NVTX_VARIABLE, Options, PROGRAM_VARIABLE, Settings,
};

/// A hash that is the same in every process of a job.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.finish()
}
