//! DWARF look-up: of the frames inlined at a call, the innermost that the user wrote.

use std::error::Error;
use std::path::Path;

use addr2line::{Loader, gimli};
use rankfold_profile::Location;

use crate::elf::Elf;
use crate::{debug_file, demangle};

/// Parts of the paths of MPI's language bindings, and of the standard libraries that they call through.
const BINDING_PATHS: [&str; 5] = ["/ompi/mpi/cxx/", "/mpicxx.h", "/boost/mpi/", "/include/c++/", "/rustc/"];

/// Gives each of `calls` that `file` describes its function, file and line.
pub fn fill(
    file: &Elf,
    debug_root: &Path,
    calls: &[u64],
    locations: &mut [Location],
) -> Result<(), Box<dyn Error>> {
    let loader = Loader::new_with_sup(&file.path, debug_file::supplement(file, debug_root))?;
    for (&call, found) in calls.iter().zip(locations) {
        let mut frames = loader.find_frames(call)?;
        while let Some(frame) = frames.next()? {
            let language = frame.function.as_ref().and_then(|function| function.language);
            *found = location(&frame)?;
            if !is_binding(found, language) {
                break;
            }
        }
    }
    Ok(())
}

pub fn location<R: gimli::Reader>(frame: &addr2line::Frame<'_, R>) -> gimli::Result<Location> {
    let language = frame.function.as_ref().and_then(|function| function.language);
    let name = frame.function.as_ref().map(|function| function.raw_name()).transpose()?;
    let place = frame.location.as_ref();
    Ok(Location {
        caller: name.map(|name| demangle::function(&name, language)).unwrap_or_default(),
        file: place.and_then(|place| place.file).map(str::to_owned),
        line: place.and_then(|place| place.line),
    })
}

fn is_binding(frame: &Location, language: Option<gimli::DwLang>) -> bool {
    let file = frame.file.as_deref().unwrap_or_default();
    // Cargo unpacks rsmpi into mpi-VERSION/src, and checks it out into rsmpi-HASH.
    let in_rsmpi = |directory: &str| {
        directory.starts_with("rsmpi-")
            || directory
                .strip_prefix("mpi-")
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    BINDING_PATHS.iter().any(|part| file.contains(part))
        || language == Some(gimli::DW_LANG_Rust)
            && (frame.caller.starts_with("mpi::") || file.split('/').any(in_rsmpi))
}
