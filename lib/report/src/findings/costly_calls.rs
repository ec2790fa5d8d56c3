//! Time inside MPI that is not waiting for another rank: latency, bandwidth, files and set-up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankfold_mpi_api::Category;
use rankfold_profile::text::{bytes, count, counted, duration};
use rankfold_profile::{CallSite, Note, NoteKind, Profile, Traffic};

use super::ledger::Ledger;
use crate::figures::{percent, total};
use crate::finding::{Finding, FindingKind, LEAST_ORDINARY_SHARE, LEAST_SHARE};
use crate::places::{at, call_at};
use crate::queries::{category, is_start_or_end, waited_ns};
use crate::report::Report;

/// Below this, a transfer costs about what an empty one does.
const SMALL_BYTES: u64 = 1024;
/// A transfer that is slower than this network is held up by something else: 200 µs and 50 MB/s.
const SLOWEST_LATENCY_NS: u64 = 200_000;
const SLOWEST_NS_PER_BYTE: u64 = 20;

/// In a flood of messages, a wait of up to this for each is the latency of the one before.
const LATENCY_WAIT_NS: u64 = 5_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Messages,
    Collectives,
    OneSided,
    Files,
    Objects,
}

impl Work {
    fn of(function: &str) -> Self {
        match category(function) {
            Some(Category::Collective) => Self::Collectives,
            Some(Category::OneSided) => Self::OneSided,
            Some(Category::File) => Self::Files,
            Some(Category::Datatype | Category::Object) => Self::Objects,
            _ => Self::Messages,
        }
    }
}

/// The call sites that do one kind of work, costliest first.
struct Group<'a> {
    work: Work,
    sites: Vec<&'a CallSite>,
}

fn cost_ns(site: &CallSite) -> u64 {
    site.time_ns.total.saturating_sub(waited_ns(site))
}

pub fn find(report: &Report, ledger: &mut Ledger) -> Vec<Finding> {
    let mut groups: BTreeMap<Work, Vec<&CallSite>> = BTreeMap::new();
    for site in report.profile.call_sites.iter().filter(|site| !is_start_or_end(&site.function)) {
        groups.entry(Work::of(&site.function)).or_default().push(site);
    }
    let finding = |(work, mut sites): (Work, Vec<&CallSite>)| {
        sites.sort_by_key(|site| Reverse(cost_ns(site)));
        Group { work, sites }.finding(report, ledger)
    };
    groups.into_iter().filter_map(finding).collect()
}

impl Group<'_> {
    fn sum(&self, figure: impl Fn(&CallSite) -> u64) -> u64 {
        total(self.sites.iter().map(|site| figure(site)))
    }

    /// Whether most messages are tiny, and their number costs more than all the bytes do.
    fn is_flood(&self, profile: &Profile) -> bool {
        let tiny = tiny_messages(profile).count;
        // A message costs about as much as moving this many more bytes would.
        tiny.saturating_mul(4 * SMALL_BYTES) > self.sum(|site| site.bytes_sent)
            && tiny > self.sum(|site| site.messages_sent) / 2
    }

    fn finding(&self, report: &Report, ledger: &mut Ledger) -> Option<Finding> {
        let mut stake_ns = self.sum(cost_ns);
        if self.work == Work::Messages
            && self.is_flood(report.profile)
            && report.share(stake_ns) >= LEAST_SHARE
        {
            let most_ns = tiny_messages(report.profile).count.saturating_mul(LATENCY_WAIT_NS);
            stake_ns = stake_ns
                .saturating_add(ledger.claim(most_ns, |account, _| f64::from(account.is_message())).total_ns);
        }
        // Threads inside MPI side by side spend more time than their rank has.
        let stake_ns = stake_ns.min(total(report.profile.ranks.iter().map(|rank| rank.mpi_ns)));
        if report.share(stake_ns) < LEAST_ORDINARY_SHARE {
            return None;
        }
        let costliest = *self.sites.first()?;
        let (kind, site, what, next_step) = match self.work {
            Work::Messages => self.messages(report.profile, stake_ns, costliest),
            Work::Collectives => collectives(costliest),
            Work::OneSided => (
                FindingKind::OneSided,
                costliest,
                format!("one-sided calls and their synchronisation, most of all {}", named(costliest)),
                "Put more transfers into each epoch, and check that their targets call MPI often enough to serve them.",
            ),
            Work::Files => (
                FindingKind::MpiIo,
                costliest,
                format!(
                    "MPI-IO, which writes {} and reads {}, most of all {}",
                    bytes(self.sum(|site| site.bytes_sent)),
                    bytes(self.sum(|site| site.bytes_received)),
                    named(costliest)
                ),
                "Use fewer, larger, collective accesses, and check the file's striping.",
            ),
            Work::Objects => (
                FindingKind::SetUp,
                costliest,
                format!("making and freeing MPI objects, most of all {}", named(costliest)),
                "Make them once and keep them. These calls are collective, so their time includes waiting for the last rank.",
            ),
        };
        let large = self.sites.iter().take(2).filter(|site| cost_ns(site) >= stake_ns / 10);
        let evidence = large.map(|site| {
            let each = duration(cost_ns(site) / site.calls.max(1));
            format!("{}: {} of {each} each, waits aside.", named(site), counted(site.calls, "call"))
        });
        Some(Finding {
            kind,
            stake_ns: Some(stake_ns),
            location: Some(site.location.clone()),
            headline: format!(
                "{} of the run is {what}. Up to {} is at stake.",
                percent(report.share(stake_ns)),
                duration(report.per_rank(stake_ns))
            ),
            evidence: evidence.chain(doubt(report.profile)).collect(),
            next_step: next_step.to_owned(),
            ranks: if kind == FindingKind::TinyMessages {
                busiest_senders(report.profile)
            } else {
                Default::default()
            },
        })
    }

    fn messages<'a>(&'a self, profile: &Profile, stake_ns: u64, costliest: &'a CallSite) -> Diagnosis<'a> {
        let Traffic { count: tiny_count, bytes: tiny_bytes } = tiny_messages(profile);
        let (sent, sent_bytes) = (self.sum(|site| site.messages_sent), self.sum(|site| site.bytes_sent));
        let busiest = |figure: fn(&CallSite) -> u64| {
            self.sites.iter().copied().rev().max_by_key(|site| figure(site)).filter(|site| figure(site) > 0)
        };
        let is_latency_bound = self.is_flood(profile);
        let is_quick = is_explained(stake_ns, sent, sent_bytes);
        match (busiest(|site| site.messages_sent), busiest(|site| site.bytes_sent)) {
            (Some(site), _) if is_latency_bound && is_quick => (
                FindingKind::TinyMessages,
                site,
                format!(
                    "the cost of {} tiny messages, {} on average, most of them sent {}",
                    count(tiny_count),
                    bytes(tiny_bytes / tiny_count),
                    at(&site.location)
                ),
                "Pack the messages for each neighbour into one, with a buffer or a derived datatype.",
            ),
            (_, Some(site)) if is_quick => (
                FindingKind::Transfer,
                site,
                format!(
                    "moving {} in {}, most of it sent {}",
                    bytes(sent_bytes),
                    counted(sent, "message"),
                    at(&site.location)
                ),
                "Send less, overlap the transfers with computing, or place ranks that exchange most on one host.",
            ),
            _ => (
                FindingKind::SlowCalls,
                costliest,
                format!(
                    "point-to-point calls that take longer than their data explains, most of all {}",
                    named(costliest)
                ),
                "Check that each rank has a core to itself, and that MPI uses the fast network.",
            ),
        }
    }
}

