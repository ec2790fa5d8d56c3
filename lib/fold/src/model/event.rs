//! The events of one rank. Times are nanoseconds on the job's common clock.
//!
//! A `track` is the rank's number for one of its threads or device queues. The main thread is track 0.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rankfold_mpi_api::Function;
use rankfold_profile::WaitKind;
use rankfold_rank_file::Peer;
use serde::{Deserialize, Serialize};

use super::group::{Side, WorldPeer};
use super::ids::{CommunicatorId, SiteId};
use super::measured::{Readings, Sample};
use super::spans::Span;
use super::tree::NodeId;

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// An MPI call, and what it did to each of its operations.
    Call(&'a Call, &'a [Operation]),
    /// A span that encloses calls begins. It has no length yet, and comes again as [`Self::Span`].
    Begin(&'a Span),
    /// Something other than an MPI call has ended.
    Span(&'a Span),
    /// It comes once the time of its kernel is known, in no order.
    DeviceExchange(&'a super::devices::DeviceExchange),
    InMpi(&'a InMpi),
    /// Records of this track were lost from the given time on, which is zero if none came before.
    /// The requests that the rank had active never end.
    Gap {
        track: u32,
        ns: u64,
    },
    /// The rank has reached its bound on disk at this time. Few of its later calls are events, and none is matched.
    Bounded {
        ns: u64,
    },
    /// What the other calls add up to. These come as the rank ends.
    Totals(&'a Totals),
    /// Comes at the receiver.
    Message(&'a Message),
    Unmatched(Unmatched),
    /// The bytes of a receive that no call has reported, as for one whose request was freed.
    /// `ns` is the entry of the call that posted it.
    Received {
        origin: Origin,
        communicator: CommunicatorId,
        bytes: u64,
        ns: u64,
    },
    Dependency(&'a Dependency),
    Wait(&'a Wait),
    Sample(&'a Sample),
    Readings(&'a Readings<'a>),
}

/// A copy of an event that has to wait.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum OwnedEvent {
    Call(Call, Vec<Operation>),
    Begin(Span),
    Span(Span),
    InMpi(InMpi),
    Gap { track: u32, ns: u64 },
    Message(Message),
    Dependency(Dependency),
    Wait(Wait),
}

impl OwnedEvent {
    /// `None` for an event that neither has a length nor must stay in order.
    pub fn of(event: Event<'_>) -> Option<Self> {
        Some(match event {
            Event::Call(call, operations) => Self::Call(*call, operations.to_vec()),
            Event::Begin(span) => Self::Begin(*span),
            Event::Span(span) => Self::Span(*span),
            Event::InMpi(busy) => Self::InMpi(busy.clone()),
            Event::Gap { track, ns } => Self::Gap { track, ns },
            Event::Message(message) => Self::Message(*message),
            Event::Dependency(dependency) => Self::Dependency(*dependency),
            Event::Wait(wait) => Self::Wait(*wait),
            _ => return None,
        })
    }

    pub fn event(&self) -> Event<'_> {
        match self {
            Self::Call(call, operations) => Event::Call(call, operations),
            Self::Begin(span) => Event::Begin(span),
            Self::Span(span) => Event::Span(span),
            Self::InMpi(busy) => Event::InMpi(busy),
            &Self::Gap { track, ns } => Event::Gap { track, ns },
            Self::Message(message) => Event::Message(message),
            Self::Dependency(dependency) => Event::Dependency(dependency),
            Self::Wait(wait) => Event::Wait(wait),
        }
    }
}

/// A time on a track of any rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Point {
    pub ns: u64,
    pub rank: u32,
    pub track: u32,
}

/// Where in a rank's program a call was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub track: u32,
    pub site: SiteId,
    /// The path of regions around the call, in [`super::RankDefinitions::regions`].
    pub region: NodeId,
    /// The recording was paused. Such a call keeps messages matched, and should count nowhere.
    pub is_paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallKind {
    Returned,
    /// A run of tests or probes that found nothing.
    Polls,
    /// It never returned, and lasts to the rank's last sign of life. Its operations are only started,
    /// and have no bytes.
    Open,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Call {
    pub origin: Origin,
    pub function: Function,
    pub kind: CallKind,
    pub enter_ns: u64,
    pub leave_ns: u64,
    /// One, or the number of polls.
    pub calls: u64,
    /// From entry to exit, less the time between polls.
    pub inside_ns: u64,
    /// Where its time in MPI counts from: its entry, or the end of a poll that it follows at once.
    pub busy_from_ns: u64,
    /// The part of a run of polls in which the thread did other work.
    pub work_ns: u64,
    /// The computation that the call ends.
    pub stretch: Stretch,
    /// For a call that completes or finds something, the fruitless polls that led up to it.
    pub polls_before: Option<PollsBefore>,
    /// That of its last operation.
    pub communicator: CommunicatorId,
    /// The peer and tag to label the call with, if it has just one, or sends and receives.
    pub peer: Peer,
    pub tag: i32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PollsBefore {
    pub begin_ns: u64,
    pub end_ns: u64,
    /// How much of that time was spent in MPI or spinning, and not on work between polls.
    pub busy_ns: u64,
}

/// The time on a thread from one call to the next.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stretch {
    /// Counts the rank's distinct pairs of sites from zero, so that a sink can tally them in a list.
    pub number: u32,
    /// The site of the call before. `None` at the start, and around a pause or a gap.
    pub after: Option<SiteId>,
    pub ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Send,
    Receive,
    Probe,
    Collective,
    /// One-sided or file access.
    Transfer,
    /// Whatever else is done on a communicator, window or file.
    Other,
}

/// How far a call took an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// From start to end.
    Whole,
    Started,
    /// The call asked to cancel it. A later one ends it, and tells whether that worked.
    Cancelling,
    Done,
    /// Cancelled or failed, so that it moved nothing.
    Aborted,
    /// Its request was freed. It goes on, and no call will complete it.
    Freed,
}

/// What a call did to one operation. The later stages of a request repeat its start, except that a receive
/// that is done has the peer, tag and size of the message that it took.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub action: Action,
    pub stage: Stage,
    /// The function that described it, such as `MPI_Send_init` where the call is `MPI_Start`.
    pub function: Function,
    /// Of the call that started it, which is where its bytes belong.
    pub origin: Origin,
    /// Unique among the rank's active requests. Zero at [`Stage::Whole`].
    pub request: u32,
    pub communicator: CommunicatorId,
    /// The same on all members of the communicator, window or file, and unique in the job.
    pub identity: u64,
    /// The other end, target or root, by its rank in the communicator.
    pub peer: Peer,
    pub world_peer: WorldPeer,
    /// Negative for none or any.
    pub tag: i32,
    pub sent: u64,
    pub received: u64,
    /// Only a collective in which members wait for each other has one.
    pub role: Option<Role>,
    /// Operations of different contexts never meet. It is the identity, except for persistent collectives
    /// and partitioned messages, which each have a context of their own.
    pub context: u64,
    /// Counts the context's collectives that have a role.
    pub sequence: u64,
    pub(crate) matching: Matching,
}

/// What the matching stage needs to know of an operation, beyond what sinks do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Matching {
    /// A small number that no other active request of the rank has.
    pub slot: u32,
    /// How many calls the rank had made when it started the request. The count wraps around.
    pub calls_before: u32,
    /// The call that started it never returned.
    pub is_open: bool,
    /// A call has asked to cancel it.
    pub is_cancelling: bool,
    /// It takes a message from the queue. A matched probe does, and the receive that follows it does not.
    pub takes_message: bool,
    /// `received` is only the size of a buffer, as libraries do not say truly what came. The send does.
    pub awaits_size: bool,
}

impl Operation {
    pub(crate) const BLANK: Self = Self {
        action: Action::Other,
        stage: Stage::Whole,
        function: Function(0),
        origin: Origin { track: 0, site: SiteId(0), region: NodeId::ROOT, is_paused: false },
        request: 0,
        communicator: CommunicatorId::NONE,
        identity: 0,
        peer: Peer::NONE,
        world_peer: WorldPeer::Unknown,
        tag: 0,
        sent: 0,
        received: 0,
        role: None,
        context: 0,
        sequence: 0,
        matching: Matching {
            slot: 0,
            calls_before: 0,
            is_open: false,
            is_cancelling: false,
            takes_message: false,
            awaits_size: false,
        },
    };

    /// The bytes sent and received that this stage is the first to know of.
    #[inline(always)]
    pub fn moved(&self) -> (u64, u64) {
        match (self.stage, self.action) {
            (Stage::Whole | Stage::Started, _) | (Stage::Done, Action::Receive) => (self.sent, self.received),
            _ => (0, 0),
        }
    }

    pub fn collective(&self) -> Option<(CollectiveId, Role)> {
        Some((CollectiveId { context: self.context, sequence: self.sequence }, self.role?))
    }
}

/// Names one collective operation on all its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CollectiveId {
    pub context: u64,
    pub sequence: u64,
}

/// A member's part in a collective. Those that take depend on those of [`Side::giver`] that give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Role {
    pub kind: WaitKind,
    pub gives: bool,
    pub takes: bool,
    pub side: Side,
}

/// A thread's calls at one site and on one communicator, from when its rank reached its bound on disk.
#[derive(Clone, Debug)]
pub struct Totals {
    pub origin: Origin,
    pub communicator: CommunicatorId,
    /// Within which they were made.
    pub time: Range<u64>,
    pub calls: u64,
    pub inside_ns: u64,
    pub messages_sent: u64,
    pub sent: u64,
    pub received: u64,
}

/// Time in which some thread of the rank was in MPI. No moment is in two that are whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InMpi {
    pub time: Range<u64>,
    /// In parts of [`Self::WHOLE`]. It is less for polls with work between them, and for [`Totals`].
    pub share: u64,
}

