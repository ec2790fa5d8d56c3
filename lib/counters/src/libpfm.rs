//! A processor's native events, through libpfm where that is installed.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::OnceLock;

use perf_event_open_sys::bindings::perf_event_attr;

use crate::event::{Event, Unavailable, happens_in_kernel};

/// `PFM_PLM3` and `PFM_OS_PERF_EVENT` of `pfmlib.h`.
const USER_LEVEL: c_int = 8;
const FOR_PERF_EVENTS: c_int = 1;

/// `pfm_perf_encode_arg_t`.
#[repr(C)]
struct Request {
    attributes: *mut perf_event_attr,
    full_name: *mut *mut c_char,
    size: usize,
    results: [c_int; 4],
}

type Encode = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Request) -> c_int;

fn encoder() -> Option<Encode> {
    static ENCODE: OnceLock<Option<Encode>> = OnceLock::new();
    // SAFETY: these are the types that libpfm 4 gives its functions.
    *ENCODE.get_or_init(|| unsafe {
        let library = std::ptr::NonNull::new(libc::dlopen(c"libpfm.so.4".as_ptr(), libc::RTLD_NOW))?;
        let find = |name: &std::ffi::CStr| libc::dlsym(library.as_ptr(), name.as_ptr());
        let initialise =
            std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> c_int>>(find(c"pfm_initialize"))?;
        std::mem::transmute::<*mut c_void, Option<Encode>>(find(c"pfm_get_os_event_encoding"))
            .filter(|_| initialise() == 0)
    })
}

pub fn find(name: &str) -> Result<Event, Unavailable> {
    let encode = encoder().ok_or(Unavailable::UnknownWithoutLibpfm)?;
    let text = CString::new(name).map_err(|_| Unavailable::Unknown)?;
    let mut attributes = perf_event_attr::default();
    let mut request = Request {
        attributes: &mut attributes,
        full_name: std::ptr::null_mut(),
        size: size_of::<Request>(),
        results: [0; 4],
    };
    // SAFETY: a C string and a valid request.
    if unsafe { encode(text.as_ptr(), USER_LEVEL, FOR_PERF_EVENTS, &mut request) } != 0 {
        return Err(Unavailable::Unknown);
    }
    if happens_in_kernel(attributes.type_, attributes.config) {
        attributes.set_exclude_kernel(0);
    }
    Ok(Event { name: name.to_owned(), attributes })
}
