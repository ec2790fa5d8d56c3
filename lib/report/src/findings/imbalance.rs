//! Ranks that compute longer than the rest: over the whole run, or in one phase of it.

use rankfold_mpi_api::Category;
use rankfold_profile::text::duration;
use rankfold_profile::{Profile, RankProfile, RankSet, Stretch, WaitKind};

use super::chains::Chains;
use super::extra_time::{self, part_of_gap};
use super::ledger::{Account, Claim, Ledger};
use crate::figures::{percent, total};
use crate::finding::{Finding, FindingKind, LEAST_SHARE};
use crate::places::between;
use crate::queries::{category, is_start_or_end};
use crate::report::Report;
use crate::wording::{agreeing, capitalised};

/// The most that looping and recording add outside MPI for one message.
const CALLING_NS: u64 = 500;

/// The recorded ranks, split by whether their computing time is nearer the largest or the typical.
struct Load {
    slow: RankSet,
    slow_mean_ns: u64,
    others_mean_ns: u64,
    /// What every rank would gain from an even split, summed.
    excess_ns: u64,
}

impl Load {
    fn of(profile: &Profile) -> Option<Self> {
        // A rank whose record is cut short would seem to have had little to do.
        let is_whole = |rank: &&RankProfile| {
            rank.useful_ns.saturating_add(rank.mpi_ns) >= profile.job.measured_ns / 4 * 3
        };
        let recorded = || profile.ranks.iter().filter(is_whole);
        let mean = |ranks: &[&RankProfile]| {
            total(ranks.iter().map(|rank| rank.useful_ns)).checked_div(ranks.len() as u64)
        };
        let largest_ns = recorded().map(|rank| rank.useful_ns).max()?;
        let mean_ns = mean(&recorded().collect::<Vec<_>>())?;
        let (slow, others): (Vec<_>, Vec<_>) =
            recorded().partition(|rank| rank.useful_ns > mean_ns.midpoint(largest_ns));
        Some(Self {
            slow: slow.iter().map(|rank| rank.rank).collect(),
            slow_mean_ns: mean(&slow)?,
            others_mean_ns: mean(&others)?,
            excess_ns: total(recorded().map(|rank| largest_ns - rank.useful_ns)),
        })
    }

    /// How much longer the slow ranks compute, and in what.
    fn evidence(&self, report: &Report) -> Vec<String> {
        let (profile, slow) = (report.profile, &self.slow);
        let mut evidence = vec![format!(
            "{} {} for {}{}, the others for {} on average.",
            capitalised(&slow.phrase()),
            agreeing(slow, "computes", "compute"),
            duration(self.slow_mean_ns),
            agreeing(slow, "", " each"),
            duration(self.others_mean_ns)
        )];
        let extra_ns = self.slow_mean_ns.saturating_sub(self.others_mean_ns);
        evidence.extend(super::marks::slow_region(profile, slow, extra_ns));
        evidence.extend(super::gpu::slow_kernel(profile, slow, extra_ns));
        evidence.extend(extra_time::functions(report, slow, extra_ns));
        evidence
    }

    /// The stretch that holds most of the slow ranks' extra time.
    fn stretch<'a>(&self, profile: &'a Profile) -> Option<&'a Stretch> {
        let extra_ns = |stretch: &Stretch| {
            part_of_gap(
                profile,
                &self.slow,
                &stretch.slow_ranks,
                stretch.slow_mean_ns.saturating_sub(stretch.others_mean_ns),
            )
        };
        let stretch = profile.computation.iter().rev().max_by_key(|stretch| extra_ns(stretch))?;
        (extra_ns(stretch) >= (self.slow_mean_ns.saturating_sub(self.others_mean_ns) / 5).max(1))
            .then_some(stretch)
    }
}

