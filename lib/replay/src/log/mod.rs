//! The dependency log: every call of a run, and what each needed of other ranks, in order of time.
//!
//! The fold learns of a message only when both ends are read, which may be long after it was posted. So the
//! events are sorted, on disk if they are many.

mod event;
mod sink;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use rankfold_files::Sorter;
use rankfold_fold::Definitions;
use rankfold_profile::StretchEnd;
use rustc_hash::FxHashMap;

use self::event::Timed;
pub use self::event::{Call, Edge, Event, Member, Thread, Wait};
pub use self::sink::DependencySink;

pub struct DependencyLog {
    pub ranks: u32,
    /// The measured time, up to where the first rank reached its bound on disk. Later calls are not all known.
    pub measured: Range<u64>,
    pub is_cut_short: bool,
    /// A compiler may make several calls of one line, which are one site here.
    pub sites: Vec<StretchEnd>,
    /// When the last call began, for each thread but the first of its rank.
    pub last_calls_ns: FxHashMap<Thread, u64>,
    /// By worker.
    events: Vec<Sorter<Timed>>,
    /// By worker, the place in `sites` of each of its own numbers for a site.
    site_numbers: Vec<FxHashMap<u32, u32>>,
}

impl DependencyLog {
    /// Joins what the workers of one fold ended with. There is at least one.
    pub fn new(workers: Vec<(DependencySink, Definitions)>) -> Self {
        let sites_of = |definitions: &Definitions| -> FxHashMap<_, _> {
            let sites = definitions.ranks.iter().flat_map(|rank| &rank.sites);
            sites.filter_map(|site| Some((site.shared, (site.function?, site.line.location)))).collect()
        };
        let own_sites: Vec<_> = workers.iter().map(|(_, definitions)| sites_of(definitions)).collect();
        let sites =
            Vec::from_iter(own_sites.iter().flat_map(|own| own.values().copied()).collect::<BTreeSet<_>>());
        let number = |(own, site)| (own, sites.partition_point(|other| *other < site) as u32);
        let Definitions { job, locations, .. } = &workers[0].1;
        let ranks = workers.iter().flat_map(|(_, definitions)| &definitions.ranks);
        let end_ns = ranks.filter_map(|rank| rank.outcome.bounded_ns).fold(job.measured.end, u64::min);
        let mut log = Self {
            ranks: job.roster.ranks(),
            measured: job.measured.start..end_ns.max(job.measured.start),
            is_cut_short: end_ns < job.measured.end,
            sites: (sites.iter())
                .map(|&(function, at)| StretchEnd {
                    function: function.name().to_owned(),
                    location: locations[at as usize].clone(),
                })
                .collect(),
            last_calls_ns: FxHashMap::default(),
            events: Vec::new(),
            site_numbers: own_sites.into_iter().map(|own| own.into_iter().map(number).collect()).collect(),
        };
        for (sink, _) in workers {
            log.last_calls_ns.extend(sink.last_calls_ns);
            log.events.push(sink.events.finished());
        }
        log
    }

    /// Shows `visit` every event and its time. Several threads may read at once.
    pub fn read(&self, mut visit: impl FnMut(u64, Event)) -> io::Result<()> {
        Sorter::merge(&self.events, |worker, Timed { at_ns, mut event }| {
            if let Event::Call(Call { site, .. }) | Event::Wait(Wait { site, .. }) = &mut event {
                *site = self.site_numbers[worker][site];
            }
            visit(at_ns, event);
        })
    }

    /// The nearest time within the measured time, outside which nothing counts.
    pub fn clamp(&self, ns: u64) -> u64 {
        ns.min(self.measured.end).max(self.measured.start)
    }
}
