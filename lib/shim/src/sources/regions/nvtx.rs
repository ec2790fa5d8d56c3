//! NVTX. Each module that embeds it loads `NVTX_INJECTION64_PATH`, and lets us fill its tables of functions.

use std::ffi::{c_char, c_int, c_uint};

use libc::wchar_t;
use rankfold_rank_file::{Label, Mark};

use super::annotate::{Api, Name, SWITCH, annotate, new_range_number};
use crate::sources::events::as_own_work;

const CALLBACKS_EXPORT_TABLE: u32 = 1;
const CORE_MODULE: c_int = 1;
const DOMAINS_MODULE: c_int = 5;
/// What a push or a pop returns when no tool is attached, and so what the program is used to.
const NO_DEPTH: c_int = -2;

#[repr(C)]
struct Callbacks {
    struct_size: usize,
    function_table: unsafe extern "C" fn(c_int, &mut *const *mut *const (), &mut c_uint) -> c_int,
}

#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category_colour_and_payload: [u32; 7],
    message_type: i32,
    message: usize,
}

/// The three ways in which NVTX passes a name.
trait Message: Copy {
    /// # Safety
    /// It is null, or points to what its type says.
    unsafe fn name<'a>(self) -> Name<'a>;
}

type Narrow = *const c_char;
type Wide = *const wchar_t;
type Extended = *const Attributes;

impl Message for Narrow {
    unsafe fn name<'a>(self) -> Name<'a> {
        // SAFETY: a narrow message is null or a C string.
        unsafe { Name::at(self) }
    }
}

impl Message for Wide {
    unsafe fn name<'a>(self) -> Name<'a> {
        // SAFETY: a wide message that is not null ends with a zero.
        let units = (!self.is_null())
            .then(|| unsafe { std::slice::from_raw_parts(self.cast::<u32>(), libc::wcslen(self)) });
        let character = |&unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER);
        let label = as_own_work(|| {
            let text =
                SWITCH.is_on().then(|| String::from_iter(units.into_iter().flatten().map(character)))?;
            Some(Name::Text(text.as_bytes()).label())
        });
        Name::Known(label.unwrap_or(Label::NONE))
    }
}

impl Message for Extended {
    unsafe fn name<'a>(self) -> Name<'a> {
        // SAFETY: the attributes are null or valid, and `message_type` says what `message` is.
        unsafe {
            match self.as_ref().map(|attributes| (attributes.message_type, attributes.message)) {
                Some((1, text)) => (text as Narrow).name(),
                Some((2, text)) => (text as Wide).name(),
                Some((3, handle @ 1..)) => Name::Known(Label((handle - 1) as u32)),
                _ => Name::Text(b""),
            }
        }
    }
}

/// The handle of a string or a domain is its label, plus one so as not to be null.
unsafe extern "C" fn create<M: Message>(message: M) -> usize {
    // SAFETY: NVTX passes on the program's message, which its API requires to be valid.
    unsafe { message.name() }.register().0 as usize + 1
}

unsafe extern "C" fn register<M: Message>(_domain: u64, message: M) -> usize {
    // SAFETY: NVTX passes on the program's message, which its API requires to be valid.
    unsafe { create(message) }
}

unsafe extern "C" fn mark_in<M: Message>(_domain: u64, message: M) {
    // SAFETY: NVTX passes on the program's message, which its API requires to be valid.
    annotate(Mark::Moment, unsafe { message.name() }, 0);
}

unsafe extern "C" fn start_in<M: Message>(_domain: u64, message: M) -> u64 {
    let range = new_range_number();
    // SAFETY: NVTX passes on the program's message, which its API requires to be valid.
    annotate(Mark::RangeBegin, unsafe { message.name() }, Api::Nvtx.handle(range));
    range
}

extern "C" fn end_in(_domain: u64, range: u64) {
    if range != 0 {
        annotate(Mark::RangeEnd, Name::ANY, Api::Nvtx.handle(range));
    }
}

unsafe extern "C" fn push_in<M: Message>(domain: u64, message: M) -> c_int {
    // SAFETY: NVTX passes on the program's message, which its API requires to be valid.
    annotate(Mark::Begin, unsafe { message.name() }, Api::Nvtx.handle(domain));
    NO_DEPTH
}

extern "C" fn pop_in(domain: u64) -> c_int {
    annotate(Mark::End, Name::ANY, Api::Nvtx.handle(domain));
    NO_DEPTH
}

unsafe extern "C" fn mark<M: Message>(message: M) {
    // SAFETY: NVTX passes on the program's message, which its API requires to be valid.
    unsafe { mark_in(0, message) }
}

unsafe extern "C" fn start<M: Message>(message: M) -> u64 {
    // SAFETY: NVTX passes on the program's message, which its API requires to be valid.
    unsafe { start_in(0, message) }
}

extern "C" fn end(range: u64) {
    end_in(0, range);
}

unsafe extern "C" fn push<M: Message>(message: M) -> c_int {
    // SAFETY: NVTX passes on the program's message, which its API requires to be valid.
    unsafe { push_in(0, message) }
}

extern "C" fn pop() -> c_int {
    pop_in(0)
}

/// Module, place in its table, and function. NVTX makes the rest do nothing.
const FUNCTIONS: [(c_int, c_uint, *const ()); 20] = [
    (CORE_MODULE, 1, mark::<Extended> as _),
    (CORE_MODULE, 2, mark::<Narrow> as _),
    (CORE_MODULE, 3, mark::<Wide> as _),
    (CORE_MODULE, 4, start::<Extended> as _),
    (CORE_MODULE, 5, start::<Narrow> as _),
    (CORE_MODULE, 6, start::<Wide> as _),
    (CORE_MODULE, 7, end as _),
    (CORE_MODULE, 8, push::<Extended> as _),
    (CORE_MODULE, 9, push::<Narrow> as _),
    (CORE_MODULE, 10, push::<Wide> as _),
    (CORE_MODULE, 11, pop as _),
    (DOMAINS_MODULE, 1, mark_in::<Extended> as _),
    (DOMAINS_MODULE, 2, start_in::<Extended> as _),
    (DOMAINS_MODULE, 3, end_in as _),
    (DOMAINS_MODULE, 4, push_in::<Extended> as _),
    (DOMAINS_MODULE, 5, pop_in as _),
    (DOMAINS_MODULE, 10, register::<Narrow> as _),
    (DOMAINS_MODULE, 11, register::<Wide> as _),
    (DOMAINS_MODULE, 12, create::<Narrow> as _),
    (DOMAINS_MODULE, 13, create::<Wide> as _),
];

#[unsafe(export_name = "InitializeInjectionNvtx2")]
unsafe extern "C" fn attach(export_table: unsafe extern "C" fn(u32) -> Option<&'static Callbacks>) -> c_int {
    // SAFETY: NVTX answers with its own tables, whose entries are null or point to a function pointer.
    unsafe {
        let Some(callbacks) = export_table(CALLBACKS_EXPORT_TABLE) else { return 0 };
        for (module, place, function) in FUNCTIONS {
            let (mut table, mut length) = (std::ptr::null(), 0);
            if (callbacks.function_table)(module, &mut table, &mut length) != 0
                && place < length
                && let Some(slot) = table.add(place as usize).read().as_mut()
            {
                *slot = function;
            }
        }
    }
    1
}
