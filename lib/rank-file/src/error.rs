//! Why a run or a rank file cannot be read at all.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not a run: it has no ranks/ directory. Give the directory that rankfold-run named", .0.display())]
    NotARun(PathBuf),
    #[error("{} holds no recorded rank: the job ended before MPI_Init returned, or its ranks wrote elsewhere", .0.display())]
    NoRanks(PathBuf),
    #[error("{} and {} hold different runs. Give the directories of one run", .0.display(), .1.display())]
    MixedRuns(PathBuf, PathBuf),
    #[error("{} has format version {version}, newer than this Rankfold reads ({}). Upgrade Rankfold", path.display(), crate::FORMAT_VERSION)]
    NewerVersion { path: PathBuf, version: u32 },
    #[error("{} is of a job of {ranks} ranks; the limit is {}", path.display(), crate::MAX_RANKS)]
    TooManyRanks { path: PathBuf, ranks: u32 },
    #[error("{} is empty, or not a rank file", .0.display())]
    NotARankFile(PathBuf),
    #[error("{} is from another run or rank", .0.display())]
    Foreign(PathBuf),
}

impl Error {
    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }

    /// Whether going on without this file would mislead. If not, name it and use the rest.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::NewerVersion { .. } | Self::TooManyRanks { .. })
    }
}
