//! What a fold stores in the run for later ones: the repaired clocks, and checkpoints to start from.
//!
//! The file `index` has the clocks and lists the checkpoints. Each checkpoint is a file, and one more has what
//! is only known at the end. Worker 0 alone reads and writes them. Whatever is missing, damaged or stale is
//! simply not used, and the next fold that reads the whole run writes it anew.

use std::hash::{BuildHasher, RandomState};

use rankfold_rank_file::{RankFile, RankPaths};
use rustc_hash::FxBuildHasher;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::clock::Clocks;
use crate::error::Error;
use crate::store::Store;
use crate::workers::{Roster, Team};

/// Raise it with any change to what a stored type means, if the release's version stays the same.
const LAYOUT: u32 = 1;
const INDEX: &str = "index";

/// A time between two rounds, at which a checkpoint was taken.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cut {
    /// Every call whose turn is before this had been read.
    pub read_to_ns: u64,
    /// A fold that starts here has every event that lasts to this time or beyond.
    pub valid_from_ns: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Index {
    fingerprint: u64,
    /// Tells this index's files from those of another fold, which may have been writing at the same time.
    writer: u64,
    pub clocks: Option<Clocks>,
    pub cuts: Vec<Cut>,
}

/// One of the files beside the index.
#[derive(Serialize, Deserialize)]
struct Part<T> {
    writer: u64,
    job: T,
    ranks: Vec<(u32, ByteBuf)>,
}

/// What changes whenever a rank's files do. Live files are mapped, so their dates cannot be relied on.
pub fn fingerprint(paths: &RankPaths, file: &RankFile) -> u64 {
    let found = std::fs::metadata(paths.file()).ok().map(|found| (found.len(), found.modified().ok()));
    let threads = file
        .threads
        .iter()
        .map(|stream| (stream.calls, &stream.span_ns, stream.open_call.as_ref().map(|open| open.enter_ns)));
    FxBuildHasher.hash_one((
        paths.run.0,
        file.rank,
        found,
        file.alive_ns,
        &file.damage,
        Vec::from_iter(threads),
    ))
}

impl Index {
    /// One with nothing in it yet, for files whose fingerprints add up to `own` on this worker.
    pub fn empty(team: &mut Team<'_>, own: u64) -> Result<Self, Error> {
        let files = team.all_reduce(own, |all, own| *all = all.wrapping_add(own))?;
        let fingerprint = FxBuildHasher.hash_one((files, LAYOUT, env!("CARGO_PKG_VERSION")));
        Ok(Self { fingerprint, writer: RandomState::new().hash_one(()), clocks: None, cuts: Vec::new() })
    }

    /// The stored one, if it is of the same files as this.
    pub fn stored(&self, team: &mut Team<'_>, store: Option<&Store>) -> Result<Option<Self>, Error> {
        let stored = || store?.load::<Self>(INDEX).filter(|stored| stored.fingerprint == self.fingerprint);
        team.broadcast((team.worker() == 0).then(stored))
    }

    /// Comes last, so that no index lists a checkpoint that has yet to be written.
    pub fn save(&self, store: Option<&Store>) {
        store.inspect(|store| store.save(INDEX, self));
    }

    /// Saves worker 0's `job`, and from every worker a value for each of its ranks.
    pub fn save_part<T: Serialize>(
        &self,
        team: &mut Team<'_>,
        (store, name): (Option<&Store>, &str),
        job: T,
        ranks: impl Iterator<Item = (u32, impl Serialize)>,
    ) -> Result<(), Error> {
        let pack = |(rank, value)| Ok((rank, rmp_serde::to_vec(&value).map_err(Error::failed)?.into()));
        let own = ranks.map(pack).collect::<Result<Vec<_>, Error>>()?;
        if let Some((store, ranks)) = store.zip(team.reduce(own, Vec::extend)?) {
            store.save(&format!("{INDEX}-{name}"), &Part { writer: self.writer, job, ranks });
        }
        Ok(())
    }

    /// What was saved, with the values of this worker's ranks in order. All workers get it, or none does.
    pub fn load_part<T: Serialize + DeserializeOwned, R: DeserializeOwned>(
        &self,
        team: &mut Team<'_>,
        (store, name): (Option<&Store>, &str),
        roster: &Roster,
    ) -> Result<Option<Loaded<T, R>>, Error> {
        let part = store.and_then(|store| store.load::<Part<T>>(&format!("{INDEX}-{name}")));
        let (job, mut ranks) =
            part.filter(|part| part.writer == self.writer).map(|part| (part.job, part.ranks)).unzip();
        let mut shares = vec![Vec::new(); team.workers()];
        ranks.iter_mut().for_each(|ranks| ranks.sort_by_key(|(rank, _)| *rank));
        for (rank, bytes) in ranks.into_iter().flatten() {
            if rank < roster.ranks() && !roster.is_missing(rank) {
                shares[roster.worker_of(rank)].push(bytes);
            }
        }
        let own = team.scatter(shares)?;
        let ranks: Vec<R> = own.iter().map_while(|bytes| rmp_serde::from_slice(bytes).ok()).collect();
        let is_whole = ranks.len() == roster.own().len() && (team.worker() > 0 || job.is_some());
        Ok(team.all_reduce(is_whole, |all, own| *all &= own)?.then_some(Loaded { job, ranks }))
    }
}

pub struct Loaded<T, R> {
    /// Worker 0 alone has it.
    pub job: Option<T>,
    pub ranks: Vec<R>,
}
