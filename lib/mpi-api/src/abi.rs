//! The constants and layouts in which MPI libraries differ, on 64-bit Linux.

use std::ffi::CStr;

use Handle::{AddressOf, Value};

/// A predefined handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handle {
    Value(usize),
    AddressOf(&'static CStr),
}

/// The predefined handles, as `H`: described by a [`Handle`], or found in a process.
#[derive(Clone, Copy, Debug)]
pub struct Handles<H> {
    pub comm_world: H,
    pub comm_self: H,
    pub comm_null: H,
    pub byte: H,
    pub request_null: H,
    pub message_no_proc: H,
    pub no_op: H,
    pub errors_return: H,
}

impl<H: Copy> Handles<H> {
    pub fn try_map<T>(&self, mut find: impl FnMut(H) -> Option<T>) -> Option<Handles<T>> {
        Some(Handles {
            comm_world: find(self.comm_world)?,
            comm_self: find(self.comm_self)?,
            comm_null: find(self.comm_null)?,
            byte: find(self.byte)?,
            request_null: find(self.request_null)?,
            message_no_proc: find(self.message_no_proc)?,
            no_op: find(self.no_op)?,
            errors_return: find(self.errors_return)?,
        })
    }
}

/// Where a status keeps its byte count and its mark of cancellation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusPrivate {
    /// An int at byte 12 marks cancellation, and a `size_t` at byte 16 counts.
    OpenMpi,
    /// The count's low word comes first. The next word holds its high bits above the mark.
    Mpich,
    /// Only the library knows.
    Opaque,
}

#[derive(Clone, Copy, Debug)]
pub struct Abi {
    pub name: &'static str,
    /// Of every handle but `MPI_File`, which is always a pointer.
    pub handle_bytes: usize,
    pub handles: Handles<Handle>,
    pub any_source: i32,
    pub any_tag: i32,
    pub proc_null: i32,
    pub root: i32,
    pub in_place: usize,
    /// Also `MPI_STATUSES_IGNORE`.
    pub status_ignore: usize,
    pub status_bytes: usize,
    /// Offset of `MPI_SOURCE`. `MPI_TAG` and `MPI_ERROR` follow it.
    pub status_source: usize,
    pub status_private: StatusPrivate,
    pub cart: i32,
    pub graph: i32,
    pub dist_graph: i32,
    pub err_truncate: i32,
    pub err_other: i32,
    pub err_in_status: i32,
    pub err_pending: i32,
}

pub const SUCCESS: i32 = 0;
pub const UNDEFINED: i32 = -32766;
pub const MAX_STATUS_BYTES: usize = 32;
pub const MAX_LIBRARY_VERSION_BYTES: usize = 8192;

pub const OPEN_MPI: Abi = Abi {
    name: "Open MPI",
    handle_bytes: 8,
    handles: Handles {
        comm_world: AddressOf(c"ompi_mpi_comm_world"),
        comm_self: AddressOf(c"ompi_mpi_comm_self"),
        comm_null: AddressOf(c"ompi_mpi_comm_null"),
        byte: AddressOf(c"ompi_mpi_byte"),
        request_null: AddressOf(c"ompi_request_null"),
        message_no_proc: AddressOf(c"ompi_message_no_proc"),
        no_op: AddressOf(c"ompi_mpi_op_no_op"),
        errors_return: AddressOf(c"ompi_mpi_errors_return"),
    },
    any_source: -1,
    any_tag: -1,
    proc_null: -2,
    root: -4,
    in_place: 1,
    status_ignore: 0,
    status_bytes: 24,
    status_source: 0,
    status_private: StatusPrivate::OpenMpi,
    cart: 1,
    graph: 2,
    dist_graph: 3,
    err_truncate: 15,
    err_other: 16,
    err_in_status: 18,
    err_pending: 19,
};

pub const MPICH: Abi = Abi {
    name: "MPICH",
    handle_bytes: 4,
    handles: Handles {
        comm_world: Value(0x4400_0000),
        comm_self: Value(0x4400_0001),
        comm_null: Value(0x0400_0000),
        byte: Value(0x4c00_010d),
        request_null: Value(0x2c00_0000),
        message_no_proc: Value(0x6c00_0000),
        no_op: Value(0x5800_000e),
        errors_return: Value(0x5400_0001),
    },
    any_source: -2,
    any_tag: -1,
    proc_null: -1,
    root: -3,
    in_place: usize::MAX,
    status_ignore: 1,
    status_bytes: 20,
    status_source: 8,
    status_private: StatusPrivate::Mpich,
    cart: 2,
    graph: 1,
    dist_graph: 3,
    err_truncate: 14,
    err_other: 15,
    err_in_status: 17,
    err_pending: 18,
};

pub const STANDARD: Abi = Abi {
    name: "MPI-5 standard",
    handle_bytes: 8,
    handles: Handles {
        comm_world: Value(0x101),
        comm_self: Value(0x102),
        comm_null: Value(0x100),
        byte: Value(0x247),
        request_null: Value(0x180),
        message_no_proc: Value(0x129),
        no_op: Value(0x3d),
        errors_return: Value(0x143),
    },
    any_source: -1,
    any_tag: -2,
    proc_null: -3,
    root: -4,
    in_place: 1,
    status_ignore: 0,
    status_bytes: 32,
    status_source: 0,
    status_private: StatusPrivate::Opaque,
    cart: 211,
    graph: 212,
    dist_graph: 213,
    err_truncate: 15,
    err_other: 16,
    err_in_status: 19,
    err_pending: 18,
};

/// Every MPI has this function, and no tool wraps it.
pub const LANDMARK: &CStr = c"PMPI_Get_library_version";
/// MPICH's `mpi.h` names this function, so each library with that ABI defines it.
pub const MPICH_LANDMARK: &CStr = c"MPIR_Dup_fn";
/// The version text of a library with MPICH's ABI holds one of these. So may that of a layer over it.
pub const MPICH_FAMILY: &[&str] = &["MPICH", "Intel(R) MPI", "MVAPICH", "ParaStation"];

/// How the file names of Fortran and C++ layers begin. The program's own frame lies beyond theirs.
pub const BINDING_LIBRARIES: &[&str] = &[
    "libmpi_mpifh",
    "libmpi_usempi",
    "libmpi_ibm_mpifh",
    "libmpi_ibm_usempi",
    "libmpi_cxx",
    "libmpifort",
    "libmpicxx",
    "libmpichfort",
    "libmpichcxx",
    "libmpi_ilp64",
];

/// How the file names of an MPI library's plug-ins begin.
pub const PLUGIN_LIBRARIES: &[&str] = &["mca_", "libmca_"];
