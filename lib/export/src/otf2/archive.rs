//! An OTF2 archive that is being written, one location after another.

use std::cell::Cell;
use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use rankfold_fold::Interner;

use super::library::{Code, FlushCallbacks, Handle, Library, MemoryCallbacks};

const WRITE_MODE: u8 = 0;
const POSIX_SUBSTRATE: u8 = 1;
const NO_COMPRESSION: u8 = 1;
/// The least that the library allows. A reader holds a chunk for each location.
const SMALLEST_CHUNK: u64 = 256 << 10;
const LARGEST_CHUNK: u64 = 16 << 20;

thread_local! {
    /// The first error that the library met. It does not return all of them, such as a write's at a close.
    static FIRST_ERROR: Cell<Option<Code>> = const { Cell::new(None) };
}

extern "C" fn note_error(
    _: Handle,
    _: *const c_char,
    _: u64,
    _: *const c_char,
    code: Code,
    _: *const c_char,
    _: Handle,
) -> Code {
    // Warnings have negative codes.
    if code.0 > 0 {
        FIRST_ERROR.set(FIRST_ERROR.get().or(Some(code)));
    }
    code
}

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    1
}

/// Gives each writer one chunk. Refusing the next makes the library flush, where it would gather 128 MiB.
unsafe extern "C" fn allocate(_: Handle, _: u8, _: u64, held: *mut Handle, bytes: u64) -> Handle {
    // SAFETY: `held` is the writer's place for a pointer of ours, at first null.
    let held = unsafe { &mut *held };
    if !held.is_null() {
        return null_mut();
    }
    let chunk = Box::leak(Box::new(Vec::<u64>::with_capacity(bytes.div_ceil(8) as usize)));
    let memory = chunk.as_mut_ptr().cast();
    *held = std::ptr::from_mut(chunk).cast();
    memory
}

unsafe extern "C" fn free_all(_: Handle, _: u8, _: u64, held: *mut Handle, _: bool) {
    // SAFETY: as in `allocate`, which alone sets the pointer, to a leaked box.
    unsafe {
        let chunk = held.replace(null_mut());
        if !chunk.is_null() {
            drop(Box::from_raw(chunk.cast::<Vec<u64>>()));
        }
    }
}

static FLUSH: FlushCallbacks = FlushCallbacks { before: always_flush, after: None };
static MEMORY: MemoryCallbacks = MemoryCallbacks { allocate, free_all };

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("no zero is left")
}

/// One that is dropped unfinished is left open: after a failed write, closing it can crash the library.
pub struct Archive<'a> {
    library: &'a Library,
    archive: Handle,
}

impl<'a> Archive<'a> {
    pub fn create(library: &'a Library, directory: &Path, name: &str, ranks: u32) -> anyhow::Result<Self> {
        let directory = CString::new(directory.as_os_str().as_bytes())?;
        // The group of all ranks must fit in one chunk.
        let definition_chunk =
            (10 * u64::from(ranks)).next_power_of_two().clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        FIRST_ERROR.set(None);
        // SAFETY: the texts outlive the calls, the callbacks are static, and the archive is checked for null.
        unsafe {
            (library.Error_RegisterCallback)(Some(note_error), null_mut());
            let opened = (library.Archive_Open)(
                directory.as_ptr(),
                c_text(name).as_ptr(),
                WRITE_MODE,
                SMALLEST_CHUNK,
                definition_chunk,
                POSIX_SUBSTRATE,
                NO_COMPRESSION,
            );
            let archive = made(library, opened)?;
            library.check((library.Archive_SetFlushCallbacks)(archive, &FLUSH, null_mut()))?;
            library.check((library.Archive_SetMemoryCallbacks)(archive, &MEMORY, null_mut()))?;
            library.check((library.Archive_SetSerialCollectiveCallbacks)(archive))?;
            library.check((library.Archive_OpenEvtFiles)(archive))?;
            library.check((library.Archive_OpenDefFiles)(archive))?;
            Ok(Self { library, archive })
        }
    }

