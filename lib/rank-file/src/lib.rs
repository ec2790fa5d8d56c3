//! What a rank records, and the files that hold it. `schemas/rank-file.md` specifies the bytes.
//!
//! Knows nothing of MPI libraries. To write, fill [`Record`]s and hand them to an [`Encoder`] and its
//! chunks to an [`Appender`], or use a [`RankWriter`]. To read, [`Run::discover`] the files, [`RankFile::open`] each, and draw
//! [`Event`]s from its [`ThreadStream`]s.
#![forbid(unsafe_code)]

mod bound;
mod chunk;
mod communicators;
mod decode;
mod definition;
mod device;
mod encode;
mod error;
mod limits;
mod live;
mod mark;
pub mod measure;
mod polls;
mod rank_file;
mod record;
pub mod run;
mod shape_code;
mod stream;
mod summary;
mod tick;
mod time_code;
mod version_1;
mod writer;

pub use bound::{Appender, Destination, SMALLEST_BOUND, Unsealed};
pub use chunk::{FileHeader, RunId};
pub use communicators::{CommunicatorCursor, Communicators};
pub use definition::*;
pub use device::*;
pub use encode::{ChunkPlace, Encoder};
pub use error::Error;
pub use limits::*;
pub use live::{LiveHeader, LiveImage, LiveState, OpenCall};
pub use mark::{Label, MAX_REGION_DEPTH, Mark};
pub use polls::{BetweenPolls, SPIN_GAP_NS, TIGHT_POLL_NS};
pub use rank_file::RankFile;
pub use record::*;
pub use run::{RankPaths, Run};
pub use stream::{Call, Decompressor, Event, Position, ThreadStream};
pub use strum::VariantArray;
pub use summary::{Summary, ThreadSummary, Total};
pub use tick::{Anchor, Tick, TickScale};
pub use writer::RankWriter;
