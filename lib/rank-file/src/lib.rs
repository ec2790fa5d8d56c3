//! What a rank records, and the files that hold it. `schemas/rank-file.md` specifies the bytes.
//!
//! Knows nothing of MPI libraries. To write, fill [`Record`]s and hand them to an [`Encoder`], or
//! use a [`RankWriter`]. To read, [`Run::discover`] the files, [`RankFile::open`] each, and draw
//! [`Event`]s from its [`ThreadStream`]s.
#![forbid(unsafe_code)]

mod chunk;
mod decode;
mod definition;
mod encode;
mod error;
mod live;
mod mark;
pub mod measure;
mod rank_file;
mod record;
pub mod run;
mod shape_code;
mod stream;
mod tick;
mod time_code;
mod writer;

pub use chunk::{FileHeader, RunId};
pub use definition::*;
pub use encode::{ChunkPlace, Encoder};
pub use error::Error;
pub use live::{LiveHeader, LiveImage, LiveState, OpenCall};
pub use mark::{Label, MAX_REGION_DEPTH, Mark};
pub use rank_file::RankFile;
pub use record::*;
pub use run::{RankPaths, Run};
pub use stream::{Call, Decompressor, Event, ThreadStream};
pub use tick::{Anchor, Tick, TickScale};
pub use writer::RankWriter;

/// The version of the rank files that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;
/// The most records in a chunk, and so in a live buffer.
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
