//! Why a fold could not be finished.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What stopped the lowest worker that failed. Every worker gets the same text.
    #[error("{0}")]
    Failed(String),
    /// The exchange itself broke, so other workers may not know.
    #[error("the fold's workers lost touch: {0}")]
    Exchange(io::Error),
}

impl Error {
    pub fn failed(cause: impl std::fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}
