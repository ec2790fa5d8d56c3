//! Brings the hosts' clocks onto one timeline.
//!
//! The first pass goes by the comparisons that the job recorded, and gathers [`Evidence`] from its
//! messages. If any arrived before it was sent, the clocks are repaired and the pass is made again.

mod evidence;
mod graph;
mod host;
mod repair;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rankfold_profile::{Clock, Note, NoteKind, Profile};
use rankfold_rank_file::RankFile;
use serde::{Deserialize, Serialize};

use self::evidence::{Flight, Hulls};
pub use self::host::HostClock;
use self::repair::Corrections;
pub use self::survey::start_ns;
use self::survey::{Host, Survey};
use crate::error::Error;
use crate::model::{Event, Message, RankDefinitions, Sink};
use crate::workers::Team;

/// The same on every worker.
#[derive(Clone, Serialize, Deserialize)]
pub struct Clocks {
    hosts: Vec<Host>,
    /// By rank.
    host_numbers: Vec<u32>,
    repaired_hosts: u32,
    are_final: bool,
}

/// What one worker's messages say about the clocks.
#[derive(Default)]
pub struct Evidence {
    /// By rank. Empty if there is nothing to learn.
    host_numbers: Vec<u32>,
    starts_ns: Vec<u64>,
    hulls: Hulls,
}

impl Evidence {
    #[inline]
    pub fn is_wanted(&self) -> bool {
        !self.host_numbers.is_empty()
    }

    /// Notes that one rank did something before another could: ranks, and times by the job's clock.
    #[inline(always)]
    pub fn precedes(&mut self, (sender, sent_ns): (u32, u64), (receiver, received_ns): (u32, u64)) {
        let host = |rank: u32| self.host_numbers.get(rank as usize).copied();
        if let Some((from, to)) = host(sender).zip(host(receiver)).filter(|(from, to)| from != to) {
            let flight = Flight { sent_ns: sent_ns as i64, took_ns: received_ns as i64 - sent_ns as i64 };
            self.hulls.add(from, to, sent_ns.saturating_sub(self.starts_ns[from as usize]), flight);
        }
    }
}

impl Sink for Evidence {
    #[inline(always)]
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        if let Event::Message(Message { sent, completed: Some(call), .. }) = event {
            self.precedes((sent.rank, sent.ns), (rank.number, call.leave_ns));
        }
    }
}

impl Clocks {
    pub fn agree(team: &mut Team<'_>, ranks: u32, files: &[Arc<RankFile>]) -> Result<Self, Error> {
        let hosts = team.all_reduce(Survey::of(files.iter().map(Arc::as_ref)), Survey::absorb)?.into_hosts();
        let mut host_numbers = vec![0; ranks as usize];
        for (number, host) in (0..).zip(&hosts) {
            host.ranks
                .iter()
                .for_each(|ranks| host_numbers[ranks.start as usize..ranks.end as usize].fill(number));
        }
        Ok(Self { are_final: hosts.len() < 2, hosts, host_numbers, repaired_hosts: 0 })
    }

    pub fn are_several(&self) -> bool {
        self.hosts.len() > 1
    }

    pub fn are_final(&self) -> bool {
        self.are_final
    }

    /// The clock of a recorded rank.
    pub fn of(&self, rank: u32) -> HostClock {
        self.hosts[self.host_numbers[rank as usize] as usize].clock.clone()
    }

    /// For a pass to fill, and then give to [`Self::repair`].
    pub fn evidence(&self) -> Evidence {
        if self.are_final {
            return Evidence::default();
        }
        let longest_ns = self.hosts.iter().map(|host| host.span_ns.end.abs_diff(host.span_ns.start)).max();
        Evidence {
            host_numbers: self.host_numbers.clone(),
            starts_ns: self.hosts.iter().map(|host| host.span_ns.start as u64).collect(),
            hulls: Hulls::over(longest_ns.unwrap_or(0)),
        }
    }

    /// Returns whether any clock has changed, so that the pass must be made again. Only the first call can.
    pub fn repair(&mut self, team: &mut Team<'_>, evidence: Evidence) -> Result<bool, Error> {
        if std::mem::replace(&mut self.are_final, true) {
            return Ok(false);
        }
        let has_violation = team.all_reduce(evidence.hulls.has_violation, |any, own| *any |= own)?;
        if !has_violation && self.hosts[1..].iter().all(|host| host.syncs == 2 && host.error_ns.is_some()) {
            return Ok(false);
        }
        let solve = |hulls: Hulls| {
            let links = hulls.into_links();
            let (spans_ns, syncs): (Vec<_>, Vec<_>) =
                self.hosts.iter().map(|host| (host.span_ns.clone(), host.syncs)).unzip();
            let corrections = if has_violation {
                Corrections::find(&links, &spans_ns, &syncs)
            } else {
                Corrections::none(&spans_ns)
            };
            (corrections.errors(&links), corrections)
        };
        let solved = team.reduce(evidence.hulls, Hulls::absorb)?.map(solve);
        let (errors_ns, corrections) = team.broadcast(solved)?;
        for (number, (host, by_messages)) in self.hosts.iter_mut().zip(errors_ns).enumerate() {
            let moved_ns = corrections.largest_ns(number);
            if moved_ns > 0 {
                host.clock.correct(corrections.offsets_ns[number], &corrections.curves[number]);
                self.repaired_hosts += 1;
            }
            // Syncs that the messages have proved wrong bound nothing.
            let by_syncs =
                host.error_ns.filter(|&error_ns| moved_ns <= error_ns).map(|error_ns| error_ns + moved_ns);
            host.error_ns = by_syncs.into_iter().chain(by_messages).min();
        }
        Ok(self.repaired_hosts > 0)
    }

    /// The profile must have the last pass's violations already.
    pub fn describe(&self, profile: &mut Profile) {
        let violations = profile.clock.violations;
        let errors_ns: Option<Vec<u64>> = self.hosts.iter().map(|host| host.error_ns).collect();
        let uncertainty_ns = errors_ns.map(|mut errors_ns| {
            errors_ns.sort_unstable();
            errors_ns.into_iter().rev().take(2).fold(0, u64::saturating_add)
        });
        let trouble = if violations > 0 {
            Some(format!(
                "{violations} messages seem to arrive before they were sent, and no correction of the clocks \
                 undoes that: they have no arrows, and waits may be wrong."
            ))
        } else {
            uncertainty_ns.is_none().then(|| {
                "Some hosts' clocks were not compared during the job, and too few messages tie them \
                 to the others: waits between hosts may be wrong."
                    .to_owned()
            })
        };
        profile.clock = Clock { uncertainty_ns, repaired_hosts: self.repaired_hosts, violations };
        profile.notes.extend(trouble.map(|text| Note { kind: NoteKind::Clock, text }));
    }
}
