//! Which worker has each rank, and whose record has broken off.

use std::sync::Arc;

use rankfold_profile::RankSet;
use rankfold_rank_file::RankFile;

use super::team::Team;
use crate::error::Error;

#[derive(Clone, Copy)]
struct Entry {
    worker: u32,
    /// Among that worker's ranks.
    index: u32,
    is_broken: bool,
}

const NOBODY: u32 = u32::MAX;

#[derive(Clone)]
pub struct Roster {
    entries: Vec<Entry>,
    broken: u32,
    /// The ranks that left no file.
    pub missing: RankSet,
    /// The ranks that reached their bound on disk.
    pub bounded: RankSet,
    /// Each recorded rank's host, by a number that only tells hosts apart.
    hosts: Vec<u32>,
    own: Vec<u32>,
}

impl Roster {
    /// `files` must be in order of rank.
    pub(crate) fn agree(team: &mut Team<'_>, ranks: u32, files: &[Arc<RankFile>]) -> Result<Self, Error> {
        let same_stretch =
            |a: &Arc<RankFile>, b: &Arc<RankFile>| a.rank + 1 == b.rank && a.process.host == b.process.host;
        let describe = |stretch: &[Arc<RankFile>]| {
            (team.worker() as u32, stretch[0].rank, stretch.len() as u32, stretch[0].process.host.clone())
        };
        let own: Vec<_> = files.chunk_by(same_stretch).map(describe).collect();
        let bounded =
            Vec::from_iter(files.iter().filter(|file| file.summary.is_some()).map(|file| file.rank));
        let (stretches, bounded) = team.all_reduce((own, bounded), |all, own| {
            all.0.extend(own.0);
            all.1.extend(own.1);
        })?;
        let bounded = RankSet::from_iter(bounded);

        let mut entries = vec![Entry { worker: NOBODY, index: 0, is_broken: true }; ranks as usize];
        let mut hosts = vec![0; ranks as usize];
        let mut host_numbers = rustc_hash::FxHashMap::default();
        let mut counts = vec![0; team.workers()];
        for (worker, first, count, host) in &stretches {
            let next_number = host_numbers.len() as u32;
            let host = *host_numbers.entry(host).or_insert(next_number);
            for rank in *first as usize..(first + count) as usize {
                if entries[rank].worker != NOBODY {
                    return Err(Error::failed(format!("rank {rank} was given to two workers")));
                }
                let index = &mut counts[*worker as usize];
                (entries[rank], hosts[rank]) =
                    (Entry { worker: *worker, index: *index, is_broken: false }, host);
                *index += 1;
            }
        }
        let own = files.iter().map(|file| file.rank).collect();
        let missing: RankSet = (0..ranks).filter(|&rank| entries[rank as usize].is_broken).collect();
        Ok(Self { entries, broken: missing.len() as u32, missing, bounded, hosts, own })
    }

    /// The size of `MPI_COMM_WORLD`.
    pub fn ranks(&self) -> u32 {
        self.entries.len() as u32
    }

    /// How many ranks are missing or have broken off.
    #[inline]
    pub fn broken(&self) -> u32 {
        self.broken
    }

    /// This worker's ranks, in order.
    pub fn own(&self) -> impl ExactSizeIterator<Item = u32> {
        self.own.iter().copied()
    }

    pub fn recorded(&self) -> u32 {
        self.ranks() - self.missing.len() as u32
    }

    #[inline]
    pub fn is_missing(&self, rank: u32) -> bool {
        self.entries[rank as usize].worker == NOBODY
    }

    #[inline]
    pub fn worker_of(&self, rank: u32) -> usize {
        self.entries[rank as usize].worker as usize
    }

    /// The rank's place among those of its worker.
    #[inline]
    pub fn index_of(&self, rank: u32) -> usize {
        self.entries[rank as usize].index as usize
    }

    /// Whether no more sends or arrivals will come from `rank`.
    #[inline]
    pub fn is_broken(&self, rank: u32) -> bool {
        self.broken > 0 && self.entries[rank as usize].is_broken
    }

    pub(crate) fn break_off(&mut self, rank: u32) {
        self.broken += u32::from(!std::mem::replace(&mut self.entries[rank as usize].is_broken, true));
    }

    pub fn share_a_host(&self, one: u32, other: u32) -> bool {
        self.hosts[one as usize] == self.hosts[other as usize]
    }
}
