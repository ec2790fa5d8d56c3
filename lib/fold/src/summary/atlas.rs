//! Gives call sites their source lines, and numbers that all workers share.

use std::collections::{BTreeMap, BTreeSet};

use rankfold_mpi_api::Function;
use rankfold_profile::{Location, StretchEnd};
use rankfold_symbols::Addresses;

use super::gauge::merge_maps;
use crate::sites::{ModuleKey, SiteKey, SiteTable};
use crate::store::Store;
use crate::{Error, SiteId, Team, symbols};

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

/// For each address, the index of its location.
type Numbers = BTreeMap<ModuleKey, BTreeMap<u64, u32>>;

impl Atlas {
    /// Worker 0 looks up each address of the job once.
    pub fn agree(team: &mut Team<'_>, store: Option<&Store>, table: &SiteTable) -> Result<Self, Error> {
        let modules = &table.modules.values;
        let mut wanted = Addresses::new();
        for (module, offset) in table.sites.values.iter().filter_map(|site| site.code) {
            wanted.entry(modules[module as usize].clone()).or_default().insert(offset);
        }
        let wanted = team.reduce(wanted, |all, own| merge_maps(all, own, BTreeSet::extend))?;
        let mut problems = Vec::new();
        let (locations, numbers) =
            team.broadcast(wanted.map(|wanted| look_up(store, &wanted, &mut problems)))?;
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

fn look_up(
    store: Option<&Store>,
    wanted: &Addresses,
    problems: &mut Vec<String>,
) -> (Vec<Location>, Numbers) {
    let symbols;
    (symbols, *problems) = symbols::look_up(store, wanted, "its call sites are shown as offsets");
    let (mut distinct, mut numbers) = (BTreeSet::from([unknown()]), Numbers::new());
    for (module, offsets) in wanted {
        distinct.extend(offsets.iter().map(|&offset| symbols.call_site(module, offset)));
    }
    let locations = Vec::from_iter(distinct);
    for (module, offsets) in wanted {
        let number = |offset| locations.binary_search(&symbols.call_site(module, offset)).unwrap_or(0) as u32;
        numbers.insert(module.clone(), offsets.iter().map(|&offset| (offset, number(offset))).collect());
    }
    (locations, numbers)
}
