//! The layout of a run directory, and the search for a run's files in one or several.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::chunk::read_header;
use crate::{Error, FileHeader, MAX_THREADS, RunId};

pub const RANKS_DIRECTORY: &str = "ranks";
pub const PROFILE_FILE: &str = "profile.json";
pub const TRACE_FILE: &str = "trace.pftrace";
/// Holds a run of its own for each world that the job spawned.
pub const WORLDS_DIRECTORY: &str = "worlds";

pub const RANK_FILE_SUFFIX: &str = ".rkf";

pub fn rank_file_name(rank: u32) -> String {
    format!("{rank}{RANK_FILE_SUFFIX}")
}

pub fn live_file_name(rank: u32, thread: u32) -> String {
    format!("{rank}.{thread}.live")
}

pub fn ring_file_name(rank: u32) -> String {
    format!("{rank}.samples")
}

/// The rank, and for a live file the thread, of a file in `ranks/`.
fn parse_name(name: &str) -> Option<(u32, Option<u32>)> {
    let mut parts = name.split('.');
    let rank = parts.next()?.parse().ok()?;
    let thread = parts.next()?.parse().ok().filter(|&thread| thread < MAX_THREADS);
    let canonical = thread.map_or_else(|| rank_file_name(rank), |thread| live_file_name(rank, thread));
    (name == canonical).then_some((rank, thread))
}

/// The files of one rank, and what their headers should say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankPaths {
    pub version: u32,
    pub run: RunId,
    pub rank: u32,
    pub ranks: u32,
    /// A `ranks/` directory.
    pub directory: Arc<Path>,
    pub live_threads: Vec<u32>,
}

impl RankPaths {
    pub fn header(&self) -> FileHeader {
        FileHeader::of_version(self.version, self.run, self.rank, self.ranks)
    }

    pub fn file(&self) -> PathBuf {
        self.directory.join(rank_file_name(self.rank))
    }

    pub fn live_files(&self) -> impl Iterator<Item = (u32, PathBuf)> + '_ {
        self.live_threads
            .iter()
            .map(|&thread| (thread, self.directory.join(live_file_name(self.rank, thread))))
    }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    /// Size of `MPI_COMM_WORLD`.
    pub ranks: u32,
    /// The ranks that left files, in order.
    pub files: Vec<RankPaths>,
    /// One sentence for each file that was left out.
    pub damage: Vec<String>,
}

/// One `ranks/` directory: the run that most of its files belong to, and their live threads by rank.
struct Listing {
    directory: Arc<Path>,
    header: Option<FileHeader>,
    ranks: BTreeMap<u32, Vec<u32>>,
}

impl Run {
    /// Finds one run's files in `runs`: its directory, or one from each host. Each may also be the
    /// `ranks/` directory itself.
    pub fn discover(runs: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut listings: Vec<Listing> = Vec::new();
        for run in runs {
            let listing = list(run.as_ref())?;
            let is_same = |other: &Listing| {
                other.directory.canonicalize().ok() == listing.directory.canonicalize().ok()
            };
            if !listings.iter().any(is_same) {
                listings.push(listing);
            }
        }
        let mut known = listings.iter().filter_map(|listing| Some((listing.header?, &listing.directory)));
        let Some((header, first)) = known.next() else {
            let damaged = listings.iter().find_map(|listing| {
                Some(listing.directory.join(rank_file_name(*listing.ranks.first_key_value()?.0)))
            });
            let run = runs.first().map(|run| run.as_ref().to_owned()).unwrap_or_default();
            return Err(damaged.map_or(Error::NoRanks(run), Error::NotARankFile));
        };
        if let Some((_, other)) =
            known.find(|(other, _)| (other.run, other.ranks) != (header.run, header.ranks))
        {
            return Err(Error::MixedRuns(first.to_path_buf(), other.to_path_buf()));
        }

        let mut files: BTreeMap<u32, RankPaths> = BTreeMap::new();
        let mut damage = Vec::new();
        for Listing { directory, ranks, .. } in listings {
            for (rank, live_threads) in ranks {
                let directory = directory.clone();
                let FileHeader { version, run, ranks, .. } = header;
                let paths = RankPaths { version, run, rank, ranks, directory, live_threads };
                let length = |paths: &RankPaths| fs::metadata(paths.file()).map_or(0, |file| file.len());
                if rank >= header.ranks {
                    damage.push(format!("{}.", Error::Foreign(paths.file())));
                } else if files.get(&rank).is_none_or(|copy| length(copy) < length(&paths)) {
                    // Of two copies of a file that only grows, the longer is the later.
                    files.insert(rank, paths);
                }
            }
        }
        Ok(Self { id: header.run, ranks: header.ranks, files: files.into_values().collect(), damage })
    }
}

