//! A thread's track as events: slices, the waits within them, and the ends of arrows.

use std::cmp::Reverse;

use rankfold_fold::timeline::{ArrowEnd, ArrowPart, Content, FunctionShare, Slice, TrackSlices};
use rankfold_fold::{CommunicatorId, Definitions, RankDefinitions, SiteId};

use super::proto::track_event::Type;
use super::sequence::Sequence;

/// When an arrow starts or ends.
fn moment(end: &ArrowEnd) -> u64 {
    if end.part() == ArrowPart::LateEnd { end.leave_ns } else { end.enter_ns }
}

fn attach(sequence: &mut Sequence<'_>, end: &ArrowEnd) {
    let event = sequence.event();
    let ids =
        if end.part() == ArrowPart::Start { &mut event.flow_ids } else { &mut event.terminating_flow_ids };
    ids.push(end.id());
}

/// Takes from the front of `items` while `belongs`.
fn take_while<'a, T>(items: &mut &'a [T], belongs: impl Fn(&T) -> bool) -> &'a [T] {
    let (taken, rest) = items.split_at(items.iter().take_while(|item| belongs(item)).count());
    *items = rest;
    taken
}

/// Writes an instant for each moment of `ends`. Perfetto draws an arrow from the slice that began
/// first, so one to a call that began before its send must land on an instant at the call's end.
fn write_instants<'a>(sequence: &mut Sequence<'_>, ends: impl Iterator<Item = &'a ArrowEnd>) {
    let mut ends = ends.peekable();
    while let Some(end) = ends.next() {
        attach(sequence, end);
        if ends.peek().is_none_or(|next| moment(next) != moment(end)) {
            let name = if end.part() == ArrowPart::Start { "message sent" } else { "message received" };
            sequence.name(name).emit(Type::Instant, moment(end));
        }
    }
}

pub fn write_track(
    sequence: &mut Sequence<'_>,
    track: &mut TrackSlices,
    rank: &RankDefinitions,
    definitions: &Definitions,
) {
    track.waits.sort_unstable_by_key(|wait| wait.from_ns);
    track.arrows.sort_unstable_by_key(|end| (end.enter_ns, moment(end)));
    let (mut waits, mut arrows) = (&track.waits[..], &track.arrows[..]);
    for (index, slice) in track.slices.iter().enumerate() {
        let next_ns = track.slices.get(index + 1).map_or(u64::MAX, |next| next.enter_ns);
        write_instants(sequence, take_while(&mut arrows, |end| end.enter_ns < slice.enter_ns).iter());
        let ends = take_while(&mut arrows, |end| end.enter_ns <= slice.leave_ns && end.enter_ns < next_ns);
        let is_call = !matches!(slice.content, Content::Summary { .. });
        let is_at_start = |end: &&ArrowEnd| is_call && moment(end) == slice.enter_ns;
        ends.iter().filter(is_at_start).for_each(|end| attach(sequence, end));
        describe(sequence, track, slice, rank, definitions);
        sequence.emit(Type::SliceBegin, slice.enter_ns);

        let own_waits = take_while(&mut waits, |wait| wait.from_ns < next_ns);
        if let Some(wait) =
            own_waits.iter().find(|wait| is_call && (slice.enter_ns..slice.leave_ns).contains(&wait.from_ns))
        {
            sequence.name(wait.kind.label()).number("waited_for_rank", u64::from(wait.cause));
            sequence.emit(Type::SliceBegin, wait.from_ns);
            sequence.emit(Type::SliceEnd, wait.to_ns.min(slice.leave_ns));
        }
        write_instants(sequence, ends.iter().filter(|end| !is_at_start(end)));
        sequence.emit(Type::SliceEnd, slice.leave_ns);
    }
    write_instants(sequence, arrows.iter());
}

/// Sets the name and arguments of `slice`.
fn describe(
    sequence: &mut Sequence<'_>,
    track: &TrackSlices,
    slice: &Slice,
    rank: &RankDefinitions,
    definitions: &Definitions,
) {
    let mut name_call = |site: SiteId| {
        let name = rank[site].function.map_or("", |function| function.name());
        sequence.name(name).location(site, definitions.location(&rank[site]));
    };
    match slice.content {
        Content::Call { site, communicator, peer, tag, bytes_sent, bytes_received, .. } => {
            name_call(site);
            sequence
                .number("peer", peer.try_into().ok())
                .number("tag", tag.try_into().ok())
                .number("bytes_sent", Some(bytes_sent).filter(|&bytes| bytes > 0))
                .number("bytes_received", Some(bytes_received).filter(|&bytes| bytes > 0));
            if communicator != CommunicatorId::NONE {
                sequence.text("communicator", communicator.0, &rank[communicator].name);
            }
        }
        Content::Polls { site, share: FunctionShare { calls, inside_ns, .. } } => {
            name_call(site);
            sequence.number("calls", calls).number("in_mpi_ns", inside_ns);
        }
        Content::Open { site } => {
            name_call(site);
            sequence.text("state", u32::MAX, "had not returned when the recording ended");
        }
        Content::Summary { first, end } => {
            describe_summary(sequence, track.shares(first, end), slice.leave_ns - slice.enter_ns)
        }
        Content::Gap => drop(sequence.name("calls lost to damage")),
    }
}

fn describe_summary(sequence: &mut Sequence<'_>, shares: &[FunctionShare], length_ns: u64) {
    let calls: u64 = shares.iter().map(|share| share.calls).sum();
    let inside_ns: u64 = shares.iter().map(|share| share.inside_ns).sum();
    let percent = (100.0 * inside_ns as f64 / length_ns.max(1) as f64).round() as u32;
    let longest = shares.iter().max_by_key(|share| (share.inside_ns, Reverse(share.function)));
    let function = longest.map_or("", |share| share.function.name());
    let which = if shares.len() == 1 { "all" } else { "most" };
    // Viewers colour a slice by the words of its name, so these make a busy rank stand out.
    let kind = match percent {
        ..10 => "Computing",
        10..50 => "Partly MPI",
        _ => "Mostly MPI",
    };
    sequence.event().name = Some(format!("{kind}: {calls} calls, {percent}% in MPI, {which} in {function}"));
    sequence.number("calls", calls).number("in_mpi_ns", inside_ns);
    for share in shares {
        sequence.number(share.function.name(), share.calls);
    }
}
