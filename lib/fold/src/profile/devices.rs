//! Time by kernel and by direction of copy, and each rank's use of its devices.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::text::counted;
use rankfold_profile::{CopyProfile, Gpu, KernelProfile, Note, NoteKind, Profile, RankGpu, RankSet};
use serde::{Deserialize, Serialize};

use super::spread::{Gauge, note_cut};
use crate::error::Error;
use crate::model::{Definitions, RankDefinitions, Span, SpanKind, SubjectId};
use crate::workers::{Team, merge_maps};

const MOST_KERNELS: usize = 2000;

#[derive(Clone, Copy, Default)]
struct Tally {
    calls: u64,
    bytes: u64,
    time_ns: u64,
    longest_ns: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Sum {
    ranks: u32,
    calls: u64,
    bytes: u64,
    time: Gauge,
    longest_ns: u64,
}

impl Sum {
    fn merge(&mut self, other: Self) {
        self.ranks += other.ranks;
        self.calls += other.calls;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.time.merge(other.time);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    kernels: BTreeMap<String, Sum>,
    copies: BTreeMap<String, Sum>,
    ranks: Vec<RankGpu>,
}

/// By rank and subject.
#[derive(Default)]
pub struct Operations(rustc_hash::FxHashMap<(u32, SubjectId), Tally>);

impl Operations {
    #[inline(never)]
    pub fn add(&mut self, rank: &RankDefinitions, span: &Span) {
        let (tally, time_ns) =
            (self.0.entry((rank.number, span.subject)).or_default(), span.leave_ns - span.enter_ns);
        tally.calls += 1;
        tally.bytes = tally.bytes.saturating_add(span.bytes_written);
        tally.time_ns = tally.time_ns.saturating_add(time_ns);
        tally.longest_ns = tally.longest_ns.max(time_ns);
    }

    pub fn fill(
        self,
        team: &mut Team<'_>,
        definitions: &Definitions,
        profile: &mut Profile,
    ) -> Result<(), Error> {
        let mut own = Sums::default();
        for ((rank, subject), Tally { calls, bytes, time_ns, longest_ns }) in self.0 {
            let subject = &definitions.rank(rank)[subject];
            let sums = if subject.kind == SpanKind::Kernel { &mut own.kernels } else { &mut own.copies };
            let sum = Sum { ranks: 1, calls, bytes, time: Gauge::of(rank, time_ns), longest_ns };
            sums.entry(subject.name().to_owned()).or_default().merge(sum);
        }
        let totals = |rank: &RankDefinitions| {
            Some(RankGpu { rank: rank.number, ..rank.outcome.devices.as_ref()?.totals.clone() })
        };
        own.ranks = definitions.ranks.iter().filter_map(totals).collect();
        let sums = team.reduce(own, |all, own| {
            merge_maps(&mut all.kernels, own.kernels, Sum::merge);
            merge_maps(&mut all.copies, own.copies, Sum::merge);
            all.ranks.extend(own.ranks);
        })?;
        let Some(Sums { kernels, copies, ranks }) = sums.filter(|sums| !sums.ranks.is_empty()) else {
            return Ok(());
        };

        let recorded = definitions.job.roster.recorded();
        let kernel = |(name, Sum { ranks, calls, time, longest_ns, .. })| KernelProfile {
            name,
            ranks,
            calls,
            time_ns: time.spread(recorded),
            longest_ns,
        };
        let copy = |(name, Sum { calls, bytes, time, .. })| CopyProfile {
            name,
            calls,
            bytes,
            time_ns: time.spread(recorded),
        };
        let (kernels, copies) =
            (kernels.into_iter().map(kernel).collect(), copies.into_iter().map(copy).collect());
        let mut gpu = Gpu { kernels, copies, ranks, ..Gpu::default() };
        gpu.ranks.sort_by_key(|rank| rank.rank);
        gpu.copies.sort_by_key(|copy| Reverse(copy.time_ns.total));
        gpu.kernels.sort_by_key(|kernel| Reverse(kernel.time_ns.total));
        note_cut(profile, "gpu.kernels", MOST_KERNELS, gpu.kernels.len() as u64, "time");
        gpu.kernels.truncate(MOST_KERNELS);
        profile.notes.extend(note_losses(&gpu.ranks));
        profile.gpu = Some(gpu);
        Ok(())
    }
}

fn note_losses(ranks: &[RankGpu]) -> Option<Note> {
    let losers: RankSet =
        ranks.iter().filter(|rank| rank.lost_operations > 0).map(|rank| rank.rank).collect();
    let lost = ranks.iter().map(|rank| rank.lost_operations).fold(0, u64::saturating_add);
    let text = format!(
        "The GPU's figures leave out {} of {}, which the driver dropped or gave no times.",
        counted(lost, "operation"),
        losers.phrase()
    );
    (lost > 0).then_some(Note { kind: NoteKind::Measurement, text })
}
