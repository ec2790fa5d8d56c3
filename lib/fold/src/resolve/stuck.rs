//! Whom a call that never returned was waiting for.

use rankfold_mpi_api::{Function, WaitsFor};
use rankfold_profile::{Direction, OpenCall, RankSet};
use rankfold_rank_file::{ANY_TAG, Op, Shape};

use super::requests::Request;
use crate::model::{Action, CommunicatorId, Meeting, Operation, RankDefinitions, SiteId, Stall, Stuck};

pub struct Unreturned {
    pub(super) thread: u32,
    pub(super) site: SiteId,
    /// The call's last record, and the communicator of that.
    pub(super) asked: Shape,
    pub(super) communicator: CommunicatorId,
    pub(super) elapsed_ns: u64,
    pub(super) is_polling: bool,
    /// Those that it may be waiting for.
    pub(super) requests: Vec<Request>,
}

/// A message that has yet to be sent or received.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Need {
    is_from_any: bool,
    /// A world rank.
    peer: Option<u32>,
    tag: i32,
    communicator: CommunicatorId,
}

impl Unreturned {
    fn stall(&self, rank: &RankDefinitions) -> Option<Stall> {
        if self.asked.op() == Op::Finalize {
            let (function, communicator) = (Function(self.asked.id), CommunicatorId::WORLD);
            return Some(Stall { meeting: Meeting::Finalize, function, communicator });
        }
        let stalls = self.requests.iter().filter_map(|Request { operation, details }| {
            let meeting = Meeting::Collective { identity: operation.identity, ordinal: details.ordinal? };
            let function = rank[operation.origin.site].function?;
            Some(Stall { meeting, function, communicator: operation.communicator })
        });
        // Of several, the last one entered is the likeliest to lack members.
        stalls.max_by_key(|stall| stall.meeting)
    }

    /// `is_unmet` says whether a send or receive still lacks its other end, now that all have been matched.
    pub fn describe(&self, rank: &RankDefinitions, is_unmet: impl Fn(&Operation) -> bool) -> Stuck {
        let (mut receives, mut sends) = (Vec::new(), Vec::new());
        for Request { operation, .. } in self.requests.iter().filter(|request| !request.details.is_void) {
            let (peer, Operation { tag, communicator, .. }) = (operation.world_peer.rank(), *operation);
            let list = if operation.action == Action::Send { &mut sends } else { &mut receives };
            list.extend(is_unmet(operation).then_some(Need {
                is_from_any: peer.is_none(),
                peer,
                tag,
                communicator,
            }));
        }
        let direction = match (receives.is_empty(), sends.is_empty()) {
            (true, true) => None,
            (true, false) => Some(Direction::Send),
            (false, true) => Some(Direction::Receive),
            (false, false) => Some(Direction::Both),
        };
        // A small send ends without its receive, so sends are only blamed when nothing else can be.
        let mut needs = if receives.is_empty() { sends } else { receives };
        needs.sort_unstable();
        needs.dedup();

        let takes_any = self.asked.op() == Op::Polls
            || Function(self.asked.id).row().is_some_and(|row| row.waits_for == WaitsFor::AnyRequest);
        if !takes_any && needs.iter().any(|need| !need.is_from_any) {
            needs.retain(|need| !need.is_from_any);
        }
        let stall = self.stall(rank);
        let (peer, tag, communicator) = match needs[..] {
            [only] => (only.peer, only.tag, only.communicator),
            _ => {
                let needed = needs.first().map(|need| need.communicator);
                let id = needed.or(stall.map(|stall| stall.communicator)).unwrap_or(self.communicator);
                (rank[id].group.find(self.asked.peer).rank(), self.asked.tag, id)
            }
        };
        // Only another thread of its own could send to a rank that is stuck.
        let is_alone = rank.file.threads.len() == 1;
        let ranges = |need: &Need| match need.peer {
            Some(peer) => vec![peer..=peer],
            None if is_alone => rank[need.communicator].group.peers().without(rank.number).ranges().to_vec(),
            None => rank[need.communicator].group.peers().ranges().to_vec(),
        };
        let waiting_for = RankSet::from_ranges(needs.iter().flat_map(ranges));
        let call = OpenCall {
            peer,
            tag: Some(tag).filter(|&tag| tag != ANY_TAG),
            thread: self.thread,
            communicator: (communicator != CommunicatorId::NONE).then(|| rank[communicator].name.to_string()),
            elapsed_ns: self.elapsed_ns,
            polling: self.is_polling,
            direction,
            any_will_do: needs.iter().any(|need| need.is_from_any) || (takes_any && waiting_for.len() > 1),
            waiting_for,
            ..OpenCall::default()
        };
        Stuck { site: self.site, call, stall }
    }
}