/// A finding's kind, its call site, what the time goes on, and the next step.
type Diagnosis<'a> = (FindingKind, &'a CallSite, String, &'static str);

fn collectives(site: &CallSite) -> Diagnosis<'_> {
    let moved = site.bytes_sent.max(site.bytes_received);
    let (calls, name) = (site.calls.max(1), named(site));
    match (moved / calls < SMALL_BYTES, is_explained(cost_ns(site), calls, moved)) {
        (true, true) => (
            FindingKind::SmallCollectives,
            site,
            format!("the cost of small collectives, most of all {name}"),
            "Call them less often, combine several values in one call, or overlap a non-blocking one with computing.",
        ),
        (_, false) => (
            FindingKind::SlowCalls,
            site,
            format!("collectives that take longer than their data explains, most of all {name}"),
            "Check that each rank has a core to itself, and that MPI uses the fast network.",
        ),
        (false, true) => (
            FindingKind::LargeCollectives,
            site,
            format!("collectives moving data, most of all {name} with {} a call", bytes(moved / calls)),
            "Move less, use a smaller communicator, or overlap a non-blocking collective with computing.",
        ),
    }
}

fn is_explained(time_ns: u64, transfers: u64, bytes: u64) -> bool {
    time_ns
        <= total([transfers.saturating_mul(SLOWEST_LATENCY_NS), bytes.saturating_mul(SLOWEST_NS_PER_BYTE)])
}

fn tiny_messages(profile: &Profile) -> Traffic {
    let tiny = || profile.messages.sizes.iter().filter(|class| class.max_bytes < SMALL_BYTES);
    Traffic { count: total(tiny().map(|class| class.count)), bytes: total(tiny().map(|class| class.bytes)) }
}

/// Waits are known only between calls that were both recorded.
fn doubt(profile: &Profile) -> Option<String> {
    let has_holes = |note: &Note| {
        matches!(note.kind, NoteKind::Damaged | NoteKind::Missing | NoteKind::Lost | NoteKind::Paused)
    };
    profile
        .notes
        .iter()
        .any(has_holes)
        .then(|| "Some of this may be waiting for calls that are not in the record.".to_owned())
}

fn named(site: &CallSite) -> String {
    call_at(&site.function, &site.location)
}

/// The ranks that send at least half as many messages as the busiest.
fn busiest_senders(profile: &Profile) -> rankfold_profile::RankSet {
    let mut sent: BTreeMap<u32, u64> = BTreeMap::new();
    for pair in &profile.messages.pairs {
        let count = sent.entry(pair.from).or_default();
        *count = count.saturating_add(pair.count);
    }
    let most = sent.values().copied().max().unwrap_or(0);
    sent.into_iter().filter(|(_, count)| *count >= most / 2).map(|(rank, _)| rank).collect()
}
