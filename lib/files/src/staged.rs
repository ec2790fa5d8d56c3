//! A file that takes its name only when it is whole, so that an interrupted command leaves the old one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::{Builder, TempPath};

const PREFIX: &str = ".rankfold-";
const SUFFIX: &str = ".partial";

/// Dropping it removes what was written.
pub struct Staged {
    path: PathBuf,
    temporary: TempPath,
    file: BufWriter<File>,
}

impl Staged {
    /// Makes the directory of `path` too, if need be.
    pub fn create(path: &Path) -> io::Result<Self> {
        let directory = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(".".as_ref());
        fs::create_dir_all(directory)?;
        remove_leftovers(directory);
        let (file, temporary) = staging(0o666).tempfile_in(directory).map_err(without_path)?.into_parts();
        Ok(Self { path: path.to_owned(), temporary, file: BufWriter::with_capacity(1 << 16, file) })
    }

    pub fn publish(mut self) -> io::Result<()> {
        self.flush()?;
        self.temporary.persist(&self.path).map_err(|failed| failed.error)
    }
}

impl Write for Staged {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// `tempfile` adds the temporary name to its errors, which would mean nothing to the user.
pub(crate) fn without_path(error: io::Error) -> io::Error {
    error.kind().into()
}

/// Makes what is to be renamed later. With the full `mode`, the umask alone decides who may read it.
pub(crate) fn staging(mode: u32) -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX).permissions(Permissions::from_mode(mode));
    builder
}

pub(crate) fn is_staged(entry: &fs::DirEntry) -> bool {
    entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
}

/// Removes the files that killed commands left half written. A younger one may still be in use.
fn remove_leftovers(directory: &Path) {
    const ABANDONED_AFTER: Duration = Duration::from_secs(600);
    for entry in fs::read_dir(directory).into_iter().flatten().flatten().filter(is_staged) {
        let age =
            entry.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
        if age > Some(ABANDONED_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
