//! Samples are read twice: for their addresses, and once those have names, for their times.

mod names;
mod sums;

use std::collections::BTreeSet;

use rankfold_profile::{Note, NoteKind, Profile, Sampling};
use rankfold_rank_file::measure::{LOST_FRAMES, Measurement};
use rankfold_symbols::Addresses;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use self::names::Names;
use self::sums::{RankTimes, Slow, Sums};
use super::gauge::merge_maps;
use crate::pass::Pass;
use crate::sites::place_of;
use crate::store::Store;
use crate::timeline::{ShownSample, StackId, Stacks};
use crate::{Error, Place, Team};

/// The timeline has at most one sample for this many slices of its budget.
const SLICES_PER_SAMPLE: u64 = 4;
/// A thread that blocks the sampler's signal for longer has no place to put that time.
const LONGEST_SAMPLE_NS: u64 = 10_000_000_000;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Totals {
    ranks: u32,
    /// The longest of any rank.
    period_ns: u64,
    samples: u64,
    total_ns: u64,
    incomplete_ns: u64,
    /// Of the ranks and the time that the timeline covers.
    shown_ns: u64,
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

/// A sample, on the common clock.
struct Taken<'a> {
    place: Place,
    weight_ns: u64,
    frames: &'a [u64],
    is_shown: bool,
}

/// Shows `visit` the samples of the rank at `index`. `None` if it was not sampled, or else its period.
fn read(pass: &Pass<'_, '_>, index: usize, mut visit: impl FnMut(Taken<'_>)) -> Option<u64> {
    let rank = &pass.ranks[index];
    let period_ns = rank.file.measurements.period_ns()?;
    rank.file.measurements.read(|measurement| {
        if let Measurement::Sample(sample) = measurement {
            let ns = pass.common_ns(index, sample.at_ns);
            visit(Taken {
                place: Place { ns, rank: rank.number, thread: sample.thread },
                weight_ns: (u64::from(sample.periods.max(1)) * period_ns).min(LONGEST_SAMPLE_NS),
                frames: sample.frames,
                is_shown: rank.is_shown && pass.cx.canvas.overlaps(&(ns..ns)),
            });
        }
    });
    Some(period_ns)
}

fn survey(pass: &Pass<'_, '_>) -> (Totals, Addresses) {
    let (mut totals, mut wanted) = (Totals::default(), Addresses::new());
    for (index, rank) in pass.ranks.iter().enumerate() {
        let mut addresses = FxHashSet::<u64>::default();
        let period_ns = read(pass, index, |Taken { weight_ns, frames, is_shown, .. }| {
            addresses.extend(frames);
            let incomplete_ns = if frames.last() == Some(&LOST_FRAMES) { weight_ns } else { 0 };
            let shown_ns = if is_shown { weight_ns } else { 0 };
            totals.add(Totals {
                samples: 1,
                total_ns: weight_ns,
                incomplete_ns,
                shown_ns,
                ..Totals::default()
            });
        });
        period_ns.inspect(|&period_ns| totals.add(Totals { ranks: 1, period_ns, ..Totals::default() }));
        for (module, offset) in
            addresses.into_iter().filter_map(|address| place_of(address, &rank.file.modules))
        {
            wanted.entry(module).or_default().insert(offset);
        }
    }
    (totals, wanted)
}

/// Returns this worker's stacks, and for each of its ranks the samples that the timeline shows.
pub fn fill(
    team: &mut Team<'_>,
    store: Option<&Store>,
    pass: &mut Pass<'_, '_>,
    profile: &mut Profile,
) -> Result<(Stacks, Vec<Vec<ShownSample>>), Error> {
    let (totals, wanted) = survey(pass);
    let totals = team.all_reduce(totals, Totals::add)?;
    if totals.ranks == 0 {
        return Ok(Default::default());
    }
    let wanted = team.reduce(wanted, |all, own| merge_maps(all, own, BTreeSet::extend))?;
    let names = team.broadcast(wanted.map(|wanted| Names::look_up(store, &wanted)))?;
    let most_shown = (pass.cx.canvas.max_slices / SLICES_PER_SAMPLE).max(1);
    let shown_weight_ns = totals.period_ns.max(totals.shown_ns.div_ceil(most_shown));

    let (mut stacks, mut sums, mut path) = (Stacks::default(), Sums::default(), Vec::new());
    let (mut shown, mut own_times) = (Vec::new(), Vec::new());
    let mut observer = pass.cx.observer.take();
    for (index, rank) in pass.ranks.iter().enumerate() {
        let (mut names, mut times, mut on_timeline) =
            (names.of_rank(rank.file), RankTimes::default(), Vec::new());
        let mut unshown_ns = FxHashMap::<u32, u64>::default();
        read(pass, index, |Taken { place, weight_ns, frames, is_shown }| {
            let line = names.path(frames, &mut path);
            let deeper = |callers, &function| Some(StackId(stacks.nodes.number((callers, function))));
            let Some(stack) = path.iter().fold(None, deeper) else { return };
            *times.stacks.entry(stack).or_default() += weight_ns;
            line.inspect(|&line| *times.lines.entry(line).or_default() += weight_ns);
            if let Some(observer) = &mut observer {
                observer.sample(place, weight_ns, stack);
            }
            if is_shown {
                let due_ns = unshown_ns.entry(place.thread).or_insert(shown_weight_ns / 2);
                let sample = ShownSample { thread: place.thread, at_ns: place.ns, stack };
                on_timeline
                    .extend(std::iter::repeat_n(sample, ((*due_ns + weight_ns) / shown_weight_ns) as usize));
                *due_ns = (*due_ns + weight_ns) % shown_weight_ns;
            }
        });
        own_times.push(Vec::from_iter(sums.add_rank(rank.number, times, &stacks)));
        on_timeline.sort_unstable();
        shown.push(on_timeline);
    }
    pass.cx.observer = observer;

    let sums = team.reduce(sums, Sums::merge)?;
    let bars = team.broadcast(sums.as_ref().map(|sums| sums.bars(totals.ranks)))?;
    let mut slow = Slow::new();
    for (rank, times) in pass.ranks.iter().zip(own_times) {
        for (function, ns) in
            times.into_iter().filter(|(function, ns)| bars.get(function).is_some_and(|bar| ns >= bar))
        {
            let (ranks, sum_ns) = slow.entry(function).or_default();
            ranks.push(rank.number);
            *sum_ns += ns;
        }
    }
    let slow = team.reduce(slow, |all, own| {
        merge_maps(all, own, |all, (ranks, ns)| {
            all.0.extend(ranks);
            all.1 += ns;
        });
    })?;
    if let Some((sums, slow)) = sums.zip(slow) {
        let Totals { ranks, period_ns, samples, total_ns, incomplete_ns, .. } = totals;
        let sampling = Sampling { period_ns, ranks, samples, total_ns, incomplete_ns, ..Sampling::default() };
        sums.fill(sampling, slow, &names, profile);
        profile.notes.extend(names.problems.into_iter().map(|text| Note { kind: NoteKind::Symbols, text }));
    }
    stacks.functions = names.functions;
    stacks.shown_weight_ns = shown_weight_ns;
    Ok((stacks, shown))
}
