//! A file that takes its name only when it is whole, so that an interrupted fold leaves the old one.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rankfold_fold::Error;
use tempfile::{Builder, NamedTempFile};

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

impl Staged {
    pub fn create(directory: &Path, name: &str) -> Result<Self, Error> {
        let (path, prefix) = (directory.join(name), format!(".{name}."));
        // The umask alone decides who may read it.
        let mut builder = Builder::new();
        builder.prefix(&prefix).permissions(Permissions::from_mode(0o666));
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
