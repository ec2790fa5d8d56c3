//! The fold's exchange between the processes of an MPI job.

use std::io;

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use rankfold_fold::Exchange;

/// Counts in MPI are 32 bits wide, so a longer part goes as several messages.
const MOST_BYTES: usize = 1 << 30;

pub struct MpiExchange<'a>(pub &'a SimpleCommunicator);

impl Exchange for MpiExchange<'_> {
    fn worker(&self) -> usize {
        self.0.rank() as usize
    }

    fn workers(&self) -> usize {
        self.0.size() as usize
    }

    fn swap(&mut self, mut outgoing: Vec<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
        let own = std::mem::take(&mut outgoing[self.worker()]);
        let outgoing_lengths: Vec<usize> = outgoing.iter().map(Vec::len).collect();
        let mut lengths = vec![0usize; self.workers()];
        self.0.all_to_all_into(&outgoing_lengths, &mut lengths);
        let mut incoming: Vec<Vec<u8>> = lengths.into_iter().map(|length| vec![0; length]).collect();
        mpi::request::multiple_scope(self.workers(), |scope, requests| {
            for (from, part) in (0..).zip(&mut incoming) {
                for piece in part.chunks_mut(MOST_BYTES) {
                    requests.add(self.0.process_at_rank(from).immediate_receive_into(scope, piece));
                }
            }
            for (to, part) in (0..).zip(&outgoing) {
                for piece in part.chunks(MOST_BYTES) {
                    requests.add(self.0.process_at_rank(to).immediate_send(scope, piece));
                }
            }
            requests.wait_all(&mut Vec::new());
        });
        incoming[self.worker()] = own;
        Ok(incoming)
    }
}
