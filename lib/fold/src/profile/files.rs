//! Time and bytes by file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_profile::{FileProfile, FileUse, Io, Profile};
use serde::{Deserialize, Serialize};

use super::spread::{Gauge, note_cut};
use super::tallies::Tallies;
use crate::error::Error;
use crate::model::Definitions;
use crate::workers::{Team, merge_maps};

const MOST_FILES: usize = 5000;

#[derive(Default, Serialize, Deserialize)]
struct FileSum {
    ranks: u32,
    used: FileUse,
    time: Gauge,
}

impl FileSum {
    fn merge(&mut self, other: Self) {
        self.ranks += other.ranks;
        self.used.add(&other.used);
        self.time.merge(other.time);
    }
}

pub fn fill(
    team: &mut Team<'_>,
    definitions: &Definitions,
    tallies: &Tallies,
    profile: &mut Profile,
) -> Result<(), Error> {
    let (mut files, mut measured) = (BTreeMap::<String, FileSum>::new(), Gauge::default());
    for (rank, own) in definitions.ranks.iter().zip(&tallies.ranks).filter(|(rank, _)| rank.outcome.marks > 0)
    {
        measured.merge(Gauge::of(rank.number, own.measured_io_ns));
        let mut by_path = BTreeMap::<&str, FileUse>::new();
        for (&subject, used) in &own.files {
            by_path.entry(rank[subject].file().unwrap_or_default()).or_default().add(used);
        }
        for (path, used) in by_path {
            let time = Gauge::of(
                rank.number,
                used.read_ns.saturating_add(used.write_ns).saturating_add(used.other_ns),
            );
            files.entry(path.to_owned()).or_default().merge(FileSum { ranks: 1, used, time });
        }
    }
    let sums = team.reduce((files, measured), |all, own| {
        merge_maps(&mut all.0, own.0, FileSum::merge);
        all.1.merge(own.1);
    })?;
    let Some((files, measured)) = sums else { return Ok(()) };

    let recorded = definitions.job.roster.recorded();
    let mut io = Io { measured_ns: measured.spread(recorded), ..Io::default() };
    for (path, FileSum { ranks, used, time }) in files {
        io.total.add(&used);
        io.files.push(FileProfile { path, ranks, used, time_ns: time.spread(recorded) });
    }
    io.files.sort_by_key(|file| Reverse(file.time_ns.total));
    note_cut(profile, "io.files", MOST_FILES, io.files.len() as u64, "time");
    io.files.truncate(MOST_FILES);
    profile.io = Some(io).filter(|io| !io.files.is_empty());
    Ok(())
}
