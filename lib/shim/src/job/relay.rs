//! Carries the bytes of the fold between this rank's worker and the others, as `rankfold_launch::worker`
//! lays down.
//!
//! Ranks stay in step whatever befalls a worker. Each swap begins with one word from every rank to every
//! other. It is a length as a rule, and otherwise says why the sender's worker has stopped. So all ranks
//! learn of that in the same swap, and end there.

use std::io::{self, Read, Write};

use rankfold_launch::worker::{BATCH_BYTES, Message, batches, total_bytes};

use super::closing::{Obstacle, Outcome};
use super::team::{Buffers, Team};
use super::worker::Worker;

/// The word of a rank whose worker has done its part. It is below those of obstacles.
const FOLDED: u64 = u64::MAX / 2;

fn word_for(outcome: &Outcome) -> u64 {
    match outcome {
        Outcome::Folded(_) => FOLDED,
        Outcome::Failed(_) => Obstacle::FoldFailed.to_word(),
        Outcome::Stopped(obstacle) => obstacle.to_word(),
    }
}

/// Fails if MPI does, or if a rank is lost.
pub fn relay(team: &Team, worker: Result<Worker, Obstacle>) -> io::Result<Outcome> {
    let room = || {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(BATCH_BYTES).map(|()| bytes.resize(BATCH_BYTES, 0)).map(|()| bytes).ok()
    };
    let (mut buffers, mut worker) = match room().zip(room()) {
        Some((outgoing, incoming)) => (Buffers { outgoing, incoming }, Link(worker)),
        None => (Buffers { outgoing: Vec::new(), incoming: Vec::new() }, Link(Err(Obstacle::Memory))),
    };
    let mut outgoing = vec![0u64; team.ranks];
    loop {
        let own = Outcome::of(worker.next_message(&mut outgoing));
        own.as_ref().inspect(|own| outgoing.fill(word_for(own)));
        let incoming = team.all_to_all(&outgoing)?;
        if incoming.iter().any(|&word| word >= FOLDED) {
            let obstacle = incoming.iter().filter_map(|&word| Obstacle::from_word(word)).max();
            return Ok(match (own, obstacle) {
                // The outputs are in place, whatever has become of other workers since.
                (Some(folded @ Outcome::Folded(_)), _) => folded,
                (Some(failed @ Outcome::Failed(_)), None | Some(Obstacle::FoldFailed)) => failed,
                (_, obstacle) => Outcome::Stopped(obstacle.unwrap_or(Obstacle::FoldFailed)),
            });
        }
        worker.write(bytemuck::cast_slice(&incoming));
        for batch in batches(team.rank, &outgoing, &incoming) {
            worker.read(&mut buffers.outgoing[..total_bytes(&batch.outgoing)]);
            buffers = team.exchange(&batch, buffers)?;
            worker.write(&buffers.incoming[..total_bytes(&batch.incoming)]);
        }
    }
}

/// The worker, or why it is gone. Without it, reading gives zeros and writing does nothing.
struct Link(Result<Worker, Obstacle>);

impl Link {
    fn attempt(&mut self, transfer: impl FnOnce(&mut Worker) -> io::Result<()>) {
        if let Ok(worker) = &mut self.0
            && let Err(error) = transfer(worker)
        {
            self.0 = Err(worker.diagnose(&error));
        }
    }

    fn read(&mut self, bytes: &mut [u8]) {
        self.attempt(|worker| worker.read_exact(bytes));
        if self.0.is_err() {
            bytes.fill(0);
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        self.attempt(|worker| worker.write_all(bytes));
    }

    /// If the message begins a swap, this also reads its `lengths`.
    fn next_message(&mut self, lengths: &mut [u64]) -> Result<Message, Obstacle> {
        let message = self.0.as_mut().map_err(|obstacle| *obstacle)?.next_message()?;
        if matches!(message, Message::Swap) {
            self.read(bytemuck::cast_slice_mut(lengths));
        }
        self.0.as_ref().map(|_| message).map_err(|obstacle| *obstacle)
    }
}
