//! The waiting that no imbalance explains: ranks that take turns, or lateness that moves about.

use rankfold_profile::RankSet;
use rankfold_profile::text::duration;

use super::ledger::{Account, Ledger};
use crate::figures::percent;
use crate::finding::{Finding, FindingKind, LEAST_ORDINARY_SHARE};
use crate::queries::main_causes;
use crate::report::Report;

pub fn find(report: &Report, ledger: &Ledger) -> Option<Finding> {
    let mut rest = ledger.rest();
    // Threads that wait side by side lose more time than their rank has.
    let stake_ns = rest
        .total_ns
        .min((report.whole_ns() as f64 * (1.0 - report.profile.efficiency.communication)) as u64);
    if report.share(stake_ns) < LEAST_ORDINARY_SHARE {
        return None;
    }
    let for_messages_ns: f64 =
        ledger.accounts.iter().filter(|account| account.is_message()).map(Account::left_ns).sum();
    // In a pipeline that ends in a collective, half of the waiting shows there.
    let takes_turns = for_messages_ns >= rest.total_ns as f64 / 3.0;
    if takes_turns {
        rest.parts.sort_by_key(|&(index, _)| !ledger.accounts[index].is_message());
    }
    let largest = ledger.largest(&rest)?;
    let (share, place) = (percent(report.share(stake_ns)), ledger.place(&rest)?);
    let saving = duration(report.per_rank(stake_ns));
    let critical_path = report.toward_root_causes();
    let mut evidence = ledger.evidence(&rest);
    evidence.push(format!(
        "Even the busiest rank computes for only {} of the run.",
        percent(report.profile.efficiency.communication)
    ));
    let (kind, headline, next_step) = if takes_turns {
        let headline = format!(
            "{share} of the run is ranks taking turns: they wait {place} for ranks that had to wait themselves. \
             Overlapping their work would save up to {saving}."
        );
        let next_step = format!(
            "Pass data on in smaller pieces as soon as it is ready, or post all receives and sends before \
             waiting. {critical_path}"
        );
        (FindingKind::Serialisation, headline, next_step)
    } else {
        let headline = format!(
            "{share} of the run is ranks waiting {place} for whichever is last, and that changes from step to \
             step. Even steps would save up to {saving}."
        );
        let next_step = format!(
            "Check that each rank has a core to itself, then meet less often or balance each step. {critical_path}"
        );
        (FindingKind::MovingImbalance, headline, next_step)
    };
    Some(Finding {
        kind,
        stake_ns: Some(stake_ns),
        ranks: if takes_turns { main_causes(&largest.wait.wait.causes) } else { RankSet::default() },
        location: Some(largest.site.location.clone()),
        headline,
        evidence,
        next_step,
    })
}
