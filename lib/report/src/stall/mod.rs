//! What holds up a job that died or still runs.

mod deadlock;
mod gpu;
mod groups;
mod waiting;

use std::collections::BTreeSet;

use rankfold_mpi_api::Category;
use rankfold_profile::text::duration;
use rankfold_profile::{Location, OpenCall, Profile, RankProfile, RankSet, RankState};

pub use groups::{groups, table, title};

use self::waiting::{has_left, is_telling, members_in};
use crate::figures::total;
use crate::finding::{Finding, FindingKind, MOST_FINDINGS};
use crate::places::call_at;
use crate::queries::category;
use crate::report::Report;
use crate::wording::{agreeing, capitalised};

pub fn diagnose(report: &Report) -> Vec<Finding> {
    let profile = report.profile;
    let mut found = aborted(profile).into_iter().collect::<Vec<_>>();
    found.extend(gpu::find(profile));
    found.extend(deadlock::find(profile));
    found.extend(never_joined(profile));
    let named: Vec<RankSet> = found.iter().map(|finding| finding.ranks.clone()).collect();
    let is_explained = |rank| named.iter().any(|set| set.contains(rank));
    found.extend(partner_left(profile, is_explained));
    found.extend(outside_mpi(profile, is_explained));
    found.truncate(MOST_FINDINGS);
    found
}

/// Whether the calls left open take so much of the run that its figures describe the hang alone.
pub fn fills_the_run(report: &Report) -> bool {
    let longest = |rank: &RankProfile| rank.open_calls.iter().map(|call| call.elapsed_ns).max().unwrap_or(0);
    !report.stalls.is_empty() && report.share(total(report.profile.ranks.iter().map(longest))) > 0.1
}

fn open_calls(profile: &Profile) -> impl Iterator<Item = (u32, &OpenCall)> {
    profile.ranks.iter().flat_map(|rank| rank.open_calls.iter().map(|call| (rank.rank, call)))
}

fn aborted(profile: &Profile) -> Option<Finding> {
    let aborts = || open_calls(profile).filter(|(_, call)| category(&call.function) == Some(Category::Abort));
    let ranks: RankSet = aborts().map(|(rank, _)| rank).collect();
    let (_, call) = aborts().next()?;
    let headline =
        format!("{} called {}.", capitalised(&ranks.phrase()), call_at(&call.function, &call.location));
    let next_step = "Look at the condition that leads there, and at the job's own error output.";
    Some(Finding {
        location: Some(call.location.clone()),
        ranks,
        ..Finding::new(FindingKind::Abort, headline, next_step)
    })
}

fn never_joined(profile: &Profile) -> Vec<Finding> {
    let mut longest: Vec<Option<&OpenCall>> = vec![None; profile.stalled_collectives.len()];
    for (_, call) in open_calls(profile).filter(|(_, call)| is_telling(profile, call)) {
        if let Some(slot) = call.collective.and_then(|index| longest.get_mut(index as usize)) {
            *slot = slot.iter().copied().chain([call]).max_by_key(|call| call.elapsed_ns);
        }
    }
    let stalled =
        profile.stalled_collectives.iter().zip(longest).filter(|(found, _)| !found.absent.is_empty());
    let mut stalled: Vec<_> = stalled.filter_map(|(found, call)| Some((found, call?))).collect();
    stalled.sort_by_key(|(_, call)| std::cmp::Reverse(call.elapsed_ns));
    let finding = |(found, call): (&rankfold_profile::StalledCollective, &OpenCall)| Finding {
        kind: FindingKind::NeverJoined,
        headline: format!(
            "{} never joined the {} on {}, which {} entered up to {} before the record ends.",
            capitalised(&found.absent.phrase()),
            call_at(&found.function, &call.location),
            found.communicator,
            found.joined.phrase(),
            duration(call.elapsed_ns)
        ),
        evidence: groups::sentences_on(profile, &found.absent),
        next_step: format!(
            "Find what kept {} from that call: every member must make the same collectives in the same order.",
            found.absent.phrase()
        ),
        ranks: found.absent.clone(),
        location: Some(call.location.clone()),
        stake_ns: None,
    };
    stalled.into_iter().take(MOST_FINDINGS).map(finding).collect()
}

/// Some ranks that others wait for by name.
struct Awaited {
    ranks: RankSet,
    waiters: RankSet,
    /// Of the longest of those waits.
    location: Location,
}

impl Awaited {
    /// Those of the ranks chosen by `is_candidate` that are waited for, if any are.
    fn among(profile: &Profile, is_candidate: impl Fn(&RankProfile) -> bool) -> Option<Self> {
        let candidates: BTreeSet<u32> =
            profile.ranks.iter().filter(|rank| is_candidate(rank)).map(|rank| rank.rank).collect();
        let mut waits: Vec<_> = open_calls(profile)
            .filter(|(_, call)| is_telling(profile, call) && call.collective.is_none())
            .filter(|(_, call)| !call.any_will_do || call.waiting_for.len() == 1)
            .filter(|(_, call)| members_in(&candidates, &call.waiting_for).next().is_some())
            .collect();
        waits.sort_by_key(|(_, call)| std::cmp::Reverse(call.elapsed_ns));
        let awaited =
            RankSet::from_ranges(waits.iter().flat_map(|(_, call)| call.waiting_for.ranges().to_vec()));
        Some(Self {
            ranks: members_in(&candidates, &awaited).collect(),
            waiters: waits.iter().map(|(rank, _)| *rank).collect(),
            location: waits.first()?.1.location.clone(),
        })
    }

    /// `state` says where the awaited ranks are.
    fn finding(self, kind: FindingKind, state: &str, evidence: Vec<String>, next_step: &str) -> Finding {
        let Self { ranks, waiters, location } = self;
        let headline = format!(
            "{} {} for {}, which {} {state}.",
            capitalised(&waiters.phrase()),
            agreeing(&waiters, "waits", "wait"),
            ranks.phrase(),
            agreeing(&ranks, "is", "are")
        );
        Finding { ranks, location: Some(location), evidence, ..Finding::new(kind, headline, next_step) }
    }
}

fn partner_left(profile: &Profile, is_explained: impl Fn(u32) -> bool) -> Option<Finding> {
    let awaited = Awaited::among(profile, |rank| has_left(rank) && !is_explained(rank.rank))?;
    let evidence = groups::sentences_on(profile, &awaited.waiters);
    let next_step = "The matching call was never made. Check the peers, tags and loop counts on both sides.";
    Some(awaited.finding(FindingKind::PartnerLeft, "already in or past MPI_Finalize", evidence, next_step))
}

fn outside_mpi(profile: &Profile, is_explained: impl Fn(u32) -> bool) -> Option<Finding> {
    let is_outside = |rank: &RankProfile| {
        rank.state == RankState::Unfinished && rank.open_calls.is_empty() && !rank.lost_calls
    };
    let awaited = Awaited::among(profile, |rank| is_outside(rank) && !is_explained(rank.rank))?;
    let evidence = groups::sentences_on(profile, &awaited.ranks);
    let next_step = if profile.job.running {
        format!("Attach a debugger to {} to see what keeps it.", awaited.ranks.phrase())
    } else {
        "Look for a crash or a long loop after that call, and at the job's own error output.".to_owned()
    };
    Some(awaited.finding(FindingKind::OutsideMpi, "outside MPI", evidence, &next_step))
}
