//! Point-to-point traffic.

model! {
    /// Point-to-point messages, with the bytes really moved.
    pub struct Messages {
        pub matched: u64,
        pub unmatched_sends: u64,
        pub unmatched_receives: u64,
        /// Messages with an end inside a pause of the recording. They are in no other figure here.
        pub cut_by_pause: u64,
        /// Sends and receives whose other end is outside MPI_COMM_WORLD, as after a spawn.
        pub other_worlds: u64,
        /// Matched messages between ranks of one host.
        pub within_hosts: Traffic,
        pub between_hosts: Traffic,
        /// Matched messages by size, smallest first, without empty classes.
        pub sizes: Vec<SizeClass>,
        pub matrix: TrafficMatrix,
        /// What the pairs that were cut from `pairs` add up to.
        pub pairs_cut: Traffic,
        /// Ordered by `from`, then `to`. Where the list is cut, the pairs with most bytes stay.
        pub pairs: Vec<Pair>,
    }

    #[derive(Copy)]
    pub struct Traffic {
        pub count: u64,
        pub bytes: u64,
    }

    #[derive(Copy)]
    pub struct SizeClass {
        pub min_bytes: u64,
        /// Inclusive.
        pub max_bytes: u64,
        pub count: u64,
        pub bytes: u64,
    }

    /// All matched traffic between groups of consecutive ranks. Rows send, columns receive.
    pub struct TrafficMatrix {
        pub ranks_per_cell: u32,
        pub bytes: Vec<Vec<u64>>,
        pub count: Vec<Vec<u64>>,
    }

    #[derive(Copy)]
    pub struct Pair {
        pub from: u32,
        pub to: u32,
        pub count: u64,
        pub bytes: u64,
    }
}

impl std::ops::AddAssign for Traffic {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}
