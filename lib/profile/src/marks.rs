//! Regions, OpenMP and file I/O.

use crate::{Location, Spread};

model! {
    /// What happened in a region. Times are summed over a rank's threads, and include inner regions.
    pub struct Region {
        pub name: String,
        /// Times that it began.
        pub calls: u64,
        /// Time within itself, as by recursion, counts once.
        pub time_ns: Spread,
        /// The part of `time_ns.total` between MPI_Init and MPI_Finalize.
        pub measured_ns: u64,
        /// Time outside MPI and outside inner regions.
        pub own_work_ns: Spread,
        /// The MPI calls of the thread that began it, summed over ranks like the times below.
        pub mpi_calls: u64,
        pub mpi_ns: u64,
        /// The part of `mpi_ns` in wait states. Null for a range, which may overlap others and cross threads.
        pub wait_ns: Option<u64>,
        /// Time in file operations, with --io.
        pub io_ns: u64,
    }

    /// A region as reached by one path of enclosing regions.
    pub struct RegionNode {
        /// The node follows its parent, whose depth is one less.
        pub depth: u32,
        #[serde(flatten)]
        pub region: Region,
    }

    /// Unbalanced use of regions, over all ranks.
    #[derive(Copy)]
    pub struct RegionMistakes {
        /// Ends of regions that were not open. They are ignored.
        pub stray_ends: u64,
        /// Regions still open at the end of the one around them. They end with it.
        pub missing_ends: u64,
        /// Regions still open when the recording ended, which is no mistake around MPI_Finalize.
        pub open_at_end: u64,
    }

    /// How the time of OpenMP threads divides, from MPI_Init to MPI_Finalize. Summed over threads and ranks.
    #[derive(Copy)]
    pub struct ThreadTime {
        pub useful_ns: u64,
        /// In MPI, or idle while the rank is in MPI outside parallel regions.
        pub mpi_ns: u64,
        /// Idle while the rank computes outside parallel regions.
        pub serial_ns: u64,
        /// Waiting at barriers and for tasks.
        pub barrier_ns: u64,
        /// Waiting for locks, and for critical and ordered sections.
        pub lock_ns: u64,
        /// Being started, or left out of a smaller team.
        pub other_ns: u64,
    }

    pub struct ParallelRegion {
        #[serde(flatten)]
        pub location: Location,
        pub calls: u64,
        /// Of its largest team.
        pub threads: u32,
        /// From fork to join.
        pub time_ns: Spread,
        pub thread_time: ThreadTime,
    }

    pub struct OpenMp {
        /// The most threads that any rank had in parallel regions at one time.
        pub threads: u32,
        /// The useful share of all threads' time. It is the product of the next two.
        pub hybrid_efficiency: f64,
        /// The share of all threads' time that MPI does not take.
        pub mpi_efficiency: f64,
        /// The useful share of what is left.
        pub thread_efficiency: f64,
        pub thread_time: ThreadTime,
        /// Largest total time first.
        pub regions: Vec<ParallelRegion>,
    }

    /// Operations on files, summed over ranks. Those of stdio count where its buffer meets the file.
    #[derive(Copy)]
    pub struct FileUse {
        pub opens: u64,
        pub reads: u64,
        pub writes: u64,
        pub bytes_read: u64,
        pub bytes_written: u64,
        pub read_ns: u64,
        pub write_ns: u64,
        /// In opening, closing and syncing.
        pub other_ns: u64,
    }

    pub struct FileProfile {
        pub path: String,
        /// How many ranks used it.
        pub ranks: u32,
        #[serde(flatten)]
        pub used: FileUse,
        pub time_ns: Spread,
    }

    /// POSIX and stdio operations on regular files, other than those beneath MPI.
    pub struct Io {
        #[serde(flatten)]
        pub total: FileUse,
        /// The time between MPI_Init and MPI_Finalize.
        pub measured_ns: Spread,
        /// Largest total time first.
        pub files: Vec<FileProfile>,
    }
}

impl ThreadTime {
    pub fn total_ns(&self) -> u64 {
        let Self { useful_ns, mpi_ns, serial_ns, barrier_ns, lock_ns, other_ns } = *self;
        [useful_ns, mpi_ns, serial_ns, barrier_ns, lock_ns, other_ns].into_iter().fold(0, u64::saturating_add)
    }
}

/// Gives each type an `add` that sums the fields named. Figures come from files, so it saturates.
#[macro_export]
macro_rules! summed {
    ($($type:ty: $($field:ident)*;)*) => {$(
        impl $type {
            #[inline]
            pub fn add(&mut self, other: &Self) {
                $(self.$field = self.$field.saturating_add(other.$field);)*
            }
        }
    )*};
}

summed! {
    RegionMistakes: stray_ends missing_ends open_at_end;
    ThreadTime: useful_ns mpi_ns serial_ns barrier_ns lock_ns other_ns;
    FileUse: opens reads writes bytes_read bytes_written read_ns write_ns other_ns;
}