/// The ranks that compute longest over the run, and the waiting that leads back to them.
pub fn overall(report: &Report, ledger: &mut Ledger) -> Option<Finding> {
    let profile = report.profile;
    // In a flood of messages, senders and receivers differ by what it takes to make each call.
    let overhead_ns = report.per_rank(profile.messages.matched).saturating_mul(CALLING_NS);
    let load = Load::of(profile)
        .filter(|load| load.slow_mean_ns.saturating_sub(load.others_mean_ns) > overhead_ns)?;
    let chains = Chains::new(profile, &load.slow);

    let claim = ledger.claim(load.excess_ns, |_, cause| f64::from(chains.reaches_slow(cause)));
    let early_ns = idle_at_end_ns(report).min(load.excess_ns.saturating_sub(claim.total_ns));
    let stake_ns = claim.total_ns + early_ns;
    let stretch = load.stretch(profile);

    let (place, location) = if claim.total_ns >= early_ns {
        (ledger.place(&claim)?, Some(ledger.largest(&claim)?.site.location.clone()))
    } else {
        let end = profile.call_sites.iter().find(|site| category(&site.function) == Some(Category::End));
        ("at the end of the job".to_owned(), end.map(|site| site.location.clone()))
    };
    let slow = &load.slow;
    let more = longer(slow, load.slow_mean_ns, load.others_mean_ns);
    let reason = match stretch {
        Some(stretch) if stretch.slow_ranks == *slow && stretch.time_ns.min > 0 => in_stretch(stretch),
        Some(stretch) => format!("{more}, mostly {}", between(&stretch.after, &stretch.before)),
        None => more,
    };
    let mut evidence = load.evidence(report);
    evidence.extend(ledger.evidence(&claim));
    evidence.extend(chain_of_waits(profile, &chains, ledger, &claim));
    let host = slow_host(profile, slow);
    evidence.extend(host.map(|host| format!("Those are all the ranks of host {host}.")));
    let next_step = match host {
        Some(host) => format!("Run again without {host}, to tell a slow host from uneven work."),
        None => advice(slow, report.recorded_ranks, ledger.largest(&claim)),
    };
    Some(Finding {
        kind: FindingKind::Imbalance,
        stake_ns: Some(stake_ns),
        headline: headline(report, stake_ns, &place, slow, &reason),
        ranks: load.slow,
        location,
        evidence,
        next_step,
    })
}

/// A sentence on how the delay reaches a rank in one of the claim's large parts, if it passes through others.
fn chain_of_waits(profile: &Profile, chains: &Chains, ledger: &Ledger, claim: &Claim) -> Option<String> {
    claim.parts.iter().take_while(|(_, ns)| *ns >= claim.total_ns / 10).find_map(|&(index, _)| {
        let waiter = ledger.accounts[index].wait.waiters.iter().last()?;
        chains.describe(waiter, profile.ranks.get(waiter as usize)?.waited_for.first()?.rank)
    })
}

/// Stretches that every rank runs but some run longer, where the whole run's totals hide it.
pub fn in_phases(report: &Report, ledger: &mut Ledger) -> Vec<Finding> {
    let explained = Load::of(report.profile)
        .filter(|load| report.share(load.excess_ns) >= LEAST_SHARE)
        .and_then(|load| load.stretch(report.profile));
    let excess_ns = |stretch: &Stretch| {
        stretch.time_ns.max.saturating_mul(report.recorded_ranks).saturating_sub(stretch.time_ns.total)
    };
    let mut uneven: Vec<&Stretch> = (report.profile.computation.iter())
        .filter(|stretch| stretch.time_ns.min > 0 && Some(*stretch) != explained)
        .filter(|stretch| report.share(excess_ns(stretch)) >= LEAST_SHARE)
        .collect();
    uneven.sort_by_key(|stretch| std::cmp::Reverse(excess_ns(stretch)));
    let finding = |stretch: &Stretch| {
        let slow = &stretch.slow_ranks;
        let follows = |account: &Account| account.site.location == stretch.before.location;
        // The wait shows at the call that ends the stretch, unless that call does not block.
        let blocks = ledger.accounts.iter().any(follows);
        let claim: Claim = ledger.claim(excess_ns(stretch), |account, cause| {
            f64::from(slow.contains(cause) && (!blocks || follows(account)))
        });
        let mut evidence = vec![format!(
            "There {} {} {}{}, the others {} on average.",
            slow.phrase(),
            agreeing(slow, "takes", "take"),
            duration(stretch.slow_mean_ns),
            agreeing(slow, "", " each"),
            duration(stretch.others_mean_ns)
        )];
        // Samples cover the whole run, where another phase may hide this one's difference.
        evidence.extend(extra_time::named_functions(
            report,
            slow,
            stretch.slow_mean_ns.saturating_sub(stretch.others_mean_ns),
        ));
        evidence.extend(ledger.evidence(&claim));
        Some(Finding {
            kind: FindingKind::PhaseImbalance,
            stake_ns: Some(claim.total_ns),
            ranks: slow.clone(),
            location: Some(ledger.largest(&claim)?.site.location.clone()),
            headline: headline(report, claim.total_ns, &ledger.place(&claim)?, slow, &in_stretch(stretch)),
            evidence,
            next_step: "Balance that phase on its own: ranks meet after it, so less work in another phase \
                does not make up for it."
                .to_owned(),
        })
    };
    uneven.into_iter().filter_map(finding).collect()
}

