//! The critical path, and the root causes of waits.
//!
//! `sweep` reads the log once, and carries two things forward for each thread: the path that leads to its
//! present moment (`paths`), and what it did lately (`history`), which says why it was late for another.

mod history;
mod paths;
mod sweep;
mod time_sums;
mod work;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use rankfold_profile::{RankTime, StretchEnd};

use self::sweep::{Blame, Sweep};
use self::time_sums::TimeSums;
use self::work::{RankWork, Work};
use crate::log::DependencyLog;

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

/// All that is on the path or caused a wait. `progress` is told the measured time covered so far, and all of it.
pub fn find(log: &DependencyLog, progress: &dyn Fn(u64, u64)) -> io::Result<Vec<Piece>> {
    const EVENTS_PER_PROGRESS: u64 = 1 << 16;
    let (mut sweep, mut events) = (Sweep::new(log), 0);
    log.read(|at_ns, event| {
        sweep.step(at_ns, event);
        events += 1;
        if events % EVENTS_PER_PROGRESS == 0 {
            progress(log.clamp(at_ns) - log.measured.start, log.measured.end - log.measured.start);
        }
    })?;
    let (path, blame) = sweep.finish();
    Ok(pieces(path, blame, &log.sites))
}

fn pieces(mut path: TimeSums<RankWork>, blame: Blame, sites: &[StretchEnd]) -> Vec<Piece> {
    let site = |number: u32| sites[number as usize].clone();
    let mut pieces: BTreeMap<Work, Piece> = BTreeMap::new();
    let mut add = |RankWork { work, rank }, total_ns, list: fn(&mut Piece) -> &mut Vec<RankTime>| {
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
    pieces.into_values().collect()
}
