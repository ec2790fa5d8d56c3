//! A thread's regions, ranges, OpenMP and file operations, each as a track beneath the thread's own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankfold_fold::timeline::{Band, Bar, Subject};
use rankfold_fold::{Fold, NameId};

use super::proto::track_event::Type;
use super::sequence::Sequence;

pub fn title(band: Band) -> &'static str {
    match band {
        Band::Regions => "regions",
        Band::Ranges => "ranges",
        Band::OpenMp => "OpenMP",
        Band::Files => "file I/O",
    }
}

/// Sorts `bars` by their starts, into as few rows as let those of each row nest.
pub fn rows(band: Band, mut bars: Vec<Bar>) -> Vec<Vec<Bar>> {
    bars.sort_by_key(|bar| (bar.enter_ns, bar.depth));
    if band != Band::Ranges {
        return Vec::from_iter((!bars.is_empty()).then_some(bars));
    }
    let (mut rows, mut ends) = (Vec::<Vec<Bar>>::new(), BinaryHeap::new());
    for bar in bars {
        let is_free = ends.peek().is_some_and(|&Reverse((end_ns, _))| end_ns <= bar.enter_ns);
        let row = is_free.then(|| ends.pop()).flatten().map_or(rows.len(), |Reverse((_, row))| row);
        rows.resize_with(rows.len().max(row + 1), Vec::new);
        rows[row].push(bar);
        ends.push(Reverse((bar.leave_ns, row)));
    }
    rows
}

pub fn write_row(sequence: &mut Sequence<'_>, bars: &[Bar], fold: &Fold) {
    let mut open: Vec<&Bar> = Vec::new();
    for bar in bars {
        while let Some(ended) = open.pop_if(|outer| outer.depth >= bar.depth || outer.leave_ns < bar.leave_ns)
        {
            sequence.emit(Type::SliceEnd, ended.leave_ns);
        }
        describe(sequence, bar, fold);
        if matches!(bar.subject, Subject::Moment(_)) && bar.count == 1 {
            sequence.emit(Type::Instant, bar.enter_ns);
        } else {
            sequence.emit(Type::SliceBegin, bar.enter_ns);
            open.push(bar);
        }
    }
    open.iter().rev().for_each(|ended| sequence.emit(Type::SliceEnd, ended.leave_ns));
}

fn describe(sequence: &mut Sequence<'_>, bar: &Bar, fold: &Fold) {
    let name = || bar.subject.name(fold);
    if bar.count == 1 {
        sequence.subject(bar.subject, name);
    } else {
        let others = if bar.is_mixed { " and others" } else { "" };
        sequence.event().name = Some(format!("{} × {}{others}", bar.count, name()));
        sequence.number("count", bar.count).number("inside_ns", bar.inside_ns);
    }
    sequence.number("bytes", Some(bar.bytes).filter(|&bytes| bytes > 0));
    match bar.subject {
        _ if bar.is_mixed => {}
        Subject::Parallel(site) => drop(sequence.location(site.0, &fold.sites[site.0 as usize].1)),
        Subject::File(_, path @ NameId(key)) => drop(sequence.text("file", key, fold.name(path))),
        _ => {}
    }
}
