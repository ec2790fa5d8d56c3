//! The executable and the shared libraries that are loaded, as the dynamic loader describes them.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use libc::{
    Elf64_Phdr, PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_GNU_EH_FRAME, PT_GNU_RELRO, PT_LOAD,
    PT_NOTE, dl_phdr_info,
};
use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use rankfold_rank_file::{Definition, Module};

use crate::{locked, recorder, state};

/// Its memory may be read only while it stays loaded.
#[derive(Clone)]
pub struct Loaded {
    /// Empty for the executable.
    pub name: Cow<'static, CStr>,
    pub bias: usize,
    pub headers: Cow<'static, [Elf64_Phdr]>,
    /// How many modules the process had loaded and unloaded when this was seen.
    pub loader_changes: u64,
}

/// A section's bytes, and the address that they were loaded at.
pub struct Section {
    pub address: u64,
    pub bytes: Cow<'static, [u8]>,
}

pub struct UnwindSections {
    /// `.eh_frame_hdr`.
    pub index: Section,
    /// `.eh_frame`, up to the end of its segment.
    pub rules: Section,
}

impl UnwindSections {
    /// A copy that outlives the module. `None` if there is no memory for one.
    pub fn copy(&self) -> Option<Self> {
        let copy = |section: &Section| {
            let mut bytes = Vec::new();
            (state::is_on() && bytes.try_reserve_exact(section.bytes.len()).is_ok()).then_some(())?;
            bytes.extend_from_slice(&section.bytes);
            Some(Section { address: section.address, bytes: bytes.into() })
        };
        Some(Self { index: copy(&self.index)?, rules: copy(&self.rules)? })
    }
}

/// Shows `visit` each module, none of which can be unloaded meanwhile, until it answers.
pub fn find_map<T>(mut visit: impl FnMut(Loaded) -> Option<T>) -> Option<T> {
    find_map_in_place(|module| visit(module.into_owned()))
}

/// As [`find_map`], without allocating: a module's name and headers are the loader's own, and go when it does.
fn find_map_in_place<T, F: FnMut(Loaded) -> Option<T>>(visit: F) -> Option<T> {
    unsafe extern "C" fn step<T, F: FnMut(Loaded) -> Option<T>>(
        info: *mut dl_phdr_info,
        _: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a module, and hands back the state that is given below.
        unsafe {
            let (info, (visit, answer)) = (&*info, &mut *state.cast::<(F, Option<T>)>());
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()).into();
            let loaded = Loaded {
                name: CStr::from_ptr(info.dlpi_name).into(),
                bias: info.dlpi_addr as usize,
                headers,
                loader_changes: info.dlpi_adds + info.dlpi_subs,
            };
            // A panic cannot pass through the loader.
            *answer = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| visit(loaded))).ok().flatten();
            answer.is_some().into()
        }
    }
    let mut state = (visit, None);
    // SAFETY: `step` knows the type of the state.
    unsafe { libc::dl_iterate_phdr(Some(step::<T, F>), (&raw mut state).cast()) };
    state.1
}

pub fn for_each(mut visit: impl FnMut(Loaded)) {
    find_map(|module| {
        visit(module);
        None::<()>
    });
}

/// How many modules have ever been loaded or unloaded.
pub fn loader_changes() -> u64 {
    find_map_in_place(|module| Some(module.loader_changes)).unwrap_or(0)
}

/// The first module whose file's name begins with `prefix`.
pub fn named(prefix: &str) -> Option<Loaded> {
    find_map(|module| module.is_named(&[prefix]).then_some(module))
}

pub fn containing(address: usize) -> Option<Loaded> {
    find_map_in_place(|module| module.segment_at(address).is_some().then(|| module.into_owned()))
}

/// For the address of a live frame, whose module cannot be unloaded. This does not allocate.
pub fn unwind_sections_at(address: usize) -> Option<UnwindSections> {
    find_map_in_place(|module| module.segment_at(address).map(|_| module.unwind_sections()))?
}

/// The exported function that holds `address`.
pub fn function_at(address: usize) -> Option<String> {
    // SAFETY: a valid place to write, whose name is then null or a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let has_name = libc::dladdr(address as *const _, &mut found) != 0 && !found.dli_sname.is_null();
        has_name.then(|| CStr::from_ptr(found.dli_sname).to_string_lossy().into_owned())
    }
}

impl Loaded {
    fn into_owned(self) -> Self {
        Self { name: self.name.into_owned().into(), headers: self.headers.into_owned().into(), ..self }
    }

