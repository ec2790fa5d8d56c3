//! The process that folds for this rank, so that no allocation, crash or hang in the fold is the program's.

use std::ffi::CString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant, SystemTime};

use rankfold_launch::worker::{self, Message, Part, Task};
use rankfold_launch::{RunDirectory, Settings, fold_time};

use super::child::{Child, Ending};
use super::closing::{self, Obstacle};
use super::headroom;
use crate::fault::is_planted;
use crate::kept_file::KeptFile;

/// For a worker that is told to stop, to remove its half-written outputs.
const TIME_TO_TIDY: Duration = Duration::from_millis(200);

/// Reading and writing fail once its time is up.
pub struct Worker {
    socket: KeptFile,
    /// `None` once it has been killed.
    child: Option<Child>,
    deadline: Instant,
}

impl Worker {
    /// `ranks_on_host` counts the workers that will draw on this host's memory.
    pub fn start(
        settings: &Settings,
        run: &RunDirectory,
        part: Option<Part>,
        ranks_on_host: usize,
    ) -> Result<Self, Obstacle> {
        let rank = part.as_ref().map_or(0, |part| part.rank);
        let directory = run.path().map_err(|_| Obstacle::Declined)?;
        let task = Task {
            shown_directory: closing::shown(&directory).into(),
            directory: directory.into(),
            run: run.id.0,
            part,
            time_allowed: fold_time::allowed(settings, SystemTime::now()),
            memory_allowed: headroom::for_worker(rank, ranks_on_host),
            has_planted_fault: is_planted("fold", rank),
        };
        if task.time_allowed.is_zero() {
            return Err(Obstacle::Time);
        }
        if task.memory_allowed.is_some_and(|bytes| bytes < headroom::LEAST_NEED) {
            return Err(Obstacle::Memory);
        }
        let mut worker = Self::spawn(settings, task.time_allowed).map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => Obstacle::Memory,
            _ => Obstacle::NoWorker,
        })?;
        worker::send(&mut worker, &task).map_err(|error| worker.diagnose(&error))?;
        Ok(worker)
    }

    fn spawn(settings: &Settings, time_allowed: Duration) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = KeptFile::copy_of(ours)?;
        let command = vec![CString::new(settings.rankfold_run.as_bytes())?, CString::new(worker::ARGUMENT)?];
        Ok(Self {
            socket,
            child: Some(Child::start(command, theirs)?),
            deadline: Instant::now() + time_allowed,
        })
    }

    pub fn next_message(&mut self) -> Result<Message, Obstacle> {
        worker::receive(self).map_err(|error| self.diagnose(&error))
    }

    /// Kills a worker that could not be read or written, and says what became of it.
    pub fn diagnose(&mut self, error: &io::Error) -> Obstacle {
        match self.child.take().map(Child::kill) {
            _ if error.kind() == ErrorKind::TimedOut => Obstacle::Time,
            // Rust aborts a process whose allocation fails.
            Some(Ending::Signalled(libc::SIGABRT)) => Obstacle::Memory,
            Some(Ending::Signalled(_)) => Obstacle::WorkerDied,
            _ => Obstacle::NoWorker,
        }
    }

    /// Repeats `transfer` until it would not block, and meanwhile waits for `event`.
    fn when_ready(
        &self,
        event: i16,
        mut transfer: impl FnMut(&std::fs::File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let socket = self.socket.get().ok_or(ErrorKind::BrokenPipe)?;
        loop {
            let left = self.deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
            match transfer(socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            let mut awaited = libc::pollfd { fd: socket.as_raw_fd(), events: event, revents: 0 };
            // SAFETY: the list has the one entry that is stated.
            unsafe { libc::poll(&mut awaited, 1, left.as_millis().clamp(1, i32::MAX as u128) as i32) };
        }
    }
}

impl Read for Worker {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.when_ready(libc::POLLIN, |mut socket| socket.read(bytes))
    }
}

impl Write for Worker {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(libc::POLLOUT, |mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Some(child) = self.child.take() else { return };
        // SAFETY: the descriptor is still our socket. The worker's next read fails, and it ends by itself.
        self.socket.get().map(|socket| unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_WR) });
        self.deadline = Instant::now() + TIME_TO_TIDY;
        let _ = io::copy(self, &mut io::sink());
        child.kill();
    }
}
