//! Where the sources, the built commands and scratch files are.

use std::collections::BTreeSet;
use std::env;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::Launch;

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file of `tests/programs`.
pub fn source(name: &str) -> PathBuf {
    checkout().join("tests/programs").join(name)
}

/// Cargo's directory for this build, such as `target/debug`.
fn build_directory() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
}

/// A directory for what later runs of the tests may use again.
pub(crate) fn kept(name: &str) -> PathBuf {
    let directory = build_directory().join("suite").join(name);
    std::fs::create_dir_all(&directory).unwrap();
    directory
}

/// Where `scripts/setup` installs.
pub fn tool_cache() -> PathBuf {
    let home = || env::home_dir().unwrap().join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("rankfold-dev")
}

/// The Python that has the packages of `scripts/setup`.
pub fn python() -> PathBuf {
    let python = tool_cache().join("venv/bin/python3");
    assert!(python.exists(), "{} is missing: run `scripts/setup test`", python.display());
    python
}

/// Cargo, at the top of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(checkout());
    // Build scripts watch some of what Cargo sets for a test, and would run again and again.
    let set_for_tests = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR", "LD_LIBRARY_PATH"];
    for (name, _) in env::vars_os() {
        if set_for_tests.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// One of the product's commands, such as `rankfold-run`.
pub fn binary(name: &str) -> PathBuf {
    built("rankfold", name)
}

/// A program of one of the workspace's packages. The first call builds the package.
pub fn built(package: &str, name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let directory = env::var_os("RANKFOLD_TEST_BINARIES").map(PathBuf::from).unwrap_or_else(|| {
        let mut built = BUILT.lock().expect("the build failed in another test");
        if built.insert(package.into()) {
            cargo()
                .args(["build", "--all-features", "--package", package])
                .start()
                .finish_within(3600)
                .succeeded();
        }
        build_directory()
    });
    let path = directory.join(name);
    assert!(path.exists(), "{} was not built", path.display());
    path
}

/// The names of a directory's entries, in order.
#[track_caller]
pub fn names_in(directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A temporary directory that outlives a failed test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("rankfold-test-").tempdir().unwrap())
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            println!("kept {}", self.display());
        }
    }
}
