//! The sink that makes the timeline: what each track shows, within a budget of slices for the whole job.

mod measured;
mod options;
mod sink;
mod spans;
mod track;

pub use measured::{Counter, Plot, ShownSample};
pub use options::TimelineOptions;
pub(crate) use sink::TimelineSink;
pub use sink::{RankTracks, Timeline};
pub use spans::{Row, SpanSlice};
pub use track::{ArrowEnd, ArrowPart, Content, FunctionShare, Slice, TrackSlices, WaitMark};
