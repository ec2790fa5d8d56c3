//! Call sites: numbered by the worker, tallied by each rank.

use rankfold_mpi_api::Function;
use rankfold_profile::WaitKind;
use rankfold_rank_file::{Module, Shape};
pub use rankfold_symbols::Module as ModuleKey;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A call of one function from one address. Each worker numbers those of its own ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SiteId(pub u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SiteKey {
    pub function: Function,
    /// Index into the table's modules, and the offset there. `None` if the module is not known.
    pub code: Option<(u32, u64)>,
}

/// Numbers values in the order in which they are first seen.
pub struct Interner<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Interner<T> {
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

#[derive(Default)]
pub struct SiteTable {
    pub modules: Interner<ModuleKey>,
    pub sites: Interner<SiteKey>,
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
    pub fn number(&mut self, shape: &Shape, modules: &[Module]) -> SiteId {
        let code = place_of(shape.site, modules).map(|(key, offset)| (self.modules.number(key), offset));
        SiteId(self.sites.number(SiteKey { function: Function(shape.id), code }))
    }

    pub fn function(&self, site: SiteId) -> Function {
        self.sites.values[site.0 as usize].function
    }
}

/// What calls added up to. Byte counts come from files, so they saturate.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub calls: u64,
    pub time_ns: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

impl Tally {
    #[inline]
    pub fn add_bytes(&mut self, sent: u64, received: u64) {
        self.bytes_sent = self.bytes_sent.saturating_add(sent);
        self.bytes_received = self.bytes_received.saturating_add(received);
    }

    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.time_ns += other.time_ns;
        self.add_bytes(other.bytes_sent, other.bytes_received);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Site {
    pub id: SiteId,
    pub tally: Tally,
    pub messages_sent: u64,
    pub wait_ns: [u64; WaitKind::ALL.len()],
}

/// From one site to the next on a thread, with the computation between.
pub struct Step {
    /// Indices into the rank's sites. `from` is [`NO_SITE`] where the call before is not known.
    pub from: u32,
    pub to: u32,
    address: u64,
    function: u16,
    /// The step that came after this one last time, which most often does again.
    likely_next: u32,
    pub count: u64,
    pub time_ns: u64,
}

pub const NO_SITE: u32 = u32::MAX;

#[derive(Default)]
pub struct RankSites {
    pub sites: Vec<Site>,
    pub steps: Vec<Step>,
    step_numbers: FxHashMap<(u32, u16, u64), u32>,
    site_numbers: FxHashMap<(u16, u64), u32>,
}

impl RankSites {
    /// The step from the site `from` to that of `shape`. `last` holds a thread's step before, and then this one.
    #[inline(always)]
    pub fn step(
        &mut self,
        from: u32,
        last: &mut u32,
        shape: &Shape,
        modules: &[Module],
        table: &mut SiteTable,
    ) -> &mut Step {
        let likely = self.steps.get(*last as usize).map_or(0, |step| step.likely_next);
        let fits = |step: &Step| (step.address, step.function, step.from) == (shape.site, shape.id, from);
        *last = if self.steps.get(likely as usize).is_some_and(fits) {
            likely
        } else {
            self.find(from, *last, shape, modules, table)
        };
        &mut self.steps[*last as usize]
    }

    fn find(
        &mut self,
        from: u32,
        last: u32,
        shape: &Shape,
        modules: &[Module],
        table: &mut SiteTable,
    ) -> u32 {
        let (function, address) = (shape.id, shape.site);
        let number = *self.step_numbers.entry((from, function, address)).or_insert_with(|| {
            let to = *self.site_numbers.entry((function, address)).or_insert_with(|| {
                self.sites.push(Site { id: table.number(shape, modules), ..Site::default() });
                self.sites.len() as u32 - 1
            });
            self.steps.push(Step { from, to, address, function, likely_next: 0, count: 0, time_ns: 0 });
            self.steps.len() as u32 - 1
        });
        self.steps[last as usize].likely_next = number;
        number
    }
}
