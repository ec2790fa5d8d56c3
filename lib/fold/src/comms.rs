//! Communicators: from a rank's own numbers and peers to the job's.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::rc::Rc;

use rankfold_profile::RankSet;
use rankfold_rank_file::{CommId, MemberRun, Members, Peer, RankFile};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::roster::Roster;
use crate::sites::{Interner, Tally};

/// Where a peer is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whereabouts {
    World(u32),
    OtherWorld,
    /// The definition that would say is lost.
    Unknown,
}

/// The members of a communicator, shared by all of a worker's ranks that have the same.
#[derive(Default)]
pub struct Group {
    /// What peers refer to: each run of them, after how many others.
    peers: Vec<(u32, MemberRun)>,
    /// Of both sides, without those of other worlds.
    pub members: RankSet,
    pub size: u32,
    /// Zero, or in an inter-communicator 1 or 2.
    pub side: u8,
    /// The label of a communicator that has no name.
    label: u32,
    /// How many ranks of the job were broken when the members that are not were last counted, and that count.
    counted: Cell<Option<(u32, u32)>>,
}

fn rank_set<'a>(runs: impl Iterator<Item = &'a MemberRun>) -> RankSet {
    RankSet::from_ranges(runs.filter(|run| run.0 >= 0).flat_map(|&MemberRun(first, step, count)| {
        let (ranges, length) = if step == 1 { (1, count) } else { (count, 1) };
        (0..ranges as i32).map(move |at| (first + at * step) as u32).map(move |from| from..=from + length - 1)
    }))
}

impl Group {
    fn new(local: &Members, remote: Option<&Members>, labels: &mut Interner<String>) -> Self {
        let sides = || std::iter::once(local).chain(remote);
        let members = rank_set(sides().flat_map(|side| &side.0));
        let size = sides().map(Members::len).sum::<u64>() as u32;
        let lowest = |side: &Members| side.iter().flatten().next().unwrap_or(u32::MAX);
        let side = remote.map_or(0, |remote| if lowest(local) < lowest(remote) { 1 } else { 2 });
        let mut before = 0;
        let number = |run: &MemberRun| {
            before += run.2;
            (before - run.2, *run)
        };
        let peers = remote.unwrap_or(local).0.iter().map(number).collect();
        let label = match size - members.len() as u32 {
            _ if size == 1 => "single ranks".to_owned(),
            0 => members.phrase(),
            _ => format!("{} and another world", members.phrase()),
        };
        Self { peers, members, size, side, label: labels.number(label), counted: Cell::new(None) }
    }

    #[inline]
    pub fn find(&self, peer: Peer) -> Whereabouts {
        let peer = peer.0 as u32;
        let run = match &self.peers[..] {
            [only] => Some(only),
            runs => runs.get(runs.partition_point(|(before, _)| *before <= peer).wrapping_sub(1)),
        };
        match run {
            Some(&(before, MemberRun(first, step, count))) if peer - before < count => {
                u32::try_from(first + (peer - before) as i32 * step)
                    .map_or(Whereabouts::OtherWorld, Whereabouts::World)
            }
            _ => Whereabouts::Unknown,
        }
    }

    #[inline]
    pub fn world_rank(&self, peer: Peer) -> Option<u32> {
        if let Whereabouts::World(rank) = self.find(peer) { Some(rank) } else { None }
    }

    /// Those that a wildcard stands for.
    pub fn peers(&self) -> RankSet {
        rank_set(self.peers.iter().map(|(_, run)| run))
    }

    /// How many members are still recorded.
    #[inline]
    pub fn unbroken(&self, roster: &Roster) -> u32 {
        match self.counted.get() {
            Some((broken, count)) if broken == roster.broken => count,
            _ => {
                let count = match roster.broken {
                    0 => self.members.len(),
                    _ => self.members.iter().filter(|&rank| !roster.is_broken(rank)).count(),
                };
                self.counted.set(Some((roster.broken, count as u32)));
                count as u32
            }
        }
    }
}

#[derive(Default)]
pub struct GroupTable<'a> {
    groups: FxHashMap<(&'a Members, Option<&'a Members>), Rc<Group>>,
    /// The names that communicators go by in the outputs.
    pub labels: Interner<String>,
    /// Stands in for a communicator that is not known, and for none.
    unknown: Rc<Group>,
}

pub struct Comm {
    /// The same on all members. Messages and collectives of different contexts never meet.
    pub context: u64,
    pub group: Rc<Group>,
    pub label: Option<u32>,
    pub tally: Tally,
    /// How many collectives this rank has entered: those with a wait state, and all.
    pub timed_collectives: u64,
    pub collectives: u64,
    pub prepared_collectives: u64,
}

/// A context of its own for the `nth` persistent operation that pairs by the order of its making.
pub fn private_context(context: u64, nth: u64) -> u64 {
    FxBuildHasher.hash_one((context, !nth))
}

pub struct RankComms {
    /// The first stands for none, and the second is the world.
    pub all: Vec<Comm>,
    positions: FxHashMap<CommId, u32>,
}

impl RankComms {
    pub const WORLD: usize = 1;

    pub fn new<'a>(file: &'a RankFile, world: &'a Members, table: &mut GroupTable<'a>) -> Self {
        let comm = |context, group, label| Comm {
            context,
            group,
            label,
            tally: Tally::default(),
            timed_collectives: 0,
            collectives: 0,
            prepared_collectives: 0,
        };
        // The world is known even where its definition is lost.
        let others = file.communicators.iter().filter(|defined| defined.id > CommId::WORLD);
        let defined = std::iter::once((CommId::WORLD, 0, world, None))
            .chain(others.map(|other| (other.id, other.identity, &other.members, other.remote.as_ref())));
        let mut all = Vec::with_capacity(file.communicators.len() + 1);
        all.push(comm(0, table.unknown.clone(), None));
        let mut positions = FxHashMap::default();
        for (id, context, local, remote) in defined {
            let new_group = || Rc::new(Group::new(local, remote, &mut table.labels));
            let group = table.groups.entry((local, remote)).or_insert_with(new_group).clone();
            let given = file.names.get(&id).map(|name| name.trim()).filter(|name| !name.is_empty());
            let name = given.or((id == CommId::WORLD).then_some("MPI_COMM_WORLD"));
            let label = name.map_or(group.label, |name| table.labels.number(name.to_owned()));
            if id != CommId::WORLD {
                positions.insert(id, all.len() as u32);
            }
            all.push(comm(context, group, Some(label)));
        }
        Self { all, positions }
    }

    #[inline]
    pub fn position(&self, id: CommId) -> u32 {
        if id <= CommId::WORLD { id.0 } else { self.positions.get(&id).copied().unwrap_or(0) }
    }
}
