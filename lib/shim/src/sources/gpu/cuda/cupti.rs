//! NVIDIA's profiling library: where it is, and the few functions of it that are used.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::modules;
use crate::symbols::Scope;

/// Zero is success.
pub type Status = c_int;
pub type Subscriber = usize;
pub type Callback = unsafe extern "C" fn(user: usize, domain: u32, id: u32, data: *const c_void);
pub type BufferRequested = extern "C" fn(buffer: &mut *mut u8, bytes: &mut usize, most_records: &mut usize);
pub type BufferCompleted =
    unsafe extern "C" fn(context: usize, stream: u32, buffer: *mut u8, bytes: usize, used: usize);

/// The version of CUDA 11.8's interface. From CUDA 13 on, versions are numbered as CUDA's are.
const OLDEST_VERSION: u32 = 18;
const CUDA_14: u32 = 140_000;
/// The endings of its soname, from the newest CUDA to the oldest.
const SONAME_VERSIONS: [&str; 3] = ["13", "12", "11.8"];

macro_rules! functions {
    ($($field:ident = $name:literal: $kind:ty;)*) => {
        pub struct Cupti {
            $(pub $field: $kind,)*
        }

        impl Cupti {
            fn within(library: Scope) -> Option<Self> {
                // SAFETY: each function has had the type given here in every version that has it.
                Some(unsafe { Self { $($field: std::mem::transmute::<usize, $kind>(library.find($name)?),)* } })
            }
        }
    };
}

functions! {
    version = c"cuptiGetVersion": extern "C" fn(&mut u32) -> Status;
    timestamp = c"cuptiGetTimestamp": extern "C" fn(&mut u64) -> Status;
    status_name = c"cuptiGetResultString": extern "C" fn(Status, &mut *const c_char) -> Status;
    subscribe = c"cuptiSubscribe": extern "C" fn(&mut Subscriber, Callback, usize) -> Status;
    unsubscribe = c"cuptiUnsubscribe": extern "C" fn(Subscriber) -> Status;
    callback_name = c"cuptiGetCallbackName": extern "C" fn(u32, u32, &mut *const c_char) -> Status;
    enable_callback = c"cuptiEnableCallback": extern "C" fn(u32, Subscriber, u32, u32) -> Status;
    register_buffers = c"cuptiActivityRegisterCallbacks": extern "C" fn(BufferRequested, BufferCompleted) -> Status;
    enable_activity = c"cuptiActivityEnable": extern "C" fn(u32) -> Status;
    disable_activity = c"cuptiActivityDisable": extern "C" fn(u32) -> Status;
    flush = c"cuptiActivityFlushAll": extern "C" fn(u32) -> Status;
    next_record = c"cuptiActivityGetNextRecord": unsafe extern "C" fn(*mut u8, usize, &mut *const u8) -> Status;
    dropped_records = c"cuptiActivityGetNumDroppedRecords": extern "C" fn(usize, u32, &mut usize) -> Status;
}

static CUPTI: OnceLock<Cupti> = OnceLock::new();

impl Cupti {
    /// The library stays loaded for good, since the driver keeps pointers into it.
    pub fn open() -> Result<&'static Self, String> {
        let library = loaded().or_else(|| candidates().iter().find_map(|path| Scope::load(path))).ok_or(
            "NVIDIA's libcupti was not found. Set CUDA_HOME, or add its directory to LD_LIBRARY_PATH",
        )?;
        let cupti = Self::within(library).ok_or("this libcupti is older than CUDA 11.8")?;
        let mut version = 0;
        (cupti.version)(&mut version);
        if !(OLDEST_VERSION..CUDA_14).contains(&version) {
            return Err(format!(
                "libcupti has version {version}, and only those of CUDA 11.8 to 13 are known"
            ));
        }
        Ok(CUPTI.get_or_init(|| cupti))
    }

    pub fn get() -> Option<&'static Self> {
        CUPTI.get()
    }

    pub fn check(&self, status: Status) -> Result<(), String> {
        const ANOTHER_SUBSCRIBER: Status = 39;
        match status {
            0 => Ok(()),
            ANOTHER_SUBSCRIBER => Err("another profiler is using CUPTI".to_owned()),
            _ => {
                let name = text(|name| (self.status_name)(status, name)).unwrap_or(c"an unknown error");
                Err(format!("CUPTI answered {}", name.to_string_lossy()))
            }
        }
    }
}

/// The text that `ask` points to. CUPTI's names are constants.
pub fn text(ask: impl FnOnce(&mut *const c_char) -> Status) -> Option<&'static CStr> {
    let mut text = std::ptr::null();
    // SAFETY: on success it is a C string in the library, which is never unloaded.
    (ask(&mut text) == 0 && !text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// The copy that the program has already. Two copies in one process would fight over the driver.
pub fn loaded() -> Option<Scope> {
    Scope::of(&modules::named("libcupti")?.name)
}

/// Where libcupti may be, with the copy that belongs to the program's own CUDA first.
fn candidates() -> Vec<CString> {
    let runtime =
        modules::named("libcudart").map(|module| PathBuf::from(OsStr::from_bytes(module.name.to_bytes())));
    let beside_runtime = runtime.as_deref().and_then(Path::parent).into_iter().flat_map(|directory| {
        // The toolkit before CUDA 13 has it among its extras, and PyPI in a package of its own.
        [".", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64", "../../cuda_cupti/lib"]
            .map(|way| directory.join(way))
    });
    // PyTorch, if it is imported later, will be bound to whichever copy is loaded, and may need its own.
    let site_packages = modules::find_map(|module| {
        let mut directories = Path::new(OsStr::from_bytes(module.name.to_bytes())).ancestors();
        directories
            .find(|directory| directory.ends_with("site-packages") || directory.ends_with("dist-packages"))
            .map(Path::to_owned)
    });
    let in_python = site_packages
        .into_iter()
        .flat_map(|packages| ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"].map(|way| packages.join(way)));
    let in_toolkit = |toolkit: PathBuf| ["lib64", "extras/CUPTI/lib64"].map(|way| toolkit.join(way));
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    // With no directory, the loader searches its own.
    let directories = in_python
        .chain(beside_runtime)
        .chain(named.filter(|toolkit| toolkit.is_absolute()).flat_map(in_toolkit))
        .chain([PathBuf::new()])
        .chain(in_toolkit("/usr/local/cuda".into()));
    directories
        .flat_map(|directory| SONAME_VERSIONS.map(|version| directory.join(format!("libcupti.so.{version}"))))
        .filter_map(|path| CString::new(path.into_os_string().into_vec()).ok())
        .collect()
}
