//! A mapped ELF file, and its symbol tables.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use memmap2::Mmap;
use object::{Object, ObjectSymbol, SymbolKind};
use rankfold_profile::Location;

use crate::demangle;

pub struct Elf {
    pub path: PathBuf,
    pub modified_ns: u64,
    pub bytes: Mmap,
}

impl Elf {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would block.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a plain file"));
        }
        let file = File::open(path)?;
        let modified = file.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        // SAFETY: the bytes are only read, and linkers replace a file rather than write into it.
        let bytes = unsafe { Mmap::map(&file) }?;
        object::File::parse(&*bytes).map_err(io::Error::other)?;
        Ok(Self { path: path.to_owned(), modified_ns: modified.as_nanos() as u64, bytes })
    }

    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.object()?.build_id().ok()?
    }

    pub fn has_dwarf(&self) -> bool {
        self.object().is_some_and(|object| object.has_debug_symbols())
    }

    /// Names each location that has no caller yet after the function symbol that covers its call.
    ///
    /// The nearest symbol would not do: in a stripped library it is often another function.
    pub fn name_from_symbols<'a>(&self, calls: impl Iterator<Item = (u64, &'a mut Location)>) {
        let mut unnamed: Vec<_> = calls.filter(|(_, found)| found.caller.is_empty()).collect();
        let Some(object) = self.object().filter(|_| !unnamed.is_empty()) else { return };
        unnamed.sort_unstable_by_key(|(call, _)| *call);
        for symbol in object.symbols().chain(object.dynamic_symbols()) {
            if symbol.kind() != SymbolKind::Text || symbol.is_undefined() {
                continue;
            }
            let first = unnamed.partition_point(|(call, _)| *call < symbol.address());
            let covered =
                unnamed[first..].iter_mut().take_while(|(call, _)| call - symbol.address() < symbol.size());
            for (_, location) in covered.filter(|(_, location)| location.caller.is_empty()) {
                location.caller = demangle::function(symbol.name().unwrap_or_default(), None);
            }
        }
    }
}