    /// Writes all events of a location, and returns their number.
    pub fn write_location(
        &mut self,
        location: u64,
        write: impl FnOnce(&mut EventWriter<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<u64> {
        let Self { library, archive } = *self;
        // SAFETY: the archive is open, and each thing made here is checked for null and then ended once.
        unsafe {
            let writer = made(library, (library.Archive_GetEvtWriter)(archive, location))?;
            let attributes = made(library, (library.AttributeList_New)())?;
            let mut events =
                EventWriter { library, writer, attributes, has_attributes: false, count: 0, now_ns: 0 };
            write(&mut events).or_else(|error| first_error(library).and(Err(error)))?;
            library.check((library.AttributeList_Delete)(attributes))?;
            library.check((library.Archive_CloseEvtWriter)(archive, writer))?;
            // Readers expect a file of local definitions, even an empty one.
            let local = made(library, (library.Archive_GetDefWriter)(archive, location))?;
            library.check((library.Archive_CloseDefWriter)(archive, local))?;
            first_error(library).map(|()| events.count)
        }
    }

    /// Writes the definitions and the anchor file.
    pub fn finish(
        self,
        creator: &str,
        description: &str,
        properties: &[(&str, bool)],
        define: impl FnOnce(&mut DefinitionWriter<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Self { library, archive } = self;
        // SAFETY: the archive is open until the last call, and the library copies the texts.
        unsafe {
            library.check((library.Archive_CloseEvtFiles)(archive))?;
            library.check((library.Archive_CloseDefFiles)(archive))?;
            library.check((library.Archive_SetCreator)(archive, c_text(creator).as_ptr()))?;
            library.check((library.Archive_SetDescription)(archive, c_text(description).as_ptr()))?;
            for &(name, value) in properties {
                library.check((library.Archive_SetBoolProperty)(
                    archive,
                    c_text(name).as_ptr(),
                    value,
                    true,
                ))?;
            }
            let writer = made(library, (library.Archive_GetGlobalDefWriter)(archive))?;
            define(&mut DefinitionWriter { library, writer, texts: Interner::default() })?;
            library.check((library.Archive_Close)(archive))?;
        }
        first_error(library)
    }
}

fn first_error(library: &Library) -> anyhow::Result<()> {
    FIRST_ERROR.get().map_or(Ok(()), |code| Err(library.error(code)))
}

fn made(library: &Library, handle: Handle) -> anyhow::Result<Handle> {
    first_error(library)?;
    anyhow::ensure!(!handle.is_null(), "OTF2 ran out of memory");
    Ok(handle)
}

/// Its methods for events are in `library`.
pub struct EventWriter<'a> {
    library: &'a Library,
    writer: Handle,
    attributes: Handle,
    has_attributes: bool,
    count: u64,
    now_ns: u64,
}

impl<'a> EventWriter<'a> {
    /// The library refuses a time that runs backward.
    #[inline]
    pub(super) fn next_event(&mut self, ns: u64) -> (&'a Library, Handle, Handle, u64) {
        (self.count, self.now_ns) = (self.count + 1, self.now_ns.max(ns));
        let attributes = if std::mem::take(&mut self.has_attributes) { self.attributes } else { null_mut() };
        (self.library, self.writer, attributes, self.now_ns)
    }

    /// Gives the next event an attribute.
    pub fn with_number(&mut self, attribute: u32, value: u64) -> anyhow::Result<()> {
        self.has_attributes = true;
        // SAFETY: the list lives as long as `self`.
        self.library
            .check(unsafe { (self.library.AttributeList_AddUint64)(self.attributes, attribute, value) })
    }

    pub fn with_source_line(&mut self, attribute: u32, line: u32) -> anyhow::Result<()> {
        self.has_attributes = true;
        let add = self.library.AttributeList_AddSourceCodeLocationRef;
        // SAFETY: the list lives as long as `self`.
        self.library.check(unsafe { add(self.attributes, attribute, line) })
    }
}

/// Its methods for definitions of numbers alone are in `library`.
pub struct DefinitionWriter<'a> {
    pub(super) library: &'a Library,
    pub(super) writer: Handle,
    texts: Interner<CString>,
}

impl DefinitionWriter<'_> {
    /// Defines the text unless it has been, and returns its number.
    pub fn text(&mut self, text: &str) -> anyhow::Result<u32> {
        // A definition must fit in a chunk.
        let text = c_text(&text.chars().take(16_000).collect::<String>());
        let (known, id) = (self.texts.values.len(), self.texts.number(text));
        if let Some(new) = self.texts.values.get(known) {
            // SAFETY: the writer lives as long as `self`, and the library copies the text.
            let code = unsafe { (self.library.GlobalDefWriter_WriteString)(self.writer, id, new.as_ptr()) };
            self.library.check(code)?;
        }
        Ok(id)
    }

    pub fn group(&mut self, id: u32, kind: u8, paradigm: u8, members: &[u64]) -> anyhow::Result<()> {
        let (name, write) = (self.text("")?, self.library.GlobalDefWriter_WriteGroup);
        // SAFETY: the writer lives as long as `self`, and the count is that of the slice.
        let code = unsafe {
            write(self.writer, id, name, kind, paradigm, 0, members.len() as u32, members.as_ptr())
        };
        self.library.check(code)
    }
}
