//! How many bytes a call moves. Arguments that MPI ignores on this rank are never read.

use rankfold_mpi_api::{Pattern, Role};
use rankfold_rank_file::Peer;

use crate::sources::mpi::arguments::Arguments;
use crate::sources::mpi::library::Library;
use crate::sources::mpi::objects::{Asking, Comm, TypeCache};

/// The roles that describe one direction of a call.
#[derive(Clone, Copy)]
pub struct Side {
    count: Role,
    counts: Role,
    datatype: Role,
    datatypes: Role,
}

pub const SENT: Side =
    Side { count: Role::Count, counts: Role::Counts, datatype: Role::Type, datatypes: Role::Types };
pub const RECEIVED: Side = Side {
    count: Role::RecvCount,
    counts: Role::RecvCounts,
    datatype: Role::RecvType,
    datatypes: Role::RecvTypes,
};

/// Each answer is `None` if it needs a datatype that is not known.
pub struct Volume<'a, const F: u16> {
    pub library: &'a Library,
    pub arguments: &'a Arguments<F>,
    pub types: &'a mut TypeCache,
    pub asking: Asking,
}

impl<const F: u16> Volume<'_, F> {
    #[inline(always)]
    pub fn elements(&mut self, count: u64, datatype: Option<usize>) -> Option<u64> {
        if count == 0 { Some(0) } else { Some(count.wrapping_mul(self.types.size(datatype?, self.asking)?)) }
    }

    #[inline(always)]
    fn count(&self, side: Side, index: usize) -> u64 {
        self.arguments.count(side.count).or(self.arguments.count_at(side.counts, index)).unwrap_or(0)
    }

    /// The block for the rank or neighbour at `index`.
    #[inline(always)]
    pub fn block(&mut self, side: Side, index: usize) -> Option<u64> {
        let shared = self.arguments.handle(self.library, side.datatype);
        let datatype = shared.or(self.arguments.handle_at(self.library, side.datatypes, index));
        self.elements(self.count(side, index), datatype)
    }

    fn blocks(&mut self, side: Side, indices: impl Iterator<Item = usize>) -> Option<u64> {
        match self.arguments.handle(self.library, side.datatype) {
            None => indices
                .map(|index| self.block(side, index))
                .try_fold(0u64, |sum, bytes| Some(sum.wrapping_add(bytes?))),
            shared => {
                self.elements(indices.fold(0, |sum, index| sum.wrapping_add(self.count(side, index))), shared)
            }
        }
    }

    fn all_blocks(&mut self, side: Side, ranks: usize) -> Option<u64> {
        match self.arguments.count(side.count) {
            Some(_) => self.block(side, 0).map(|bytes| bytes.wrapping_mul(ranks as u64)),
            None => self.blocks(side, 0..ranks),
        }
    }

    /// This rank's own contribution, and what lands in its receive buffer. In place counts as if not.
    #[inline(always)]
    pub fn of_collective(&mut self, pattern: Pattern, comm: &Comm, root: Peer) -> Option<(u64, u64)> {
        let membership = &*comm.membership;
        let is_in_place = |role| self.arguments.word(role) == Some(self.library.abi.in_place);
        let (sends_in_place, receives_in_place) = (is_in_place(Role::Buffer), is_in_place(Role::RecvBuffer));
        let (me, peers) = (membership.rank, comm.peers);
        // The root of an inter-communicator has no share of its own, and the rest of its group no part.
        let has_share = root != Peer::ROOT;
        let is_root = !has_share || (membership.remote.is_none() && root == Peer(me as i32));
        Some(match pattern {
            Pattern::Barrier => (0, 0),
            Pattern::Broadcast | Pattern::Gather | Pattern::Scatter | Pattern::Reduce
                if root == Peer::NONE =>
            {
                (0, 0)
            }
            Pattern::Broadcast if is_root => (self.block(SENT, 0)?, 0),
            Pattern::Broadcast => (0, self.block(SENT, 0)?),
            Pattern::Gather | Pattern::Reduce if !is_root => (self.block(SENT, 0)?, 0),
            Pattern::Scatter if !is_root => (0, self.block(RECEIVED, 0)?),
            Pattern::Gather if !has_share => (0, self.all_blocks(RECEIVED, peers)?),
            Pattern::Reduce if !has_share => (0, self.block(SENT, 0)?),
            Pattern::Scatter if !has_share => (self.all_blocks(SENT, peers)?, 0),
            Pattern::Gather | Pattern::Allgather => (
                self.block(if sends_in_place { RECEIVED } else { SENT }, me)?,
                self.all_blocks(RECEIVED, peers)?,
            ),
            Pattern::Scatter => (
                self.all_blocks(SENT, peers)?,
                self.block(if receives_in_place { SENT } else { RECEIVED }, me)?,
            ),
            Pattern::Alltoall => (
                self.all_blocks(if sends_in_place { RECEIVED } else { SENT }, peers)?,
                self.all_blocks(RECEIVED, peers)?,
            ),
            Pattern::Exscan if me == 0 => (self.block(SENT, 0)?, 0),
            Pattern::Reduce | Pattern::Allreduce | Pattern::Scan | Pattern::Exscan => {
                let bytes = self.block(SENT, 0)?;
                (bytes, bytes)
            }
            Pattern::ReduceScatter => (self.all_blocks(RECEIVED, comm.size)?, self.block(RECEIVED, me)?),
            Pattern::Neighbours | Pattern::NeighboursEach => {
                let blocks = if pattern == Pattern::Neighbours { 1 } else { usize::MAX };
                let sent = self.blocks(SENT, present(&membership.neighbours.destinations).take(blocks))?;
                (sent, self.blocks(RECEIVED, present(&membership.neighbours.sources))?)
            }
        })
    }
}

fn present(neighbours: &[bool]) -> impl Iterator<Item = usize> {
    (0..neighbours.len()).filter(|&index| neighbours[index])
}
