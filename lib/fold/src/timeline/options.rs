//! The part of a run that the timeline is asked to show.

use std::ops::Range;

use rankfold_profile::RankSet;

/// What the timeline shows. The profile always covers the whole run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimelineOptions {
    /// `None` for all, up to [`Self::DEFAULT_MAX_RANKS`].
    pub ranks: Option<RankSet>,
    /// Since the job's first call.
    pub from_ns: u64,
    pub to_ns: u64,
    pub max_slices: u64,
}

impl TimelineOptions {
    /// Perfetto's viewer is comfortable up to about here.
    pub const DEFAULT_MAX_SLICES: u64 = 1_000_000;
    /// Nor does it open with many more processes than this, so a larger job shows its first ranks.
    pub const DEFAULT_MAX_RANKS: u32 = 8192;

    /// For a fold that only feeds another sink, which wants the events of this time since the first call.
    pub fn without_tracks(window_ns: Range<u64>) -> Self {
        Self {
            ranks: Some(RankSet::default()),
            from_ns: window_ns.start,
            to_ns: window_ns.end,
            ..Self::default()
        }
    }
}

impl Default for TimelineOptions {
    fn default() -> Self {
        Self { ranks: None, from_ns: 0, to_ns: u64::MAX, max_slices: Self::DEFAULT_MAX_SLICES }
    }
}
