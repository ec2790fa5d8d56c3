//! Each rank's entry in the profile, and each host's.

use std::collections::BTreeMap;

use rankfold_profile::{HostProfile, LastCall, OpenCall, Profile, RankProfile, RankState, StretchEnd};

use super::spread::largest;
use super::stalls::Stalls;
use super::tallies::{RankTallies, Tallies, Tally};
use crate::error::Error;
use crate::model::{Definitions, Lifetime, RankDefinitions, Stuck};
use crate::workers::Team;

const MOST_WAITED_FOR: usize = 4;

fn describe(
    rank: &RankDefinitions,
    own: &RankTallies,
    definitions: &Definitions,
    stalls: &Stalls,
) -> RankProfile {
    let (measured, outcome) = (&definitions.job.measured, &rank.outcome);
    let Lifetime { start_ns, end_ns, finalize_ns, alive_ns, mpi_ns, lost_ns } = outcome.lifetime;
    let own_ns = (end_ns - start_ns).saturating_sub(lost_ns);
    let inside_ns = mpi_ns.min(own_ns);
    let in_init_ns = if rank.file.process.has_mpi() { start_ns.saturating_sub(measured.start) } else { 0 };
    let in_finalize_ns = finalize_ns.map_or(0, |_| measured.end.saturating_sub(end_ns));
    let open_call = |Stuck { site, call, stall }: &Stuck| {
        let StretchEnd { function, location } = definitions.describe(rank[*site].line);
        let mut call = OpenCall { function, location, ..call.clone() };
        stall.inspect(|&stall| stalls.complete(stall, &mut call));
        call
    };
    let last_call = outcome.last_call.filter(|_| !rank.is_finished()).map(|(site, leave_ns)| {
        let StretchEnd { function, location } = definitions.describe(rank[site].line);
        LastCall { function, location, since_ns: alive_ns.saturating_sub(leave_ns) }
    });
    let threads = rank.file.threads.iter().filter(|stream| stream.calls > 0 || stream.open_call.is_some());
    RankProfile {
        rank: rank.number,
        host: rank.file.process.host.clone(),
        state: if rank.is_finished() { RankState::Finished } else { RankState::Unfinished },
        calls: own.total().calls,
        threads: threads.count() as u32,
        mpi_ns: in_init_ns + inside_ns + in_finalize_ns,
        useful_ns: own_ns - inside_ns,
        wait_ns: own.sites.iter().flat_map(|site| site.wait_ns).sum(),
        caused_ns: 0,
        waited_for: largest(own.waited_for.iter(), MOST_WAITED_FOR),
        open_calls: outcome.stuck.iter().map(open_call).collect(),
        lost_calls: rank.is_damaged() || rank.file.stopped.is_some(),
        last_call,
    }
}

pub fn fill(
    team: &mut Team<'_>,
    definitions: &Definitions,
    tallies: &Tallies,
    profile: &mut Profile,
) -> Result<(), Error> {
    let stalls = Stalls::agree(team, definitions)?;
    let own = definitions.ranks.iter().zip(&tallies.ranks);
    let own: Vec<_> =
        own.map(|(rank, own)| (describe(rank, own, definitions, &stalls), own.total())).collect();
    let Some(mut recorded) = team.reduce(own, Vec::extend)? else { return Ok(()) };
    recorded.sort_unstable_by_key(|(rank, _)| rank.rank);

    profile.stalled_collectives = stalls.into_list();
    profile.hosts = hosts(&recorded);
    let mut recorded = recorded.into_iter().map(|(rank, _)| rank).peekable();
    let entry = |rank| {
        recorded.next_if(|next| next.rank == rank).unwrap_or(RankProfile { rank, ..RankProfile::default() })
    };
    profile.ranks = (0..definitions.job.roster.ranks()).map(entry).collect();
    Ok(())
}

/// In order of their lowest ranks.
fn hosts(recorded: &[(RankProfile, Tally)]) -> Vec<HostProfile> {
    let mut hosts: BTreeMap<&str, (HostProfile, Vec<u32>)> = BTreeMap::new();
    for (rank, total) in recorded {
        let (host, ranks) = hosts.entry(&rank.host).or_default();
        ranks.push(rank.rank);
        host.calls += rank.calls;
        host.mpi_ns += rank.mpi_ns;
        host.useful_ns += rank.useful_ns;
        host.wait_ns += rank.wait_ns;
        host.bytes_sent = host.bytes_sent.saturating_add(total.bytes_sent);
        host.bytes_received = host.bytes_received.saturating_add(total.bytes_received);
    }
    let named = |(name, (host, ranks)): (&str, (_, Vec<u32>))| HostProfile {
        name: name.to_owned(),
        ranks: ranks.into_iter().collect(),
        ..host
    };
    let mut hosts: Vec<_> = hosts.into_iter().map(named).collect();
    hosts.sort_by_key(|host| host.ranks.iter().next());
    hosts
}
