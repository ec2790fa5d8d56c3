//! Collectives that ranks were still inside at the end, and who never joined them.

use std::collections::BTreeMap;

use rankfold_mpi_api::Function;
use rankfold_profile::{OpenCall, RankSet, StalledCollective};
use rustc_hash::FxHashMap;

use super::gauge::merge_maps;
use super::ranks::is_finished;
use crate::context::Context;
use crate::pass::Pass;
use crate::rank::Rank;
use crate::stuck::{Meeting, Stuck};
use crate::{Error, Team};

/// Ranks that meet in different functions have not met.
type Key = (Meeting, u16);

pub struct Stalls(Vec<(Key, StalledCollective)>);

impl Stalls {
    pub fn agree(team: &mut Team<'_>, pass: &Pass<'_, '_>) -> Result<Self, Error> {
        let cx = &pass.cx;
        // The lowest rank inside names the communicator and its members.
        let mut own: BTreeMap<Key, (u32, String, RankSet)> = BTreeMap::new();
        for rank in &pass.ranks {
            for stall in rank.stuck.iter().filter_map(|stuck| rank.stall(stuck, cx)) {
                let comm = &rank.comms.all[stall.comm as usize];
                let label = comm.label.map(|label| &cx.groups.labels.values[label as usize]);
                let named = || (rank.number, label.cloned().unwrap_or_default(), comm.group.members.clone());
                own.entry((stall.meeting, stall.function)).or_insert_with(named);
            }
        }
        let keep_lowest = |kept: &mut (u32, _, _), other: (u32, _, _)| {
            if other.0 < kept.0 {
                *kept = other;
            }
        };
        let stalls = team.all_reduce(own, |all, own| merge_maps(all, own, keep_lowest))?;

        let mut by_context: FxHashMap<Option<u64>, Vec<(usize, Key)>> = FxHashMap::default();
        for (index, &key) in stalls.keys().enumerate() {
            let context = if let Meeting::Collective { context, .. } = key.0 { Some(context) } else { None };
            by_context.entry(context).or_default().push((index, key));
        }
        // For each stall, those who joined, and those of whom it cannot be told.
        let mut roll = vec![(Vec::new(), Vec::new()); stalls.len()];
        for rank in pass.ranks.iter().filter(|_| !stalls.is_empty()) {
            let inside: Vec<_> = rank.stuck.iter().filter_map(|stuck| rank.stall(stuck, cx)).collect();
            let has_finalized = u64::from(is_finished(rank) || rank.life.finalize_ns.is_some());
            let known = rank.comms.all.iter().filter(|comm| comm.label.is_some());
            let entered =
                known.map(|comm| (Some(comm.context), comm.collectives)).chain([(None, has_finalized)]);
            for (context, entered) in entered {
                for &(index, (meeting, function)) in by_context.get(&context).into_iter().flatten() {
                    let ordinal = if let Meeting::Collective { ordinal, .. } = meeting { ordinal } else { 0 };
                    let is_in_another =
                        inside.iter().any(|own| own.meeting == meeting && own.function != function);
                    if entered > ordinal && !is_in_another {
                        roll[index].0.push(rank.number);
                    } else if rank.has_gap
                        || !rank.file.damage.is_empty()
                        || rank.file.stopped.is_some() && rank.stuck.is_empty()
                    {
                        roll[index].1.push(rank.number);
                    }
                }
            }
        }
        let as_sets = |(joined, unknown)| [joined, unknown].map(RankSet::from_iter);
        let roll = team.all_reduce(roll.into_iter().map(as_sets).collect::<Vec<_>>(), |all, own| {
            for (all, own) in all.iter_mut().flatten().zip(own.iter().flatten()) {
                *all = RankSet::from_ranges([all.ranges(), own.ranges()].concat());
            }
        })?;

        let stalled =
            stalls.into_iter().zip(roll).map(|((key, (_, communicator, members)), [joined, unknown])| {
                let is_absent = |&rank: &u32| {
                    !(joined.contains(rank) || unknown.contains(rank) || cx.roster.is_missing(rank))
                };
                let absent = members.iter().filter(is_absent).collect();
                let function = Function(key.1).name().to_owned();
                (key, StalledCollective { function, communicator, joined, absent })
            });
        Ok(Self(stalled.collect()))
    }

    /// Adds to an open call what is known of the collective that it is in, if any.
    pub fn complete(
        &self,
        rank: &Rank<'_>,
        stuck: &Stuck,
        mut call: OpenCall,
        cx: &Context<'_, '_>,
    ) -> OpenCall {
        let key = rank.stall(stuck, cx).map(|stall| (stall.meeting, stall.function));
        if let Some(index) = key.and_then(|key| self.0.binary_search_by_key(&key, |(key, _)| *key).ok()) {
            call.collective = Some(index as u32);
            if call.waiting_for.is_empty() {
                call.waiting_for = self.0[index].1.absent.clone();
            }
        }
        call
    }

    pub fn into_list(self) -> Vec<StalledCollective> {
        self.0.into_iter().map(|(_, stalled)| stalled).collect()
    }
}
