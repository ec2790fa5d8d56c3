//! Gets the profile of whatever the user named.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail};
use rankfold_fold::{Team, TimelineOptions, fold};
use rankfold_profile::{FORMAT_VERSION, Profile, RankState};
use rankfold_rank_file::Run;
use rankfold_rank_file::run::{PROFILE_FILE, RANKS_DIRECTORY};
use serde::de::IgnoredAny;

use crate::threads::{default_jobs, merge, on_threads};

/// The profile of a run directory, which is folded first if need be, or of a lone `profile.json`.
/// The fold's outputs are stored if they can be: a read-only run or a full disk is no obstacle.
pub fn load_profile(path: &Path) -> anyhow::Result<Profile> {
    load_or(path, |run| {
        fold_into(run, path).or_else(|_| {
            let no_timeline = TimelineOptions::without_tracks(0..u64::MAX);
            let profiles = on_threads(run, default_jobs(), |exchange, share, progress| {
                Team::run(exchange, |team| Ok(fold(team, share, &no_timeline, None, progress)?.profile))
            })?;
            Ok(profiles.into_iter().flatten().next().expect("worker 0 has the profile"))
        })
    })
}

/// As [`load_profile`], but fails unless the run ends up with its outputs.
pub fn store_profile(path: &Path) -> anyhow::Result<Profile> {
    load_or(path, |run| fold_into(run, path))
}

fn fold_into(run: &Run, directory: &Path) -> anyhow::Result<Profile> {
    Ok(merge(run, directory, &TimelineOptions::default(), default_jobs())?.profile)
}

fn load_or(path: &Path, fold: impl FnOnce(&Run) -> anyhow::Result<Profile>) -> anyhow::Result<Profile> {
    let file = path.join(PROFILE_FILE);
    if path.is_file() {
        return read_profile(path);
    }
    if file.is_file() && !path.join(RANKS_DIRECTORY).exists() {
        return read_profile(&file);
    }
    let folded = read_profile(&file).ok().filter(|profile| !profile.job.running);
    let folded = match folded {
        Some(profile) if is_fresh(path).unwrap_or(false) => return Ok(profile),
        stale => stale,
    };
    let run = Run::discover(&[path])?;
    // A profile of several hosts' directories knows more than this one holds.
    let recorded =
        |profile: &Profile| profile.ranks.iter().filter(|rank| rank.state != RankState::Missing).count();
    if let Some(profile) = folded.filter(|profile| recorded(profile) > run.files.len()) {
        return Ok(profile);
    }
    fold(&run)
}

/// Whether the run's profile was written after its last rank file.
fn is_fresh(run: &Path) -> std::io::Result<bool> {
    let folded = fs::metadata(run.join(PROFILE_FILE))?.modified()?;
    for entry in fs::read_dir(run.join(RANKS_DIRECTORY))? {
        let found = entry?.metadata()?;
        if !found.is_dir() && found.modified()? > folded {
            return Ok(false);
        }
    }
    Ok(true)
}

fn read_profile(path: &Path) -> anyhow::Result<Profile> {
    /// Any other field may be absent, so these are what tells a profile from other JSON.
    #[derive(serde::Deserialize)]
    struct Essentials {
        format_version: u32,
        job: Option<IgnoredAny>,
        ranks: Option<IgnoredAny>,
    }

    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let not_a_profile = || {
        format!("{} is not a Rankfold profile. Give a run's directory or its {PROFILE_FILE}", path.display())
    };
    let Essentials { format_version, job, ranks } =
        serde_json::from_slice(json).with_context(not_a_profile)?;
    if format_version > FORMAT_VERSION {
        bail!(
            "{} has format version {format_version}, newer than this Rankfold reads ({FORMAT_VERSION}). \
             Upgrade Rankfold",
            path.display()
        );
    }
    job.and(ranks).with_context(not_a_profile)?;
    serde_json::from_slice(json).with_context(not_a_profile)
}
