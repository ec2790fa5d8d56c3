//! What an MPI function is in OTF2's terms. The numbers are those of its headers.

use rankfold_mpi_api::{Function, Kind, Pattern, Role, Row};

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

/// In the order of `OTF2_CollectiveOp`, by the names of the blocking functions.
const COLLECTIVES: [&str; 17] = [
    "barrier",
    "bcast",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
    "allgather",
    "allgatherv",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "allreduce",
    "reduce",
    "reduce_scatter",
    "scan",
    "exscan",
    "reduce_scatter_block",
];
const BARRIER: u8 = 0;
const CREATE_HANDLE: u8 = 17;
const DESTROY_HANDLE: u8 = 18;

const ACCUMULATE: u8 = 0;
const COMPARE_AND_SWAP: u8 = 3;
const FETCH_AND_ACCUMULATE: u8 = 7;

impl Meaning {
    pub fn of(function: Function) -> Self {
        let plain = Self {
            role: role::FUNCTION,
            object: Object::Communicator,
            collective: None,
            access: Access::Put,
        };
        function.row().map_or(plain, |row| {
            let object = match () {
                () if row.has(Role::Win) || row.has(Role::FreedWin) => Object::Window,
                () if row.has(Role::File) || row.has(Role::FreedFile) => Object::File,
                () => Object::Communicator,
            };
            Self {
                role: role_of(row, object),
                object,
                collective: collective_of(row),
                access: access_of(row),
            }
        })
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
    match row.kind {
        Kind::Collective(Pattern::Barrier) => Some(BARRIER),
        Kind::Collective(_) => {
            let name = row.name.trim_start_matches("MPI_").trim_start_matches('I').trim_end_matches("_init");
            COLLECTIVES
                .iter()
                .position(|known| known.eq_ignore_ascii_case(name))
                .map(|position| position as u8)
        }
        _ if row.has(Role::NewComm) => Some(CREATE_HANDLE),
        _ => row.has(Role::FreedComm).then_some(DESTROY_HANDLE),
    }
}

fn access_of(row: &Row) -> Access {
    match (row.has(Role::Operation), row.has(Role::Element), row.has(Role::Count)) {
        (true, _, _) => Access::Atomic(FETCH_AND_ACCUMULATE),
        (_, true, _) => Access::Atomic(COMPARE_AND_SWAP),
        _ if row.name.ends_with("ccumulate") => Access::Atomic(ACCUMULATE),
        (_, _, true) => Access::Put,
        _ => Access::Get,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_collective_but_a_neighbourhood_one_has_an_operation() {
        for row in rankfold_mpi_api::ROWS.iter().filter(|row| matches!(row.kind, Kind::Collective(_))) {
            assert_eq!(collective_of(row).is_none(), row.name.contains("eighbor"), "{}", row.name);
        }
    }
}
