//! The critical path of a run, the root causes of its waits, and its replay on an ideal network.
//!
//! Knows nothing of matching: a [`Recorder`] watches the fold, `sorter` puts what it saw in order of
//! time, and `sweep` goes through that once. Memory follows the threads and the messages in flight.
#![forbid(unsafe_code)]

mod event;
mod history;
mod paths;
mod recorder;
mod replay;
mod sorter;
mod sweep;
mod tally;
mod work;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use rankfold_fold::Fold;
use rankfold_profile::{RankTime, StretchEnd};

pub use recorder::Recorder;

use crate::recorder::Census;
use crate::sorter::Sorter;
use crate::sweep::{Sweep, Swept};
use crate::work::{Spent, Work};

pub struct CriticalPath {
    /// The measured time, had every call ended as soon as what it needed was posted.
    pub ideal_ns: u64,
    /// All that is on the path or caused a wait.
    pub pieces: Vec<Piece>,
}

/// An MPI call, or the computation between two.
pub struct Piece {
    /// The call before a computation. None for a call.
    pub after: Option<StretchEnd>,
    /// The call itself, or the one that ends the computation.
    pub call: StretchEnd,
    /// Time on the critical path, by the rank that spent it, largest first.
    pub on_path: Vec<RankTime>,
    /// The waiting of others that it is the root cause of, by the rank that ran it, largest first.
    pub blamed: Vec<RankTime>,
    /// Where most of that waiting was.
    pub main_wait: Option<StretchEnd>,
}

/// Analyses a job of `ranks` from each worker's recorder and the fold that it watched.
/// `progress` is told the measured time covered so far, and all of it.
pub fn analyse(
    ranks: u32,
    workers: Vec<(Recorder, Fold)>,
    progress: &dyn Fn(u64, u64),
) -> io::Result<CriticalPath> {
    let measured = workers.first().map_or(0..0, |(_, fold)| fold.measured.clone());
    // Each worker has its own numbers for call sites, and a compiler may make several calls of one line.
    let mut numbers: BTreeMap<_, u32> = BTreeMap::new();
    numbers.extend(workers.iter().flat_map(|(_, fold)| &fold.sites).map(|site| (site.clone(), 0)));
    (0..).zip(numbers.values_mut()).for_each(|(next, number)| *number = next);

    let (mut census, mut sorters, mut renumbered) = (Census::default(), Vec::new(), Vec::new());
    for (recorder, fold) in workers {
        census.absorb(recorder.census);
        sorters.push(recorder.events);
        renumbered.push(fold.sites.iter().map(|site| numbers[site]).collect::<Vec<u32>>());
    }
    let (mut sweep, mut events) = (Sweep::new(ranks, measured.clone(), census), 0u16);
    Sorter::merge(sorters, |worker, packed| {
        let (at_ns, event) = packed.unpack(|site| renumbered[worker][site as usize]);
        sweep.step(at_ns, event);
        events = events.wrapping_add(1);
        if events == 0 {
            progress(at_ns.saturating_sub(measured.start), measured.end - measured.start);
        }
    })?;
    let sites: Vec<_> = numbers
        .into_keys()
        .map(|(function, location)| StretchEnd { function: function.name().to_owned(), location })
        .collect();
    Ok(named(sweep.finish(), &sites))
}

fn named(Swept { mut path, blame, ideal_ns }: Swept, sites: &[StretchEnd]) -> CriticalPath {
    let site = |number: u32| sites[number as usize].clone();
    let mut pieces: BTreeMap<Work, Piece> = BTreeMap::new();
    let mut add = |Spent { work, rank }, total_ns, list: fn(&mut Piece) -> &mut Vec<RankTime>| {
        let piece = pieces.entry(work).or_insert_with(|| Piece {
            after: work.after().map(site),
            call: site(work.site()),
            on_path: Vec::new(),
            blamed: Vec::new(),
            main_wait: None,
        });
        list(piece).push(RankTime { rank, total_ns });
    };
    path.sums().iter().for_each(|&(spent, ns)| add(spent, ns, |piece| &mut piece.on_path));
    blame.by_rank.into_iter().for_each(|(spent, ns)| add(spent, ns, |piece| &mut piece.blamed));

    let mut waits: Vec<_> = blame.by_site.into_iter().collect();
    waits.sort_unstable_by_key(|&(key, ns)| (Reverse(ns), key));
    for ((work, waited_at), _) in waits {
        pieces.entry(work).and_modify(|piece| _ = piece.main_wait.get_or_insert_with(|| site(waited_at)));
    }
    for list in pieces.values_mut().flat_map(|piece| [&mut piece.on_path, &mut piece.blamed]) {
        list.sort_unstable_by_key(|time| (Reverse(time.total_ns), time.rank));
    }
    CriticalPath { ideal_ns, pieces: pieces.into_values().collect() }
}
