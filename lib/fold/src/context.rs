//! What the ranks of one worker share while they are read.

use std::ops::Range;

use rankfold_profile::{Traffic, WaitKind};
use serde::{Deserialize, Serialize};

use crate::bins::TimeBins;
use crate::clock::Evidence;
use crate::comms::GroupTable;
use crate::note::Outbox;
use crate::peer_table::PeerTable;
use crate::roster::Roster;
use crate::sites::{Interner, SiteTable};
use crate::timeline::Canvas;
use crate::waits::Waits;
use crate::{Observer, SiteId};

/// The heat map has at most this many rows of ranks.
const ACTIVITY_ROWS: u32 = 128;
const ACTIVITY_BINS: u64 = 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MessageCounts {
    pub unmatched_sends: u64,
    pub unmatched_receives: u64,
    pub cut_by_pause: u64,
    pub other_worlds: u64,
    /// Messages that seem to arrive before they were sent.
    pub violations: u64,
    /// Matched messages by the number of bits in their size.
    pub sizes: Vec<Traffic>,
}

pub struct Context<'a, 'o> {
    pub roster: Roster,
    pub outbox: Outbox,
    pub sites: SiteTable,
    /// Of regions and files.
    pub names: Interner<String>,
    pub groups: GroupTable<'a>,
    pub waits: Waits,
    /// For each site and kind of wait, the time by the rank that caused it.
    causes: Vec<[PeerTable<u64>; WaitKind::ALL.len()]>,
    pub counts: MessageCounts,
    /// Every call whose turn is before this has been read, and its notes are in.
    pub read_to_ns: u64,
    pub canvas: Canvas,
    pub evidence: Evidence,
    /// Time in MPI, for each row of the heat map.
    pub activity: Vec<TimeBins>,
    pub observer: Option<&'o mut dyn Observer>,
}

impl<'o> Context<'_, 'o> {
    pub fn new(
        roster: Roster,
        outbox: Outbox,
        canvas: Canvas,
        evidence: Evidence,
        observer: Option<&'o mut dyn Observer>,
    ) -> Self {
        let sizes = vec![Traffic::default(); u64::BITS as usize + 1];
        Self {
            roster,
            outbox,
            sites: SiteTable::default(),
            names: Interner::default(),
            groups: GroupTable::default(),
            waits: Waits::default(),
            causes: Vec::new(),
            counts: MessageCounts { sizes, ..MessageCounts::default() },

            read_to_ns: 0,
            canvas,
            evidence,
            activity: Vec::new(),
            observer,
        }
    }

    pub fn ranks_per_row(&self) -> u32 {
        self.roster.ranks().div_ceil(ACTIVITY_ROWS)
    }

    pub fn start_activity(&mut self, span: Range<u64>) {
        let rows = self.roster.ranks().div_ceil(self.ranks_per_row());
        self.activity = (0..rows).map(|_| TimeBins::new(span.clone(), ACTIVITY_BINS)).collect();
    }

    #[inline]
    pub fn blame(&mut self, site: SiteId, kind: WaitKind, rank: u32, wait_ns: u64) {
        if self.causes.len() <= site.0 as usize {
            self.causes.resize_with(site.0 as usize + 1, Default::default);
        }
        *self.causes[site.0 as usize][kind as usize].at(rank, self.roster.ranks()) += wait_ns;
    }

    pub fn causes(&self) -> impl Iterator<Item = (SiteId, WaitKind, &PeerTable<u64>)> {
        (0..).zip(&self.causes).flat_map(|(site, kinds)| {
            WaitKind::ALL.into_iter().zip(kinds).map(move |(kind, causes)| (SiteId(site), kind, causes))
        })
    }
}
