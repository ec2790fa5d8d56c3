//! A track's spans, with each row of them as a track beneath it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankfold_fold::timeline::{Row, SpanSlice};
use rankfold_fold::{Definitions, Nesting, RankDefinitions, SpanCategory};
use rankfold_rank_file::{LaunchId, MAX_RANKS};

use super::proto::track_event::Type;
use super::sequence::Sequence;

/// Sorts a row by its starts, into as few tracks as let the slices of each nest.
pub fn nested_tracks(Row { kind, mut slices }: Row) -> Vec<Vec<SpanSlice>> {
    slices.sort_by_key(|slice| (slice.enter_ns, slice.depth));
    if kind.category().nesting != Nesting::Overlapping {
        return vec![slices];
    }
    let (mut tracks, mut ends) = (Vec::<Vec<SpanSlice>>::new(), BinaryHeap::new());
    for slice in slices {
        let is_free = ends.peek().is_some_and(|&Reverse((end_ns, _))| end_ns <= slice.enter_ns);
        let track = is_free.then(|| ends.pop()).flatten().map_or(tracks.len(), |Reverse((_, track))| track);
        tracks.resize_with(tracks.len().max(track + 1), Vec::new);
        tracks[track].push(slice);
        ends.push(Reverse((slice.leave_ns, track)));
    }
    tracks
}

pub fn write(
    sequence: &mut Sequence<'_>,
    slices: &[SpanSlice],
    rank: &RankDefinitions,
    definitions: &Definitions,
) {
    let mut open: Vec<&SpanSlice> = Vec::new();
    for slice in slices {
        while let Some(ended) =
            open.pop_if(|outer| outer.depth >= slice.depth || outer.leave_ns < slice.leave_ns)
        {
            sequence.emit(Type::SliceEnd, ended.leave_ns);
        }
        describe(sequence, slice, rank, definitions);
        if rank[slice.subject].category().nesting == Nesting::Instant && slice.count == 1 {
            sequence.emit(Type::Instant, slice.enter_ns);
        } else {
            sequence.emit(Type::SliceBegin, slice.enter_ns);
            open.push(slice);
        }
    }
    open.iter().rev().for_each(|ended| sequence.emit(Type::SliceEnd, ended.leave_ns));
}

/// Unique in the job. The arrows of messages are numbered from one, and never reach the highest bit.
fn arrow_id(rank: u32, launch: LaunchId) -> u64 {
    const LAUNCH_BITS: u32 = u64::BITS - 1 - MAX_RANKS.ilog2();
    1 << 63 | u64::from(rank) << LAUNCH_BITS | (launch.0.get() % (1 << LAUNCH_BITS))
}

fn describe(
    sequence: &mut Sequence<'_>,
    slice: &SpanSlice,
    rank: &RankDefinitions,
    definitions: &Definitions,
) {
    let name = || definitions.name(rank, slice.subject);
    if slice.count == 1 {
        sequence.subject(slice.subject, name);
        if let Some(launch) = slice.launch {
            let (event, is_end) = (sequence.event(), *rank[slice.subject].category() == SpanCategory::GPU);
            let ids = if is_end { &mut event.terminating_flow_ids } else { &mut event.flow_ids };
            ids.push(arrow_id(rank.number, launch));
        }
    } else {
        let others = if slice.is_mixed { " and others" } else { "" };
        sequence.event().name = Some(format!("{} × {}{others}", slice.count, name()));
        sequence.number("count", slice.count).number("inside_ns", slice.inside_ns);
    }
    sequence.number("bytes", Some(slice.bytes).filter(|&bytes| bytes > 0));
    if !slice.is_mixed {
        let subject = &rank[slice.subject];
        subject.site.map(|site| sequence.location(site, definitions.location(&rank[site])));
        subject.file().map(|path| sequence.text("file", slice.subject.0, path));
    }
}
