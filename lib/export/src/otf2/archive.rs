//! An OTF2 archive that is being written, by any number of threads.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use indexmap::IndexSet;

use super::callbacks::{FIRST_ERROR, FLUSH, LOCKING, MEMORY, note_error};
use super::library::{Handle, Library};
use super::writers::{DefinitionWriter, EventWriter, c_text};

const WRITE_MODE: u8 = 0;
const POSIX_SUBSTRATE: u8 = 1;
const NO_COMPRESSION: u8 = 1;
/// The least that the library allows. A reader holds a chunk for each location.
const SMALLEST_CHUNK: u64 = 256 << 10;
const LARGEST_CHUNK: u64 = 16 << 20;

/// One that is dropped unfinished is left open: after a failed write, closing it can crash the library.
pub struct Archive<'a> {
    library: &'a Library,
    archive: Handle,
}

// SAFETY: the library allows threads to share an archive that has locking callbacks, as long as each
// location's writer stays on one thread. `write_location` keeps its writer to itself.
unsafe impl Sync for Archive<'_> {}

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
            library.check((library.Archive_SetLockingCallbacks)(archive, &LOCKING, null_mut()))?;
            library.check((library.Archive_OpenEvtFiles)(archive))?;
            library.check((library.Archive_OpenDefFiles)(archive))?;
            Ok(Self { library, archive })
        }
    }

    /// Writes all events of a location, and returns their number.
    pub fn write_location(
        &self,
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
            define(&mut DefinitionWriter { library, writer, texts: IndexSet::new() })?;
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
