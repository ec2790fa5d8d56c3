//! Numbers a rank's call sites, and the stretches of computation between them.

use indexmap::IndexSet;
use rankfold_mpi_api::Function;
use rankfold_rank_file::{Module, Shape};
pub use rankfold_symbols::Module as ModuleKey;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::model::{RankDefinitions, Site, SiteId};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SharedSite {
    pub function: Option<Function>,
    /// Index into the table's modules, and the offset there. `None` if the module is not known.
    pub code: Option<(usize, u64)>,
}

/// The sites of all of a worker's ranks. [`Site::shared`] is an index into them.
#[derive(Default)]
pub struct SiteTable {
    pub modules: IndexSet<ModuleKey, FxBuildHasher>,
    pub sites: IndexSet<SharedSite, FxBuildHasher>,
}

/// The module that holds `address`, and the offset there.
pub fn place_of(address: u64, modules: &[Module]) -> Option<(ModuleKey, u64)> {
    let mut holders = modules.iter().filter(|module| (module.start..module.end).contains(&address));
    // Where one module took another's place, a line from either might be wrong.
    let Module { path, build_id, modified_ns, bias, .. } =
        holders.next().filter(|first| holders.all(|other| other == *first))?;
    // Copies of one file on several hosts differ in their times.
    let modified_ns = if build_id.is_empty() { *modified_ns } else { 0 };
    Some((
        ModuleKey { path: path.clone(), build_id: build_id.clone(), modified_ns },
        address.wrapping_sub(*bias),
    ))
}

impl SiteTable {
    pub fn define(&mut self, function: Option<Function>, address: u64, modules: &[Module]) -> Site {
        let code = place_of(address, modules).map(|(key, offset)| (self.modules.insert_full(key).0, offset));
        let shared = self.sites.insert_full(SharedSite { function, code }).0 as u32;
        Site { function, address, shared, line: Default::default() }
    }
}

/// From one site to the next on a thread.
#[derive(Serialize, Deserialize)]
struct Step {
    after: Option<SiteId>,
    site: SiteId,
    address: u64,
    function: u16,
    /// The step that came after this one last time. It most often does again, which saves a look-up.
    likely_next: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sites {
    steps: Vec<Step>,
    step_numbers: FxHashMap<(Option<SiteId>, SiteId), u32>,
    site_numbers: FxHashMap<(Option<Function>, u64), SiteId>,
}

impl Sites {
    pub fn site(&mut self, shape: &Shape, rank: &mut RankDefinitions, table: &mut SiteTable) -> SiteId {
        *self.site_numbers.entry((shape.function(), shape.site)).or_insert_with(|| {
            rank.sites.push(table.define(shape.function(), shape.site, &rank.file.modules));
            SiteId(rank.sites.len() as u32 - 1)
        })
    }

    /// The site of the call `shape`, which follows one at `after`. `step` holds the number of the thread's
    /// step before, and is set to that of this one.
    #[inline(always)]
    pub fn step(
        &mut self,
        after: Option<SiteId>,
        step: &mut u32,
        shape: &Shape,
        rank: &mut RankDefinitions,
        table: &mut SiteTable,
    ) -> SiteId {
        let likely = self.steps.get(*step as usize).map_or(0, |last| last.likely_next);
        match self.steps.get(likely as usize) {
            Some(next) if (next.address, next.function, next.after) == (shape.site, shape.id, after) => {
                *step = likely;
                next.site
            }
            _ => self.find_step(after, step, shape, rank, table),
        }
    }

    fn find_step(
        &mut self,
        after: Option<SiteId>,
        step: &mut u32,
        shape: &Shape,
        rank: &mut RankDefinitions,
        table: &mut SiteTable,
    ) -> SiteId {
        let site = self.site(shape, rank, table);
        let number = *self.step_numbers.entry((after, site)).or_insert_with(|| {
            self.steps.push(Step { after, site, address: shape.site, function: shape.id, likely_next: 0 });
            self.steps.len() as u32 - 1
        });
        self.steps[std::mem::replace(step, number) as usize].likely_next = number;
        site
    }
}
