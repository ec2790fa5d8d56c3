//! Brings all ranks of a job to one run directory, and moves an earlier run out of their way.
//!
//! Ranks race here with each other and with other jobs. Every rank works out the same ids and names
//! alone, and each step is one that only one of them can win.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rankfold_rank_file::RunId;
use rankfold_rank_file::run::{
    PROFILE_FILE, RANK_FILE_SUFFIX, RANKS_DIRECTORY, RUN_ID_FILE, TRACE_FILE, WORLDS_DIRECTORY, parse_run_id,
    rank_file_name,
};

use crate::agreement::pause;
use crate::directory::{Bookmark, unique_name};
use crate::origin::Origin;
use crate::{Directory, Job, Settings, Subject, digest, epilog};

const DEFAULT_PREFIX: &str = "rankfold-";
const ASIDE_SUFFIX: &str = ".old-";
/// Each lost race means that another job got its run in, so few are needed.
const ATTEMPTS: usize = 100;
/// Longer than NFS believes a name absent.
const CLAIM_TIME: Duration = Duration::from_secs(70);

pub struct RunDirectory {
    pub id: RunId,
    origin: Origin,
    /// Where this rank moved the run that was in the way, unless that only helped this one.
    pub earlier_run: Option<PathBuf>,
    /// Where the run is, unless the user or a later run has moved it.
    home: PathBuf,
    /// `None` until this rank has joined.
    joined: Option<Bookmark>,
    /// The file through which ranks with different programs agreed on a name.
    name_file: Option<PathBuf>,
}

impl RunDirectory {
    /// Finds or makes this job's run, and in it this rank's empty file.
    pub fn join(settings: &Settings, job: &Job) -> io::Result<(Self, File)> {
        let (wanted, name_file) = choose(settings, job)?;
        let described = |error: io::Error| io::Error::other(format!("{}: {error}", wanted.display()));
        let home = fs::create_dir_all(&wanted).and_then(|()| wanted.canonicalize()).map_err(described)?;
        let origin = Origin::new(settings, job);
        let mut run = Self { id: RunId(job.key), origin, earlier_run: None, home, joined: None, name_file };
        let started = Instant::now();
        loop {
            let enter = |ranks: Directory| match run.claim_file().exists() {
                true => Ok((ranks.create(&rank_file_name(job.rank))?, ranks)),
                false => Err(ErrorKind::AlreadyExists.into()),
            };
            match run.ranks().and_then(enter) {
                Ok((file, ranks)) => return Ok((Self { joined: ranks.bookmark().ok(), ..run }, file)),
                // An earlier job had the same key, and this one is the next in their line.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => run.id = RunId(digest(run.id)),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(described(error)),
                Err(_) => match File::create_new(run.claim_file()) {
                    Ok(_) => {
                        let is_helper = |aside: &PathBuf| {
                            Self::open(settings, aside)
                                .is_some_and(|old| old.has_helped(settings, job.subject))
                        };
                        run.earlier_run = run.claim().map_err(described)?.filter(|aside| !is_helper(aside));
                    }
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(described(error)),
                    Err(_) if started.elapsed() < CLAIM_TIME => pause(started),
                    Err(_) => return Err(described(io::Error::other("no rank could set it up"))),
                },
            }
        }
    }

    /// The run at `path`, which other processes have joined.
    fn open(settings: &Settings, path: &Path) -> Option<Self> {
        let text = Directory::open(&path.join(RANKS_DIRECTORY)).ok()?.read(RUN_ID_FILE).ok()?;
        let (id, origin) = parse_run_id(&text).zip(Origin::parse(&text))?;
        let (home, name_file) = match settings.output() {
            Some(home) => (home, None),
            None => {
                let home = path.to_str().and_then(|path| path.rsplit_once(ASIDE_SUFFIX));
                let home =
                    home.filter(|(_, mark)| !mark.contains('/')).map_or(path, |(home, _)| home.as_ref());
                (home.to_owned(), Some(Path::new(&settings.directory).join(name_file(origin.job_key))))
            }
        };
        Some(Self { id, origin, earlier_run: None, home: home.canonicalize().ok()?, joined: None, name_file })
    }

