//! Child processes that cannot hang a test or outlive it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// Only there to end a hang, so long enough for any load.
const PATIENCE_S: u64 = 180;

pub trait Launch {
    /// Starts the command with no input, and its output captured.
    fn start(&mut self) -> Running {
        self.start_reading(Stdio::null())
    }

    fn start_reading(&mut self, input: Stdio) -> Running;

    /// Runs the command to its end.
    fn finish(&mut self) -> Finished {
        self.start().finish()
    }
}

impl Launch for Command {
    fn start_reading(&mut self, input: Stdio) -> Running {
        println!("$ {self:?}");
        // Files, unlike pipes, never fill, and can be read while the command runs.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.stdin(input).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let child = self.spawn().unwrap_or_else(|error| {
            panic!("cannot start {:?}: {error}. Run `scripts/setup test`.", self.get_program())
        });
        Running { child, stdout, stderr }
    }
}

/// A command that is killed, with its descendants, when dropped.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its descendants that have `word` in their command line.
    pub fn descendants_with(&self, word: &str) -> Vec<u32> {
        let has_word = |id: &u32| {
            fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|line| line.contains(word))
        };
        family(self.id()).into_iter().filter(|&id| id != self.id()).filter(has_word).collect()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    /// Waits until `words` stand `times` times in its output.
    #[track_caller]
    pub fn wait_for(&mut self, words: &str, times: usize) {
        let printed = |running: &Self| running.stdout().matches(words).count() >= times;
        poll(PATIENCE_S, || printed(self) || self.has_ended());
        assert!(printed(self), "never printed {words:?}:\n{}{}", self.stdout(), text(&self.stderr));
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        self.finish_within(PATIENCE_S)
    }

    #[track_caller]
    pub fn finish_within(&mut self, seconds: u64) -> Finished {
        let ended = poll(seconds, || self.has_ended());
        let (stdout, stderr) = (self.stdout(), text(&self.stderr));
        assert!(ended, "still running after {seconds} s:\n{stdout}{stderr}");
        Finished { status: self.child.wait().unwrap(), stdout, stderr }
    }

    /// Sends SIGKILL to it and its descendants, as a scheduler does, and waits until all are dead.
    pub fn kill(&mut self) -> Finished {
        if !self.has_ended() {
            // Launchers put ranks in process groups of their own, so one signal would miss them.
            let family = family(self.id());
            family.iter().for_each(|&id| signal(id, libc::SIGKILL));
            wait_until("killed processes are dead", || family.iter().all(|&id| is_dead(id)));
        }
        self.finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}:\n{}{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Checks that each of `phrases` is in one of the two streams.
    #[track_caller]
    pub fn assert_says(&self, phrases: &[&str]) {
        let all = format!("{}{}", self.stdout, self.stderr);
        for phrase in phrases {
            assert!(all.contains(phrase), "{phrase:?} is not in:\n{all}");
        }
    }

    /// The lines of stderr that are Rankfold's.
    pub fn our_lines(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("rankfold:")).collect()
    }
}

/// Signals a process that the test started. One that has ended is no error.
pub fn signal(id: u32, signal: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(id.try_into().unwrap(), signal) };
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(PATIENCE_S, condition), "gave up waiting until {what}");
}

fn poll(seconds: u64, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed().as_secs() >= seconds {
            return false;
        }
        std::thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    true
}

fn text(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into()
}

fn threads(id: u32) -> impl Iterator<Item = std::path::PathBuf> {
    fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A process and its descendants.
fn family(id: u32) -> Vec<u32> {
    let lists = threads(id).filter_map(|thread| fs::read_to_string(thread.join("children")).ok());
    let children = lists.collect::<String>();
    let descendants = children.split_whitespace().flat_map(|child| family(child.parse().unwrap()));
    descendants.chain([id]).collect()
}

pub fn is_dead(id: u32) -> bool {
    let mut states = threads(id).filter_map(|thread| fs::read_to_string(thread.join("status")).ok());
    states.all(|status| status.contains("State:\tZ"))
}
