//! How workers reach each other.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};

/// One worker's end of an all-to-all exchange. All workers call `swap` equally often.
pub trait Exchange {
    /// This worker's number, from zero.
    fn worker(&self) -> usize;
    fn workers(&self) -> usize;
    /// Gives `outgoing[n]` to worker `n`, this one included, and returns what each gave to this one.
    /// Most parts are empty when workers are many.
    fn swap(&mut self, outgoing: Vec<Vec<u8>>) -> io::Result<Vec<Vec<u8>>>;
}

/// The exchange of a worker that does everything itself.
pub struct Alone;

impl Exchange for Alone {
    fn worker(&self) -> usize {
        0
    }

    fn workers(&self) -> usize {
        1
    }

    fn swap(&mut self, outgoing: Vec<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
        Ok(outgoing)
    }
}

/// The exchange between threads of one process. Dropping one, as a panic does, fails the others' swaps.
pub struct ThreadExchange {
    worker: usize,
    senders: Vec<Sender<Vec<u8>>>,
    receivers: Vec<Receiver<Vec<u8>>>,
}

impl ThreadExchange {
    /// One for each of `workers` threads.
    pub fn group(workers: usize) -> Vec<Self> {
        let mut group: Vec<_> =
            (0..workers).map(|worker| Self { worker, senders: Vec::new(), receivers: Vec::new() }).collect();
        for from in 0..workers {
            for to in 0..workers {
                let (sender, receiver) = channel();
                group[from].senders.push(sender);
                group[to].receivers.push(receiver);
            }
        }
        group
    }
}

impl Exchange for ThreadExchange {
    fn worker(&self) -> usize {
        self.worker
    }

    fn workers(&self) -> usize {
        self.senders.len()
    }

    fn swap(&mut self, outgoing: Vec<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
        let gone = || io::Error::other("a thread has stopped");
        for (sender, part) in self.senders.iter().zip(outgoing) {
            sender.send(part).map_err(|_| gone())?;
        }
        self.receivers.iter().map(|receiver| receiver.recv().map_err(|_| gone())).collect()
    }
}
