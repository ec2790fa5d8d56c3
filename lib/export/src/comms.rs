//! The job's communicators, windows and files, each once however many ranks define it.

use rankfold_fold::Interner;
use rankfold_profile::RankSet;
use rankfold_rank_file::{CommId, Members, RankFile};
use rustc_hash::FxHashMap;

use crate::event::Act;

/// A communicator as the members of one group see it. An inter-communicator has two such sides.
pub struct Side {
    /// The same for both sides.
    pub identity: u64,
    /// Indices into the groups.
    pub local: u32,
    pub remote: Option<u32>,
    /// As the lowest rank that named it did.
    name: Option<String>,
}

/// A call in brief. It has a peer, tag or communicator if all its acts have the same.
#[derive(Default)]
pub struct Gist {
    /// A world rank.
    pub peer: Option<u32>,
    pub tag: Option<u32>,
    pub side: Option<u32>,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

#[derive(Default)]
pub struct Comms {
    /// The first is `MPI_COMM_WORLD`.
    pub sides: Vec<Side>,
    /// World ranks, or `None` for a process of another world.
    pub groups: Vec<Vec<Option<u32>>>,
    members: Interner<Members>,
    numbers: FxHashMap<(u64, u32), u32>,
}

impl Comms {
    pub const WORLD: u32 = 0;

    pub fn of_world(ranks: u32) -> Self {
        let mut comms = Self::default();
        let local = comms.group(&Members::all(ranks));
        comms.sides.push(Side { identity: 0, local, remote: None, name: None });
        comms
    }

    fn group(&mut self, members: &Members) -> u32 {
        let number = self.members.number(members.clone());
        if number as usize == self.groups.len() {
            self.groups.push(members.iter().collect());
        }
        number
    }

    /// Returns the side for each of the rank's own numbers.
    pub fn add(&mut self, file: &RankFile) -> FxHashMap<CommId, u32> {
        let mut own = FxHashMap::from_iter([(CommId::WORLD, Self::WORLD)]);
        for defined in file.communicators.iter().filter(|defined| defined.id > CommId::WORLD) {
            let (identity, local) = (defined.identity, self.group(&defined.members));
            let remote = defined.remote.as_ref().map(|remote| self.group(remote));
            let side = *self.numbers.entry((identity, local)).or_insert_with(|| {
                self.sides.push(Side { identity, local, remote, name: None });
                self.sides.len() as u32 - 1
            });
            own.insert(defined.id, side);
        }
        for (id, name) in file.names.iter().filter(|(_, name)| !name.trim().is_empty()) {
            if let Some(&side) = own.get(id) {
                self.sides[side as usize].name.get_or_insert_with(|| name.trim().to_owned());
            }
        }
        own
    }

    /// Those whom a rank in the communicator refers to.
    pub fn peers(&self, side: u32) -> &[Option<u32>] {
        let side = &self.sides[side as usize];
        &self.groups[side.remote.unwrap_or(side.local) as usize]
    }

    pub fn gist(&self, acts: &[Act]) -> Gist {
        fn common<T: PartialEq>(mut values: impl Iterator<Item = Option<T>>) -> Option<T> {
            let first = values.next()?;
            values.all(|value| value == first).then_some(first)?
        }
        let world_rank = |act: &Act| *self.peers(act.comm?).get(act.peer().rank()? as usize)?;
        let add =
            |sum: (u64, u64), more: (u64, u64)| (sum.0.saturating_add(more.0), sum.1.saturating_add(more.1));
        let (bytes_sent, bytes_received) = acts.iter().map(Act::moved).fold((0, 0), add);
        Gist {
            peer: common(acts.iter().map(world_rank)),
            tag: common(acts.iter().map(|act| act.tag.try_into().ok())),
            side: common(acts.iter().map(|act| act.comm)),
            bytes_sent,
            bytes_received,
        }
    }

    /// Of both sides.
    pub fn members<'a>(&'a self, side: &Side) -> impl Iterator<Item = Option<u32>> + use<'a> {
        std::iter::once(side.local).chain(side.remote).flat_map(|group| &self.groups[group as usize]).copied()
    }

    /// For each side, the program's name for it, or else its members.
    pub fn labels(&self) -> Vec<String> {
        let mut phrases = FxHashMap::default();
        let label = |(number, side): (u32, &Side)| match &side.name {
            Some(name) => name.clone(),
            None if number == Self::WORLD => "MPI_COMM_WORLD".to_owned(),
            None => {
                let phrase = || self.members(side).flatten().collect::<RankSet>().phrase();
                phrases.entry((side.local, side.remote)).or_insert_with(phrase).clone()
            }
        };
        (0..).zip(&self.sides).map(label).collect()
    }
}