/// Measured time in which ranks had already reached MPI_Finalize, summed.
fn idle_at_end_ns(report: &Report) -> u64 {
    let calls = report.profile.functions.iter().filter(|function| !is_start_or_end(&function.name));
    let busy_ns =
        total(report.profile.ranks.iter().map(|rank| rank.useful_ns).chain(calls.map(|f| f.time_ns.total)));
    if report.profile.job.complete { report.whole_ns().saturating_sub(busy_ns) } else { 0 }
}

fn headline(report: &Report, stake_ns: u64, place: &str, slow: &RankSet, reason: &str) -> String {
    format!(
        "{} of the run is ranks waiting {place} for {}, which {reason}. Balancing that would save up to {}.",
        percent(report.share(stake_ns)),
        slow.phrase(),
        duration(report.per_rank(stake_ns))
    )
}

fn in_stretch(stretch: &Stretch) -> String {
    let longer = longer(&stretch.slow_ranks, stretch.slow_mean_ns, stretch.others_mean_ns);
    format!("{longer} {}", between(&stretch.after, &stretch.before))
}

/// "computes 1.8 times longer"
fn longer(slow: &RankSet, slow_ns: u64, others_ns: u64) -> String {
    let computes = agreeing(slow, "computes", "compute");
    match slow_ns as f64 / others_ns as f64 {
        times @ ..1.495 => format!("{computes} {} longer", percent(times - 1.0)),
        times @ ..20.0 => format!("{computes} {times:.1} times longer"),
        _ => format!("{computes} {} longer", duration(slow_ns.saturating_sub(others_ns))),
    }
}

/// The host whose ranks are just the slow ones.
fn slow_host<'a>(profile: &'a Profile, slow: &RankSet) -> Option<&'a str> {
    let host = profile.hosts.iter().find(|host| host.ranks == *slow && slow.len() > 1)?;
    Some(&host.name)
}

fn advice(slow: &RankSet, ranks: u64, largest: Option<&Account>) -> String {
    let balance = if slow.len() as u64 + 1 == ranks && ranks > 2 {
        "Give the idle rank a share of the work, or, if it only coordinates, let it share a core".to_owned()
    } else {
        format!("Move work from {} to the others", slow.phrase())
    };
    let overlap = match largest.map(|account| account.wait.wait.kind) {
        Some(WaitKind::LateSender) => ", or send before computing what the message does not need",
        Some(WaitKind::LateReceiver) => ", or post the receive with MPI_Irecv before computing",
        Some(WaitKind::WaitAtBarrier) => ", and remove the barrier if the results do not depend on it",
        Some(WaitKind::LateBroadcast) => ", or let every rank compute what the root prepares",
        _ => "",
    };
    format!("{balance}{overlap}.")
}
