//! Where an export goes. It takes its name only when it is whole, and replaces only an earlier export.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tempfile::{Builder, NamedTempFile, TempDir};

use crate::Format;

/// Of what an export writes before it is whole.
const STAGING_PREFIX: &str = ".rankfold-export-";

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    File {
        signature: Signature,
    },
    Directory {
        /// Whether a path within it is one that the format writes.
        holds: fn(&str) -> bool,
        /// The file that readers open, if not the directory.
        anchor: Option<&'static str>,
        /// Of the anchor, or else of every file.
        signature: Signature,
    },
}

/// Text that an export has near one of its ends, and other files hardly do.
#[derive(Clone, Copy, Debug)]
pub enum Signature {
    Head(&'static str),
    Tail(&'static str),
}

impl Signature {
    fn is_in(self, path: &Path) -> io::Result<bool> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut bytes = vec![0; length.min(512) as usize];
        let (text, offset) = match self {
            Self::Head(text) => (text, 0),
            Self::Tail(text) => (text, length - bytes.len() as u64),
        };
        file.read_exact_at(&mut bytes, offset)?;
        Ok(String::from_utf8_lossy(&bytes).contains(text))
    }
}

enum Staged {
    /// A pipe, terminal or device, which cannot be renamed onto.
    Stream(File),
    File(NamedTempFile),
    Directory(TempDir),
}

pub struct Target {
    /// As the user gave it.
    named: PathBuf,
    /// With links followed, so that a link stays one.
    path: PathBuf,
    format: &'static str,
    layout: Layout,
    /// Made late, so that an export that is interrupted while it reads leaves nothing.
    staged: Option<Staged>,
}

impl Target {
    /// Fails at once where the export would fail at its end.
    pub fn prepare(output: &Path, format: &Format) -> anyhow::Result<Self> {
        let path = output.canonicalize().or_else(|_| std::path::absolute(output))?.components().collect();
        let (named, layout) = (output.to_owned(), format.layout);
        let mut target = Self { named, path, format: format.name, layout, staged: None };
        let is_stream = output.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        if is_stream || output == "-" {
            ensure!(
                matches!(layout, Layout::File { .. }),
                "the {} export is a directory of files. Give -o a directory's name",
                format.name
            );
            let stream = match is_stream {
                true => File::options().write(true).open(output),
                false => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            };
            target.staged = Some(Staged::Stream(stream.with_context(|| target.cannot_write())?));
            return Ok(target);
        }
        let names_directory = output.is_dir() || output.as_os_str().as_bytes().ends_with(b"/");
        if names_directory && matches!(layout, Layout::File { .. }) {
            return Self::prepare(&output.join(format.default_name), format);
        }
        target.earlier_entries()?;
        fs::create_dir_all(target.home()).with_context(|| target.cannot_write())?;
        target.scratch_file()?;
        Ok(target)
    }

    pub fn cannot_write(&self) -> String {
        format!("cannot write {}; give -o a place that you can write and that has room", self.named.display())
    }

    /// The directory to stage in. One that exists is filled, not replaced: a shell may be in it.
    fn home(&self) -> &Path {
        if self.path.is_dir() { &self.path } else { self.path.parent().unwrap_or(&self.path) }
    }

    /// What publishing will replace within a directory. Fails if it would replace anything of the user's.
    fn earlier_entries(&self) -> anyhow::Result<Vec<PathBuf>> {
        let Self { named, path, format, .. } = self;
        let refusal =
            || format!("{} exists and is no earlier {format} export. Give -o another name", named.display());
        let found = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            found => found.with_context(|| self.cannot_write())?,
        };
        match self.layout {
            Layout::File { signature } if found.is_file() => {
                ensure!(found.len() == 0 || signature.is_in(path).with_context(refusal)?, refusal());
                Ok(Vec::new())
            }
            Layout::Directory { holds, anchor, signature } if found.is_dir() => {
                let entries = entries_of(path).with_context(refusal)?;
                let mut unchecked = entries.clone();
                while let Some(entry) = unchecked.pop() {
                    let is_ours =
                        entry.strip_prefix(path)?.to_str().is_some_and(holds) && !entry.is_symlink();
                    let signed = anchor.map_or_else(|| entry.clone(), |anchor| path.join(anchor));
                    ensure!(is_ours && signature.is_in(&signed).unwrap_or(false), refusal());
                    if entry.is_dir() {
                        unchecked.extend(entries_of(&entry).with_context(refusal)?);
                    }
                }
                Ok(entries)
            }
            _ => bail!(refusal()),
        }
    }

