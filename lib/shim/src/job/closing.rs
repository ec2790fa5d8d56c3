//! What one rank tells the user as the job ends.

use std::path::{Path, PathBuf};

use rankfold_launch::RunDirectory;
use rankfold_launch::worker::Message;
use rankfold_text::shell_argument;

use crate::message;
use crate::settings::settings;

/// Why a job leaves its fold to `rankfold-merge`. Where ranks differ, the last of these is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// A worker stopped in good order, because it or another met an error.
    FoldFailed,
    Time,
    WorkerDied,
    NoWorker,
    Memory,
    Sessions,
    SignalHandler,
    /// The user said `--no-fold`, or a rank has no file to fold.
    Declined,
    RankLost,
    Untraced,
}

impl Obstacle {
    const SENTENCES: [(Self, &str); 10] = [
        (Self::FoldFailed, "The job could not fold it."),
        (Self::Time, "Folding it would hold the job up for too long."),
        (Self::WorkerDied, "A process that was folding it was killed."),
        (Self::NoWorker, "The job could not start rankfold-run again to fold it."),
        (Self::Memory, "The job has too little memory left to fold it."),
        (Self::Sessions, "A job cannot fold it while MPI sessions are open."),
        (Self::SignalHandler, "A job cannot fold it from a signal handler."),
        (Self::Declined, ""),
        (Self::RankLost, "The job did not fold it, since a rank has died or could not take part."),
        (
            Self::Untraced,
            "Some ranks were not traced, or wrote to another directory, so the job did not fold its trace.",
        ),
    ];

    /// For a message to other ranks. No length of a part is as large as any of these.
    pub fn to_word(self) -> u64 {
        u64::MAX - self as u64
    }

    pub fn from_word(word: u64) -> Option<Self> {
        Self::SENTENCES.iter().map(|&(obstacle, _)| obstacle).find(|obstacle| obstacle.to_word() == word)
    }

    fn explanation(self) -> String {
        let found = Self::SENTENCES.iter().find(|(obstacle, _)| *obstacle == self);
        format!("The run is recorded. {}", found.map_or("", |(_, sentence)| sentence)).trim_end().to_owned()
    }
}

/// How the fold ended.
pub enum Outcome {
    /// With the closing lines, on rank 0.
    Folded(String),
    /// With the cause, as a phrase.
    Failed(String),
    Stopped(Obstacle),
}

impl Outcome {
    /// `None` if the worker wants to swap.
    pub fn of(message: Result<Message, Obstacle>) -> Option<Self> {
        match message {
            Ok(Message::Swap) => None,
            Ok(Message::Folded(lines)) => Some(Self::Folded(lines)),
            Ok(Message::Failed(cause)) => Some(Self::Failed(cause)),
            Ok(Message::TooSlow) => Some(Self::Stopped(Obstacle::Time)),
            Err(obstacle) => Some(Self::Stopped(obstacle)),
        }
    }

    /// Gives the closing lines, or else says why the run is not folded and what to type.
    pub fn tell(&self, run: &RunDirectory) {
        match self {
            Self::Folded(lines) => {
                rankfold_launch::epilog::forget(run.first_path());
                message::print(lines);
            }
            Self::Failed(cause) => say_unfolded(run, &format!("The job could not fold its trace: {cause}.")),
            Self::Stopped(obstacle) => say_unfolded(run, &obstacle.explanation()),
        }
    }
}

/// Says why the run is not folded, and what to type.
pub fn say_unfolded(run: &RunDirectory, explanation: &str) {
    match run.path() {
        Ok(directory) => {
            message::say(explanation);
            message::say(&format!("Next: rankfold-merge {}", shell_argument(&shown(&directory))));
        }
        Err(_) => message::say(&format!(
            "The run is lost: {} was removed while the job ran.",
            shown(run.first_path()).display()
        )),
    }
}

/// The path that the user would type: relative if the program is still where it was started.
pub fn shown(directory: &Path) -> PathBuf {
    let start = settings().map(|settings| Path::new(&settings.directory));
    let start = start.filter(|start| std::env::current_dir().is_ok_and(|now| now == *start));
    let relative = start.and_then(|start| directory.strip_prefix(start).ok());
    relative.filter(|path| !path.as_os_str().is_empty()).unwrap_or(directory).to_owned()
}
