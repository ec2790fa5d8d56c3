//! Folds rank files into a profile and a timeline: clocks, matching and waits.
//!
//! The fold is written once, as workers that each own some ranks, read them in windows of time and
//! swap bytes through an [`Exchange`]. It knows nothing of threads, MPI libraries or output formats.
//!
//! `pass` drives the rounds. In each, `rank` and `operations` play the calls, `matching` and
//! `collectives` find their other ends, and `waits` charges the time. `summary` then makes the profile.
#![forbid(unsafe_code)]

mod bins;
mod cancel;
mod clock;
mod collectives;
mod comms;
mod context;
mod error;
mod exchange;
mod mailbox;
mod marks;
mod matching;
mod note;
mod observer;
mod operations;
mod options;
mod pass;
mod peer_table;
mod pool;
mod rank;
mod reader;
mod requests;
mod roster;
mod sites;
mod store;
mod stuck;
mod summary;
mod symbols;
mod team;
pub mod timeline;
mod waits;

use std::ops::Range;

pub use error::Error;
pub use exchange::{Alone, Exchange, ThreadExchange};
pub use marks::NameId;
pub use observer::{CollectiveId, Message, Observer, Place, Role, Span, Wait};
pub use options::{Share, TimelineOptions};
use rankfold_mpi_api::Function;
use rankfold_profile::{Location, Profile};
use rankfold_rank_file::{Members, RankFile};
pub use sites::{Interner, SiteId};
pub use team::Team;

use crate::clock::Clocks;
use crate::pass::Pass;
use crate::store::Store;

/// What one worker ends with. Times are on the job's common clock.
pub struct Fold {
    /// Worker 0 alone has it.
    pub profile: Option<Profile>,
    pub timeline: timeline::Timeline,
    /// The function and place of each of this worker's [`SiteId`]s.
    pub sites: Vec<(Function, Location)>,
    /// What this worker's samples name.
    pub stacks: timeline::Stacks,
    /// From the first call's entry to the last sign of life.
    pub wall: Range<u64>,
    /// From the earliest end of `MPI_Init` to the latest start of `MPI_Finalize`.
    pub measured: Range<u64>,
    /// The text of each of this worker's [`NameId`]s.
    pub names: Vec<String>,
}

impl Fold {
    pub fn name(&self, name: NameId) -> &str {
        &self.names[name.0 as usize]
    }
}

/// Folds `share` in step with the rest of `team`, who must all give the same `timeline`.
/// `progress` is told the calls read so far and in all, over the whole job.
pub fn fold(
    team: &mut Team<'_>,
    share: Share,
    timeline: &TimelineOptions,
    mut observer: Option<&mut dyn Observer>,
    progress: &dyn Fn(u64, u64),
) -> Result<Fold, Error> {
    let Share { ranks, files: mut paths, mut damage } = share;
    paths.sort_by_key(|paths| paths.rank);
    // That of the lowest rank, so that it does not depend on how the ranks are shared out.
    let store =
        team.reduce(paths.first().map(Store::of), |first, next| *first = first.take().or(next))?.flatten();
    let mut files = Vec::with_capacity(paths.len());
    for paths in paths {
        match RankFile::open(&paths) {
            Ok(file) => files.push(file),
            Err(error) if error.is_fatal() => return Err(Error::failed(error)),
            Err(error) => damage.push(format!("{error}.")),
        }
    }
    let world = Members::all(ranks);
    let mut clocks = Clocks::agree(team, ranks, &files)?;
    let mut pass = loop {
        // An observer sees only a pass that is sure to be the last.
        let watching = observer.take_if(|_| clocks.are_final());
        let mut pass = Pass::run(team, &world, &files, &clocks, timeline, watching, progress)?;
        if !clocks.repair(team, std::mem::take(&mut pass.cx.evidence))? && observer.is_none() {
            break pass;
        }
    };
    pass.damage.extend(damage);
    summary::summarise(team, pass, &clocks, store.as_ref())
}

/// Shows a whole run to `observer`, on the calling thread, and keeps no timeline.
pub fn observe(run: &rankfold_rank_file::Run, observer: &mut dyn Observer) -> Result<Fold, Error> {
    let no_timeline = TimelineOptions { ranks: Some(Default::default()), ..TimelineOptions::default() };
    Team::run(&mut Alone, |team| fold(team, Share::of(run, 0, 1), &no_timeline, Some(observer), &|_, _| ()))
}
