//! A child process that the program cannot notice, and that does not outlive it.
//!
//! Any process that has called `exec` sends its parent `SIGCHLD` when it ends, and can be taken by the
//! parent's `wait`. So the child's parent is not the program, but a supervisor: a clone of one of our
//! threads, which never calls `exec` and therefore ends with no signal, unseen by `wait`. It shares the
//! program's memory as `vfork` does, so nothing is copied, and no fork handler runs.
//!
//! The supervisor starts the child with `posix_spawn`, and reads from a pipe. When the program writes
//! to that or dies, it kills the child and collects it.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use crate::kept_file::KeptFile;
use crate::recorder;

const STACK_BYTES: usize = 64 << 10;
/// A child that is stuck in a file system cannot even be killed.
const PATIENCE: Duration = Duration::from_secs(1);
/// The supervisor's status if it could not start the child. Otherwise it is the signal that ended that.
const NOT_STARTED: c_int = 127;

unsafe extern "C" {
    /// `clone`, under the name that sanitisers leave alone. They would take it for a `fork`.
    fn __clone(
        run: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
    ) -> c_int;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    NotStarted,
    Exited,
    Signalled(c_int),
}

pub struct Child {
    kill_switch: KeptFile,
    ending: Receiver<Ending>,
}

/// All that the supervisor needs. It must not allocate, since it could be killed with a lock held.
struct Plan {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    input: RawFd,
    kill_switch: RawFd,
    highest_descriptor: RawFd,
}

impl Child {
    /// Runs `command` with `input` as its standard input, no other descriptor of ours or the program's,
    /// and every signal blocked. So a signal that is meant for the program leaves the child alone.
    pub fn start(command: Vec<CString>, input: impl AsFd) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let (kill_switch, reader) = (KeptFile::copy_of(writer)?, KeptFile::copy_of(reader)?);
        let input = KeptFile::copy_of(input)?;
        let environment = environment();
        let highest_descriptor = std::fs::read_dir("/proc/self/fd")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .max()
            .unwrap_or(0);
        let (sender, ending) = sync_channel(1);
        let number = |file: &KeptFile| file.get().map_or(-1, AsRawFd::as_raw_fd);
        let pointers = |words: &[CString]| words.iter().map(|word| word.as_ptr()).chain([null()]).collect();
        recorder::spawn(move || {
            let plan = Plan {
                arguments: pointers(&command),
                environment: pointers(&environment),
                input: number(&input),
                kill_switch: number(&reader),
                highest_descriptor,
            };
            let ended = run_supervisor(plan);
            drop((input, reader));
            let _ = sender.send(ended);
        })
        .ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { kill_switch, ending })
    }

    /// Kills the child unless it has ended, and says how it did end.
    pub fn kill(self) -> Ending {
        // Closing the pipe would not do if another thread has forked meanwhile.
        let _ = self.kill_switch.get().map(|mut pipe| pipe.write(&[0]));
        self.ending.recv_timeout(PATIENCE).unwrap_or(Ending::Signalled(libc::SIGKILL))
    }
}

/// The program's, without the variables that would load us or another tool into the child.
fn environment() -> Vec<CString> {
    let kept = std::env::vars_os().filter(|(name, _)| name != "LD_PRELOAD" && name != "LD_AUDIT");
    kept.filter_map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')).ok())
        .collect()
}

/// The calling thread sleeps until the supervisor has ended, which meanwhile uses its thread-local data.
fn run_supervisor(mut plan: Plan) -> Ending {
    let mut stack = vec![0u128; STACK_BYTES / size_of::<u128>()];
    let mut status = 0;
    // SAFETY: the stack is aligned, and `CLONE_VFORK` holds this thread here, with the stack and the
    // plan, until the supervisor is gone. The flags name no signal to send at its end.
    let is_collected = unsafe {
        let top = stack.as_mut_ptr_range().end.cast();
        let pid = __clone(supervise, top, libc::CLONE_VM | libc::CLONE_VFORK, (&raw mut plan).cast());
        pid > 0 && libc::waitpid(pid, &mut status, libc::__WCLONE) == pid
    };
    match libc::WEXITSTATUS(status) {
        _ if !is_collected => Ending::NotStarted,
        _ if libc::WIFSIGNALED(status) => Ending::Signalled(libc::WTERMSIG(status)),
        NOT_STARTED => Ending::NotStarted,
        0 => Ending::Exited,
        signal => Ending::Signalled(signal),
    }
}

extern "C" fn supervise(plan: *mut c_void) -> c_int {
    // SAFETY: `run_supervisor` passes its plan, whose lists of C strings end with null. This process has
    // its own copies of the descriptors and of the signals' actions, so the program's do not change.
    unsafe {
        let plan = &*plan.cast::<Plan>();
        // If the program ignores this signal, the child would vanish, and its id be free for another.
        libc::syscall(libc::SYS_rt_sigaction, libc::SIGCHLD, &[0u64; 4], 0, size_of::<u64>());
        let is_ours = |number| number == plan.input || number == plan.kill_switch;
        for number in (0..=plan.highest_descriptor).filter(|&number| !is_ours(number)) {
            libc::syscall(libc::SYS_close, number);
        }
        // Each takes the lowest free number: standard input, output and error.
        libc::fcntl(plan.input, libc::F_DUPFD, 0);
        for _ in 1..=2 {
            libc::syscall(libc::SYS_openat, libc::AT_FDCWD, c"/dev/null".as_ptr(), libc::O_WRONLY);
        }
        let (mut pid, arguments) = (0, plan.arguments.as_ptr());
        // Without attributes or file actions, every version of glibc does this without a fork.
        if libc::posix_spawn(
            &mut pid,
            *arguments,
            null(),
            null(),
            arguments.cast(),
            plan.environment.as_ptr().cast(),
        ) != 0
        {
            return NOT_STARTED;
        }
        // The program holds the child's input open until we end, so we must end as soon as the child does.
        let ended = libc::signalfd(-1, &crate::fault::signal_set([libc::SIGCHLD]), 0);
        let mut status = 0;
        while libc::waitpid(pid, &mut status, libc::WNOHANG) == 0 {
            let mut events =
                [plan.kill_switch, ended].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            libc::poll(events.as_mut_ptr(), 2, -1);
            if events[0].revents != 0 {
                libc::kill(pid, libc::SIGKILL);
                libc::waitpid(pid, &mut status, 0);
                break;
            }
            libc::syscall(
                libc::SYS_read,
                ended,
                [0u8; size_of::<libc::signalfd_siginfo>()].as_mut_ptr(),
                size_of::<libc::signalfd_siginfo>(),
            );
        }
        if libc::WIFSIGNALED(status) { libc::WTERMSIG(status) } else { 0 }
    }
}
