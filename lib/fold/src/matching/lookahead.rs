//! Reads ahead in one rank's file to learn how its long-lived receives will end.
//!
//! A receive that has not ended may yet be cancelled, and if it has a wildcard it has not said what it took.
//! Either way the receives behind it cannot be paired, and a program that waits for it at its very end would
//! have them all pile up. A second resolver then runs ahead. It never goes back, so a rank is read twice at most.

use rustc_hash::FxHashMap;

use super::matcher::Matcher;
use crate::clock::HostClock;
use crate::model::{CommunicatorId, Event, Operation, RankDefinitions, Sink, Stage};
use crate::resolve::{Reader, Resolver, Tables};

/// A request that outlives this many calls of its rank is long-lived.
const LONG_LIFE_CALLS: u32 = 1024;
const RECORDS_AT_A_TIME: usize = 1024;

/// A sink that keeps how long-lived receives end.
#[derive(Default)]
struct Endings {
    /// By the number of the request, each with the number of the call that ended it.
    known: FxHashMap<u32, (Operation, u64)>,
    calls: u64,
    /// Nothing more can be learnt.
    is_final: bool,
}

impl Sink for Endings {
    #[inline(always)]
    fn event(&mut self, _: &RankDefinitions, event: Event<'_>) {
        match event {
            Event::Call(_, operations) if !self.is_final => {
                for operation in operations {
                    let ends = matches!(operation.stage, Stage::Done | Stage::Aborted | Stage::Freed);
                    if ends && is_long_lived(operation, self.calls) {
                        self.known.insert(operation.request, (*operation, self.calls));
                    }
                }
                self.calls += 1;
            }
            Event::Gap { .. } | Event::Bounded { .. } => self.is_final = true,
            _ => {}
        }
    }
}

fn is_long_lived(operation: &Operation, calls: u64) -> bool {
    operation.matching.takes_message
        && (calls as u32).wrapping_sub(operation.matching.calls_before) > LONG_LIFE_CALLS
}

pub struct Lookahead {
    reader: Reader,
    resolver: Resolver,
    rank: RankDefinitions,
    endings: Endings,
}

impl Lookahead {
    /// Tells `matcher` how each long-lived receive that `resolver` has active will end. `own` is made at need.
    pub fn foresee(
        own: &mut Option<Box<Self>>,
        (resolver, matcher): (&Resolver, &mut Matcher),
        rank: &RankDefinitions,
        clock: &HostClock,
        tables: &mut Tables,
    ) {
        for operation in resolver.active().filter(|operation| is_long_lived(operation, resolver.calls())) {
            if matcher.may_hold_up(operation) {
                let own = own.get_or_insert_with(|| Box::new(Self::new(rank, clock, tables)));
                matcher.foresee(operation, own.ending(operation, resolver.calls(), tables).as_ref());
            }
        }
    }

    fn new(rank: &RankDefinitions, clock: &HostClock, tables: &mut Tables) -> Self {
        let ranks = rank[CommunicatorId::WORLD].group.size;
        let (resolver, rank) = Resolver::new(rank.file.clone(), rank.index, ranks, clock, tables);
        Self { reader: Reader::new(&rank.file, clock.clone()), resolver, rank, endings: Endings::default() }
    }

    /// The stage that will end `started`. `None` if the record breaks off first. The fold has read `calls`.
    fn ending(&mut self, started: &Operation, calls: u64, tables: &mut Tables) -> Option<Operation> {
        let Self { reader, resolver, rank, endings } = self;
        while !endings.known.contains_key(&started.request) && !endings.is_final && reader.next_ns().is_some()
        {
            resolver.read(reader, (u64::MAX, &mut { RECORDS_AT_A_TIME }), rank, tables, endings);
            if endings.known.len() == endings.known.capacity() || endings.calls < calls {
                // Nobody will ask about a request that the fold has seen end.
                endings.known.retain(|_, (_, ended)| *ended >= calls);
            }
        }
        // One that is still active when the rank finalises has been leaked, which is as good as freed.
        if !endings.is_final && reader.next_ns().is_none() && rank.outcome.lifetime.finalize_ns.is_some() {
            let freed = |leaked: &Operation| {
                (leaked.request, (Operation { stage: Stage::Freed, ..*leaked }, u64::MAX))
            };
            endings.known.extend(resolver.active().map(freed));
            endings.is_final = true;
        }
        Some(endings.known.remove(&started.request)?.0)
    }
}
