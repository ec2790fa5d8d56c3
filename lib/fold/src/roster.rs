//! Which worker has each rank, and whose record has broken off.

use rankfold_profile::RankSet;
use rankfold_rank_file::RankFile;

use crate::{Error, Team};

#[derive(Clone, Copy)]
struct Seat {
    worker: u32,
    /// Among that worker's ranks.
    index: u32,
    is_broken: bool,
}

const NOBODY: u32 = u32::MAX;

pub struct Roster {
    seats: Vec<Seat>,
    /// How many ranks are missing or have broken off.
    pub broken: u32,
    pub missing: RankSet,
    /// Each recorded rank's host, by a number that only tells hosts apart.
    hosts: Vec<u32>,
}

impl Roster {
    /// `files` must be in order of rank.
    pub fn agree(team: &mut Team<'_>, ranks: u32, files: &[RankFile]) -> Result<Self, Error> {
        let same_stretch =
            |a: &RankFile, b: &RankFile| a.rank + 1 == b.rank && a.process.host == b.process.host;
        let describe = |stretch: &[RankFile]| {
            (team.worker() as u32, stretch[0].rank, stretch.len() as u32, stretch[0].process.host.clone())
        };
        let own: Vec<_> = files.chunk_by(same_stretch).map(describe).collect();
        let stretches = team.all_reduce(own, Vec::extend)?;

        let mut seats = vec![Seat { worker: NOBODY, index: 0, is_broken: true }; ranks as usize];
        let mut hosts = vec![0; ranks as usize];
        let mut host_numbers = rustc_hash::FxHashMap::default();
        let mut seated = vec![0; team.workers()];
        for (worker, first, count, host) in &stretches {
            let next_number = host_numbers.len() as u32;
            let host = *host_numbers.entry(host).or_insert(next_number);
            for rank in *first as usize..(first + count) as usize {
                if seats[rank].worker != NOBODY {
                    return Err(Error::failed(format!("rank {rank} was given to two workers")));
                }
                let index = &mut seated[*worker as usize];
                (seats[rank], hosts[rank]) =
                    (Seat { worker: *worker, index: *index, is_broken: false }, host);
                *index += 1;
            }
        }
        let missing: RankSet = (0..ranks).filter(|&rank| seats[rank as usize].is_broken).collect();
        Ok(Self { seats, broken: missing.len() as u32, missing, hosts })
    }

    pub fn ranks(&self) -> u32 {
        self.seats.len() as u32
    }

    pub fn recorded(&self) -> u32 {
        self.ranks() - self.missing.len() as u32
    }

    #[inline]
    pub fn is_missing(&self, rank: u32) -> bool {
        self.seats[rank as usize].worker == NOBODY
    }

    #[inline]
    pub fn worker_of(&self, rank: u32) -> usize {
        self.seats[rank as usize].worker as usize
    }

    #[inline]
    pub fn index_of(&self, rank: u32) -> usize {
        self.seats[rank as usize].index as usize
    }

    /// Whether no more sends or arrivals will come from `rank`.
    #[inline]
    pub fn is_broken(&self, rank: u32) -> bool {
        self.broken > 0 && self.seats[rank as usize].is_broken
    }

    pub fn break_off(&mut self, rank: u32) {
        self.broken += u32::from(!std::mem::replace(&mut self.seats[rank as usize].is_broken, true));
    }

    pub fn share_a_host(&self, one: u32, other: u32) -> bool {
        self.hosts[one as usize] == self.hosts[other as usize]
    }
}
