//! Drives a fold from the files to its results.

mod crossings;
mod index;
mod passes;
mod rank;
mod sinks;
mod worker;

use std::sync::Arc;

use rankfold_profile::Profile;
use rankfold_rank_file::RankFile;

use self::crossings::Crossings;
use self::index::Index;
use self::passes::Shortcut;
use self::sinks::Sinks;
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
    /// Worker 0 alone has it. It is of the whole run, whatever the window.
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
    // That of the lowest rank, so that it does not depend on how the ranks are shared out.
    let own_store = share.files.iter().min_by_key(|paths| paths.rank).map(Store::of);
    let store = team.reduce(own_store, |first, next| *first = first.take().or(next))?.flatten();
    let (store, ranks) = (store.as_ref(), share.ranks);
    let Opened { files, damage, fingerprint } = Opened::of(share)?;
    let mut index = Index::empty(team, fingerprint)?;
    let stored = index.stored(team, store)?;
    let mut clocks = match stored.as_ref().and_then(|stored| stored.clocks.clone()) {
        Some(clocks) => clocks,
        None => Clocks::agree(team, ranks, &files)?,
    };

    let (worker, mut sinks, pass) = loop {
        let mut worker = Worker::new(team, ranks, &files, &clocks, options)?;
        let mut sinks = Sinks {
            profile: ProfileSink::new(&worker.job),
            timeline: TimelineSink::new(options, &worker.job, team),
            evidence: clocks.evidence(),
            crossings: Crossings::new(&worker.job),
            // The caller's sink sees only a pass that is sure to be the last.
            other: sink.take_if(|_| clocks.are_final()).map(|sink| sink as _),
        };
        sinks.begin(&worker.job);
        let shortcut = stored
            .as_ref()
            .map_or(Ok(Shortcut::Broken), |stored| Shortcut::find(&worker, team, stored, store))?;
        let pass = match shortcut {
            Shortcut::Window(window) => {
                Pass::Window(window.read(&mut worker, team, &mut sinks, progress)?.map(Box::new))
            }
            Shortcut::None => {
                passes::read_all(&mut worker, team, (None, store), &mut sinks, progress)?;
                Pass::Whole
            }
            Shortcut::Broken => {
                index.cuts.clear();
                passes::read_all(&mut worker, team, (Some(&mut index), store), &mut sinks, progress)?;
                Pass::Indexing
            }
        };
        if !clocks.repair(team, std::mem::take(&mut sinks.evidence))? && sink.is_none() {
            break (worker, sinks, pass);
        }
    };

    let (mut definitions, site_table) = worker.finish(team)?;
    let mut troubles = Troubles { damage, symbols: name_sites(team, store, &site_table, &mut definitions)? };
    emit_start_and_end(&definitions, &mut sinks);
    let samples = read_measurements(team, store, &clocks, &mut definitions, &mut sinks, &mut troubles)?;
    sinks.end_round(team, &definitions.job)?;

    let is_indexing = matches!(pass, Pass::Indexing);
    let profile = match pass {
        Pass::Window(stored) => stored.map(|profile| *profile),
        _ => sinks.profile.finish(team, &definitions, &clocks, samples.as_ref(), troubles)?,
    };
    // A short run on one host has nothing worth storing.
    if is_indexing && (clocks.are_several() || !index.cuts.is_empty()) {
        if !index.cuts.is_empty() {
            let long_spans = sinks.crossings.ranks.into_iter().map(|rank| rank.long_spans);
            passes::save_end(team, (&index, store), &definitions, long_spans, profile.as_ref())?;
        }
        index.clocks = Some(clocks);
        index.save(store);
    }
    definitions.stacks.functions = samples.map(|samples| samples.names.functions).unwrap_or_default();
    Ok(Fold { profile, timeline: sinks.timeline.finish(team)?, definitions })
}

/// How the calls were read.
enum Pass {
    Whole,
    /// All of them, taking checkpoints.
    Indexing,
    /// Only those around the window. Worker 0 has the stored profile.
    Window(Option<Box<Profile>>),
}

struct Opened {
    /// In order of rank.
    files: Vec<Arc<RankFile>>,
    /// A sentence for each file that was left out.
    damage: Vec<String>,
    fingerprint: u64,
}

impl Opened {
    fn of(Share { files: mut paths, damage, .. }: Share) -> Result<Self, Error> {
        paths.sort_by_key(|paths| paths.rank);
        let mut opened = Self { files: Vec::with_capacity(paths.len()), damage, fingerprint: 0 };
        for paths in paths {
            match RankFile::open(&paths) {
                Ok(file) => {
                    opened.fingerprint = opened.fingerprint.wrapping_add(index::fingerprint(&paths, &file));
                    opened.files.push(Arc::new(file));
                }
                Err(error) if error.is_fatal() => return Err(Error::failed(error)),
                Err(error) => opened.damage.push(format!("{error}.")),
            }
        }
        Ok(opened)
    }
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

/// Shows the sinks each rank's samples and readings.
fn read_measurements(
    team: &mut Team<'_>,
    store: Option<&Store>,
    clocks: &Clocks,
    Definitions { ranks, stacks, .. }: &mut Definitions,
    sinks: &mut Sinks<'_>,
    troubles: &mut Troubles,
) -> Result<Option<Samples>, Error> {
    let samples = Samples::survey(team, store, ranks, clocks, |rank, ns| sinks.timeline.shows_at(rank, ns))?;
    if let Some(Samples { totals, .. }) = &samples {
        sinks.timeline.expect_samples(totals.period_ns, totals.shown_ns);
    }
    for rank in ranks {
        let clock = clocks.of(rank.number);
        if let Some(samples) = &samples {
            samples.read(rank, &clock, &mut stacks.tree, sinks);
            sinks.profile.end_samples(rank, stacks);
        }
        troubles.damage.extend(read_meters(rank, &clock, sinks));
    }
    Ok(samples)
}
