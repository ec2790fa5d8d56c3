//! The definition that one of our exports hides.
//!
//! `lib/shim-io` compiles this file too, so it uses no other module or crate.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(scope: isize, name: *const c_char) -> usize;
    fn dlerror() -> *const c_char;
}

/// A function of type `F`, which is looked for until it is found.
pub struct NextDefinition<F> {
    name: &'static CStr,
    address: AtomicUsize,
    function: PhantomData<F>,
}

impl<F: Copy> NextDefinition<F> {
    /// `name` ends with a zero byte.
    ///
    /// # Safety
    /// `F` is a pointer to a function, and whatever has this name is such a function.
    pub const unsafe fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Self { name, address: AtomicUsize::new(0), function: PhantomData }
    }

    /// The first definition in the libraries that come after this one.
    #[inline]
    pub fn get(&self) -> Option<F> {
        // SAFETY: the name is a C string. `dlerror` clears the failure that the program might see.
        self.get_or_find(|name| unsafe {
            let address = dlsym(RTLD_NEXT, name.as_ptr());
            dlerror();
            Some(address)
        })
    }

    /// For a definition that has to be looked for in another way.
    #[inline]
    pub fn get_or_find(&self, find: impl FnOnce(&CStr) -> Option<usize>) -> Option<F> {
        let mut address = self.address.load(Ordering::Acquire);
        if address == 0 {
            address = find(self.name).filter(|&address| address != 0)?;
            self.address.store(address, Ordering::Release);
        }
        // SAFETY: whoever called `new` has promised that this is an `F`.
        Some(unsafe { std::mem::transmute_copy(&address) })
    }
}

/// Declares statics for functions of the C library, and looks them up as this library is loaded. A first call
/// may come from a signal handler, where the loader cannot be asked.
macro_rules! next_definitions {
    ($(unsafe $visibility:vis $name:ident = $symbol:expr => $function:ty;)*) => {$(
        // SAFETY: the declaration, which says `unsafe`, vouches for the type.
        $visibility static $name: NextDefinition<$function> = unsafe { NextDefinition::new(concat!($symbol, "\0")) };
        const _: () = {
            extern "C" fn find() {
                $name.get();
            }
            #[used]
            #[unsafe(link_section = ".init_array")]
            static ON_LOAD: extern "C" fn() = find;
        };
    )*};
}
pub(crate) use next_definitions;
