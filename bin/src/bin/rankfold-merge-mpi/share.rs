//! Deals a run's ranks out among processes that may each see other files, as on node-local storage.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::bail;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use rankfold_fold::Share;
use rankfold_launch::digest;
use rankfold_rank_file::{Error, Run};

/// This process's share of the run in `directories`. If any process fails, all fail alike.
pub fn deal(world: &SimpleCommunicator, directories: &[PathBuf]) -> anyhow::Result<Share> {
    let (me, workers) = (world.rank() as usize, world.size() as usize);
    let absences: Vec<_> = directories.iter().map(absence).collect();
    let mut is_nowhere = vec![0u8; directories.len()];
    let is_absent: Vec<u8> = absences.iter().map(|absence| absence.is_some().into()).collect();
    world.all_reduce_into(&is_absent, &mut is_nowhere, SystemOperation::min());
    let nowhere = absences.iter().zip(is_nowhere).find(|(_, is_nowhere)| *is_nowhere != 0);
    fail_together(world, nowhere.and_then(|(absence, _)| absence.as_ref()))?;

    let here: Vec<_> =
        directories.iter().zip(is_absent).filter(|(_, no)| *no == 0).map(|(path, _)| path).collect();
    let found = (!here.is_empty()).then(|| Run::discover(&here)).transpose();
    fail_together(world, found.as_ref().err())?;
    let found = found?;

    // Zeros where nothing was found. Else the run's size and id, and a name for the set of files seen.
    let own_view = found.as_ref().map_or([0; 3], |run| {
        [run.ranks.into(), run.id.0, digest(run.files.iter().map(|file| file.rank).collect::<Vec<_>>())]
    });
    let mut words = vec![0u64; 3 * workers];
    world.all_gather_into(&own_view[..], &mut words);
    let views: Vec<_> = words.chunks(3).collect();
    let mut seeing = (0..workers).filter(|&worker| views[worker][0] != 0);
    let first = seeing.next().unwrap_or(0);
    if let Some(other) = seeing.find(|&worker| views[worker][..2] != views[first][..2]) {
        bail!("processes {first} and {other} see different runs. Give the directories of one run");
    }

    // Processes that see the same files split them evenly. A file seen by two such teams goes to the first.
    let ranks = views[first][0] as u32;
    let team: Vec<_> = (0..workers).filter(|&worker| views[worker] == own_view).collect();
    let mut claims = vec![usize::MAX >> 1; ranks as usize];
    found.iter().flat_map(|run| &run.files).for_each(|file| claims[file.rank as usize] = team[0]);
    let mut owners = claims.clone();
    world.all_reduce_into(&claims, &mut owners, SystemOperation::min());
    let Some(mut run) = found else { return Ok(Share { ranks, files: Vec::new(), damage: Vec::new() }) };
    run.files.retain(|file| owners[file.rank as usize] == team[0]);
    Ok(Share::of(&run, team.partition_point(|&worker| worker < me), team.len()))
}

/// Why this host has no part of a run in `directory`, if it has none. Others may.
fn absence(directory: &PathBuf) -> Option<Error> {
    let cause = std::fs::metadata(directory).err().filter(|error| error.kind() == ErrorKind::NotFound)?;
    Some(Error::Io { path: directory.clone(), cause })
}

/// Gives every process the error of the lowest one that has any.
fn fail_together(world: &SimpleCommunicator, error: Option<&Error>) -> anyhow::Result<()> {
    let mut first = 0;
    world.all_reduce_into(&error.map_or(world.size(), |_| world.rank()), &mut first, SystemOperation::min());
    if first == world.size() {
        return Ok(());
    }
    let mut text = error.map(Error::to_string).unwrap_or_default().into_bytes();
    let mut length = text.len();
    world.process_at_rank(first).broadcast_into(&mut length);
    text.resize(length, 0);
    world.process_at_rank(first).broadcast_into(&mut text);
    bail!("{}", String::from_utf8_lossy(&text))
}
