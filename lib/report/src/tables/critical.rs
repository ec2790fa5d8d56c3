//! What `--critical-path` adds: root causes, the path, and the replay.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::text::duration;
use rankfold_profile::{RankTime, StretchEnd};
use rankfold_replay::Piece;

use crate::figures::{percent, ratio, total};
use crate::places::{between, brief, call_at, stretch};
use crate::queries::main_causes;
use crate::report::Report;
use crate::table::Table;

fn sum(times: &[RankTime]) -> u64 {
    total(times.iter().map(|time| time.total_ns))
}

/// "inside MPI_Recv at halo.c:12", or "computing" and the `ends` of the stretch.
fn what(piece: &Piece, ends: fn(&StretchEnd, &StretchEnd) -> String) -> String {
    match &piece.after {
        Some(after) => format!("computing {}", ends(after, &piece.call)),
        None => format!("inside {}", call_at(&piece.call.function, &piece.call.location)),
    }
}

/// The pieces with their sums of `times`, largest first, and the sum of all.
fn ranked<'a>(report: &Report<'a>, times: fn(&Piece) -> &[RankTime]) -> (Vec<(&'a Piece, u64)>, u64) {
    let pieces = report.critical.iter().flat_map(|critical| &critical.pieces);
    let mut ranked: Vec<_> =
        pieces.map(|piece| (piece, sum(times(piece)))).filter(|(_, ns)| *ns > 0).collect();
    ranked.sort_by_key(|(_, ns)| Reverse(*ns));
    let all_ns = total(ranked.iter().map(|(_, ns)| *ns));
    (ranked, all_ns)
}

/// The answers in sentences: the main root cause, and what the path is made of.
pub fn summary(report: &Report) -> Vec<String> {
    let (causes, waited_ns) = ranked(report, |piece| &piece.blamed);
    let (path, length_ns) = ranked(report, |piece| &piece.on_path);
    let cause = causes.first().map(|(piece, ns)| {
        let ranks = main_causes(&piece.blamed).phrase();
        format!(
            "{} of the waiting starts on {ranks}, {}.",
            percent(ratio(*ns, waited_ns)),
            what(piece, between)
        )
    });
    let computing_ns = total(path.iter().filter(|(piece, _)| piece.after.is_some()).map(|(_, ns)| *ns));
    let length = report.critical.map(|_| {
        let share = percent(ratio(computing_ns, length_ns));
        let replay = match report.ideal_ns() {
            Some(ns) => format!("On a network that cost nothing, the run would take {}.", duration(ns)),
            None => "It and the root causes end where a rank reached its bound on disk. For the rest, raise --max-disk.".to_owned(),
        };
        format!("The critical path takes {}, and {share} of it is computing. {replay}", duration(length_ns))
    });
    let scope = "The job is unfinished, so all this ends at the last call that returned.";
    cause.into_iter().chain(length).chain(report.has_unfinished_ranks().then(|| scope.to_owned())).collect()
}

pub fn causes(report: &Report) -> Table {
    let (causes, waited_ns) = ranked(report, |piece| &piece.blamed);
    Table::of("Root causes of the waiting", causes)
        .text("cause", |(piece, _)| what(piece, stretch))
        .text("ranks", |(piece, _)| main_causes(&piece.blamed).to_string())
        .share("share", |(_, ns)| ratio(*ns, waited_ns))
        .time("waiting caused", |(_, ns)| *ns)
        .text("mostly at", |(piece, _)| piece.main_wait.iter().map(|call| brief(&call.location)).collect())
        .caption("Times are summed over the ranks that waited. A rank that was late because it waited passes the blame on.")
}

pub fn path(report: &Report) -> Table {
    let (path, length_ns) = ranked(report, |piece| &piece.on_path);
    let stretches = report.profile.computation.iter();
    let means: BTreeMap<_, u64> = stretches
        .map(|stretch| {
            (
                [&stretch.after, &stretch.before].map(|end| (&end.function, &end.location)),
                stretch.time_ns.mean,
            )
        })
        .collect();
    let mean_ns = |piece: &Piece| {
        report.critical.filter(|critical| !critical.is_cut_short)?;
        means.get(&[piece.after.as_ref()?, &piece.call].map(|end| (&end.function, &end.location))).copied()
    };
    Table::of("The critical path", path)
        .text("part", |(piece, _)| what(piece, stretch))
        .text("ranks", |(piece, _)| main_causes(&piece.on_path).to_string())
        .share("share", |(_, ns)| ratio(*ns, length_ns))
        .time("time", |(_, ns)| *ns)
        .time("mean of ranks", |(piece, _)| mean_ns(piece))
        .caption("Only what is on the path sets the run's length. Time above the mean of all ranks is lost to imbalance.")
}

pub fn blame(report: &Report) -> Table {
    let pieces = || report.critical.iter().flat_map(|critical| &critical.pieces);
    let by_rank = |times: fn(&Piece) -> &[RankTime]| {
        let mut sums: BTreeMap<u32, u64> = BTreeMap::new();
        pieces().flat_map(times).for_each(|time| *sums.entry(time.rank).or_default() += time.total_ns);
        move |rank: u32| sums.get(&rank).copied().unwrap_or(0)
    };
    let (on_path, blamed) = (by_rank(|piece| &piece.on_path), by_rank(|piece| &piece.blamed));
    Table::of("Blame by rank", report.profile.ranks.iter().filter(|_| report.critical.is_some()))
        .label("rank", |rank| rank.rank)
        .time("on path", |rank| on_path(rank.rank))
        .time("direct cause", |rank| rank.caused_ns)
        .time("root cause", |rank| blamed(rank.rank))
        .caption("Direct cause is the time that others waited for the rank; root cause, the waiting that began there.")
}
