//! A file that takes its name only when it is whole, so that an interrupted fold leaves the old one.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rankfold_fold::Error;
use tempfile::{Builder, NamedTempFile};

const SUFFIX: &str = ".partial";

pub struct Staged {
    path: PathBuf,
    file: BufWriter<NamedTempFile>,
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let cause = cause.raw_os_error().map_or_else(|| cause.kind().to_string(), |_| cause.to_string());
        Error::failed(format!(
            "cannot write {}: {cause}. Choose another place with rankfold-merge -o",
            path.display()
        ))
    }
}

/// Removes what folds that were killed left half written. A younger file may be another fold's.
fn remove_leftovers(directory: &Path, prefix: &str) {
    const ABANDONED_AFTER: Duration = Duration::from_secs(600);
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let name = entry.file_name();
        let is_ours = name.to_str().is_some_and(|name| name.starts_with(prefix) && name.ends_with(SUFFIX));
        if is_ours && age() > Some(ABANDONED_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

impl Staged {
    pub fn create(directory: &Path, name: &str) -> Result<Self, Error> {
        let (path, prefix) = (directory.join(name), format!(".{name}."));
        remove_leftovers(directory, &prefix);
        // The umask alone decides who may read it.
        let mut builder = Builder::new();
        builder.prefix(&prefix).suffix(SUFFIX).permissions(Permissions::from_mode(0o666));
        let file = fs::create_dir_all(directory).and_then(|()| builder.tempfile_in(directory));
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file.map_err(cannot_write(&path))?), path })
    }

    pub fn write(
        &mut self,
        write: impl FnOnce(&mut BufWriter<NamedTempFile>) -> io::Result<()>,
    ) -> Result<(), Error> {
        write(&mut self.file).and_then(|()| self.file.flush()).map_err(cannot_write(&self.path))
    }

    pub fn publish(self) -> Result<(), Error> {
        let (file, _) = self.file.into_parts();
        file.persist(&self.path).map(drop).map_err(|error| cannot_write(&self.path)(error.error))
    }
}
