//! An output whose place the user chose. It appears whole, and replaces only an earlier one of its kind.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::staged::{Staged, is_staged, staging, without_path};

/// A kind of output.
#[derive(Clone)]
pub struct Product {
    /// What messages call it, such as "otf2 export".
    pub name: String,
    /// The option with which the user names its place.
    pub option: &'static str,
    /// Of the file or directory, where the user names only the directory around it.
    pub default_name: &'static str,
    pub layout: Layout,
}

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

/// Text that an output has near one of its ends, and other files hardly do.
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

pub struct Target {
    /// As the user gave it.
    named: PathBuf,
    /// With links followed, so that a link stays one.
    path: PathBuf,
    product: Product,
    /// A pipe, terminal or device, which cannot be renamed onto.
    stream: Option<File>,
}

impl Target {
    /// Fails at once where writing would fail later, and leaves no file. `-` is standard output.
    pub fn prepare(output: &Path, product: Product) -> anyhow::Result<Self> {
        let Product { name, option, default_name, layout } = product.clone();
        let is_file = matches!(layout, Layout::File { .. });
        let path = output.canonicalize().or_else(|_| std::path::absolute(output))?.components().collect();
        let mut target = Self { named: output.to_owned(), path, product, stream: None };
        let is_device = output.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        if is_device || output == "-" {
            ensure!(is_file, "the {name} is a directory of files. Give {option} a directory's name");
            let stream = match output == "-" {
                true => io::stdout().as_fd().try_clone_to_owned().map(File::from),
                false => File::options().write(true).open(output),
            };
            target.stream = Some(stream.with_context(|| target.cannot_write())?);
            return Ok(target);
        }
        if is_file && (output.is_dir() || output.as_os_str().as_bytes().ends_with(b"/")) {
            return Self::prepare(&output.join(default_name), target.product);
        }
        target.earlier_entries()?;
        let directory = target.staging_directory();
        let trial = fs::create_dir_all(&directory)
            .and_then(|()| tempfile::tempfile_in(&directory).map_err(without_path));
        trial.with_context(|| target.cannot_write())?;
        Ok(target)
    }

    pub fn cannot_write(&self) -> String {
        let (path, option) = (self.named.display(), self.product.option);
        format!("cannot write {path}; give {option} a place that you can write and that has room")
    }

    /// A directory on the disk that the output goes to. An output directory that exists is filled and not
    /// replaced, since a shell may be in it.
    pub fn staging_directory(&self) -> PathBuf {
        match self.path.parent() {
            _ if self.stream.is_some() => std::env::temp_dir(),
            Some(parent) if !self.path.is_dir() => parent.to_owned(),
            _ => self.path.clone(),
        }
    }

    /// What publishing will replace within a directory. Fails if it would replace anything of the user's.
    fn earlier_entries(&self) -> anyhow::Result<Vec<PathBuf>> {
        let Self { named, path, product: Product { name, option, layout, .. }, .. } = self;
        let refusal =
            || format!("{} exists and is no earlier {name}. Give {option} another name", named.display());
        let found = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            found => found.with_context(|| self.cannot_write())?,
        };
        match *layout {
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

    /// Writes an output that is one file. Returns the path to give a reader, unless it was a stream.
    pub fn write_file(
        &self,
        write: impl FnOnce(&mut (dyn Write + Send)) -> anyhow::Result<()>,
    ) -> anyhow::Result<Option<PathBuf>> {
        if let Some(stream) = &self.stream {
            let mut out = BufWriter::with_capacity(1 << 16, stream);
            write(&mut out).and_then(|()| Ok(out.flush()?)).with_context(|| self.cannot_write())?;
            return Ok(None);
        }
        let mut staged = Staged::create(&self.path).with_context(|| self.cannot_write())?;
        write(&mut staged).with_context(|| self.cannot_write())?;
        // Something else may have taken the name meanwhile.
        self.earlier_entries()?;
        staged.publish().with_context(|| self.cannot_write())?;
        Ok(Some(self.named.clone()))
    }

    /// Writes an output that is a directory. Returns the path to give a reader.
    pub fn write_directory(
        &self,
        write: impl FnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<PathBuf> {
        let staged = staging(0o777).tempdir_in(self.staging_directory()).map_err(without_path);
        let mut staged = staged.with_context(|| self.cannot_write())?;
        write(staged.path()).with_context(|| self.cannot_write())?;
        let published = match self.path.exists() {
            true => self.refill(&self.earlier_entries()?, staged.path()),
            false => fs::rename(staged.path(), &self.path).inspect(|()| staged.disable_cleanup(true)),
        };
        published.with_context(|| self.cannot_write())?;
        Ok(match self.product.layout {
            Layout::Directory { anchor: Some(anchor), .. } => self.named.join(anchor),
            _ => self.named.clone(),
        })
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

/// In order of name, without what is being staged.
fn entries_of(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !is_staged(&entry) {
            entries.push(entry.path());
        }
    }
    entries.sort();
    Ok(entries)
}
