//! Gives communicators and windows the consecutive numbers that OTF2 wants.
//!
//! An archive defines each one that the job ever used, and a program may make a new one in every step. So
//! they are sorted by identity on disk, and a communicator's number is its place in that order.

use std::io;
use std::path::Path;

use rankfold_files::{Block, Sortable, Sorter, Spill};
use rankfold_fold::{CommunicatorId, Error};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// How many communicators a worker or a track remembers, so that it need not go to the disk for each call.
const REMEMBERED: usize = 1 << 12;
const BLOCK_COMMS: usize = 64;

/// Names a communicator or window on all its members.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommKey(pub u64);

impl CommKey {
    /// The first in the order. It is also shorter in a log than an identity is.
    pub const WORLD: Self = Self(0);
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Comm {
    pub key: CommKey,
    /// Whose definitions have its members and name. The lowest wins, so that workers make no difference.
    pub rank: u32,
    pub communicator: CommunicatorId,
    /// `Some` for a window. In a [`CommTable`], its number among the windows.
    pub window: Option<u32>,
}

impl Sortable for Comm {
    type Key = (CommKey, u32);

    fn key(&self) -> Self::Key {
        (self.key, self.rank)
    }
}

/// Those that one worker's records refer to.
pub struct UsedComms {
    recent: FxHashMap<CommKey, Comm>,
    earlier: Sorter<Comm>,
}

impl UsedComms {
    pub fn new(directory: &Path) -> Self {
        Self { recent: FxHashMap::default(), earlier: Sorter::new(directory) }
    }

    pub fn add(&mut self, comm: Comm) {
        let known = self.recent.entry(comm.key).or_insert(comm);
        if comm.rank <= known.rank {
            *known = comm;
        }
        if self.recent.len() == REMEMBERED {
            self.recent.drain().for_each(|(_, comm)| self.earlier.push(comm));
        }
    }

    pub fn check(&mut self) -> Result<(), Error> {
        self.earlier
            .check()
            .map_err(|error| Error::failed(format!("cannot sort the communicators on disk: {error}")))
    }
}

/// Each communicator once, in order.
pub struct CommTable {
    spill: Spill,
    /// Each with its first key. All but the last are full.
    blocks: Vec<(CommKey, Block)>,
}

/// The numbers of a communicator and of its window.
#[derive(Clone, Copy)]
pub struct Numbers {
    pub comm: u32,
    pub window: u32,
}

impl CommTable {
    pub fn new(directory: &Path, workers: Vec<UsedComms>) -> io::Result<Self> {
        let finish = |UsedComms { recent, mut earlier }| {
            recent.into_values().for_each(|comm| earlier.push(comm));
            earlier.check().map(|()| earlier.finished())
        };
        let sorters = workers.into_iter().map(finish).collect::<io::Result<Vec<_>>>()?;
        let (mut spill, mut blocks, mut block, mut windows) =
            (Spill::new(directory), Vec::new(), Vec::<Comm>::new(), 0..);
        let mut store =
            |block: &[Comm]| blocks.push(spill.append_items(block).map(|place| (block[0].key, place)));
        Sorter::merge(&sorters, |_, comm| {
            if block.last().is_none_or(|last| last.key != comm.key) {
                if block.len() == BLOCK_COMMS {
                    store(&std::mem::take(&mut block));
                }
                block.push(Comm { window: comm.window.and_then(|_| windows.next()), ..comm });
            }
        })?;
        if !block.is_empty() {
            store(&block);
        }
        Ok(Self { spill, blocks: blocks.into_iter().collect::<io::Result<_>>()? })
    }

    /// Shows `visit` each communicator after its number.
    pub fn read(&self, mut visit: impl FnMut(u32, Comm) -> anyhow::Result<()>) -> anyhow::Result<()> {
        for (first, (_, block)) in (0..).step_by(BLOCK_COMMS).zip(&self.blocks) {
            (first..)
                .zip(self.spill.read_items(*block)?)
                .try_for_each(|(number, comm)| visit(number, comm))?;
        }
        Ok(())
    }

    /// `key` must be in the table. `remembered` belongs to the caller, and starts empty.
    pub fn numbers(&self, key: CommKey, remembered: &mut FxHashMap<CommKey, Numbers>) -> io::Result<Numbers> {
        if let Some(&numbers) = remembered.get(&key) {
            return Ok(numbers);
        }
        let block = self.blocks.partition_point(|(first, _)| *first <= key) - 1;
        let comms: Vec<Comm> = self.spill.read_items(self.blocks[block].1)?;
        let at = comms.partition_point(|comm| comm.key < key);
        let numbers =
            Numbers { comm: (block * BLOCK_COMMS + at) as u32, window: comms[at].window.unwrap_or(0) };
        if remembered.len() == REMEMBERED {
            remembered.clear();
        }
        remembered.insert(key, numbers);
        Ok(numbers)
    }
}
