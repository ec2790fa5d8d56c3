//! Separate debug files, looked for where GDB looks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::elf::Elf;
use crate::module::Module;

/// Where distributions install the debug files of their packages.
pub const DEBUG_ROOT: &str = "/usr/lib/debug";

/// The debug file of `module`, unless `binary`, its own unchanged file, needs none.
pub fn find(module: &Module, binary: Option<&Elf>, root: &Path) -> Option<Elf> {
    if binary.is_some_and(Elf::has_dwarf) {
        return None;
    }
    by_build_id(&module.build_id, root).or_else(|| by_debuglink(binary?, root))
}

/// The file into which `dwz` moved what several debug files share.
pub fn supplement(debug: &Elf, root: &Path) -> Option<PathBuf> {
    let (name, id) = debug.object()?.gnu_debugaltlink().ok()??;
    let named = debug.path.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name));
    with_build_id(&named, id).or_else(|| by_build_id(id, root)).map(|file| file.path)
}

fn with_build_id(path: &Path, id: &[u8]) -> Option<Elf> {
    Elf::open(path).ok().filter(|file| file.build_id() == Some(id))
}

fn by_build_id(id: &[u8], root: &Path) -> Option<Elf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    with_build_id(&root.join(format!(".build-id/{first:02x}/{rest}.debug")), id)
}

fn by_debuglink(binary: &Elf, root: &Path) -> Option<Elf> {
    let (name, checksum) = binary.object()?.gnu_debuglink().ok()??;
    let path = binary.path.canonicalize().ok()?;
    let beside = path.parent()?;
    [beside.to_owned(), beside.join(".debug"), root.join(beside.strip_prefix("/").ok()?)]
        .iter()
        .map(|directory| directory.join(OsStr::from_bytes(name)))
        .filter(|candidate| *candidate != path)
        .find_map(|candidate| match binary.build_id() {
            // Comparing ids saves reading the whole of a large file.
            Some(id) => with_build_id(&candidate, id),
            None => Elf::open(&candidate).ok().filter(|file| crc32fast::hash(&file.bytes) == checksum),
        })
}
