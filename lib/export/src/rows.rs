//! Each event in brief, as a row of Parquet or a slice of Chrome's JSON shows it.

use rankfold_fold::{
    Action, Call, CallKind, CommunicatorId, Event, Message, NodeId, Operation, RankDefinitions, SiteId,
    Stage, SubjectId, Wait,
};
use rankfold_profile::WaitKind;
use rankfold_rank_file::Peer;
use serde::{Deserialize, Serialize};

use crate::track_log::{Entry, Track};

/// Its ids are those of the rank whose track it is on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Row {
    Call {
        site: SiteId,
        envelope: Envelope,
        sent: u64,
        received: u64,
    },
    Polls {
        site: SiteId,
        calls: u64,
        inside_ns: u64,
    },
    /// A call that never returned.
    Open {
        site: SiteId,
    },
    /// The bytes of a receive that no call completed, at the call that posted it.
    Received {
        site: SiteId,
        bytes: u64,
    },
    /// On the sender's track, from the entry of the send to the exit of the call that completed the receive.
    /// Unless `is_completed`, there is no such call, and the message ends once both ends are posted.
    Message {
        to: Track,
        tag: i32,
        bytes: u64,
        is_completed: bool,
    },
    /// It may begin with `polled_ns` of polls before its call, and so be longer than `wait_ns`.
    Wait {
        site: SiteId,
        kind: WaitKind,
        cause: u32,
        wait_ns: u64,
        polled_ns: u64,
    },
    Span {
        subject: SubjectId,
        is_resumed: bool,
        read: u64,
        written: u64,
    },
    /// It is on its rank's first track, since the samples of format 1 number threads in their own way.
    Sample {
        stack: NodeId,
        weight_ns: u64,
    },
}

/// A call has a peer, tag or communicator if all its operations have the same.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Envelope {
    /// A world rank.
    pub peer: Option<u32>,
    pub tag: Option<u32>,
    pub communicator: Option<CommunicatorId>,
}

/// Whether a timeline shows the operation. One with `MPI_PROC_NULL` is no message.
pub fn is_shown(operation: &&Operation) -> bool {
    let is_void = matches!(operation.action, Action::Send | Action::Receive) && operation.peer == Peer::NONE;
    !(is_void || operation.origin.is_paused || operation.stage == Stage::Cancelling)
}

fn of_call(call: &Call, operations: &[Operation]) -> Row {
    fn common<T: PartialEq>(mut values: impl Iterator<Item = Option<T>>) -> Option<T> {
        let first = values.next()?;
        values.all(|value| value == first).then_some(first)?
    }
    let (site, operations) = (call.origin.site, || operations.iter().filter(is_shown));
    match call.kind {
        CallKind::Polls => Row::Polls { site, calls: call.calls, inside_ns: call.inside_ns },
        CallKind::Open => Row::Open { site },
        CallKind::Returned => {
            let envelope = Envelope {
                peer: common(operations().map(|operation| operation.world_peer.rank())),
                tag: common(operations().map(|operation| operation.tag.try_into().ok())),
                communicator: common(operations().map(|operation| Some(operation.communicator)))
                    .filter(|&communicator| communicator != CommunicatorId::NONE),
            };
            let add = |sum: (u64, u64), more: (u64, u64)| {
                (sum.0.saturating_add(more.0), sum.1.saturating_add(more.1))
            };
            let (sent, received) = operations().map(Operation::moved).fold((0, 0), add);
            Row::Call { site, envelope, sent, received }
        }
    }
}

/// `None` for an event that has no row. The job's first call is at `zero_ns`.
#[inline]
pub fn row(zero_ns: u64, rank: &RankDefinitions, event: Event<'_>) -> Option<(Track, Entry<Row>)> {
    let own = |number| Track { rank: rank.number, number };
    let (track, time, row) = match event {
        Event::Call(call, operations) if !call.origin.is_paused => {
            (own(call.origin.track), call.enter_ns..call.leave_ns, of_call(call, operations))
        }
        Event::Received { origin, ns, bytes, .. } if !origin.is_paused => {
            (own(origin.track), ns..ns, Row::Received { site: origin.site, bytes })
        }
        Event::Span(span) => {
            let (read, written) = (span.bytes_read, span.bytes_written);
            let row = Row::Span { subject: span.subject, is_resumed: span.is_resumed, read, written };
            (own(span.track), span.enter_ns..span.leave_ns, row)
        }
        Event::Message(&Message { sent, posted, completed, tag, bytes, .. }) => {
            let (to, end_ns) =
                completed.map_or((posted.track, posted.ns), |call| (call.origin.track, call.leave_ns));
            let row = Row::Message { to: own(to), tag, bytes, is_completed: completed.is_some() };
            (Track { rank: sent.rank, number: sent.track }, sent.ns..end_ns, row)
        }
        Event::Wait(&Wait { call, kind, wait_ns, cause, .. }) => {
            let polled_ns = call.enter_ns - call.begin_ns;
            let row = Row::Wait { site: call.origin.site, kind, cause: cause.rank, wait_ns, polled_ns };
            (own(call.origin.track), call.begin_ns..cause.ns.min(call.leave_ns), row)
        }
        Event::Sample(sample) => {
            (own(0), sample.ns..sample.ns, Row::Sample { stack: sample.stack, weight_ns: sample.weight_ns })
        }
        _ => return None,
    };
    Some((track, Entry::new(zero_ns, time, row)))
}
