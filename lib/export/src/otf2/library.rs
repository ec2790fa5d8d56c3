//! The OTF2 library, loaded when it is first needed. Signatures and numbers are those of its 3.x headers.

use std::env;
use std::ffi::{CStr, OsString, c_char, c_int, c_void};
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};

/// Names the library's file, where the usual search does not find it.
const VARIABLE: &str = "RANKFOLD_OTF2_LIBRARY";
/// Debian and Ubuntu rename it, since another package has `libotf`.
const STEMS: [&str; 2] = ["libotf2.so", "libopen-trace-format2.so"];
/// Without development files there is only a numbered name. OTF2 3.0 has 10.
const SUFFIXES: [&str; 7] = [".15", ".14", ".13", ".12", ".11", ".10", ""];

pub type Handle = *mut c_void;
type Text = *const c_char;

/// An `OTF2_ErrorCode`.
#[must_use]
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Code(pub c_int);

/// The last argument is a `va_list`, which both supported processors pass as a pointer.
pub type ErrorCallback = extern "C" fn(Handle, Text, u64, Text, Code, Text, Handle) -> Code;

#[repr(C)]
pub struct FlushCallbacks {
    pub before: extern "C" fn(Handle, u8, u64, Handle, bool) -> u8,
    pub after: Option<extern "C" fn(Handle, u8, u64) -> u64>,
}

#[repr(C)]
pub struct MemoryCallbacks {
    pub allocate: unsafe extern "C" fn(Handle, u8, u64, *mut Handle, u64) -> Handle,
    pub free_all: unsafe extern "C" fn(Handle, u8, u64, *mut Handle, bool),
}

/// Each returns zero for success.
#[repr(C)]
pub struct LockingCallbacks {
    pub release: Option<extern "C" fn(Handle)>,
    pub create: unsafe extern "C" fn(Handle, *mut Handle) -> c_int,
    pub destroy: unsafe extern "C" fn(Handle, Handle) -> c_int,
    pub lock: unsafe extern "C" fn(Handle, Handle) -> c_int,
    pub unlock: unsafe extern "C" fn(Handle, Handle) -> c_int,
}

