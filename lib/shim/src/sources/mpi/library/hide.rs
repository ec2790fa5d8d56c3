//! Withdraws the exports that the real library lacks.
//!
//! Programs such as mpi4py test for a newer function through a weak reference, and would find ours.

use std::ffi::{CStr, CString};

use libc::{Elf64_Rela, Elf64_Sym, PT_DYNAMIC};
use rustc_hash::FxHashSet;

use crate::modules::{self, Loaded, while_writable};
use crate::sources::mpi::exports::EXPORTS;

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const STB_WEAK: u8 = 2;

pub fn hide(absent: &FxHashSet<CString>) {
    let Some(own) = modules::containing(EXPORTS.as_ptr() as usize) else { return };
    // SAFETY: this library stays loaded, and the others do while they are visited.
    unsafe {
        undefine(&own, absent);
        modules::for_each(|module| _ = unbind(&module, &own, absent));
    }
}

/// A loaded module's dynamic section.
struct Dynamic<'a>(&'a Loaded);

impl Dynamic<'_> {
    fn value(&self, tag: u64) -> Option<usize> {
        let section = self.0.addresses(self.0.headers_of(PT_DYNAMIC).next()?);
        // SAFETY: the loader mapped it, as pairs of words.
        let entries =
            unsafe { std::slice::from_raw_parts(section.start as *const [u64; 2], section.len() / 16) };
        entries
            .iter()
            .take_while(|entry| entry[0] != 0)
            .find(|entry| entry[0] == tag)
            .map(|entry| entry[1] as usize)
    }

    /// The loader adds the bias to these only where the section is writable.
    fn table<T>(&self, tag: u64) -> Option<*mut T> {
        self.value(tag).map(|at| if at < self.0.bias { at + self.0.bias } else { at } as *mut T)
    }
}

/// Makes later look-ups pass over our definitions.
unsafe fn undefine(own: &Loaded, absent: &FxHashSet<CString>) -> Option<()> {
    let dynamic = Dynamic(own);
    let (symbols, names) =
        (dynamic.table::<Elf64_Sym>(DT_SYMTAB)?, dynamic.table::<libc::c_char>(DT_STRTAB)?);
    // SAFETY: the hash table's second word counts the symbols, whose names are in the string table.
    unsafe {
        let count = dynamic.table::<u32>(DT_HASH)?.add(1).read() as usize;
        while_writable(own, symbols as usize, count * size_of::<Elf64_Sym>(), || {
            for symbol in std::slice::from_raw_parts_mut(symbols, count) {
                if absent.contains(CStr::from_ptr(names.add(symbol.st_name as usize))) {
                    (symbol.st_value, symbol.st_shndx) = (0, 0);
                }
            }
        })
    }
}

/// Resets the weak references that the loader has already bound to our definitions.
unsafe fn unbind(module: &Loaded, own: &Loaded, absent: &FxHashSet<CString>) -> Option<()> {
    let dynamic = Dynamic(module);
    let (symbols, names) =
        (dynamic.table::<Elf64_Sym>(DT_SYMTAB)?, dynamic.table::<libc::c_char>(DT_STRTAB)?);
    let count = dynamic.value(DT_RELASZ)? / size_of::<Elf64_Rela>();
    // SAFETY: the loader has itself followed each of these relocations to its symbol and its place.
    unsafe {
        let relocations = std::slice::from_raw_parts(dynamic.table::<Elf64_Rela>(DT_RELA)?, count);
        for relocation in relocations.get(dynamic.value(DT_RELACOUNT).unwrap_or(0)..)? {
            let symbol = &*symbols.add((relocation.r_info >> 32) as usize);
            let place = module.bias.wrapping_add(relocation.r_offset as usize) as *mut usize;
            if symbol.st_info >> 4 == STB_WEAK
                && symbol.st_shndx == 0
                && own.segment_at(place.read_unaligned()).is_some()
                && absent.contains(CStr::from_ptr(names.add(symbol.st_name as usize)))
            {
                while_writable(module, place as usize, size_of::<usize>(), || place.write_unaligned(0));
            }
        }
    }
    Some(())
}
