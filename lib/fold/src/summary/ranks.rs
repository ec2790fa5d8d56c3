//! Each rank's entry in the profile, and each host's.

use std::collections::BTreeMap;
use std::ops::Range;

use rankfold_profile::{HostProfile, LastCall, OpenCall, Profile, RankProfile, RankState, StretchEnd};

use super::atlas::Atlas;
use super::gauge::largest;
use super::stalls::Stalls;
use crate::pass::Pass;
use crate::rank::{Life, Rank};
use crate::sites::Tally;
use crate::{Error, Team};

const MOST_WAITED_FOR: usize = 4;

pub fn is_finished(rank: &Rank<'_>) -> bool {
    rank.file.end.as_ref().is_some_and(|end| end.finalized)
}

pub fn total(rank: &Rank<'_>) -> Tally {
    let mut total = Tally::default();
    rank.sites.sites.iter().for_each(|site| total.add(&site.tally));
    total
}

pub fn fill(
    team: &mut Team<'_>,
    pass: &Pass<'_, '_>,
    atlas: &Atlas,
    measured: &Range<u64>,
    profile: &mut Profile,
) -> Result<(), Error> {
    let stalls = Stalls::agree(team, pass)?;
    let describe = |(index, rank): (usize, &Rank<'_>)| {
        let Life { start_ns, end_ns, finalize_ns, mpi_ns, lost_ns, .. } = rank.life;
        let own_ns = (end_ns - start_ns).saturating_sub(lost_ns);
        let inside_ns = mpi_ns.min(own_ns);
        let in_init_ns = start_ns.saturating_sub(measured.start);
        let in_finalize_ns = finalize_ns.map_or(0, |_| measured.end.saturating_sub(end_ns));
        let open_calls = rank.stuck.iter().map(|stuck| {
            let StretchEnd { function, location } = atlas.end(atlas.key(stuck.site));
            stalls.complete(
                rank,
                stuck,
                OpenCall { function, location, ..rank.describe(stuck, &pass.cx) },
                &pass.cx,
            )
        });
        let last_call = rank.last_call().filter(|_| !is_finished(rank)).map(|(site, leave_ns)| {
            let StretchEnd { function, location } = atlas.end(atlas.key(site));
            LastCall { function, location, since_ns: pass.alive_ns(index).saturating_sub(leave_ns) }
        });
        let total = total(rank);
        let described = RankProfile {
            rank: rank.number,
            host: rank.file.process.host.clone(),
            state: if is_finished(rank) { RankState::Finished } else { RankState::Unfinished },
            calls: total.calls,
            threads: rank
                .file
                .threads
                .iter()
                .filter(|stream| stream.calls > 0 || stream.open_call.is_some())
                .count() as u32,
            mpi_ns: in_init_ns + inside_ns + in_finalize_ns,
            useful_ns: own_ns - inside_ns,
            wait_ns: rank.sites.sites.iter().flat_map(|site| site.wait_ns).sum(),
            caused_ns: 0,
            waited_for: largest(rank.waited_for.iter(), MOST_WAITED_FOR),
            open_calls: open_calls.collect(),
            lost_calls: rank.has_gap || rank.file.stopped.is_some() || !rank.file.damage.is_empty(),
            last_call,
        };
        (described, total)
    };
    let own: Vec<_> = pass.ranks.iter().enumerate().map(describe).collect();
    let Some(mut recorded) = team.reduce(own, Vec::extend)? else { return Ok(()) };
    recorded.sort_unstable_by_key(|(rank, _)| rank.rank);

    profile.stalled_collectives = stalls.into_list();
    profile.hosts = hosts(&recorded);
    let mut recorded = recorded.into_iter().map(|(rank, _)| rank).peekable();
    let entry = |rank| {
        recorded.next_if(|next| next.rank == rank).unwrap_or(RankProfile { rank, ..RankProfile::default() })
    };
    profile.ranks = (0..pass.cx.roster.ranks()).map(entry).collect();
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
