//! Drives a fold from the files to its results.

mod rank;
mod worker;

use std::sync::Arc;

use rankfold_profile::Profile;
use rankfold_rank_file::RankFile;

use self::worker::Worker;
use crate::clock::Clocks;
use crate::error::Error;
use crate::model::{Definitions, Event, InMpi, Sink};
use crate::names::{Samples, name_sites, read_meters};
use crate::profile::{ProfileSink, Troubles};
use crate::store::Store;
use crate::timeline::{Timeline, TimelineOptions, TimelineSink};
use crate::workers::{Share, Team};

/// What one worker ends with.
pub struct Fold {
    /// Worker 0 alone has it.
    pub profile: Option<Profile>,
    pub timeline: Timeline,
    pub definitions: Definitions,
}

/// Folds `share` in step with the rest of `team`, who must all give the same `options`, and all a `sink` or
/// none. `progress` is told the calls read so far and in all, over the whole job.
pub fn fold(
    team: &mut Team<'_>,
    share: Share,
    options: &TimelineOptions,
    mut sink: Option<&mut dyn Sink>,
    progress: &dyn Fn(u64, u64),
) -> Result<Fold, Error> {
    let ranks = share.ranks;
    // That of the lowest rank, so that it does not depend on how the ranks are shared out.
    let own_store = share.files.iter().min_by_key(|paths| paths.rank).map(Store::of);
    let store = team.reduce(own_store, |first, next| *first = first.take().or(next))?.flatten();
    let (files, damage) = open(share)?;
    let mut clocks = Clocks::agree(team, ranks, &files)?;
    let (worker, mut sinks) = loop {
        let mut worker = Worker::new(team, ranks, &files, &clocks, options)?;
        // The caller's sink sees only a pass that is sure to be the last.
        let own = (ProfileSink::new(&worker.job), TimelineSink::new(options, &worker.job, team));
        let mut sinks = (own, sink.take_if(|_| clocks.are_final()));
        let evidence = worker.run(team, clocks.evidence(), &mut sinks, progress)?;
        if !clocks.repair(team, evidence)? && sink.is_none() {
            break (worker, sinks);
        }
    };

    let (mut definitions, site_table) = worker.finish(team)?;
    let mut troubles = Troubles { damage, ..Troubles::default() };
    troubles.symbols = name_sites(team, store.as_ref(), &site_table, &mut definitions)?;
    emit_start_and_end(&definitions, &mut sinks);
    let (timeline, job) = (&mut sinks.0.1, &definitions.job);
    let samples = Samples::survey(team, store.as_ref(), &definitions.ranks, &clocks, |rank, ns| {
        timeline.shows_at(rank, ns)
    })?;
    samples
        .iter()
        .for_each(|samples| timeline.expect_samples(samples.totals.period_ns, samples.totals.shown_ns));
    for rank in &definitions.ranks {
        let (clock, stacks) = (clocks.of(rank.number), &mut definitions.stacks);
        if let Some(samples) = &samples {
            samples.read(rank, &clock, &mut stacks.tree, &mut sinks);
            sinks.0.0.end_samples(rank, stacks);
        }
        troubles.damage.extend(read_meters(rank, &clock, &mut sinks));
    }
    sinks.end_round(team, job)?;

    let ((profile, timeline), _) = sinks;
    let profile = profile.finish(team, &definitions, &clocks, samples.as_ref(), troubles)?;
    definitions.stacks.functions = samples.map(|samples| samples.names.functions).unwrap_or_default();
    Ok(Fold { profile, timeline: timeline.finish(team)?, definitions })
}

/// The files in order of rank, and a sentence for each that was left out.
fn open(
    Share { files: mut paths, mut damage, .. }: Share,
) -> Result<(Vec<Arc<RankFile>>, Vec<String>), Error> {
    paths.sort_by_key(|paths| paths.rank);
    let mut files = Vec::with_capacity(paths.len());
    for paths in paths {
        match RankFile::open(&paths) {
            Ok(file) => files.push(Arc::new(file)),
            Err(error) if error.is_fatal() => return Err(Error::failed(error)),
            Err(error) => damage.push(format!("{error}.")),
        }
    }
    Ok((files, damage))
}

/// A rank is in MPI while others have left `MPI_Init` and it has not, and from its `MPI_Finalize` to the last.
fn emit_start_and_end(definitions: &Definitions, sink: &mut impl Sink) {
    let measured = &definitions.job.measured;
    for rank in definitions.ranks.iter().filter(|rank| rank.file.process.has_mpi()) {
        let lifetime = &rank.outcome.lifetime;
        let times =
            [measured.start..lifetime.start_ns, lifetime.finalize_ns.unwrap_or(measured.end)..measured.end];
        for time in times.into_iter().filter(|time| !time.is_empty()) {
            sink.event(rank, Event::InMpi(&InMpi { time, share: InMpi::WHOLE }));
        }
    }
}
