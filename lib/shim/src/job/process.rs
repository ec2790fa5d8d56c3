//! The life of the process around MPI: being loaded, forking and exiting.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering;

use super::state::{INITIALISATIONS, Stage, is_launched_process};
use super::{finalize, without_mpi};
use crate::fault::catch_panic;
use crate::guard::Local;
use crate::symbols::{NextDefinition, next_definitions};
use crate::{message, recorder, sources};

next_definitions! {
    unsafe EXIT = "_exit" => extern "C" fn(c_int) -> !;
}

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // A panic is reported as the reason why recording stopped.
    std::panic::set_hook(Box::new(|_| {}));
    message::note_original_stream();
    if is_launched_process() {
        message::keep_stream();
    }
    // SAFETY: valid handlers and name. Tied to no library, the exit handler runs after every destructor,
    // any of which may still call `MPI_Finalize`.
    unsafe {
        __cxa_atexit(on_exit, std::ptr::null_mut(), std::ptr::null_mut());
        libc::pthread_atfork(None, None, Some(in_forked_child));
    }
    catch_panic(sources::load);
    catch_panic(without_mpi::begin);
}

extern "C" fn in_forked_child() {
    message::release_stream();
    sources::in_forked_child();
    // A child of a process that has not used MPI may yet become a rank.
    if Stage::get() != Stage::BeforeMpi {
        Stage::Forked.set();
        recorder::turn_off();
    }
}

extern "C" fn on_exit(_: *mut c_void) {
    let _guard = Local::get().enter_own_work();
    catch_panic(|| match Stage::get() {
        Stage::BeforeMpi | Stage::WithoutMpi => without_mpi::end(),
        Stage::Running if INITIALISATIONS.load(Ordering::Relaxed) == 0 => finalize::finish_unfolded(),
        Stage::Running => finalize::leave_unfinished(),
        Stage::Over | Stage::Forked => {}
    });
}

/// Some shells leave this way, and so may Python.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    without_mpi::end();
    EXIT.get().inspect(|exit| exit(status));
    loop {
        // SAFETY: this is the system call that the C library's `_exit` makes.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
