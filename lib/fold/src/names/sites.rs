//! Gives call sites their source lines, and numbers for those that all workers share.

use std::collections::{BTreeMap, BTreeSet};

use rankfold_profile::Location;
use rankfold_symbols::Addresses;

use super::symbols;
use crate::error::Error;
use crate::model::{Definitions, Line};
use crate::resolve::{ModuleKey, SiteTable};
use crate::store::Store;
use crate::workers::{Team, merge_maps};

/// For each address, the index of its location.
type Numbers = BTreeMap<ModuleKey, BTreeMap<u64, u32>>;

/// Fills in the locations and the line of each site. Worker 0 looks up each address of the job once, and
/// alone learns why some locations say less than they could.
pub fn name_sites(
    team: &mut Team<'_>,
    store: Option<&Store>,
    table: &SiteTable,
    definitions: &mut Definitions,
) -> Result<Vec<String>, Error> {
    let mut wanted = Addresses::new();
    for (module, offset) in table.sites.iter().filter_map(|site| site.code) {
        wanted.entry(table.modules[module].clone()).or_default().insert(offset);
    }
    let wanted = team.reduce(wanted, |all, own| merge_maps(all, own, BTreeSet::extend))?;
    let mut problems = Vec::new();
    let (locations, numbers) = team.broadcast(wanted.map(|wanted| look_up(store, &wanted, &mut problems)))?;
    let unknown = locations.binary_search(&unknown()).unwrap_or(0) as u32;
    let locate = |(module, offset): (usize, u64)| numbers[&table.modules[module]][&offset];
    let shared: Vec<_> = table.sites.iter().map(|site| site.code.map_or(unknown, locate)).collect();
    for site in definitions.ranks.iter_mut().flat_map(|rank| &mut rank.sites) {
        site.line = Line { location: shared[site.shared as usize], function: site.function };
    }
    definitions.locations = locations;
    Ok(problems)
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
