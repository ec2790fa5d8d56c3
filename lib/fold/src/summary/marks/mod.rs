//! Regions, OpenMP and file I/O, over ranks.

mod files;
mod openmp;
mod regions;

use std::collections::BTreeMap;

use rankfold_profile::{Note, NoteKind, Profile, RankSet};
use serde::{Deserialize, Serialize};

use super::atlas::Atlas;
use super::gauge::merge_maps;
use crate::pass::Pass;
use crate::{Error, Team};

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    regions: regions::Sums,
    openmp: openmp::Sums,
    files: files::Sums,
    /// With the ranks that gave each.
    notices: BTreeMap<String, Vec<u32>>,
}

impl Sums {
    fn merge(&mut self, other: Self) {
        self.regions.merge(other.regions);
        self.openmp.merge(other.openmp);
        self.files.merge(other.files);
        merge_maps(&mut self.notices, other.notices, Vec::extend);
    }
}

/// `profile.ranks` must be there already.
pub fn fill(
    team: &mut Team<'_>,
    pass: &Pass<'_, '_>,
    atlas: &Atlas,
    profile: &mut Profile,
) -> Result<(), Error> {
    let (mut own, names) = (Sums::default(), &pass.cx.names.values);
    for rank in &pass.ranks {
        for text in &rank.file.notices {
            own.notices.entry(text.clone()).or_default().push(rank.number);
        }
        if let Some(marks) = &rank.marks {
            own.regions.add(rank.number, &marks.regions, names);
            own.openmp.add(rank.number, &marks.teams, atlas);
            own.files.add(rank.number, marks, names);
        }
    }
    let Some(sums) = team.reduce(own, Sums::merge)? else { return Ok(()) };
    let recorded = pass.cx.roster.recorded();
    sums.regions.fill(recorded, profile);
    sums.openmp.fill(recorded, atlas, profile);
    sums.files.fill(recorded, profile);
    for (text, ranks) in sums.notices {
        let ranks = RankSet::from_iter(ranks);
        let text =
            if ranks.len() < recorded as usize { format!("On {}: {text}", ranks.phrase()) } else { text };
        profile.notes.push(Note { kind: NoteKind::Measurement, text });
    }
    Ok(())
}
