//! A run directory, and the commands that read it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rankfold_profile::Profile;
use serde_json::Value;

use crate::{Finished, Launch, Scratch, binary, read_profile};

/// One of the product's commands, with plain output.
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(binary(name));
    command.env_remove("COLUMNS").env_remove("CLICOLOR_FORCE").env_remove("RUST_BACKTRACE");
    command
}

pub struct Run {
    pub path: PathBuf,
    /// What the job printed, if this came from `Job::run`.
    pub stdout: String,
    pub stderr: String,
    pub(crate) _scratch: Option<Arc<Scratch>>,
}

impl Run {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), stdout: String::new(), stderr: String::new(), _scratch: None }
    }

    /// A scratch directory with an empty `ranks/`.
    pub fn empty() -> Self {
        let scratch = Arc::new(Scratch::new());
        std::fs::create_dir(scratch.join("ranks")).unwrap();
        Self { _scratch: Some(scratch.clone()), ..Self::at(&**scratch) }
    }

    /// A copy of the recorded data alone, to damage or to fold another way.
    pub fn copy_of_ranks(&self) -> Self {
        let copy = Self::empty();
        Command::new("cp").arg("-r").arg(self.path.join("ranks")).arg(&copy.path).finish().succeeded();
        copy
    }

    pub fn rank_file(&self, rank: u32) -> PathBuf {
        self.path.join(format!("ranks/{rank}.rkf"))
    }

    pub fn trace(&self) -> PathBuf {
        self.path.join("trace.pftrace")
    }

    /// `profile.json` as it stands.
    #[track_caller]
    pub fn profile(&self) -> Profile {
        let path = self.path.join("profile.json");
        assert!(path.exists(), "{} was not written:\n{}", path.display(), self.stderr);
        read_profile(&path)
    }

    /// The profile after `rankfold-merge`, which must succeed.
    #[track_caller]
    pub fn merged(&self) -> Profile {
        self.merge([]).succeeded();
        self.profile()
    }

    /// `rankfold-merge RUN OPTIONS`
    pub fn merge<const N: usize>(&self, options: [&str; N]) -> Finished {
        tool("rankfold-merge").arg(&self.path).args(options).finish()
    }

    /// `rankfold-report RUN OPTIONS`
    pub fn report<const N: usize>(&self, options: [&str; N]) -> Finished {
        tool("rankfold-report").arg(&self.path).args(options).finish()
    }

    /// The rows of one query on `trace.pftrace`. Each call loads the trace; `queries` asks several at once.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<Value> {
        crate::query(&self.trace(), sql)
    }
}