/// Declares the functions, and binds them.
macro_rules! functions {
    (
        raw { $($raw:ident: fn($($raw_type:ty),*) -> $result:ty;)* }
        events { $($event:ident as $event_method:ident($($event_argument:ident: $event_type:ty),*);)* }
        definitions { $($definition:ident as $definition_method:ident($($argument:ident: $type:ty),*);)* }
    ) => {
        #[allow(non_snake_case)]
        pub struct Library {
            $(pub $raw: unsafe extern "C" fn($($raw_type),*) -> $result,)*
            $(pub $event: unsafe extern "C" fn(Handle, Handle, u64, $($event_type),*) -> Code,)*
            $(pub $definition: unsafe extern "C" fn(Handle, $($type),*) -> Code,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn bind(loaded: libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of OTF2 3, and no earlier release has all these names.
                unsafe {
                    Ok(Self {
                        $($raw: *loaded.get(concat!("OTF2_", stringify!($raw)).as_bytes())?,)*
                        $($event: *loaded.get(concat!("OTF2_EvtWriter_", stringify!($event)).as_bytes())?,)*
                        $($definition: *loaded
                            .get(concat!("OTF2_GlobalDefWriter_", stringify!($definition)).as_bytes())?,)*
                        _loaded: loaded,
                    })
                }
            }
        }
    };
}

/// Calls `$apply!` with all functions. Those of writers have the name of the method that wraps them.
macro_rules! with_functions { ($apply:ident) => { $apply! {
    raw {
        Error_RegisterCallback: fn(Option<ErrorCallback>, Handle) -> Option<ErrorCallback>;
        Error_GetDescription: fn(Code) -> Text;
        Archive_Open: fn(Text, Text, u8, u64, u64, u8, u8) -> Handle;
        Archive_Close: fn(Handle) -> Code;
        Archive_SetFlushCallbacks: fn(Handle, *const FlushCallbacks, Handle) -> Code;
        Archive_SetMemoryCallbacks: fn(Handle, *const MemoryCallbacks, Handle) -> Code;
        Archive_SetLockingCallbacks: fn(Handle, *const LockingCallbacks, Handle) -> Code;
        Archive_SetSerialCollectiveCallbacks: fn(Handle) -> Code;
        Archive_SetCreator: fn(Handle, Text) -> Code;
        Archive_SetDescription: fn(Handle, Text) -> Code;
        Archive_SetBoolProperty: fn(Handle, Text, bool, bool) -> Code;
        Archive_OpenEvtFiles: fn(Handle) -> Code;
        Archive_CloseEvtFiles: fn(Handle) -> Code;
        Archive_OpenDefFiles: fn(Handle) -> Code;
        Archive_CloseDefFiles: fn(Handle) -> Code;
        Archive_GetEvtWriter: fn(Handle, u64) -> Handle;
        Archive_CloseEvtWriter: fn(Handle, Handle) -> Code;
        Archive_GetDefWriter: fn(Handle, u64) -> Handle;
        Archive_CloseDefWriter: fn(Handle, Handle) -> Code;
        Archive_GetGlobalDefWriter: fn(Handle) -> Handle;
        AttributeList_New: fn() -> Handle;
        AttributeList_Delete: fn(Handle) -> Code;
        AttributeList_AddUint64: fn(Handle, u32, u64) -> Code;
        AttributeList_AddSourceCodeLocationRef: fn(Handle, u32, u32) -> Code;
        GlobalDefWriter_WriteString: fn(Handle, u32, Text) -> Code;
        GlobalDefWriter_WriteGroup: fn(Handle, u32, u32, u8, u8, u32, u32, *const u64) -> Code;
    }
    events {
        Enter as enter(region: u32);
        Leave as leave(region: u32);
        MpiSend as send(receiver: u32, comm: u32, tag: u32, bytes: u64);
        MpiIsend as send_started(receiver: u32, comm: u32, tag: u32, bytes: u64, request: u64);
        MpiIsendComplete as send_done(request: u64);
        MpiRecv as receive(sender: u32, comm: u32, tag: u32, bytes: u64);
        MpiIrecvRequest as receive_started(request: u64);
        MpiIrecv as receive_done(sender: u32, comm: u32, tag: u32, bytes: u64, request: u64);
        MpiRequestCancelled as cancelled(request: u64);
        MpiCollectiveBegin as collective_begin();
        MpiCollectiveEnd as collective_end(operation: u8, comm: u32, root: u32, sent: u64, received: u64);
        NonBlockingCollectiveRequest as collective_started(request: u64);
        NonBlockingCollectiveComplete as collective_done(
            operation: u8, comm: u32, root: u32, sent: u64, received: u64, request: u64
        );
        RmaCollectiveBegin as fence_begin();
        RmaCollectiveEnd as fence_end(operation: u8, level: u32, window: u32, root: u32, sent: u64, received: u64);
        RmaPut as put(window: u32, target: u32, bytes: u64, id: u64);
        RmaGet as get(window: u32, target: u32, bytes: u64, id: u64);
        RmaAtomic as atomic(window: u32, target: u32, kind: u8, sent: u64, received: u64, id: u64);
        RmaOpCompleteBlocking as access_done(window: u32, id: u64);
    }
    definitions {
        WriteClockProperties as clock(ticks_per_second: u64, offset: u64, length: u64, unix_ns: u64);
        WriteParadigm as paradigm(paradigm: u8, name: u32, class: u8);
        WriteAttribute as attribute(id: u32, name: u32, description: u32, kind: u8);
        WriteSystemTreeNode as system_node(id: u32, name: u32, class: u32, parent: u32);
        WriteSystemTreeNodeDomain as system_domain(node: u32, domain: u8);
        WriteLocationGroup as location_group(id: u32, name: u32, kind: u8, node: u32, creator: u32);
        WriteLocation as location(id: u64, name: u32, kind: u8, events: u64, group: u32);
        WriteRegion as region(
            id: u32, name: u32, canonical: u32, description: u32, role: u8, paradigm: u8, flags: u32,
            file: u32, first_line: u32, last_line: u32
        );
        WriteSourceCodeLocation as source_line(id: u32, file: u32, line: u32);
        WriteComm as comm(id: u32, name: u32, group: u32, parent: u32, flags: u32);
        WriteInterComm as inter_comm(id: u32, name: u32, group: u32, other_group: u32, common: u32, flags: u32);
        WriteRmaWin as window(id: u32, name: u32, comm: u32, flags: u32);
    }
} } }
pub(super) use with_functions;
with_functions!(functions);

fn open(file: &OsString) -> Result<Library, libloading::Error> {
    // SAFETY: loading OTF2 runs no code that cares who loads it, or when.
    Library::bind(unsafe { libloading::Library::new(file) }?)
}

impl Library {
    pub fn load() -> anyhow::Result<Self> {
        if let Some(file) = env::var_os(VARIABLE).filter(|file| !file.is_empty()) {
            return open(&file)
                .with_context(|| format!("{VARIABLE} must name the library of OTF2 3.0 or later"));
        }
        // Modules often put a package's commands on the path, but not its libraries.
        let path = env::var_os("PATH").unwrap_or_default();
        let commands =
            env::split_paths(&path).filter(|bin| bin.is_absolute() && bin.join("otf2-print").exists());
        let beside = commands.flat_map(|bin| ["../lib", "../lib64"].map(|lib| bin.join(lib)));
        let mut too_old = None;
        for directory in std::iter::once(PathBuf::new()).chain(beside) {
            for name in STEMS.iter().flat_map(|stem| SUFFIXES.map(|suffix| format!("{stem}{suffix}"))) {
                match open(&directory.join(name).into()) {
                    Ok(library) => return Ok(library),
                    Err(error @ libloading::Error::DlSym { .. }) => too_old = Some(error),
                    Err(_) => {}
                }
            }
        }
        bail!(
            "the otf2 export needs the shared library of OTF2 3.0 or later{}. Load your site's otf2 or scorep \
             module, install otf2-tools (Debian, Ubuntu) or otf2 (Fedora, Spack), or set {VARIABLE} to its file",
            too_old.map_or_else(String::new, |error| format!(", and found only an older one ({error})"))
        )
    }

    #[inline]
    pub fn check(&self, code: Code) -> anyhow::Result<()> {
        if code.0 == 0 { Ok(()) } else { Err(self.error(code)) }
    }

    #[cold]
    pub fn error(&self, code: Code) -> anyhow::Error {
        // SAFETY: the library has a constant text for every code, known or not.
        anyhow!("OTF2: {}", unsafe { CStr::from_ptr((self.Error_GetDescription)(code)) }.to_string_lossy())
    }
}
