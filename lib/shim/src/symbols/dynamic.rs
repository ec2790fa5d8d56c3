//! Reads and edits the tables by which the loader binds a module's symbols.

use std::ffi::{CStr, CString, c_char};

use libc::{Elf64_Rela, Elf64_Sym, PT_DYNAMIC};
use object::elf::{
    DT_HASH, DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_STRTAB, DT_SYMTAB, DynamicTag,
    STB_WEAK,
};

use crate::modules::{Loaded, while_writable};

/// A word in which the loader puts the address of a symbol that its module does not define.
pub struct Reference {
    pub name: CString,
    pub place: *mut usize,
    pub is_weak: bool,
    /// The loader may bind it only at its first call. Until then it points into its own module.
    pub is_lazy: bool,
}

/// A loaded module's dynamic section.
struct Dynamic<'a>(&'a Loaded);

impl Dynamic<'_> {
    fn value(&self, tag: DynamicTag) -> Option<usize> {
        let section = self.0.addresses(self.0.headers_of(PT_DYNAMIC).next()?);
        // SAFETY: the loader mapped it, as pairs of words.
        let entries =
            unsafe { std::slice::from_raw_parts(section.start as *const [i64; 2], section.len() / 16) };
        let entry = entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag.0)?;
        Some(entry[1] as usize)
    }

    /// The loader adds the bias to these only where the section is writable.
    fn table<T>(&self, tag: DynamicTag) -> Option<*mut T> {
        self.value(tag).map(|at| if at < self.0.bias { at + self.0.bias } else { at } as *mut T)
    }

    fn relocations(&self, table: Option<*mut Elf64_Rela>, bytes: Option<usize>) -> &[Elf64_Rela] {
        let Some((table, bytes)) = table.zip(bytes) else { return &[] };
        // SAFETY: the dynamic section gives the place and the size of this table, which the loader mapped.
        unsafe { std::slice::from_raw_parts(table, bytes / size_of::<Elf64_Rela>()) }
    }
}

/// The references of `module` to names that are `wanted`.
///
/// # Safety
/// The module stays loaded meanwhile.
pub unsafe fn references(module: &Loaded, wanted: impl Fn(&CStr) -> bool) -> Vec<Reference> {
    let dynamic = Dynamic(module);
    let Some((symbols, names)) =
        dynamic.table::<Elf64_Sym>(DT_SYMTAB).zip(dynamic.table::<c_char>(DT_STRTAB))
    else {
        return Vec::new();
    };
    // Those that name no symbol come first, and a large module has very many.
    let at_once = dynamic.relocations(dynamic.table(DT_RELA), dynamic.value(DT_RELASZ));
    let at_once = at_once.get(dynamic.value(DT_RELACOUNT).unwrap_or(0)..).unwrap_or_default();
    let lazy = dynamic.relocations(dynamic.table(DT_JMPREL), dynamic.value(DT_PLTRELSZ));
    let reference = |relocation: &Elf64_Rela, is_lazy| {
        // SAFETY: the loader follows each relocation to its symbol and its name in the same way.
        let symbol = unsafe { &*symbols.add((relocation.r_info >> 32) as usize) };
        // SAFETY: a symbol's name is a C string in its module's table of strings.
        let name =
            (symbol.st_shndx == 0).then(|| unsafe { CStr::from_ptr(names.add(symbol.st_name as usize)) })?;
        let place = module.bias.wrapping_add(relocation.r_offset as usize) as *mut usize;
        let is_weak = symbol.st_info >> 4 == STB_WEAK.0;
        (wanted(name) && place.is_aligned()).then(|| Reference { name: name.into(), place, is_weak, is_lazy })
    };
    let at_once = at_once.iter().filter_map(|relocation| reference(relocation, false));
    at_once.chain(lazy.iter().filter_map(|relocation| reference(relocation, true))).collect()
}

/// Makes later look-ups pass over the definitions in `module` whose names are `unwanted`.
///
/// # Safety
/// The module stays loaded meanwhile, and has the older kind of hash table.
pub unsafe fn undefine(module: &Loaded, unwanted: impl Fn(&CStr) -> bool) -> Option<()> {
    let dynamic = Dynamic(module);
    let (symbols, names) = (dynamic.table::<Elf64_Sym>(DT_SYMTAB)?, dynamic.table::<c_char>(DT_STRTAB)?);
    // SAFETY: the hash table's second word counts the symbols, whose names are in the string table.
    unsafe {
        let count = dynamic.table::<u32>(DT_HASH)?.add(1).read() as usize;
        while_writable(module, symbols as usize, count * size_of::<Elf64_Sym>(), || {
            for symbol in std::slice::from_raw_parts_mut(symbols, count) {
                if unwanted(CStr::from_ptr(names.add(symbol.st_name as usize))) {
                    (symbol.st_value, symbol.st_shndx) = (0, 0);
                }
            }
        })
    }
}
