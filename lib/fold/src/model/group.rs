//! The members of a communicator, and the way from a peer's rank in it to that in the world.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rankfold_profile::RankSet;
use rankfold_rank_file::{MemberRun, Members, Peer};
use serde::{Deserialize, Serialize};

use crate::workers::Roster;

/// Where a peer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorldPeer {
    Rank(u32),
    OtherWorld,
    /// There is no peer, it is a wildcard, or the definition that would say is lost.
    Unknown,
}

impl WorldPeer {
    #[inline(always)]
    pub fn rank(self) -> Option<u32> {
        if let Self::Rank(rank) = self { Some(rank) } else { None }
    }
}

/// One of the groups of a communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Side {
    /// The one group of an intra-communicator.
    #[default]
    Only,
    /// In an inter-communicator, the group whose first member has the lower world rank.
    Low,
    High,
}

impl Side {
    pub const ALL: [Self; 3] = [Self::Only, Self::Low, Self::High];

    /// The side that this one takes its data from.
    pub fn giver(self) -> Self {
        match self {
            Self::Only => Self::Only,
            Self::Low => Self::High,
            Self::High => Self::Low,
        }
    }
}

/// All of a worker's ranks that have the same members share one.
#[derive(Default)]
pub struct Group {
    pub local: Members,
    /// The other group of an inter-communicator, which peers then refer to.
    pub remote: Option<Members>,
    pub side: Side,
    /// Of both sides, without those of other worlds.
    pub members: RankSet,
    /// Of both sides, with those of other worlds.
    pub size: u32,
    /// What peers refer to: each run of them, after how many others.
    peers: Vec<(u32, MemberRun)>,
    /// The last answer of [`Self::still_recorded`] in the low half, and the job's broken ranks then in the high.
    counted: AtomicU64,
}

fn rank_set<'a>(runs: impl Iterator<Item = &'a MemberRun>) -> RankSet {
    RankSet::from_ranges(runs.filter(|run| run.0 >= 0).flat_map(|&MemberRun(first, step, count)| {
        let (ranges, length) = if step == 1 { (1, count) } else { (count, 1) };
        (0..ranges as i32).map(move |at| (first + at * step) as u32).map(move |from| from..=from + length - 1)
    }))
}

impl Group {
    pub(crate) fn new(local: Members, remote: Option<Members>) -> Self {
        let sides = || std::iter::once(&local).chain(&remote);
        let members = rank_set(sides().flat_map(|side| &side.0));
        let size = sides().map(Members::len).sum::<u64>() as u32;
        let first = |side: &Members| side.iter().flatten().next().unwrap_or(u32::MAX);
        let side = match &remote {
            None => Side::Only,
            Some(remote) if first(&local) < first(remote) => Side::Low,
            Some(_) => Side::High,
        };
        let mut before = 0;
        let number = |run: &MemberRun| {
            before += run.2;
            (before - run.2, *run)
        };
        let peers = remote.as_ref().unwrap_or(&local).0.iter().map(number).collect();
        let counted = AtomicU64::new(members.len() as u64);
        Self { local, remote, side, members, size, peers, counted }
    }

    /// What to call a communicator that has no name.
    pub fn phrase(&self) -> String {
        match self.size - self.members.len() as u32 {
            _ if self.size == 1 => "single ranks".to_owned(),
            0 => self.members.phrase(),
            _ => format!("{} and another world", self.members.phrase()),
        }
    }

    #[inline]
    pub fn find(&self, peer: Peer) -> WorldPeer {
        // A special peer is negative, and so lies past the end of every run.
        let peer = peer.0 as u32;
        let run = match &self.peers[..] {
            [only] => Some(only),
            runs => runs.get(runs.partition_point(|(before, _)| *before <= peer).wrapping_sub(1)),
        };
        match run {
            Some(&(before, MemberRun(first, step, count))) if peer - before < count => {
                u32::try_from(first + (peer - before) as i32 * step)
                    .map_or(WorldPeer::OtherWorld, WorldPeer::Rank)
            }
            _ => WorldPeer::Unknown,
        }
    }

    /// Those that a wildcard stands for.
    pub fn peers(&self) -> RankSet {
        rank_set(self.peers.iter().map(|(_, run)| run))
    }

    /// How many members' records have not broken off.
    #[inline]
    pub(crate) fn still_recorded(&self, roster: &Roster) -> u32 {
        let counted = self.counted.load(Relaxed);
        if (counted >> u32::BITS) as u32 == roster.broken() {
            return counted as u32;
        }
        let count = self.members.iter().filter(|&rank| !roster.is_broken(rank)).count() as u32;
        self.counted.store(u64::from(roster.broken()) << u32::BITS | u64::from(count), Relaxed);
        count
    }
}
