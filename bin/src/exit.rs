//! How a command ends.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use rankfold_profile::text::printable;
use rankfold_profile::{NoteKind, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// Status 0. A killed job is no error.
    Done,
    /// Status 1: done, but some input was damaged.
    Damaged,
    /// Status 3: done, and a check that the user asked for failed.
    Failed,
}

impl Outcome {
    pub fn of(profile: &Profile) -> Self {
        let is_damaged = profile.notes.iter().any(|note| note.kind == NoteKind::Damaged);
        if is_damaged { Self::Damaged } else { Self::Done }
    }
}

/// The status for `main` to return. An error is printed with its causes and gives 2; a closed pipe is none.
pub fn exit_with(result: anyhow::Result<Outcome>) -> ExitCode {
    let is_closed_pipe = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    match result {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Damaged) => ExitCode::from(1),
        Ok(Outcome::Failed) => ExitCode::from(3),
        Err(error) if error.chain().any(is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "rankfold: {}", printable(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}
