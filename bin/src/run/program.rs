//! Finds the program, and tells whether the loader will put a library in front of it.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{FileKind, NativeEndian, ReadCache};
use rustix::fs::{Access, Mode};
use rustix::process::{getgid, getuid};

/// The file that `execvp` will run.
pub fn find(program: &OsStr) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    if program.as_bytes().contains(&b'/') {
        return Some(program.into()).filter(is_program);
    }
    let search = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    std::env::split_paths(&search).map(|directory| directory.join(program)).find(is_program)
}

/// A script, or a file that cannot be read, is given the benefit of the doubt.
pub fn check_takes_preload(path: &Path) -> anyhow::Result<()> {
    let Ok((found, file)) = File::open(path).and_then(|file| Ok((file.metadata()?, ReadCache::new(file))))
    else {
        return Ok(());
    };
    ensure!(!matches!(FileKind::parse(&file), Ok(FileKind::Elf32)), "it is a 32-bit program");
    let segments = FileHeader64::<NativeEndian>::parse(&file)
        .and_then(|header| header.program_headers(NativeEndian, &file));
    let Ok(segments) = segments else { return Ok(()) };
    ensure!(
        segments.iter().any(|segment| segment.p_type(NativeEndian) == PT_INTERP),
        "it is statically linked, so no library can be put in front of it. Link it dynamically"
    );
    let mode = Mode::from_raw_mode(found.mode());
    ensure!(
        !(mode.contains(Mode::SUID) && found.uid() != getuid().as_raw()
            || mode.contains(Mode::SGID) && found.gid() != getgid().as_raw()),
        "it is set-user-ID or set-group-ID, so the loader puts no library in front of it"
    );
    Ok(())
}