    pub fn addresses(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    pub fn headers_of(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.headers.iter().filter(move |header| header.p_type == kind)
    }

    pub fn segment_at(&self, address: usize) -> Option<&Elf64_Phdr> {
        self.headers_of(PT_LOAD).find(|header| self.addresses(header).contains(&address))
    }

    pub fn range(&self) -> Range<usize> {
        let segments = self.headers_of(PT_LOAD).map(|header| self.addresses(header));
        segments.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    pub fn is_named(&self, prefixes: &[&str]) -> bool {
        let file = self.name.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        prefixes.iter().any(|prefix| file.starts_with(prefix.as_bytes()))
    }

    /// From `address` to the end of its segment.
    fn bytes_from(&self, address: usize) -> Option<&'static [u8]> {
        let end = self.addresses(self.segment_at(address)?).end;
        // SAFETY: the loader mapped this, and those who keep the slice read it only for this module's frames.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, end - address) })
    }

    fn build_id(&self) -> Option<Vec<u8>> {
        self.headers_of(PT_NOTE).find_map(|header| {
            let bytes = self.bytes_from(self.addresses(header).start)?.get(..header.p_memsz as usize)?;
            let notes =
                NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, header.p_align, bytes).ok()?;
            let mut notes = notes.map_while(Result::ok);
            let note = notes
                .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(NativeEndian) == NT_GNU_BUILD_ID);
            Some(note?.desc().to_vec())
        })
    }

    /// `None` if it has none.
    pub fn unwind_sections(&self) -> Option<UnwindSections> {
        /// How every linker stores the index's pointer to the tables: 32 bits, from the pointer itself.
        const RELATIVE_I32: u8 = 0x1b;
        let index_at = self.addresses(self.headers_of(PT_GNU_EH_FRAME).next()?);
        let index = self.bytes_from(index_at.start)?.get(..index_at.len())?;
        let &[_, RELATIVE_I32, _, _, a, b, c, d, ..] = index else { return None };
        let tables_at = (index_at.start + 4).wrapping_add_signed(i32::from_ne_bytes([a, b, c, d]) as isize);
        let section = |bytes: &'static [u8]| Section { address: bytes.as_ptr() as u64, bytes: bytes.into() };
        Some(UnwindSections { index: section(index), rules: section(self.bytes_from(tables_at)?) })
    }

    /// The loader's name may be relative to a directory that the program has left; the kernel's is not.
    fn path(&self) -> PathBuf {
        let name = Path::new(OsStr::from_bytes(self.name.to_bytes()));
        let mapped = || {
            let maps = std::fs::read("/proc/self/maps").ok()?;
            let start = format!(
                "{:08x}-",
                self.range().start / rustix::param::page_size() * rustix::param::page_size()
            );
            let line = maps.split(|&byte| byte == b'\n').find(|line| line.starts_with(start.as_bytes()))?;
            Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
        };
        let executable = || std::env::current_exe().ok().filter(|_| self.name.is_empty());
        if name.is_absolute() {
            name.to_owned()
        } else {
            mapped().or_else(executable).unwrap_or_else(|| name.to_owned())
        }
    }

    /// Puts this module in the rank file, unless it is there.
    pub fn define(&self) {
        define(self.name.clone(), self.range(), || self.describe());
    }

    pub fn describe(&self) -> Module {
        let (range, path) = (self.range(), self.path());
        let modified = std::fs::metadata(&path).and_then(|file| file.modified());
        let since_1970 = modified.ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Module {
            start: range.start as u64,
            end: range.end as u64,
            bias: self.bias as u64,
            path: path.to_string_lossy().into_owned(),
            build_id: self.build_id().unwrap_or_default(),
            modified_ns: since_1970.map_or(0, |time| time.as_nanos() as u64),
        }
    }
}

/// Runs `write` while `bytes` at `address` in `module` can be written. `None` if they cannot be made so.
pub fn while_writable(module: &Loaded, address: usize, bytes: usize, write: impl FnOnce()) -> Option<()> {
    let page_of = |address: usize| address - address % rustix::param::page_size();
    let flags = module.segment_at(address)?.p_flags;
    let mut sealed = module.headers_of(PT_GNU_RELRO).map(|header| module.addresses(header));
    let is_writable = flags & PF_W != 0
        && !sealed.any(|range| (page_of(range.start)..page_of(range.end)).contains(&address));
    let usual =
        PROT_READ | if is_writable { PROT_WRITE } else { 0 } | if flags & PF_X != 0 { PROT_EXEC } else { 0 };
    // SAFETY: the pages lose no right that they had.
    let protect = |rights| unsafe {
        libc::mprotect(page_of(address) as *mut _, address + bytes - page_of(address), rights)
    };
    (protect(usual | PROT_WRITE) == 0).then(|| {
        write();
        protect(usual);
    })
}

/// As [`Loaded::define`], also for a module that may have been unloaded since it was described.
pub fn define(name: Cow<'static, CStr>, range: Range<usize>, describe: impl FnOnce() -> Module) {
    let (mut defined, key) = (locked(&DEFINED), (range, name));
    if !defined.contains(&key) {
        defined.push(key);
        recorder::define(&Definition::Module(describe()));
    }
}

static DEFINED: Mutex<Vec<(Range<usize>, Cow<'static, CStr>)>> = Mutex::new(Vec::new());

/// Defines the modules that have taken the place of defined ones, so that their calls are not
/// put down to lines of the modules that were unloaded.
pub fn define_successors() {
    let taken: Vec<_> = locked(&DEFINED).iter().map(|(range, _)| range.clone()).collect();
    let mut successors = Vec::new();
    for_each(|module| {
        let range = module.range();
        if taken.iter().any(|taken| taken.start < range.end && range.start < taken.end) {
            successors.push(module);
        }
    });
    successors.iter().for_each(Loaded::define);
}
