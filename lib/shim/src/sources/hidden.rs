//! The C library's functions for threads and signals, which our exports of the same names hide.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::{pthread_attr_t, pthread_t, sighandler_t, sigset_t};

pub struct Hidden<F>(&'static CStr, AtomicUsize, PhantomData<F>);

impl<F: Copy> Hidden<F> {
    pub fn get(&self) -> F {
        let mut address = self.1.load(Ordering::Relaxed);
        // SAFETY: the C library defines each of these names, as a function of the type given below.
        unsafe {
            if address == 0 {
                address = libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()) as usize;
                self.1.store(address, Ordering::Relaxed);
            }
            std::mem::transmute_copy(&address)
        }
    }
}

pub type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

macro_rules! hidden {
    ($($name:ident = $symbol:literal $arguments:tt -> $result:ty;)*) => {
        $(pub static $name: Hidden<unsafe extern "C" fn $arguments -> $result> =
            Hidden($symbol, AtomicUsize::new(0), PhantomData);)*

        /// A first call may otherwise come from a signal handler, where the loader cannot be asked.
        pub fn find_all() {
            $($name.get();)*
        }
    };
}

hidden! {
    PTHREAD_CREATE = c"pthread_create" (*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int;
    PTHREAD_SIGMASK = c"pthread_sigmask" (c_int, *const sigset_t, *mut sigset_t) -> c_int;
    SIGPROCMASK = c"sigprocmask" (c_int, *const sigset_t, *mut sigset_t) -> c_int;
    SIGACTION = c"sigaction" (c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    SIGNAL = c"signal" (c_int, sighandler_t) -> sighandler_t;
    SYSV_SIGNAL = c"__sysv_signal" (c_int, sighandler_t) -> sighandler_t;
}
