//! The life of the process around MPI: being loaded, forking and exiting.

use std::ffi::{CString, c_int, c_void};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use rankfold_launch::NESTED_VARIABLE;

use super::{INITIALISATIONS, conclude};
use crate::fault::shielded;
use crate::guard::Local;
use crate::settings::settings;
use crate::{message, recorder, sources};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    BeforeMpi,
    Running,
    Over,
    /// A copy of a rank, which shares its files and must not touch them.
    Forked,
}

static STAGE: AtomicU8 = AtomicU8::new(Stage::BeforeMpi as u8);

impl Stage {
    pub fn get() -> Self {
        [Self::BeforeMpi, Self::Running, Self::Over, Self::Forked][usize::from(STAGE.load(Ordering::Acquire))]
    }

    pub fn set(self) {
        STAGE.store(self as u8, Ordering::Release);
    }
}

/// Whether a rank started this process. From now on, those that it starts are told so.
pub fn pass_on_nesting() -> bool {
    let name = CString::new(NESTED_VARIABLE).unwrap_or_default();
    // SAFETY: one byte of the value changes in place, which unlike `setenv` is safe beside other threads.
    unsafe {
        let value = libc::getenv(name.as_ptr()).cast::<u8>().as_mut();
        value.filter(|value| **value != 0).is_some_and(|value| std::mem::replace(value, b'1') == b'1')
    }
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
        Stage::Running if INITIALISATIONS.load(Ordering::Relaxed) == 0 => conclude::alone(),
        Stage::Running => conclude::unfinished(),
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
