//! Samples are read twice: for their addresses, and once those have names, to make events of them.

use std::collections::BTreeSet;

use rankfold_rank_file::measure::{LOST_FRAMES, Measurement};
use rankfold_symbols::Addresses;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::functions::Names;
use crate::clock::{Clocks, HostClock};
use crate::error::Error;
use crate::model::{Event, NodeId, RankDefinitions, Sample, Sink, Tree};
use crate::resolve::place_of;
use crate::store::Store;
use crate::workers::{Team, merge_maps};

/// A thread that blocks the sampler's signal for longer has no place to put that time.
const LONGEST_SAMPLE_NS: u64 = 10_000_000_000;

/// Over the whole job.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub ranks: u32,
    /// The longest of any rank.
    pub period_ns: u64,
    pub samples: u64,
    pub total_ns: u64,
    pub incomplete_ns: u64,
    /// Of the ranks and the time that the timeline covers.
    pub shown_ns: u64,
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.ranks += other.ranks;
        self.period_ns = self.period_ns.max(other.period_ns);
        self.samples += other.samples;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.incomplete_ns = self.incomplete_ns.saturating_add(other.incomplete_ns);
        self.shown_ns = self.shown_ns.saturating_add(other.shown_ns);
    }
}

pub struct Samples {
    pub totals: Totals,
    pub names: Names,
}

/// Shows `visit` each of the rank's samples, without a stack, and its frames' addresses.
fn read(rank: &RankDefinitions, clock: &HostClock, mut visit: impl FnMut(Sample, &[u64])) {
    let Some(period_ns) = rank.file.measurements.period_ns() else { return };
    rank.file.measurements.read(|measurement| {
        if let Measurement::Sample(sample) = measurement {
            let weight_ns = (u64::from(sample.periods.max(1)) * period_ns).min(LONGEST_SAMPLE_NS);
            let (track, ns) = (sample.thread, clock.common(sample.at_ns));
            visit(Sample { track, ns, weight_ns, stack: NodeId::ROOT, line: None }, sample.frames);
        }
    });
}

impl Samples {
    /// `None` if no rank of the job was sampled. `is_shown` says whether the timeline has a rank at a time.
    pub fn survey(
        team: &mut Team<'_>,
        store: Option<&Store>,
        ranks: &[RankDefinitions],
        clocks: &Clocks,
        is_shown: impl Fn(u32, u64) -> bool,
    ) -> Result<Option<Self>, Error> {
        let (mut totals, mut wanted, none) = (Totals::default(), Addresses::new(), Totals::default());
        for rank in ranks {
            let Some(period_ns) = rank.file.measurements.period_ns() else { continue };
            totals.add(Totals { ranks: 1, period_ns, ..none });
            let mut addresses = FxHashSet::<u64>::default();
            read(rank, &clocks.of(rank.number), |Sample { ns, weight_ns, .. }, frames| {
                addresses.extend(frames);
                let incomplete_ns = if frames.last() == Some(&LOST_FRAMES) { weight_ns } else { 0 };
                let shown_ns = if is_shown(rank.number, ns) { weight_ns } else { 0 };
                totals.add(Totals { samples: 1, total_ns: weight_ns, incomplete_ns, shown_ns, ..none });
            });
            for (module, offset) in
                addresses.into_iter().filter_map(|address| place_of(address, &rank.file.modules))
            {
                wanted.entry(module).or_default().insert(offset);
            }
        }
        let totals = team.all_reduce(totals, Totals::add)?;
        if totals.ranks == 0 {
            return Ok(None);
        }
        let wanted = team.reduce(wanted, |all, own| merge_maps(all, own, BTreeSet::extend))?;
        Ok(Some(Self { totals, names: team.broadcast(wanted.map(|wanted| Names::look_up(store, &wanted)))? }))
    }

    /// Shows `sink` the rank's samples, whose stacks it adds to `stacks`.
    pub fn read(
        &self,
        rank: &RankDefinitions,
        clock: &HostClock,
        stacks: &mut Tree<u32>,
        sink: &mut impl Sink,
    ) {
        let (mut names, mut path) = (self.names.of_rank(&rank.file), Vec::new());
        read(rank, clock, |sample, frames| {
            let line = names.path(frames, &mut path);
            let stack = path.iter().fold(NodeId::ROOT, |callers, &function| stacks.child(callers, function));
            if stack != NodeId::ROOT {
                sink.event(rank, Event::Sample(&Sample { stack, line, ..sample }));
            }
        });
    }
}
