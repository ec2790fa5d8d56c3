//! The functions at an address: the one that was compiled there, and those inlined into it.

use addr2line::{Loader, gimli};
use rankfold_profile::Location;
use serde::{Deserialize, Serialize};

use crate::demangle;

/// Parts of the paths of MPI's language bindings, and of the standard libraries that they call through.
const BINDING_PATHS: [&str; 5] = ["/ompi/mpi/cxx/", "/mpicxx.h", "/boost/mpi/", "/include/c++/", "/rustc/"];
/// Parts of the paths of standard libraries' and compilers' own sources.
const SYSTEM_PATHS: [&str; 5] = ["/usr/include/", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/rustc/"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// Its caller is empty if nothing names the function.
    pub location: Location,
    /// It only passes the program's call on to MPI.
    pub is_binding: bool,
    /// It comes from the system's headers or lies in one of its libraries, so the user cannot edit it.
    pub is_system: bool,
}

/// The frames that DWARF gives for the instruction at `address`, outermost first.
pub fn at(
    loader: &Loader,
    address: u64,
    is_system_library: bool,
) -> Result<Vec<Frame>, Box<dyn std::error::Error>> {
    let (mut found, mut frames) = (loader.find_frames(address)?, Vec::new());
    while let Some(frame) = found.next()? {
        let language = frame.function.as_ref().and_then(|function| function.language);
        let name = frame.function.as_ref().map(|function| function.raw_name()).transpose()?;
        let file = frame.location.as_ref().and_then(|place| place.file);
        let location = Location {
            caller: name.map(|name| demangle::function(&name, language)).unwrap_or_default(),
            file: file.map(str::to_owned),
            line: frame.location.as_ref().and_then(|place| place.line),
        };
        let is_system =
            is_system_library || file.is_some_and(|file| SYSTEM_PATHS.iter().any(|part| file.contains(part)));
        frames.push(Frame { is_binding: is_binding(&location, language), is_system, location });
    }
    frames.reverse();
    Ok(frames)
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
