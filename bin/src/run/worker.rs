//! `rankfold-run` as the process that folds for a rank. `rankfold_launch::worker` has the protocol.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use rankfold_fold::{Alone, Exchange, Share, TimelineOptions};
use rankfold_launch::worker::{self, END_OF_PART, Message, Task};
use rankfold_merge::{Folded, fold_to_files};
use rankfold_rank_file::run::{RANKS_DIRECTORY, read_run_id};
use rankfold_rank_file::{FORMAT_VERSION, RankPaths, Run, RunId};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

/// Each worker holds its own rank's slices, and shares the host's memory with the program.
const SLICES_PER_RANK: u64 = 300_000;

/// Talks to the rank through standard input, which is a socket. Returns the exit status.
pub fn serve() -> i32 {
    let serve = || {
        yield_to_the_program();
        let rank = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let task: Task = worker::receive(&mut &rank)?;
        let last = match fold(task, &rank) {
            Ok(folded) => Message::Folded(folded.map(|folded| folded.closing_lines()).unwrap_or_default()),
            Err(error) => Message::Failed(format!("{error:#}")),
        };
        worker::send(&mut &rank, &last)
    };
    serve().is_err().into()
}

/// Makes this process die with its parent, before any other if memory runs out, and without a core file.
fn yield_to_the_program() {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    lower_limit(Resource::Core, 0);
}

fn lower_limit(resource: Resource, most: u64) {
    let limit = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
    let _ = setrlimit(resource, Rlimit { current: limit, maximum: limit });
}

fn fold(task: Task, rank: &File) -> anyhow::Result<Option<Folded>> {
    // Schedulers may end a whole job if the kernel kills any process of it for memory. It is better
    // that an allocation fails first.
    task.memory_allowed.inspect(|&bytes| lower_limit(Resource::Data, bytes));
    // A working directory stays the same one if the user moves it.
    std::env::set_current_dir(&task.directory)?;
    let (here, ranks_directory, run) = (Path::new("."), Path::new(RANKS_DIRECTORY), RunId(task.run));
    ensure!(read_run_id(ranks_directory) == Some(run), "another run has taken its directory");

    let (mut exchange, share): (Box<dyn Exchange>, _) = match task.part {
        None => (Box::new(Alone), Share::of(&Run::discover(&[here])?, 0, 1)),
        Some(worker::Part { rank: number, ranks, live_threads }) => {
            let directory = ranks_directory.into();
            let files = vec![RankPaths {
                version: FORMAT_VERSION,
                run,
                rank: number,
                ranks,
                directory,
                live_threads,
            }];
            let exchange = ThroughRank { rank, worker: number as usize, workers: ranks as usize };
            (Box::new(exchange), Share { ranks, files, damage: Vec::new() })
        }
    };
    let (pace, is_first) = (Pace::new(task.time_allowed), exchange.worker() == 0);
    let progress = |done, total| {
        assert!(!task.has_planted_fault, "a planted fault");
        if is_first && pace.is_too_slow(Instant::now(), done, total) {
            let _ = worker::send(&mut &*rank, &Message::TooSlow);
            // No output has been begun while calls are still being read.
            std::process::exit(0);
        }
    };
    let max_slices = TimelineOptions::DEFAULT_MAX_SLICES.min(SLICES_PER_RANK * u64::from(share.ranks));
    let timeline = TimelineOptions { max_slices, ..TimelineOptions::default() };
    let folded = fold_to_files(&mut *exchange, share, here, &timeline, &progress)?;
    Ok(folded.map(|folded| Folded { directory: task.shown_directory.into(), ..folded }))
}

/// Foresees that a fold will run out of time, so that the job need not wait until it has.
struct Pace {
    started: Instant,
    allowed: Duration,
    /// The time and the calls read at the first report of this reading of the files.
    first_report: Cell<Option<(Instant, u64)>>,
}

impl Pace {
    /// A speed is believed once it has been measured for this part of the time allowed.
    const TRIAL: f64 = 0.1;

    fn new(allowed: Duration) -> Self {
        Self { started: Instant::now(), allowed, first_report: Cell::new(None) }
    }

    fn is_too_slow(&self, now: Instant, done: u64, total: u64) -> bool {
        // The count starts again if clocks are repaired and the files read once more.
        let first = self.first_report.get().filter(|&(_, first_done)| first_done <= done);
        let (since, first_done) = first.unwrap_or((now, done));
        self.first_report.set(Some((since, first_done)));
        let (trial_s, allowed_s) = ((now - since).as_secs_f64(), self.allowed.as_secs_f64());
        let left_s = trial_s * total.saturating_sub(done) as f64 / (done - first_done).max(1) as f64;
        trial_s >= Self::TRIAL * allowed_s && (now - self.started).as_secs_f64() + left_s > allowed_s
    }
}

/// Reaches the other workers through this worker's rank, and its MPI.
struct ThroughRank<'a> {
    rank: &'a File,
    worker: usize,
    workers: usize,
}

impl Exchange for ThroughRank<'_> {
    fn worker(&self) -> usize {
        self.worker
    }

    fn workers(&self) -> usize {
        self.workers
    }

    fn swap(&mut self, mut outgoing: Vec<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
        let own = std::mem::take(&mut outgoing[self.worker]);
        outgoing.iter_mut().filter(|part| !part.is_empty()).for_each(|part| part.push(END_OF_PART));
        let outgoing_lengths: Vec<_> = outgoing.iter().map(|part| part.len() as u64).collect();
        let mut incoming_lengths = vec![0u64; self.workers];
        // One write wakes the rank only once.
        let mut opening = Vec::new();
        worker::send(&mut opening, &Message::Swap)?;
        opening.extend_from_slice(bytemuck::cast_slice(&outgoing_lengths));
        self.rank.write_all(&opening)?;
        self.rank.read_exact(bytemuck::cast_slice_mut(&mut incoming_lengths))?;

        let mut incoming: Vec<_> = incoming_lengths.iter().map(|&length| vec![0; length as usize]).collect();
        for batch in worker::batches(self.worker, &outgoing_lengths, &incoming_lengths) {
            for piece in batch.outgoing {
                self.rank.write_all(&outgoing[piece.peer][piece.bytes])?;
            }
            for piece in batch.incoming {
                self.rank.read_exact(&mut incoming[piece.peer][piece.bytes])?;
            }
        }
        if incoming.iter_mut().filter_map(Vec::pop).any(|last| last != END_OF_PART) {
            return Err(io::Error::other("one of them has died"));
        }
        incoming[self.worker] = own;
        Ok(incoming)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fold_that_cannot_end_in_time_is_known_early() {
        // At 100 calls a second, when the fold gives up within the 10 s allowed.
        let gives_up_at_ms = |total| {
            let pace = Pace::new(Duration::from_secs(10));
            (0..100).map(|round| round * 100).find(|&ms| {
                pace.is_too_slow(pace.started + Duration::from_millis(ms), (ms / 10).min(total), total)
            })
        };
        assert_eq!([10, 950, 1050, 100_000].map(gives_up_at_ms), [None, None, Some(1000), Some(1000)]);
    }
}
