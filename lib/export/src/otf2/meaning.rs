//! What an MPI function is in OTF2's terms. The numbers are those of its headers.

use std::sync::LazyLock;

use rankfold_mpi_api::{Function, Kind, Pattern, ROWS, Role, Row};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Object {
    Communicator,
    Window,
    File,
}

/// How a one-sided call reaches its target.
#[derive(Clone, Copy)]
pub enum Access {
    Put,
    Get,
    /// With its `OTF2_RmaAtomicType`.
    Atomic(u8),
}

#[derive(Clone, Copy)]
pub struct Meaning {
    /// An `OTF2_RegionRole`.
    pub role: u8,
    pub object: Object,
    /// An `OTF2_CollectiveOp`. There is none for neighbourhood collectives.
    pub collective: Option<u8>,
    pub access: Access,
}

pub mod role {
    pub const FUNCTION: u8 = 1;
    pub const CODE: u8 = 4;
    pub const BARRIER: u8 = 15;
    pub const ONE_TO_ALL: u8 = 23;
    pub const ALL_TO_ONE: u8 = 24;
    pub const ALL_TO_ALL: u8 = 25;
    pub const OTHER_COLLECTIVE: u8 = 26;
    pub const FILE_IO: u8 = 27;
    pub const POINT_TO_POINT: u8 = 28;
    pub const ONE_SIDED: u8 = 29;
    pub const FILE_METADATA: u8 = 38;
}

/// `OTF2_CollectiveOp`
enum Collective {
    Barrier,
    Bcast,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Alltoallw,
    Allreduce,
    Reduce,
    ReduceScatter,
    Scan,
    Exscan,
    ReduceScatterBlock,
    CreateHandle,
    DestroyHandle,
}

const ACCUMULATE: u8 = 0;
const COMPARE_AND_SWAP: u8 = 3;
const FETCH_AND_ACCUMULATE: u8 = 7;

impl Meaning {
    pub fn of(function: Function) -> Self {
        static ALL: LazyLock<Vec<Meaning>> = LazyLock::new(|| ROWS.iter().map(Meaning::of_row).collect());
        let unknown = Self {
            role: role::FUNCTION,
            object: Object::Communicator,
            collective: None,
            access: Access::Put,
        };
        ALL.get(usize::from(function.0)).copied().unwrap_or(unknown)
    }

    fn of_row(row: &Row) -> Self {
        let object = match () {
            () if row.has(Role::Win) || row.has(Role::FreedWin) => Object::Window,
            () if row.has(Role::File) || row.has(Role::FreedFile) => Object::File,
            () => Object::Communicator,
        };
        Self { role: role_of(row, object), object, collective: collective_of(row), access: access_of(row) }
    }
}

fn role_of(row: &Row, object: Object) -> u8 {
    use Pattern::*;
    match (row.kind, object) {
        (Kind::Transfer, Object::File) => role::FILE_IO,
        (_, Object::File) => role::FILE_METADATA,
        (Kind::Transfer, Object::Window) => role::ONE_SIDED,
        (Kind::Message | Kind::Probe | Kind::MatchedReceive | Kind::Start, _) => role::POINT_TO_POINT,
        (Kind::Collective(Barrier), Object::Communicator) => role::BARRIER,
        (Kind::Collective(Broadcast | Scatter), _) => role::ONE_TO_ALL,
        (Kind::Collective(Gather | Reduce), _) => role::ALL_TO_ONE,
        (Kind::Collective(Allgather | Alltoall | Allreduce | ReduceScatter), _) => role::ALL_TO_ALL,
        (Kind::Collective(_) | Kind::Together | Kind::Copy, _) => role::OTHER_COLLECTIVE,
        _ => role::FUNCTION,
    }
}

fn collective_of(row: &Row) -> Option<u8> {
    let by_counts =
        |equal, varying| if row.has(Role::Counts) || row.has(Role::RecvCounts) { varying } else { equal };
    let collective = match row.kind {
        Kind::Collective(pattern) => match pattern {
            Pattern::Barrier => Collective::Barrier,
            Pattern::Broadcast => Collective::Bcast,
            Pattern::Gather => by_counts(Collective::Gather, Collective::Gatherv),
            Pattern::Scatter => by_counts(Collective::Scatter, Collective::Scatterv),
            Pattern::Allgather => by_counts(Collective::Allgather, Collective::Allgatherv),
            Pattern::Alltoall if row.has(Role::Types) => Collective::Alltoallw,
            Pattern::Alltoall => by_counts(Collective::Alltoall, Collective::Alltoallv),
            Pattern::Reduce => Collective::Reduce,
            Pattern::Allreduce => Collective::Allreduce,
            Pattern::ReduceScatter => by_counts(Collective::ReduceScatterBlock, Collective::ReduceScatter),
            Pattern::Scan => Collective::Scan,
            Pattern::Exscan => Collective::Exscan,
            Pattern::Neighbours | Pattern::NeighboursEach => return None,
        },
        _ if row.has(Role::NewComm) => Collective::CreateHandle,
        _ if row.has(Role::FreedComm) => Collective::DestroyHandle,
        _ => return None,
    };
    Some(collective as u8)
}

fn access_of(row: &Row) -> Access {
    let fetches = row.has(Role::RecvCount) || row.has(Role::Element);
    match (row.has(Role::Operation), fetches) {
        (true, true) => Access::Atomic(FETCH_AND_ACCUMULATE),
        (true, false) => Access::Atomic(ACCUMULATE),
        (false, true) if row.has(Role::Element) => Access::Atomic(COMPARE_AND_SWAP),
        (false, true) => Access::Get,
        (false, false) => Access::Put,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_collective_but_a_neighbourhood_one_has_an_operation() {
        for row in ROWS.iter().filter(|row| matches!(row.kind, Kind::Collective(_))) {
            assert_eq!(collective_of(row).is_none(), row.name.contains("eighbor"), "{}", row.name);
        }
    }
}
