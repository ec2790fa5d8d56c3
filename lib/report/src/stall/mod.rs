//! What holds up a job that died or still runs.

mod deadlock;
mod groups;

use std::collections::BTreeSet;

use rankfold_profile::text::duration;
use rankfold_profile::{OpenCall, Profile, RankProfile, RankSet, RankState};

pub use groups::{groups, table, title};

use crate::findings::{MOST_FINDINGS, is_start_or_end};
use crate::places::call_at;
use crate::{Finding, Report, agreeing, capitalised};

/// A call open for less than this may just have been caught in passing.
const LONG_NS: u64 = 100_000_000;

pub fn diagnose(report: &Report) -> Vec<Finding> {
    let profile = report.profile;
    let mut found = aborted(profile).into_iter().collect::<Vec<_>>();
    found.extend(deadlock::find(profile));
    found.extend(never_joined(profile));
    let named: Vec<RankSet> = found.iter().map(|finding| finding.ranks.clone()).collect();
    found.extend(holdouts(profile, |rank| named.iter().any(|set| set.contains(rank))));
    found.truncate(MOST_FINDINGS);
    found
}

/// Whether the calls left open take so much of the run that its figures describe the hang alone.
pub fn fills_the_run(report: &Report) -> bool {
    let longest = |rank: &RankProfile| rank.open_calls.iter().map(|call| call.elapsed_ns).max().unwrap_or(0);
    !report.stalls.is_empty() && report.share(crate::total(report.profile.ranks.iter().map(longest))) > 0.1
}

fn open_calls(profile: &Profile) -> impl Iterator<Item = (u32, &OpenCall)> {
    profile.ranks.iter().flat_map(|rank| rank.open_calls.iter().map(|call| (rank.rank, call)))
}

/// Whether a rank will make no more calls that another could be waiting for.
fn has_left(rank: &RankProfile) -> bool {
    let is_end = |call: &OpenCall| is_start_or_end(&call.function) && call.function.ends_with("inalize");
    rank.state == RankState::Finished || rank.open_calls.iter().any(is_end)
}

/// In a live job ranks wait for each other all the time, so only a long wait says anything.
fn is_telling(profile: &Profile, call: &OpenCall) -> bool {
    !profile.job.running || call.elapsed_ns >= 10 * LONG_NS
}

fn aborted(profile: &Profile) -> Option<Finding> {
    let aborts = || open_calls(profile).filter(|(_, call)| call.function == "MPI_Abort");
    let ranks: RankSet = aborts().map(|(rank, _)| rank).collect();
    let (_, call) = aborts().next()?;
    Some(Finding {
        kind: "abort",
        headline: format!(
            "{} called {}.",
            capitalised(&ranks.phrase()),
            call_at(&call.function, &call.location)
        ),
        next_step: "Look at the condition that leads there, and at the job's own error output.".to_owned(),
        location: Some(call.location.clone()),
        ranks,
        ..Finding::default()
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
        kind: "never_joined",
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

/// Ranks that others wait for by name, and that wait for nobody: they have left, or are outside MPI.
fn holdouts(profile: &Profile, is_named: impl Fn(u32) -> bool) -> Vec<Finding> {
    let is_outside = |rank: &RankProfile| {
        rank.state == RankState::Unfinished && rank.open_calls.is_empty() && !rank.lost_calls
    };
    let among = |wanted: &dyn Fn(&RankProfile) -> bool| {
        let candidates: BTreeSet<u32> = profile
            .ranks
            .iter()
            .filter(|rank| wanted(rank) && !is_named(rank.rank))
            .map(|rank| rank.rank)
            .collect();
        let mut waits: Vec<_> = open_calls(profile)
            .filter(|(_, call)| is_telling(profile, call) && call.collective.is_none())
            .filter(|(_, call)| !call.any_will_do || call.waiting_for.len() == 1)
            .filter(|(_, call)| members_in(&candidates, &call.waiting_for).next().is_some())
            .collect();
        waits.sort_by_key(|(_, call)| std::cmp::Reverse(call.elapsed_ns));
        let awaited =
            RankSet::from_ranges(waits.iter().flat_map(|(_, call)| call.waiting_for.ranges().to_vec()));
        let ranks: RankSet = members_in(&candidates, &awaited).collect();
        let waiters: RankSet = waits.iter().map(|(rank, _)| *rank).collect();
        let location = waits.first()?.1.location.clone();
        let opening = format!(
            "{} {} for {}, which {}",
            capitalised(&waiters.phrase()),
            agreeing(&waiters, "waits", "wait"),
            ranks.phrase(),
            agreeing(&ranks, "is", "are")
        );
        Some((opening, waiters, Finding { ranks, location: Some(location), ..Finding::default() }))
    };
    let left = among(&has_left).map(|(opening, waiters, found)| Finding {
        kind: "partner_left",
        headline: format!("{opening} already in or past MPI_Finalize."),
        evidence: groups::sentences_on(profile, &waiters),
        next_step: "The matching call was never made. Check the peers, tags and loop counts on both sides."
            .to_owned(),
        ..found
    });
    let outside = among(&is_outside).map(|(opening, _, found)| Finding {
        kind: "outside_mpi",
        headline: format!("{opening} outside MPI."),
        evidence: groups::sentences_on(profile, &found.ranks),
        next_step: if profile.job.running {
            format!("Attach a debugger to {} to see what keeps it.", found.ranks.phrase())
        } else {
            "Look for a crash or a long loop after that call, and at the job's own error output.".to_owned()
        },
        ..found
    });
    left.into_iter().chain(outside).collect()
}

fn members_in<'a>(ranks: &'a BTreeSet<u32>, set: &'a RankSet) -> impl Iterator<Item = u32> + 'a {
    set.ranges().iter().flat_map(|range| ranks.range(range.clone()).copied())
}