fn list(run: &Path) -> Result<Listing, Error> {
    fs::metadata(run).map_err(Error::io(run))?;
    let inner = run.join(RANKS_DIRECTORY);
    let directory = match fs::metadata(&inner) {
        Ok(found) if found.is_dir() => inner,
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            return Err(Error::io(run)(error));
        }
        _ if run.is_dir() && run.ends_with(RANKS_DIRECTORY) => run.to_owned(),
        _ => return Err(Error::NotARun(run.to_owned())),
    };
    let mut ranks: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for entry in fs::read_dir(&directory).map_err(Error::io(&directory))? {
        let entry = entry.map_err(Error::io(&directory))?;
        // Opening a pipe would wait for ever.
        let is_file = || entry.file_type().is_ok_and(|kind| kind.is_file()) || entry.path().is_file();
        if let Some((rank, thread)) = entry.file_name().to_str().and_then(parse_name).filter(|_| is_file()) {
            ranks.entry(rank).or_default().extend(thread);
        }
    }
    ranks.values_mut().for_each(|threads| threads.sort_unstable());
    let header = prevailing_header(&directory, &ranks)?;
    Ok(Listing { directory: directory.into(), header, ranks })
}

/// The header of the run that most files belong to, judged from the first few that can be read.
fn prevailing_header(directory: &Path, ranks: &BTreeMap<u32, Vec<u32>>) -> Result<Option<FileHeader>, Error> {
    const VOTERS: usize = 64;
    let names = ranks.iter().flat_map(|(&rank, threads)| {
        std::iter::once(rank_file_name(rank))
            .chain(threads.first().map(|&thread| live_file_name(rank, thread)))
    });
    // A tie goes to the run that the directory was made for.
    let claimed = read_run_id(directory);
    let mut votes: HashMap<(RunId, u32), usize> = HashMap::new();
    let mut headers = Vec::new();
    let mut unreadable = None;
    for path in names.map(|name| directory.join(name)) {
        match File::open(&path).map_err(Error::io(&path)).and_then(|mut file| read_header(&mut file, &path)) {
            Ok(header) => {
                *votes.entry((header.run, header.ranks)).or_default() += 1;
                headers.push(header);
            }
            Err(error) if error.is_fatal() => return Err(error),
            Err(error @ Error::Io { .. }) => drop(unreadable.get_or_insert(error)),
            Err(_) => {}
        }
        if headers.len() == VOTERS {
            break;
        }
    }
    let weight = |header: &FileHeader| (votes[&(header.run, header.ranks)], Some(header.run) == claimed);
    match (headers.into_iter().rev().max_by_key(weight), unreadable) {
        (None, Some(error)) => Err(error),
        (header, _) => Ok(header),
    }
}

/// The file in `ranks/` whose first line is the run's id in hexadecimal.
pub const RUN_ID_FILE: &str = "run-id";

pub fn read_run_id(ranks_directory: &Path) -> Option<RunId> {
    parse_run_id(&fs::read_to_string(ranks_directory.join(RUN_ID_FILE)).ok()?)
}

pub fn parse_run_id(text: &str) -> Option<RunId> {
    u64::from_str_radix(text.lines().next()?.trim(), 16).ok().map(RunId)
}
