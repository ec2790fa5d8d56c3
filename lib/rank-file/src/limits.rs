//! The format's version, and the bounds that writers keep and readers rely on.

/// The version of the rank files that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;
/// The most records in a chunk, and so in a live buffer, which may have room for fewer.
pub const CHUNK_RECORDS: usize = 4096;
/// Times are stored in units of this many nanoseconds.
pub const RESOLUTION_NS: u64 = 10;
/// The most ranks in a job.
pub const MAX_RANKS: u32 = 1 << 24;
/// The most threads of a rank that can record at one time.
pub const MAX_THREADS: u32 = 1 << 14;
/// The most records of one call: one for each request that it starts or ends.
pub const MAX_CALL_RECORDS: usize = 1 << 24;
/// No time is later (about 36 years of uptime), so that differences and small sums cannot overflow.
pub const MAX_TIME_NS: u64 = 1 << 60;
