//! Puts the shim where the loader can map it, and where no other user can change it.

use std::env;
use std::fs::{self, DirBuilder, Metadata};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use rustix::fs::{Mode, StatVfsMountFlags};
use rustix::process::{Resource, geteuid, getrlimit};

pub struct Shim {
    pub bytes: &'static [u8],
}

impl Shim {
    /// The library's path, in the first directory that will do.
    pub fn unpack(&self) -> anyhow::Result<PathBuf> {
        let name = format!("librankfold-{:016x}.so", rankfold_launch::digest(self.bytes));
        let own = format!("rankfold-{}", geteuid().as_raw());
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
        let cache =
            cache.or_else(|| Some(env::home_dir()?.join(".cache"))).map(|cache| cache.join("rankfold"));
        let shared =
            [env::temp_dir(), "/tmp".into(), "/dev/shm".into()].map(|shared| (shared.join(&own), true));
        let mut refusals = Vec::new();
        let candidates = cache.map(|cache| (cache, false)).into_iter().chain(shared);
        for (directory, is_on_host) in candidates.filter(|(directory, _)| directory.is_absolute()) {
            match self.unpack_into(&directory, &name, is_on_host) {
                Ok(library) => return Ok(library),
                Err(error) => refusals.push(format!("{}: {error}", directory.display())),
            }
        }
        refusals.dedup();
        bail!(
            "its library cannot be unpacked ({}). Set TMPDIR to a directory of your own",
            refusals.join("; ")
        )
    }

    fn unpack_into(&self, directory: &Path, name: &str, is_on_host: bool) -> anyhow::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let directory = directory.canonicalize()?;
        let is_separator = |byte: &u8| b" :$".contains(byte);
        ensure!(!directory.as_os_str().as_bytes().iter().any(is_separator), "LD_PRELOAD cannot name it");
        let flags = rustix::fs::statvfs(&directory)?.f_flag;
        ensure!(!flags.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
        ensure!(is_private(&directory)?, "other users can change it");

        let directory = if is_on_host { secret_within(&directory)? } else { directory };
        let library = directory.join(name);
        if !library.exists() {
            let limit = getrlimit(Resource::Fsize).current;
            ensure!(
                limit.is_none_or(|limit| limit >= self.bytes.len() as u64),
                "the file size limit is too low"
            );
            let mut draft = tempfile::NamedTempFile::new_in(&directory)?;
            draft.write_all(self.bytes)?;
            draft.as_file().sync_all()?;
            // Replacing a copy that another host has mapped would kill its ranks.
            match draft.persist_noclobber(&library) {
                Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => bail!(failed.error),
                _ => {}
            }
        }
        let found = fs::symlink_metadata(&library)?;
        let is_ours = found.is_file() && is_mine(&found) && found.len() == self.bytes.len() as u64;
        ensure!(is_ours, "it holds another file named {name}");
        Ok(library)
    }
}

/// A launcher may carry `LD_PRELOAD` to hosts where another user has made `directory` first. They cannot
/// put a library under a name that they do not know.
fn secret_within(directory: &Path) -> anyhow::Result<PathBuf> {
    const PREFIX: &str = "key-";
    let mut entries = fs::read_dir(directory)?.flatten();
    if let Some(entry) = entries.find(|entry| entry.file_name().as_bytes().starts_with(PREFIX.as_bytes())) {
        ensure!(is_mine(&entry.metadata()?), "other users can change it");
        return Ok(entry.path());
    }
    let secret = directory.join(format!("{PREFIX}{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?));
    DirBuilder::new().mode(0o700).create(&secret)?;
    Ok(secret)
}

fn others_can_write(found: &Metadata) -> bool {
    Mode::from_raw_mode(found.mode()).intersects(Mode::WGRP | Mode::WOTH)
}

fn is_mine(found: &Metadata) -> bool {
    found.uid() == geteuid().as_raw() && !others_can_write(found)
}

/// Whether only this user and the administrator can change what the canonical `directory` holds or is.
fn is_private(directory: &Path) -> std::io::Result<bool> {
    // In a user namespace, the administrator's files show another number.
    let trusted = [geteuid().as_raw(), 0, fs::metadata("/")?.uid()];
    for ancestor in directory.ancestors().skip(1) {
        let found = fs::symlink_metadata(ancestor)?;
        let is_sticky = Mode::from_raw_mode(found.mode()).contains(Mode::SVTX);
        if !trusted.contains(&found.uid()) || (others_can_write(&found) && !is_sticky) {
            return Ok(false);
        }
    }
    Ok(is_mine(&fs::symlink_metadata(directory)?))
}