impl InMpi {
    pub const WHOLE: u64 = 1 << 10;
}

/// A call that completed or probed something, and so may have waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completion {
    pub origin: Origin,
    /// The start of the fruitless polls that led up to it, or else its entry.
    pub begin_ns: u64,
    pub enter_ns: u64,
    pub leave_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The entry of the call that posted the send.
    pub sent: Point,
    /// How long that call took.
    pub send_call_ns: u64,
    /// The entry of the call that posted the receive.
    pub posted: Point,
    /// `None` if the receive's request was freed or forgotten.
    pub completed: Option<Completion>,
    pub tag: i32,
    pub bytes: u64,
}

/// Why there is no [`Message`] for a send or a receive, or why one is in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unmatched {
    Send,
    Receive,
    /// One end or both were made while the recording was paused.
    Paused,
    /// The other end is in a world that the job spawned or connected to.
    OtherWorld,
    /// It came, but an earlier wildcard never said what it took, so it is not known by which send.
    Ambiguous {
        from: u32,
        bytes: u64,
    },
    /// A freed receive from any source was given the first message that it could have taken.
    Guessed,
}

/// `call` could not return before `cause`, whether or not it had to wait. The cause is the send of its
/// receive or probe, a receive that was posted while its send still ran, or the last giver of its collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    /// The entry of the call that was needed.
    pub cause: Point,
    pub call: Completion,
    pub kind: WaitKind,
    /// Of the message, or what this member received in the collective.
    pub bytes: u64,
}

/// The longest wait among a call's dependencies. Calls made during a pause have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// It may lie past the end of `call`.
    pub cause: Point,
    pub call: Completion,
    pub kind: WaitKind,
    pub wait_ns: u64,
    /// The part of `wait_ns` that was spent in the polls before the call, and when those ended.
    pub polled_ns: u64,
    pub polls_end_ns: u64,
}
