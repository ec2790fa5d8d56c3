//! Reads an `MPI_Status` of any ABI.

use rankfold_mpi_api::abi::{MAX_STATUS_BYTES, StatusPrivate};
use rankfold_rank_file::{ANY_TAG, Peer};

use super::{Library, Own};

/// Room for one status.
pub type StatusSpace = [u64; MAX_STATUS_BYTES / size_of::<u64>()];

#[derive(Clone, Copy)]
pub struct Status {
    library: &'static Library,
    address: usize,
}

impl Status {
    /// # Safety
    /// `array` holds a status at `index`, for as long as the result is used.
    #[inline(always)]
    pub unsafe fn at(library: &'static Library, array: usize, index: usize) -> Self {
        Self { library, address: array + index * library.abi.status_bytes }
    }

    #[inline(always)]
    fn field<T>(self, offset: usize) -> T {
        // SAFETY: offsets come from this library's ABI. A field that MPI left alone may hold anything,
        // so the read is volatile.
        unsafe { ((self.address + offset) as *const T).read_volatile() }
    }

    #[inline(always)]
    pub fn source(self) -> Peer {
        Peer(self.field::<i32>(self.library.abi.status_source).max(Peer::NONE.0))
    }

    #[inline(always)]
    pub fn tag(self) -> i32 {
        self.field::<i32>(self.library.abi.status_source + 4).max(ANY_TAG)
    }

    #[inline(always)]
    pub fn error(self) -> i32 {
        self.field(self.library.abi.status_source + 8)
    }

    #[inline(always)]
    pub fn bytes(self) -> u64 {
        let word = |offset| u64::from(self.field::<u32>(offset));
        match self.library.abi.status_private {
            // Fortran aligns a status to four bytes only.
            StatusPrivate::OpenMpi => word(20) << 32 | word(16),
            StatusPrivate::Mpich => word(4) >> 1 << 32 | word(0),
            StatusPrivate::Opaque => self.ask_bytes(),
        }
    }

    #[inline(never)]
    fn ask_bytes(self) -> u64 {
        // SAFETY: a status and a predefined datatype.
        let count =
            unsafe { self.library.ask::<i64>(Own::Get_count_c, &[self.address, self.library.handles.byte]) };
        count.unwrap_or(0).max(0) as u64
    }

    #[inline(never)]
    pub fn is_cancelled(self) -> bool {
        // SAFETY: a status.
        unsafe { self.library.ask::<i32>(Own::Test_cancelled, &[self.address]) }.is_ok_and(|flag| flag != 0)
    }
}
