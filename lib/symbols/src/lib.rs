//! Turns return addresses into functions, files and lines, after the run.
//!
//! Knows ELF and DWARF, and nothing of rank files. A name or a line is only ever taken from a file
//! shown to be the one that ran, or to be its debug file.

mod debug_file;
mod demangle;
mod elf;
mod frames;
mod inlined;

use std::io::ErrorKind;
use std::path::PathBuf;

use rankfold_profile::Location;

use crate::debug_file::DEBUG_ROOT;
use crate::elf::Elf;
pub use crate::inlined::locate_inlined;

/// An executable or shared library, as it was when the program ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: PathBuf,
    /// Empty if the linker wrote none.
    pub build_id: Vec<u8>,
    /// The file's mtime since 1970: the check where there is no build id.
    pub modified_ns: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    /// One for each offset asked for, in order.
    pub locations: Vec<Location>,
    /// One sentence on why the locations say less than they could, as when the file was rebuilt.
    pub problem: Option<String>,
}

/// Finds the calls that return to `return_offsets`, which are ELF virtual addresses in `module`.
pub fn locate(module: &Module, return_offsets: &[u64]) -> Located {
    locate_with(module, return_offsets, DEBUG_ROOT.as_ref())
}

/// As [`locate`], with the system's debug files under `debug_root`.
pub fn locate_with(module: &Module, return_offsets: &[u64], debug_root: &std::path::Path) -> Located {
    // A return address may already belong to the next line, or to the next function.
    let calls: Vec<u64> = return_offsets.iter().map(|offset| offset.saturating_sub(1)).collect();
    let binary = open_unchanged(module);
    let debug = debug_file::find(module, binary.as_ref().ok(), debug_root);
    let mut problem =
        binary.as_ref().err().filter(|_| debug.is_none()).map(|reason| {
            format!("{} {reason}, so its call sites are shown as offsets.", module.path.display())
        });

    let mut locations = vec![Location::default(); calls.len()];
    for file in debug.iter().chain(&binary) {
        if file.has_dwarf()
            && let Err(error) = frames::fill(file, debug_root, &calls, &mut locations)
        {
            let path = file.path.display();
            problem = Some(format!("The debug information in {path} cannot be read ({error})."));
        }
        file.name_from_symbols(&calls, &mut locations);
    }

    let name = module.path.file_name().unwrap_or(module.path.as_os_str()).to_string_lossy();
    for (location, offset) in locations.iter_mut().zip(return_offsets) {
        if location.caller.is_empty() {
            location.caller = format!("{name}+{offset:#x}");
        }
    }
    Located { locations, problem }
}

/// The module's file if it is still the one that ran, or else what became of it.
fn open_unchanged(module: &Module) -> Result<Elf, String> {
    let file = Elf::open(&module.path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => "is not there any more".to_owned(),
        _ => format!("cannot be read ({error})"),
    })?;
    let unchanged = match module.build_id.as_slice() {
        [] => file.modified_ns == module.modified_ns,
        id => file.build_id() == Some(id),
    };
    if unchanged { Ok(file) } else { Err("has been rebuilt or replaced since the run".to_owned()) }
}
