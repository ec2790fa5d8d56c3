//! What a fold has worked out and later ones reuse, kept in the run under `ranks/resolved/`.
//!
//! It lies beside the rank files so that it goes wherever they are copied or moved. A run may be read-only
//! or its disk full, so saving is never required to work, and what cannot be loaded is worked out again.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use rankfold_files::Staged;
use rankfold_rank_file::run::read_run_id;
use rankfold_rank_file::{RankPaths, RunId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const DIRECTORY: &str = "resolved";

#[derive(Clone, Serialize, Deserialize)]
pub struct Store {
    /// The `ranks/` directory, as bytes because a path need not be text.
    ranks: std::ffi::OsString,
    run: u64,
}

impl Store {
    /// The store beside the files of one rank.
    pub fn of(paths: &RankPaths) -> Self {
        Self { ranks: paths.directory.as_os_str().to_owned(), run: paths.run.0 }
    }

    /// `None` if another run has taken this one's place, as when a job's directory is moved while it runs.
    fn path(&self, name: &str) -> Option<PathBuf> {
        let ranks = PathBuf::from(&self.ranks);
        let is_own = ranks.is_dir() && read_run_id(&ranks).is_none_or(|run| run == RunId(self.run));
        is_own.then(|| ranks.join(DIRECTORY).join(name))
    }

    /// `None` if nothing was saved under `name`, or if it is damaged or of another type.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        // Opening a pipe would block.
        let file = File::open(self.path(name).filter(|path| path.is_file())?).ok()?;
        rmp_serde::from_slice(&zstd::decode_all(file).ok()?).ok()
    }

    pub fn save<T: Serialize>(&self, name: &str, value: &T) {
        let write = |path: PathBuf| {
            let mut out = zstd::Encoder::new(Staged::create(&path)?, 1)?;
            out.include_checksum(true)?;
            // With the names of fields, so that a later release can add some.
            out.write_all(&rmp_serde::to_vec_named(value).map_err(io::Error::other)?)?;
            out.finish()?.publish()
        };
        let _ = self.path(name).map(write);
    }
}
