//! The communicators, windows and files that a rank has at the moment.
//!
//! A program may make and free millions, so each definition is read when a call first names it, and is
//! forgotten some time after it is freed.

use std::collections::VecDeque;
use std::sync::Arc;

use rankfold_rank_file::{CommId, CommunicatorCursor, Members};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Communicator, CommunicatorId, Group, RankDefinitions};

/// This many stay known after they are freed, since other ranks may be stuck in collectives on them.
const FREED_KEPT: usize = 256;
/// Threads that define communicators at the same time put their numbers out of order by less than this.
const MOST_DISORDER: u32 = 1024;

/// The distinct groups of all of a worker's ranks.
#[derive(Default)]
pub struct GroupTable {
    /// Each with the name of a communicator that the program has not named.
    groups: FxHashMap<(Members, Option<Members>), Communicator>,
}

impl GroupTable {
    fn unnamed(&mut self, local: Members, remote: Option<Members>) -> &Communicator {
        self.groups.entry((local, remote)).or_insert_with_key(|(local, remote)| {
            let group = Group::new(local.clone(), remote.clone());
            Communicator { name: group.phrase().into(), group: Arc::new(group) }
        })
    }
}

/// One communicator of one rank.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Membership {
    pub id: CommunicatorId,
    pub identity: u64,
    /// How many collectives the rank has entered on it: all, and those that have a role.
    pub collectives: u64,
    pub collectives_with_role: u64,
    pub prepared_collectives: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Communicators {
    /// For [`CommId::NONE`] and [`CommId::WORLD`].
    fixed: [Membership; 2],
    others: FxHashMap<CommId, Membership>,
    /// Oldest first.
    freed: VecDeque<CommId>,
    /// How many definitions have been read, and the highest number among them.
    read: usize,
    highest: u32,
    #[serde(skip)]
    cursor: CommunicatorCursor,
    /// By the address of a group and by name.
    #[serde(skip)]
    ids: FxHashMap<(usize, Arc<str>), CommunicatorId>,
}

fn given_name(id: CommId, rank: &RankDefinitions) -> Option<Arc<str>> {
    rank.file.names.get(&id).map(|name| name.trim()).filter(|name| !name.is_empty()).map(Arc::from)
}

impl Communicators {
    /// The world is known even where its definition is lost.
    pub fn new(ranks: u32, rank: &mut RankDefinitions, table: &mut GroupTable) -> Self {
        let group = table.unnamed(Members::all(ranks), None).group.clone();
        let name = given_name(CommId::WORLD, rank).unwrap_or_else(|| "MPI_COMM_WORLD".into());
        rank.communicators = vec![Communicator::default(), Communicator { group, name }];
        let fixed =
            [CommunicatorId::NONE, CommunicatorId::WORLD].map(|id| Membership { id, ..Default::default() });
        let (others, freed, cursor, ids) = Default::default();
        Self { fixed, others, freed, read: 0, highest: 0, cursor, ids }
    }

    #[inline(always)]
    pub fn get(&mut self, id: CommId, rank: &mut RankDefinitions, table: &mut GroupTable) -> &mut Membership {
        if id <= CommId::WORLD { &mut self.fixed[id.0 as usize] } else { self.other(id, rank, table) }
    }

    fn other(&mut self, id: CommId, rank: &mut RankDefinitions, table: &mut GroupTable) -> &mut Membership {
        while self.highest < id.0.saturating_add(MOST_DISORDER)
            && !self.others.contains_key(&id)
            && let Some((id, membership)) = self.read_next(rank, table)
        {
            self.others.insert(id, membership);
        }
        self.others.get_mut(&id).unwrap_or(&mut self.fixed[CommId::NONE.0 as usize])
    }

    #[cold]
    fn read_next(
        &mut self,
        rank: &mut RankDefinitions,
        table: &mut GroupTable,
    ) -> Option<(CommId, Membership)> {
        let defined = loop {
            let next = rank.file.communicators.next(&mut self.cursor)?;
            self.read += 1;
            if next.id > CommId::WORLD {
                break next;
            }
        };
        self.highest = self.highest.max(defined.id.0);
        let unnamed = table.unnamed(defined.members, defined.remote);
        let name = given_name(defined.id, rank).unwrap_or_else(|| unnamed.name.clone());
        let id = *self.ids.entry((Arc::as_ptr(&unnamed.group).addr(), name.clone())).or_insert_with(|| {
            rank.communicators.push(Communicator { group: unnamed.group.clone(), name });
            CommunicatorId(rank.communicators.len() as u32 - 1)
        });
        Some((defined.id, Membership { id, identity: defined.identity, ..Membership::default() }))
    }

    /// Gives `saved` what was not saved with it. This one must be new.
    pub fn restore(&mut self, saved: &mut Self, rank: &mut RankDefinitions, table: &mut GroupTable) {
        // Reading the same definitions again gives them the same ids.
        while self.read < saved.read && self.read_next(rank, table).is_some() {}
        (saved.cursor, saved.ids) = (std::mem::take(&mut self.cursor), std::mem::take(&mut self.ids));
    }

    pub fn free(&mut self, id: CommId) {
        self.freed.push_back(id);
        if self.freed.len() > FREED_KEPT {
            self.freed.pop_front().and_then(|oldest| self.others.remove(&oldest));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Membership> {
        self.fixed[CommId::WORLD.0 as usize..].iter().chain(self.others.values())
    }
}
