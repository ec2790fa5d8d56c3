//! One rank's way through the stages: its reader feeds its resolver, which feeds its matcher, and that the sinks.

use std::sync::Arc;

use rankfold_rank_file::RankFile;
use serde::{Deserialize, Serialize};

use super::sinks::Sinks;
use crate::clock::HostClock;
use crate::matching::{Lookahead, Matcher, Matching, Outbox, Output};
use crate::model::{Apart, Lifetime, RankDefinitions, Site, Subject, SubjectId, Tree};
use crate::resolve::{Reader, Resolver, SavedReader, Tables, Unreturned};
use crate::workers::Roster;

pub struct Rank {
    pub definitions: RankDefinitions,
    pub reader: Reader,
    pub resolver: Resolver,
    pub matcher: Matcher,
    lookahead: Option<Box<Lookahead>>,
    /// Its calls that never returned, once it has been read to its end.
    unreturned: Option<Vec<Unreturned>>,
}

/// All that a rank needs to go on from a checkpoint, on whichever worker. It is saved by reference.
#[derive(Serialize, Deserialize)]
pub struct SavedRank<R = Resolver, M = Matcher> {
    reader: SavedReader,
    resolver: R,
    matcher: M,
    sites: Vec<Site>,
    subjects: Vec<Subject>,
    regions: Tree<SubjectId>,
    queues: Vec<Arc<str>>,
    lifetime: Lifetime,
    has_ended: bool,
}

impl Rank {
    /// `index` is its place among the worker's ranks. The job has `ranks`.
    pub fn new(
        file: &Arc<RankFile>,
        index: usize,
        ranks: u32,
        clock: HostClock,
        tables: &mut Tables,
    ) -> Self {
        let (resolver, definitions) = Resolver::new(file.clone(), index, ranks, &clock, tables);
        let reader = Reader::new(file, clock);
        Self { definitions, reader, resolver, matcher: Matcher::default(), lookahead: None, unreturned: None }
    }

    pub fn saved(&self) -> SavedRank<&Resolver, &Matcher> {
        let RankDefinitions { sites, subjects, regions, queues, outcome, .. } = &self.definitions;
        SavedRank {
            reader: self.reader.saved(),
            resolver: &self.resolver,
            matcher: &self.matcher,
            sites: sites.clone(),
            subjects: subjects.iter().cloned().collect(),
            regions: regions.clone(),
            queues: queues.clone(),
            lifetime: outcome.lifetime,
            has_ended: self.unreturned.is_some(),
        }
    }

    /// Nothing must have been read.
    pub fn restore(&mut self, saved: SavedRank, tables: &mut Tables) {
        let rank = &mut self.definitions;
        (rank.sites, rank.regions, rank.queues) = (saved.sites, saved.regions, saved.queues);
        (rank.subjects, rank.outcome.lifetime) = (saved.subjects.into_iter().collect(), saved.lifetime);
        self.reader.restore(saved.reader, &rank.file, &mut tables.decompressor);
        self.resolver.restore(saved.resolver, rank, tables);
        (self.matcher, self.unreturned) = (saved.matcher, saved.has_ended.then(Vec::new));
    }

    /// The earliest time that an event yet to come may reach back to, but for spans.
    pub fn oldest_ns(&self) -> Option<u64> {
        let polls_ns = self.resolver.oldest_ns().filter(|_| self.unreturned.is_none());
        [self.reader.oldest_ns(), polls_ns, self.matcher.oldest_ns()].into_iter().flatten().min()
    }

    /// Reads up to `horizon_ns`, or until the records use up `quota`.
    #[inline(never)]
    pub fn read(
        &mut self,
        (horizon_ns, quota): (u64, &mut usize),
        roster: &Roster,
        tables: &mut Tables,
        outbox: &mut Outbox,
        sink: &mut Sinks<'_>,
    ) {
        let Self { definitions, reader, resolver, matcher, lookahead, unreturned } = self;
        if matcher.is_held_up(resolver.active_count()) {
            Lookahead::foresee(lookahead, (resolver, matcher), definitions, reader.clock(), tables);
        }
        let mut matching = Matching { matcher, roster, outbox, sink };
        resolver.read(reader, (horizon_ns, quota), definitions, tables, &mut matching);
        if reader.next_ns().is_none() && unreturned.is_none() {
            *unreturned =
                Some(resolver.finish(reader.clock(), definitions, tables, &mut Apart(&mut matching)));
            matcher.finish(resolver.active(), &mut Output { rank: definitions, roster, outbox, sink });
            *lookahead = None;
        }
    }

    /// Whether [`Self::read`] has anything to do.
    #[inline]
    pub fn is_due(&self, horizon_ns: u64) -> bool {
        self.reader.next_ns().map_or(self.unreturned.is_none(), |next_ns| next_ns < horizon_ns)
    }

    /// Every message must have been paired.
    pub fn into_definitions(self) -> RankDefinitions {
        let Self { mut definitions, matcher, unreturned, .. } = self;
        let describe = |call: &Unreturned| {
            call.describe(&definitions, |operation| matcher.is_unmet(operation, &definitions))
        };
        definitions.outcome.stuck = unreturned.iter().flatten().map(describe).collect();
        definitions
    }
}
