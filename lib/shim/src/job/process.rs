//! The life of the process around MPI: being loaded, forking and exiting.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::finalize;
use super::state::{INITIALISATIONS, Stage};
use crate::fault::shielded;
use crate::guard::Local;
use crate::settings::settings;
use crate::{message, recorder, sources};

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
static NEXT_EXIT: AtomicUsize = AtomicUsize::new(0);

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
        NEXT_EXIT.store(libc::dlsym(libc::RTLD_NEXT, c"_exit".as_ptr()) as usize, Ordering::Relaxed);
    }
    shielded(sources::load);
}

fn is_launched_process() -> bool {
    settings().is_some_and(|settings| settings.launched_pid == std::process::id())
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
    shielded(|| match Stage::get() {
        Stage::BeforeMpi => explain_silence(),
        Stage::Running if INITIALISATIONS.load(Ordering::Relaxed) == 0 => finalize::finish_unfolded(),
        Stage::Running => finalize::leave_unfinished(),
        Stage::Over | Stage::Forked => {}
    });
}

/// Some shells leave this way, and a script that ran no MPI program needs its explanation too.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    if Stage::get() == Stage::BeforeMpi && is_launched_process() {
        on_exit(std::ptr::null_mut());
    }
    // SAFETY: the C library's own `_exit`, or the system call that it makes.
    unsafe {
        let next: Option<extern "C" fn(c_int) -> !> = std::mem::transmute(NEXT_EXIT.load(Ordering::Relaxed));
        next.inspect(|next| next(status));
        loop {
            libc::syscall(libc::SYS_exit_group, status);
        }
    }
}

fn explain_silence() {
    let Some(settings) = settings().filter(|_| is_launched_process() && rankfold_launch::is_first_process())
    else {
        return;
    };
    // SAFETY: all zeros is a valid value, and a valid place to write.
    let had_children = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) == 0 && usage.ru_minflt > 0
    };
    if !(had_children && rankfold_launch::was_recorded_since(settings, settings.launched_at)) {
        message::say(&format!(
            "Nothing was recorded: {} made no call to MPI_Init that could be seen. It uses no MPI or a serial stub, \
             has MPI linked in statically, calls it through dlsym, or starts its ranks without this environment.",
            settings.launched_program
        ));
    }
}
