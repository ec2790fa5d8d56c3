//! Where each rank of an unfinished job is, with like ranks on one line.

use std::collections::BTreeMap;

use rankfold_profile::text::duration;
use rankfold_profile::{Direction, Location, OpenCall, Profile, RankProfile, RankSet, RankState};

use crate::places::at;
use crate::report::Report;
use crate::table::Table;
use crate::wording::{agreeing, capitalised, short_kernel};

/// Up to this many ranks at one call get a line each if their peers or tags differ.
const MOST_SINGLED_OUT: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doing {
    Inside,
    Polling,
    InGpuCall,
    Outside,
    Lost,
    Finished,
    Missing,
}

pub struct Group<'a> {
    ranks: RankSet,
    doing: Doing,
    function: &'a str,
    location: Option<&'a Location>,
    /// "from 3, tag 7"
    envelope: String,
    /// The shortest and the longest.
    elapsed_ns: Option<(u64, u64)>,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    rank: u32,
    call: Option<&'a OpenCall>,
    elapsed_ns: Option<u64>,
}

pub fn title(report: &Report) -> &'static str {
    if report.profile.job.running { "Where each rank is" } else { "Where each rank was when its record ends" }
}

pub fn groups(profile: &Profile) -> Vec<Group<'_>> {
    grouped(profile, profile.ranks.iter())
}

/// Where `ranks` are, as the evidence of a finding.
pub fn sentences_on(profile: &Profile, ranks: &RankSet) -> Vec<String> {
    let groups = grouped(profile, profile.ranks.iter().filter(|rank| ranks.contains(rank.rank)));
    let sentence = |group: &Group| {
        let is = agreeing(&group.ranks, "is", "are");
        format!("{} {is} {}.", capitalised(&group.ranks.phrase()), group.predicate())
    };
    groups.iter().take(MOST_SINGLED_OUT).map(sentence).collect()
}

fn grouped<'a>(profile: &'a Profile, ranks: impl Iterator<Item = &'a RankProfile>) -> Vec<Group<'a>> {
    let mut places: BTreeMap<(Doing, &str, Option<&Location>), Vec<Member>> = BTreeMap::new();
    let on_gpus = profile.gpu.iter().flat_map(|gpu| &gpu.ranks);
    let gpu_calls: BTreeMap<_, _> =
        on_gpus.filter_map(|rank| Some((rank.rank, rank.open_call.as_ref()?))).collect();
    for rank in ranks {
        let mut add = |place, call, elapsed_ns| {
            places.entry(place).or_default().push(Member { rank: rank.rank, call, elapsed_ns });
        };
        for call in &rank.open_calls {
            let doing = if call.polling { Doing::Polling } else { Doing::Inside };
            add((doing, &call.function, Some(&call.location)), Some(call), Some(call.elapsed_ns));
        }
        let gpu_call = gpu_calls.get(&rank.rank);
        gpu_call.inspect(|call| add((Doing::InGpuCall, &call.name, None), None, Some(call.elapsed_ns)));
        match (rank.state, &rank.last_call) {
            _ if !rank.open_calls.is_empty() || gpu_call.is_some() => {}
            (RankState::Finished, _) => add((Doing::Finished, "", None), None, None),
            (RankState::Missing, _) => add((Doing::Missing, "", None), None, None),
            _ if rank.lost_calls => add((Doing::Lost, "", None), None, None),
            (_, Some(last)) => {
                add((Doing::Outside, &last.function, Some(&last.location)), None, Some(last.since_ns))
            }
            (_, None) => add((Doing::Outside, "", None), None, None),
        }
    }
    let mut groups = Vec::new();
    for ((doing, function, location), members) in places {
        for members in alike(members, profile.job.ranks) {
            let elapsed = || members.iter().filter_map(|member| member.elapsed_ns);
            groups.push(Group {
                ranks: members.iter().map(|member| member.rank).collect(),
                envelope: envelope(&members, profile.job.ranks),
                elapsed_ns: elapsed().min().zip(elapsed().max()),
                doing,
                function,
                location,
            });
        }
    }
    groups.sort_by_key(|group| group.ranks.iter().next());
    groups
}

