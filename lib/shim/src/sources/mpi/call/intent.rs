//! What a call is asked to do, as far as its arguments say before it is made.

use rankfold_mpi_api::{Kind, Pattern, Role, Row};
use rankfold_rank_file::{ANY_TAG, CommId, Mode, Op, Peer, Shape};

use super::volume::{RECEIVED, SENT, Volume};
use crate::sources::mpi::arguments::Arguments;
use crate::sources::mpi::library::Library;
use crate::sources::mpi::objects::{Asking, Caches};

#[derive(Clone, Copy)]
pub struct Intent {
    /// The call's last record.
    pub shape: Shape,
    /// The record before it, in a call that both sends and receives.
    pub send: Shape,
    /// False if a handle was not known, and the library must be asked once the call has accepted it.
    pub is_whole: bool,
}

#[inline(always)]
pub fn sends_and_receives(row: &Row) -> bool {
    row.has(Role::Dest) && row.has(Role::Source)
}

#[inline(always)]
fn mode(row: &Row) -> Mode {
    if row.has(Role::Partitions) {
        Mode::Partitioned
    } else if row.has(Role::Prepared) {
        Mode::Prepared
    } else if row.has(Role::Started) {
        Mode::Started
    } else {
        Mode::Blocking
    }
}

/// Of the special values, only `special` has a meaning in this place. The rest name no peer.
#[inline(always)]
fn peer(rank: Option<i32>, special: Option<(i32, Peer)>) -> Peer {
    match (rank, special) {
        (Some(rank), Some((value, meaning))) if rank == value => meaning,
        (rank, _) => Peer(rank.unwrap_or(Peer::NONE.0).max(Peer::NONE.0)),
    }
}

/// The communicator, window or file that a call is made on, and whether the library can be asked about it.
#[inline(always)]
pub fn object<const F: u16>(
    library: &Library,
    arguments: &Arguments<F>,
    asking: Asking,
) -> Option<(usize, Asking)> {
    let other = arguments.handle(library, Role::Win).or(arguments.handle(library, Role::File));
    let comm = arguments.handle(library, Role::Comm).filter(|&comm| comm != library.handles.comm_null);
    comm.map(|comm| (comm, asking)).or(other.map(|other| (other, Asking::Forbidden)))
}

impl Intent {
    /// `blank` has the call's function and site.
    #[inline(always)]
    pub fn of<const F: u16>(
        library: &Library,
        arguments: &Arguments<F>,
        caches: &mut Caches,
        asking: Asking,
        blank: Shape,
    ) -> Self {
        let (row, abi) = (arguments.row(), &library.abi);
        let object = object(library, arguments, asking);
        let comm = match object {
            Some((handle, asking)) => caches.comms.get(handle, asking),
            None => None,
        };
        let mut is_whole = comm.is_some() || !row.has(Role::Comm);
        let mut known = |bytes: Option<u64>| {
            is_whole &= bytes.is_some();
            bytes.unwrap_or(0)
        };
        let mut volume = Volume { library, arguments, types: &mut caches.types, asking };
        let mut shape = blank;
        shape.comm = comm.map_or(CommId::NONE, |comm| comm.id);
        let mut send = shape;

        let op = match row.kind {
            Kind::Message | Kind::Probe => {
                let partitions = arguments.int(Role::Partitions).unwrap_or(1).max(0) as u64;
                send = send.doing(Op::Send, mode(row));
                (send.peer, send.tag) =
                    (peer(arguments.int(Role::Dest), None), arguments.int(Role::Tag).unwrap_or(0));
                if send.peer != Peer::NONE {
                    send.bytes = known(volume.block(SENT, 0)).wrapping_mul(partitions);
                }
                let is_paired = sends_and_receives(row) && row.has(Role::Started);
                shape.peer = peer(arguments.int(Role::Source), Some((abi.any_source, Peer::ANY)));
                shape.tag = arguments.int(Role::RecvTag).unwrap_or(ANY_TAG).max(ANY_TAG);
                if shape.peer != Peer::NONE && (is_paired || row.has(Role::Partitions)) {
                    let side = if row.has(Role::RecvCount) { RECEIVED } else { SENT };
                    shape.received = known(volume.block(side, 0)).wrapping_mul(partitions);
                }
                match row.kind {
                    Kind::Probe if row.has(Role::Matched) => Op::MatchedProbe,
                    Kind::Probe => Op::Probe,
                    _ if is_paired => Op::PairedReceive,
                    _ if row.has(Role::Source) => Op::Receive,
                    _ => {
                        shape = send;
                        Op::Send
                    }
                }
            }
            Kind::MatchedReceive => match arguments.handle_behind(library, Role::Matched) {
                Some(message) if message != library.handles.message_no_proc => {
                    shape.bytes = message as u64;
                    Op::MatchedReceive
                }
                _ => Op::Plain,
            },
            Kind::Collective(pattern) => {
                shape.peer = peer(arguments.int(Role::Root), Some((abi.root, Peer::ROOT)));
                if let Some(comm) = comm {
                    let bytes = volume.of_collective(pattern, comm, shape.peer);
                    (shape.bytes, shape.received) =
                        (known(bytes.map(|both| both.0)), known(bytes.map(|both| both.1)));
                }
                collective_op(pattern)
            }
            Kind::Transfer => {
                shape.peer = peer(arguments.int(Role::Target), None);
                if shape.peer != Peer::NONE || row.has(Role::File) {
                    let element = match arguments.handle(library, Role::Element) {
                        Some(datatype) => known(volume.elements(1, Some(datatype))),
                        None => 0,
                    };
                    if arguments.handle(library, Role::Operation) != Some(library.handles.no_op) {
                        shape.bytes = element + known(volume.block(SENT, 0));
                    }
                    shape.received = element + known(volume.block(RECEIVED, 0));
                }
                Op::Transfer
            }
            Kind::Together | Kind::Copy => Op::OtherCollective,
            Kind::Complete => Op::Done,
            Kind::Start => Op::Start,
            Kind::Cancel => Op::Cancel,
            Kind::FreeRequest => Op::Free,
            _ => Op::Plain,
        };
        Self { shape: shape.doing(op, mode(row)), send, is_whole }
    }
}

#[inline(always)]
fn collective_op(pattern: Pattern) -> Op {
    match pattern {
        Pattern::Barrier => Op::Barrier,
        Pattern::Broadcast | Pattern::Scatter => Op::OneToAll,
        Pattern::Gather | Pattern::Reduce => Op::AllToOne,
        Pattern::Allgather | Pattern::Alltoall | Pattern::Allreduce | Pattern::ReduceScatter => Op::AllToAll,
        Pattern::Scan | Pattern::Exscan | Pattern::Neighbours | Pattern::NeighboursEach => {
            Op::OtherCollective
        }
    }
}
