//! The job's ranks as our own workers, on a communicator of our own.

use std::io;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use rankfold_merge::Exchange;

use crate::sources::mpi::library::{Library, Own, out};
use crate::sources::mpi::objects::World;

const TAG: usize = 0;
/// After this long a wait is for a slow rank, and the core is better left to others.
const EAGER_WAIT: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_micros(200);

pub struct Team {
    library: &'static Library,
    comm: usize,
    pub rank: usize,
    pub ranks: usize,
    pub ranks_on_host: usize,
}

/// Blocking calls would spin in some libraries, and starve the ranks that share a core.
///
/// # Safety
/// `request` is active, and its buffers live until this returns.
unsafe fn wait(library: &Library, mut request: usize) -> io::Result<()> {
    let (started, mut is_done) = (Instant::now(), 0i32);
    loop {
        // SAFETY: by the contract.
        unsafe {
            library.call(Own::Test, &[out(&mut request), out(&mut is_done), library.abi.status_ignore])
        }?;
        match is_done {
            0 if started.elapsed() < EAGER_WAIT => std::thread::yield_now(),
            0 => std::thread::sleep(NAP),
            _ => return Ok(()),
        }
    }
}

impl Team {
    /// Every rank of the world must call this, before the program has used it.
    pub fn form(library: &'static Library, world: World) -> io::Result<Self> {
        let mut comm = 0usize;
        // SAFETY: predefined handles, and a place for the new one that outlives the request.
        unsafe {
            wait(library, library.ask(Own::Comm_idup, &[library.handles.comm_world, out(&mut comm)])?)?;
            library.call(Own::Comm_set_errhandler, &[comm, library.handles.errors_return])?;
        }
        Ok(Self { library, comm, rank: world.rank as usize, ranks: world.ranks as usize, ranks_on_host: 1 })
    }

    pub fn disband(mut self) {
        // SAFETY: it is ours to free.
        let _ = unsafe { self.library.call(Own::Comm_free, &[out(&mut self.comm)]) };
    }

    /// One `T` from each rank. `sent` is one for all, or one for each, as `function` takes it.
    fn collect<T: Pod>(&self, function: Own, sent: &[T]) -> io::Result<Vec<T>> {
        let (mut all, byte) = (vec![T::zeroed(); self.ranks], self.library.handles.byte);
        let words = [
            sent.as_ptr() as usize,
            size_of::<T>(),
            byte,
            out(&mut all[..]),
            size_of::<T>(),
            byte,
            self.comm,
        ];
        // SAFETY: both buffers have the sizes given, and outlive the request.
        unsafe { wait(self.library, self.library.ask(function, &words)?) }?;
        Ok(all)
    }

    pub fn gather<T: Pod>(&self, own: T) -> io::Result<Vec<T>> {
        self.collect(Own::Iallgather, &[own])
    }

    /// # Safety
    /// The bytes live until the request that this returns is done.
    unsafe fn post(&self, function: Own, address: usize, bytes: usize, peer: usize) -> io::Result<usize> {
        // SAFETY: by the contract.
        unsafe {
            self.library.ask(function, &[address, bytes, self.library.handles.byte, peer, TAG, self.comm])
        }
    }

    pub fn send<T: Pod>(&self, peer: usize, mut value: T) -> io::Result<()> {
        // SAFETY: the value outlives the wait.
        unsafe { wait(self.library, self.post(Own::Isend, out(&mut value), size_of::<T>(), peer)?) }
    }

    pub fn receive<T: Pod>(&self, peer: usize) -> io::Result<T> {
        let mut value = T::zeroed();
        // SAFETY: the value outlives the wait.
        unsafe { wait(self.library, self.post(Own::Irecv, out(&mut value), size_of::<T>(), peer)?) }?;
        Ok(value)
    }
}

impl Exchange for Team {
    fn worker(&self) -> usize {
        self.rank
    }

    fn workers(&self) -> usize {
        self.ranks
    }

    fn swap(&mut self, mut outgoing: Vec<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
        /// MPI counts in ints.
        const PIECE: usize = 1 << 30;
        let own = std::mem::take(&mut outgoing[self.rank]);
        let lengths: Vec<usize> = outgoing.iter().map(Vec::len).collect();
        let mut incoming: Vec<Vec<u8>> =
            self.collect(Own::Ialltoall, &lengths)?.into_iter().map(|length| vec![0; length]).collect();
        let mut requests = Vec::new();
        let parts = [(Own::Irecv, &mut incoming), (Own::Isend, &mut outgoing)];
        let exchanged = parts.into_iter().try_for_each(|(function, parts)| {
            for (peer, part) in parts.iter_mut().enumerate() {
                for piece in part.chunks_mut(PIECE) {
                    // SAFETY: the parts outlive the waits, and are leaked if those fail.
                    requests.push(unsafe { self.post(function, out(piece), piece.len(), peer) }?);
                }
            }
            Ok(())
        });
        // SAFETY: as above.
        let wait_for = |request| unsafe { wait(self.library, request) };
        if let Err(error) = exchanged.and_then(|()| requests.into_iter().try_for_each(wait_for)) {
            std::mem::forget((incoming, outgoing));
            return Err(error);
        }
        incoming[self.rank] = own;
        Ok(incoming)
    }
}