/// Splits the ranks at one call by their envelopes, as far as that takes few lines.
fn alike(members: Vec<Member>, world: u32) -> Vec<Vec<Member>> {
    let split = |peer: &dyn Fn(&Member) -> Option<i64>| {
        let mut parts: BTreeMap<_, Vec<Member>> = BTreeMap::new();
        for member in &members {
            let rest = member.call.map(|call| (call.tag, &call.communicator));
            parts.entry((peer(member), rest)).or_default().push(*member);
        }
        Some(parts.into_values().collect::<Vec<_>>()).filter(|parts| parts.len() <= MOST_SINGLED_OUT)
    };
    split(&|member| member.call?.peer.map(i64::from))
        .or_else(|| split(&|member| offset(member, world)))
        .unwrap_or_else(|| vec![members.clone()])
}

/// How far ahead a rank's peer is, the short way round.
fn offset(member: &Member, world: u32) -> Option<i64> {
    let world = i64::from(world.max(1));
    let ahead = (i64::from(member.call?.peer?) - i64::from(member.rank)).rem_euclid(world);
    Some(if 2 * ahead > world { ahead - world } else { ahead })
}

fn common<'a, T: PartialEq>(members: &[Member<'a>], get: impl Fn(&Member<'a>) -> T) -> Option<T> {
    let first = get(members.first()?);
    members.iter().all(|member| get(member) == first).then_some(first)
}

fn envelope(members: &[Member], world: u32) -> String {
    let Some(call) = members[0].call else { return String::new() };
    let word = match call.direction {
        Some(Direction::Send) => "to",
        Some(Direction::Receive) => "from",
        Some(Direction::Both) => "with",
        None if call.collective.is_some() => "with root",
        None => "with",
    };
    let awaited = || {
        RankSet::from_ranges(
            members.iter().filter_map(|m| m.call).flat_map(|c| c.waiting_for.ranges().to_vec()),
        )
    };
    let peer = match (
        common(members, |member| member.call?.peer),
        common(members, |member| offset(member, world)),
    ) {
        (Some(Some(peer)), _) => Some(format!("{word} {peer}")),
        (None, Some(Some(ahead))) => {
            Some(format!("{word} own rank {} {}", if ahead < 0 { '-' } else { '+' }, ahead.abs()))
        }
        (None, _) => Some(format!("{word} various ranks")),
        (Some(None), _) if call.direction.is_none() || call.waiting_for.is_empty() => None,
        (Some(None), _) if call.any_will_do => Some(format!("{word} any of {}", awaited().phrase())),
        (Some(None), _) => Some(format!("{word} {}", awaited().phrase())),
    };
    let tag = common(members, |member| member.call?.tag).flatten().map(|tag| format!("tag {tag}"));
    let communicator = common(members, |member| member.call?.communicator.as_deref()).flatten();
    let communicator = communicator.filter(|name| *name != "MPI_COMM_WORLD").map(|name| format!("on {name}"));
    [peer, tag, communicator].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

impl Group<'_> {
    fn state(&self) -> String {
        let Self { function, envelope, .. } = self;
        match self.doing {
            Doing::Inside => format!("in {function} {envelope}").trim_end().to_owned(),
            Doing::Polling => format!("polling with {function} {envelope}").trim_end().to_owned(),
            Doing::InGpuCall => format!("in the GPU call {}", short_kernel(function)),
            Doing::Outside if function.is_empty() => "outside MPI".to_owned(),
            Doing::Outside => format!("outside MPI since {function}"),
            Doing::Lost => "past the end of a record that was cut short".to_owned(),
            Doing::Finished => "in or past MPI_Finalize".to_owned(),
            Doing::Missing => "not recorded".to_owned(),
        }
    }

    /// "in MPI_Recv from 3, tag 7 for 94.0 s, at halo.c:12"
    fn predicate(&self) -> String {
        let elapsed = self.elapsed_ns.map(|(shortest, longest)| match longest - shortest {
            spread if spread <= longest / 10 => format!(" for {}", duration(longest)),
            _ => format!(" for {} to {}", duration(shortest), duration(longest)),
        });
        let place = self.location.map(|location| format!(", {}", at(location)));
        [Some(self.state()), elapsed, place].into_iter().flatten().collect()
    }

    pub fn sentence(&self) -> String {
        format!("{} {}", self.ranks.phrase(), self.predicate())
    }
}

pub fn table(report: &Report) -> Table {
    Table::of(title(report), groups(report.profile))
        .text("ranks", |group| group.ranks.to_string())
        .text("state", Group::state)
        .location(|group| group.location.cloned())
        .time("shortest", |group| group.elapsed_ns.map(|(shortest, _)| shortest))
        .time("longest", |group| group.elapsed_ns.map(|(_, longest)| longest))
        .caption("Times run to each rank's last sign of life, which it gives four times a second.")
}