    /// A file without a name, on the disk that the export goes to.
    pub fn scratch_file(&self) -> anyhow::Result<File> {
        match self.staged {
            Some(Staged::Stream(_)) => {
                tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a place with room")
            }
            _ => tempfile::tempfile_in(self.home()).with_context(|| self.cannot_write()),
        }
    }

    /// Writes an export that is one file.
    pub fn write_file(
        &mut self,
        write: impl FnOnce(&mut BufWriter<&File>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.staged.is_none() {
            let staged = staging(0o666).tempfile_in(self.home()).with_context(|| self.cannot_write())?;
            self.staged = Some(Staged::File(staged));
        }
        let file = match &self.staged {
            Some(Staged::Stream(file)) => file,
            Some(Staged::File(file)) => file.as_file(),
            _ => unreachable!("the format's layout is a file"),
        };
        let mut out = BufWriter::with_capacity(1 << 16, file);
        write(&mut out).and_then(|()| Ok(out.flush()?)).with_context(|| self.cannot_write())
    }

    /// Writes an export that is a directory.
    pub fn write_directory(&mut self, write: impl FnOnce(&Path) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let staged = staging(0o777).tempdir_in(self.home()).with_context(|| self.cannot_write())?;
        write(staged.path()).with_context(|| self.cannot_write())?;
        self.staged = Some(Staged::Directory(staged));
        Ok(())
    }

    /// Returns the path to give a reader, unless the export was streamed.
    pub fn publish(mut self) -> anyhow::Result<Option<PathBuf>> {
        let published = match self.staged.take().expect("the format has written") {
            Staged::Stream(_) => return Ok(None),
            Staged::File(file) => {
                // Something else may have taken the name meanwhile.
                self.earlier_entries()?;
                file.persist(&self.path).map(drop).map_err(|failed| failed.error)
            }
            Staged::Directory(directory) if self.path.exists() => {
                self.refill(&self.earlier_entries()?, directory.path())
            }
            Staged::Directory(mut directory) => {
                fs::rename(directory.path(), &self.path).inspect(|()| directory.disable_cleanup(true))
            }
        };
        published.with_context(|| self.cannot_write())?;
        Ok(Some(match self.layout {
            Layout::Directory { anchor: Some(anchor), .. } => self.named.join(anchor),
            _ => self.named,
        }))
    }

    /// In reverse order of name and then in order, so that an anchor is the first to go and the last to come.
    fn refill(&self, earlier: &[PathBuf], staged: &Path) -> io::Result<()> {
        let move_to = |directory: &Path, entry: &PathBuf| {
            fs::rename(entry, directory.join(entry.file_name().unwrap_or_default()))
        };
        let discarded = staging(0o700).tempdir_in(&self.path)?;
        earlier.iter().rev().try_for_each(|entry| move_to(discarded.path(), entry))?;
        entries_of(staged)?.iter().try_for_each(|entry| move_to(&self.path, entry))
    }
}

/// The umask alone decides who may read an export.
fn staging(mode: u32) -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(STAGING_PREFIX).permissions(Permissions::from_mode(mode));
    builder
}

/// In order of name, without what exports are staging.
fn entries_of(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !entry.file_name().as_bytes().starts_with(STAGING_PREFIX.as_bytes()) {
            entries.push(entry.path());
        }
    }
    entries.sort();
    Ok(entries)
}