    /// The runs that have been made under this launch of `rankfold-run`.
    pub fn all_of_launch(settings: &Settings) -> Vec<Self> {
        let output = settings.output().and_then(|run| run.canonicalize().ok());
        let (parent, prefix) = match &output {
            Some(run) => {
                (run.parent().unwrap_or(run), run.file_name().unwrap_or_default().as_encoded_bytes())
            }
            None => (Path::new(&settings.directory), DEFAULT_PREFIX.as_bytes()),
        };
        let prefix = [prefix, if output.is_some() { ASIDE_SUFFIX.as_bytes() } else { b"" }].concat();
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let others = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(&prefix));
        let others = others.filter_map(|entry| Self::open(settings, &entry.path()));
        // A launcher that runs under `rankfold-run` on each host is several launches, with one run.
        let is_shared = |run: &Self| run.subject() >= Subject::InnerJob && run.origin.is_recent(settings);
        let named = output.as_ref().and_then(|run| Self::open(settings, run));
        let named = named.filter(|run| run.origin.is_from(settings) || is_shared(run));
        others.filter(|run| run.origin.is_from(settings)).chain(named).collect()
    }

    pub fn subject(&self) -> Subject {
        self.origin.subject
    }

    fn has_helped(&self, settings: &Settings, subject: Subject) -> bool {
        self.origin.is_from(settings) && self.subject() < subject
    }

    /// Removes the runs of programs that have turned out only to start this run's, or to prepare for it.
    pub fn remove_helpers(&self, settings: &Settings) {
        for helper in Self::all_of_launch(settings) {
            if let Some(path) = helper.path().ok().filter(|_| helper.has_helped(settings, self.subject())) {
                helper.close_entry();
                let _ = fs::remove_dir_all(path.join(RANKS_DIRECTORY));
                let _ = fs::remove_dir(&path);
                if helper.home != self.home {
                    epilog::forget(&helper.home);
                }
            }
        }
    }

    /// Made by the one rank that sets up this run, and there for as long as ranks may join it.
    fn claim_file(&self) -> PathBuf {
        self.home.join(format!(".claim-{:016x}", self.id.0))
    }

    fn locate(&self) -> io::Result<(PathBuf, Directory)> {
        let moved = std::iter::once_with(|| Some(self.joined.as_ref()?.path()?.parent()?.to_owned()));
        for path in [self.home.clone()].into_iter().chain(self.asides(self.id)).chain(moved.flatten()) {
            let Ok(ranks) = Directory::open(&path.join(RANKS_DIRECTORY)) else { continue };
            // Two jobs may have one id, if their launcher does not tell them apart.
            if self.joined.as_ref().is_none_or(|joined| joined.marks(&ranks))
                && ranks.read(RUN_ID_FILE).is_ok_and(|text| parse_run_id(&text) == Some(self.id))
            {
                return Ok((path, ranks));
            }
        }
        Err(io::Error::new(ErrorKind::NotFound, "the run directory is gone"))
    }

    /// Where the run is now. Fails if it has been removed.
    pub fn path(&self) -> io::Result<PathBuf> {
        Ok(self.locate()?.0)
    }

    /// Where the run was made. Another may be there now.
    pub fn first_path(&self) -> &Path {
        &self.home
    }

    /// The run's `ranks/`, wherever that is now.
    pub fn ranks(&self) -> io::Result<Directory> {
        Ok(self.locate()?.1)
    }

    /// For when every rank that will join has done so.
    pub fn close_entry(&self) {
        let _ = fs::remove_file(self.claim_file());
        let _ = self.name_file.as_ref().map(fs::remove_file);
    }

    /// Where run `id` goes when it is in the way: beside its home or, failing that, within.
    fn asides(&self, id: RunId) -> [PathBuf; 2] {
        let mark = format!("{ASIDE_SUFFIX}{:010x}", id.0 >> 24);
        let mut beside = self.home.clone().into_os_string();
        beside.push(&mark);
        [beside.into(), self.home.join(mark.trim_start_matches('.'))]
    }

    /// Makes `ranks/` this run's, racing with other jobs. Returns where an earlier run went.
    fn claim(&self) -> io::Result<Option<PathBuf>> {
        let draft = self.home.join(unique_name());
        let install = || {
            let aside = self.clear_the_way()?;
            fs::rename(&draft, self.home.join(RANKS_DIRECTORY)).map(|()| aside)
        };
        fs::create_dir(&draft)
            .and_then(|()| {
                fs::write(draft.join(RUN_ID_FILE), format!("{:016x}\n{}\n", self.id.0, self.origin.to_line()))
            })
            .and_then(|()| (1..ATTEMPTS).fold(install(), |result, _| result.or_else(|_| install())))
            .inspect(|_| drop(epilog::point_at(&self.home)))
            .inspect_err(|_| {
                let _ = fs::remove_dir_all(&draft);
                // Lets the next rank meet the same error, rather than wait.
                let _ = fs::remove_file(self.claim_file());
            })
    }

    fn clear_the_way(&self) -> io::Result<Option<PathBuf>> {
        let mut in_the_way = vec![PROFILE_FILE, TRACE_FILE];
        let old = match Directory::open(&self.home.join(RANKS_DIRECTORY)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            ranks => {
                let ranks = ranks?;
                let old = ranks.read(RUN_ID_FILE).ok().and_then(|text| parse_run_id(&text));
                if old.is_some() || ranks.count(RANK_FILE_SUFFIX)? > 0 {
                    in_the_way.extend([WORLDS_DIRECTORY, RANKS_DIRECTORY]);
                } else if fs::read_dir(self.home.join(RANKS_DIRECTORY))?.next().is_some() {
                    return Err(io::Error::other("it has a ranks/ directory that is no run's"));
                }
                old
            }
        };
        in_the_way.retain(|entry| *entry == RANKS_DIRECTORY || self.home.join(entry).exists());
        if in_the_way.is_empty() {
            return Ok(None);
        }
        let [beside, within] = self.asides(old.unwrap_or(RunId(digest((TRACE_FILE, self.id)))));
        let move_into = |aside: PathBuf| self.move_into(&aside, &in_the_way).map(|()| Some(aside));
        move_into(beside).or_else(|_| move_into(within))
    }

    fn move_into(&self, aside: &Path, entries: &[&str]) -> io::Result<()> {
        fs::create_dir_all(aside)?;
        for entry in entries {
            let target = aside.join(entry);
            // A slow job finds the target taken, and so cannot move a newer run after the old.
            match (!target.exists()).then(|| fs::rename(self.home.join(entry), &target)) {
                Some(Err(error)) if error.kind() != ErrorKind::NotFound && !target.exists() => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn choose(settings: &Settings, job: &Job) -> io::Result<(PathBuf, Option<PathBuf>)> {
    let start = Path::new(&settings.directory);
    match settings.output() {
        Some(run) if job.is_nested => {
            Ok((run.join(WORLDS_DIRECTORY).join(format!("{:016x}", job.key)), None))
        }
        Some(run) => Ok((run, None)),
        None if job.ranks == 1 => Ok((start.join(format!("{DEFAULT_PREFIX}{}", job.name())), None)),
        None => {
            let file = name_file(job.key);
            let settle = |start: Directory| start.read(&file).or_else(|_| start.settle(&file, &job.name()));
            let name = Directory::open(start)
                .and_then(settle)
                .map_err(|error| io::Error::other(format!("{}: {error}", start.display())))?;
            Ok((start.join(format!("{DEFAULT_PREFIX}{}", name.replace('/', "_"))), Some(start.join(file))))
        }
    }
}

fn name_file(job_key: u64) -> String {
    format!(".{DEFAULT_PREFIX}{job_key:016x}")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Options;

    #[test]
    fn racing_jobs_stay_whole_and_apart() {
        const RANKS: u32 = 8;
        let root = tempfile::tempdir().unwrap();
        let settings = Settings {
            options: Options { output: Some("a run/".into()), ..Options::default() },
            directory: root.path().into(),
            ..Settings::for_tests()
        };
        let join = |key, rank| {
            let job = Job {
                key,
                rank,
                ranks: RANKS,
                program: String::new(),
                is_nested: false,
                subject: Subject::Mpi,
            };
            RunDirectory::join(&settings, &job).unwrap().0
        };
        let mut runs = Vec::new();
        // Three jobs at a time, whose keys come back in each round.
        for _ in 0..10 {
            std::thread::scope(|scope| {
                let ranks = (0..3 * RANKS).map(|at| scope.spawn(move || join(digest(at % 3), at / 3)));
                runs.extend(ranks.collect::<Vec<_>>().into_iter().map(|rank| rank.join().unwrap()));
            });
        }
        assert_eq!(runs.iter().map(|run| run.path().unwrap()).collect::<BTreeSet<_>>().len(), 30);
        for run in runs {
            assert_eq!(run.ranks().unwrap().count(RANK_FILE_SUFFIX).unwrap(), RANKS as usize);
        }
    }
}
