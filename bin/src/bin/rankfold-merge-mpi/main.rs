//! The fold on the processes of an MPI job.

mod exchange;
mod share;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use rankfold::Outcome;
use rankfold::merge::{FoldOptions, MpiOptions};
use rankfold_merge::fold_to_files;

use crate::exchange::MpiExchange;

fn main() -> ExitCode {
    let options = MpiOptions::try_parse();
    // Help must not need a launcher: some libraries cannot start on a login node.
    if let Some(help) = options.as_ref().err().filter(|error| !error.use_stderr()) {
        help.exit();
    }
    let universe = mpi::initialize().expect("MPI is initialised once");
    let world = universe.world();
    let result = options.map(|options| fold(&world, &options.fold));
    // All meet the same errors. The first speaks for them, and a launcher passes on its status.
    match result {
        _ if world.rank() != 0 => ExitCode::SUCCESS,
        Ok(result) => rankfold::exit_with(result),
        Err(usage) => {
            let _ = usage.print();
            ExitCode::from(2)
        }
    }
}

fn fold(world: &SimpleCommunicator, options: &FoldOptions) -> anyhow::Result<Outcome> {
    let share = share::deal(world, &options.runs)?;
    let timeline = options.timeline(share.ranks)?;
    let folded = fold_to_files(&mut MpiExchange(world), share, &options.output(), &timeline, &|_, _| ())?;
    Ok(folded.map_or(Outcome::Done, |folded| {
        let _ = io::stderr().write_all(folded.closing_lines().as_bytes());
        Outcome::of(&folded.profile)
    }))
}
