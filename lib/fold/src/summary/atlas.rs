//! Gives call sites their source lines, and numbers that all workers share.

use std::collections::{BTreeMap, BTreeSet};

use rankfold_mpi_api::Function;
use rankfold_profile::{Location, StretchEnd};
use rankfold_symbols::{Module, locate};

use super::gauge::merge_maps;
use crate::sites::{ModuleKey, SiteKey, SiteTable};
use crate::{Error, SiteId, Team};

/// An index into the atlas's locations, and a function. Addresses on one line share a key.
pub type Key = (u32, u16);

pub struct Atlas {
    /// In order.
    locations: Vec<Location>,
    /// By this worker's [`SiteId`].
    pub keys: Vec<Key>,
    /// Why some locations say less than they could. Only worker 0 knows.
    pub problems: Vec<String>,
}

type Offsets<T> = BTreeMap<ModuleKey, BTreeMap<u64, T>>;

impl Atlas {
    /// Worker 0 looks up each address of the job once.
    pub fn agree(team: &mut Team<'_>, table: &SiteTable) -> Result<Self, Error> {
        let modules = &table.modules.values;
        let mut wanted: Offsets<()> = BTreeMap::new();
        for (module, offset) in table.sites.values.iter().filter_map(|site| site.code) {
            wanted.entry(modules[module as usize].clone()).or_default().insert(offset, ());
        }
        let wanted = team.reduce(wanted, |all, own| merge_maps(all, own, BTreeMap::extend))?;
        let mut problems = Vec::new();
        let (locations, numbers) = team.broadcast(wanted.map(|wanted| look_up(wanted, &mut problems)))?;
        let unknown = locations.binary_search(&unknown()).unwrap_or(0) as u32;
        let key = |site: &SiteKey| {
            let location =
                site.code.map_or(unknown, |(module, offset)| numbers[&modules[module as usize]][&offset]);
            (location, site.function.0)
        };
        Ok(Self { keys: table.sites.values.iter().map(key).collect(), locations, problems })
    }

    pub fn key(&self, site: SiteId) -> Key {
        self.keys[site.0 as usize]
    }

    pub fn end(&self, (location, function): Key) -> StretchEnd {
        let location = self.locations[location as usize].clone();
        StretchEnd { function: Function(function).name().to_owned(), location }
    }
}

fn unknown() -> Location {
    Location { caller: "(unknown)".to_owned(), ..Location::default() }
}

fn look_up(wanted: Offsets<()>, problems: &mut Vec<String>) -> (Vec<Location>, Offsets<u32>) {
    let mut found = Vec::new();
    for (key, offsets) in wanted {
        let module =
            Module { path: (&key.path).into(), build_id: key.build_id.clone(), modified_ns: key.modified_ns };
        let offsets: Vec<_> = offsets.into_keys().collect();
        let located = locate(&module, &offsets);
        problems.extend(located.problem);
        found.push((key, offsets, located.locations));
    }
    let distinct: BTreeSet<_> =
        found.iter().flat_map(|(_, _, all)| all).cloned().chain([unknown()]).collect();
    let locations: Vec<_> = distinct.into_iter().collect();
    let number = |location: Location| locations.binary_search(&location).unwrap_or(0) as u32;
    let numbers = found
        .into_iter()
        .map(|(key, offsets, all)| (key, offsets.into_iter().zip(all.into_iter().map(number)).collect()))
        .collect();
    (locations, numbers)
}
