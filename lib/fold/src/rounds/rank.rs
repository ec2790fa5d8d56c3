//! One rank's way through the stages: its reader feeds its resolver, which feeds its matcher, and that the sinks.

use std::sync::Arc;

use rankfold_rank_file::RankFile;

use crate::clock::HostClock;
use crate::matching::{Lookahead, Matcher, Matching, Outbox, Output};
use crate::model::{RankDefinitions, Sink};
use crate::resolve::{Reader, Resolver, Tables, Unreturned};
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

impl Rank {
    /// `index` is its place among the worker's ranks. The job has `ranks`.
    pub fn new(
        file: &Arc<RankFile>,
        index: usize,
        ranks: u32,
        clock: HostClock,
        tables: &mut Tables,
    ) -> Self {
        let (resolver, mut definitions) = Resolver::new(file.clone(), index, ranks, tables);
        definitions.outcome.lifetime.alive_ns = clock.common(file.alive_ns);
        let reader = Reader::new(file, clock);
        Self { definitions, reader, resolver, matcher: Matcher::default(), lookahead: None, unreturned: None }
    }

    /// Reads up to `horizon_ns`, or until the records use up `quota`.
    #[inline(never)]
    pub fn read(
        &mut self,
        (horizon_ns, quota): (u64, &mut usize),
        roster: &Roster,
        tables: &mut Tables,
        outbox: &mut Outbox,
        sink: &mut impl Sink,
    ) {
        let Self { definitions, reader, resolver, matcher, lookahead, unreturned } = self;
        if matcher.is_held_up(resolver.active_count()) {
            Lookahead::foresee(lookahead, (resolver, matcher), definitions, reader.clock(), tables);
        }
        let mut matching = Matching { matcher, roster, outbox, sink };
        resolver.read(reader, (horizon_ns, quota), definitions, tables, &mut matching);
        if reader.next_ns().is_none() && unreturned.is_none() {
            // Each rank gets here once, so this need not have a copy of the sinks inlined into it.
            let mut matching: &mut dyn Sink = &mut matching;
            *unreturned = Some(resolver.finish(reader.clock(), definitions, tables, &mut matching));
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
        let describe =
            |call: &Unreturned| call.describe(&definitions, |operation| matcher.is_unmet(operation));
        definitions.outcome.stuck = unreturned.iter().flatten().map(describe).collect();
        definitions
    }
}
