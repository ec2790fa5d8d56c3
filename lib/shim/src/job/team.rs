//! The job's ranks on a communicator of our own.
//!
//! MPI cannot take back a collective. After an error its requests may therefore still be active, so
//! their buffers are leaked and the team must not be used again.

use std::io;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use rankfold_launch::worker::{Batch, Piece};

use super::watch::Watch;
use crate::sources::mpi::library::{Library, Own, out};
use crate::sources::mpi::objects::World;

const TAG: usize = 0;
/// After this long a wait is for a slow rank, and the core is better left to others.
const EAGER_WAIT: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_micros(200);
/// A wait is first checked after this long, and then ever more rarely, to spare the file server.
const FIRST_CHECK: Duration = Duration::from_millis(500);

/// Dropping one that was not disbanded, as an error or a panic does, releases the ranks that wait for it.
pub struct Team {
    library: &'static Library,
    comm: usize,
    pub rank: usize,
    pub ranks: usize,
    pub ranks_on_host: usize,
    pub watch: Watch,
    is_disbanded: bool,
}

impl Drop for Team {
    fn drop(&mut self) {
        if !self.is_disbanded {
            self.watch.give_up();
        }
    }
}

/// Runs `work`, and leaks `memory` if that fails.
fn lend<T>(mut memory: T, work: impl FnOnce(&mut T) -> io::Result<()>) -> io::Result<T> {
    match work(&mut memory) {
        Ok(()) => Ok(memory),
        Err(error) => {
            std::mem::forget(memory);
            Err(error)
        }
    }
}

impl Team {
    /// Every rank of the world must call this, before the program has used it.
    pub fn form(library: &'static Library, world: World, watch: Watch) -> io::Result<Self> {
        let (rank, ranks) = (world.rank as usize, world.ranks as usize);
        let mut team = Self { library, comm: 0, rank, ranks, ranks_on_host: 1, watch, is_disbanded: false };
        team.comm = *lend(Box::new(0usize), |comm| {
            // SAFETY: the world is predefined, and the place for the new handle outlives the request.
            team.wait(unsafe {
                library.ask(Own::Comm_idup, &[library.handles.comm_world, out(&mut **comm)])
            }?)
        })?;
        // SAFETY: the communicator has just been made, and the handler is predefined.
        unsafe { library.call(Own::Comm_set_errhandler, &[team.comm, library.handles.errors_return]) }?;
        Ok(team)
    }

    /// For when every rank has been through the last collective.
    pub fn disband(mut self) {
        self.is_disbanded = true;
        // SAFETY: the communicator is ours, and no request is active on it.
        let _ = unsafe { self.library.call(Own::Comm_free, &[out(&mut self.comm)]) };
    }

    /// A blocking call could not be given up, and in some libraries would starve a worker on the same core.
    fn wait(&self, mut request: usize) -> io::Result<()> {
        let (started, mut next_check, mut is_done) = (Instant::now(), FIRST_CHECK, 0i32);
        loop {
            let words = [out(&mut request), out(&mut is_done), self.library.abi.status_ignore];
            // SAFETY: every caller passes a request that it has just started, with memory from `lend`.
            unsafe { self.library.call(Own::Test, &words) }?;
            match started.elapsed() {
                _ if is_done != 0 => return Ok(()),
                waited if waited < EAGER_WAIT => std::thread::yield_now(),
                waited if waited < next_check => std::thread::sleep(NAP),
                waited => {
                    self.watch.check(started)?;
                    next_check = waited + waited / 4;
                }
            }
        }
    }

    /// One `T` from each rank. `sent` is one for all, or one for each, as `function` takes it.
    fn collect<T: Pod>(&self, function: Own, sent: &[T]) -> io::Result<Vec<T>> {
        let (bytes, byte) = (size_of::<T>(), self.library.handles.byte);
        let (_, all) = lend((sent.to_vec(), vec![T::zeroed(); self.ranks]), |(sent, all)| {
            let words = [out(&mut sent[..]), bytes, byte, out(&mut all[..]), bytes, byte, self.comm];
            // SAFETY: both buffers have the sizes given, and outlive the request.
            self.wait(unsafe { self.library.ask(function, &words) }?)
        })?;
        Ok(all)
    }

    pub fn gather<T: Pod>(&self, own: T) -> io::Result<Vec<T>> {
        self.collect(Own::Iallgather, &[own])
    }

    /// Gives `words[n]` to rank `n`, and returns the word that each rank gave to this one.
    pub fn all_to_all(&self, words: &[u64]) -> io::Result<Vec<u64>> {
        assert_eq!(words.len(), self.ranks);
        self.collect(Own::Ialltoall, words)
    }

    /// # Safety
    /// `bytes` must stay where they are until the request that this returns is done.
    unsafe fn post(&self, function: Own, bytes: &mut [u8], peer: usize) -> io::Result<usize> {
        let words = [out(bytes), bytes.len(), self.library.handles.byte, peer, TAG, self.comm];
        // SAFETY: the caller keeps the bytes, and the peer is a rank of our communicator.
        unsafe { self.library.ask(function, &words) }
    }

    fn transfer<T: Pod>(&self, function: Own, value: T, peer: usize) -> io::Result<T> {
        let value = lend(Box::new(value), |value| {
            // SAFETY: `lend` keeps the value for as long as the request is active.
            self.wait(unsafe { self.post(function, bytemuck::bytes_of_mut(&mut **value), peer) }?)
        })?;
        Ok(*value)
    }

    pub fn send<T: Pod>(&self, peer: usize, value: T) -> io::Result<()> {
        self.transfer(Own::Isend, value, peer).map(drop)
    }

    pub fn receive<T: Pod>(&self, peer: usize) -> io::Result<T> {
        self.transfer(Own::Irecv, T::zeroed(), peer)
    }

    /// Returns once every rank has called it. This is a binomial tree of plain messages, since a rank
    /// may have died long ago, and libraries bear a failed message better than a failed collective.
    pub fn barrier(&self) -> io::Result<()> {
        let strides = (0..usize::BITS).map(|level| 1 << level).skip_while(|&stride| stride <= self.rank);
        let mut children = strides.map(|stride| self.rank + stride).take_while(|&child| child < self.ranks);
        children.clone().try_for_each(|child| self.receive::<u8>(child).map(drop))?;
        if let Some(level) = self.rank.checked_ilog2() {
            let parent = self.rank - (1 << level);
            self.send(parent, 0u8)?;
            self.receive::<u8>(parent)?;
        }
        children.try_for_each(|child| self.send(child, 0u8))
    }

    /// Sends the outgoing pieces of `batch` and receives the incoming, which lie end to end in `buffers`.
    pub fn exchange(&self, batch: &Batch, buffers: Buffers) -> io::Result<Buffers> {
        lend(buffers, |Buffers { outgoing, incoming }| {
            let mut requests = Vec::new();
            let mut post_all = |function, pieces: &[Piece], mut rest: &mut [u8]| {
                for piece in pieces {
                    let bytes = rest.split_off_mut(..piece.bytes.len()).expect("a batch fits its buffers");
                    // SAFETY: `lend` keeps the buffers for as long as the requests are active.
                    requests.push(unsafe { self.post(function, bytes, piece.peer) }?);
                }
                io::Result::Ok(())
            };
            post_all(Own::Irecv, &batch.incoming, incoming)?;
            post_all(Own::Isend, &batch.outgoing, outgoing)?;
            requests.into_iter().try_for_each(|request| self.wait(request))
        })
    }
}

/// Room for one batch.
pub struct Buffers {
    pub outgoing: Vec<u8>,
    pub incoming: Vec<u8>,
}
