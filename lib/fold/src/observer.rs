//! A view of everything that the fold reads and concludes, for analyses and exports of their own.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rankfold_profile::WaitKind;
use rankfold_rank_file::{Call, RankFile, Shape};

use crate::timeline::Bar;
use crate::{Error, NameId, SiteId};

/// A moment on a thread. Like all times here, it is on the job's common clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    pub ns: u64,
    pub rank: u32,
    pub thread: u32,
}

impl Place {
    pub(crate) const NOWHERE: Self = Self { ns: 0, rank: u32::MAX, thread: 0 };
}

/// A call that completed or probed something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub rank: u32,
    pub thread: u32,
    pub site: SiteId,
    /// The start of the fruitless polls that led up to it, or else its entry.
    pub begin_ns: u64,
    pub enter_ns: u64,
    pub leave_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// The entry of the call that posted the send.
    pub sent: Place,
    /// The entry of the call that posted the receive.
    pub posted: Place,
    /// `None` if the receive's request was freed or forgotten.
    pub completed: Option<Span>,
    pub tag: i32,
    pub bytes: u64,
}

/// Names one collective operation on all its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CollectiveId {
    pub context: u64,
    pub sequence: u64,
}

/// A member's part in a collective. Those who take depend on those who give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    pub gives: bool,
    pub takes: bool,
    /// Zero, or in an inter-communicator 1 or 2: each side then takes from the other.
    pub side: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub call: Span,
    pub kind: WaitKind,
    pub wait_ns: u64,
    /// The entry of the call that was waited for. It may lie past the end of `call`.
    pub cause: Place,
}

/// Each worker tells its own observer of its own ranks. Calls come in order within a thread;
/// the rest comes when it is known, in no order.
#[allow(unused_variables)]
pub trait Observer {
    /// Before all else: the time from the first call's entry to the last sign of life.
    fn begin(&mut self, wall: &Range<u64>) {}

    /// Asked after each round. An error ends the fold.
    fn check(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Before any call of the rank.
    fn rank(&mut self, file: &RankFile) {}

    /// A call or a run of polls. `busy_from_ns` is where its time in MPI counts from: its
    /// entry, or the end of the poll just before it. It is `None` for polls with work between them.
    fn call(&mut self, rank: u32, thread: u32, site: SiteId, call: &Call<'_>, busy_from_ns: Option<u64>) {}

    /// The next call shown starts what `shape` says. No other active request of its rank has this number.
    fn started(&mut self, request: u32, shape: &Shape) {}

    /// The next call shown ends a request. `record` says whether it was done, aborted or freed.
    fn ended(&mut self, request: u32, record: &Shape) {}

    /// What a receive took that has no status to be trusted, now that its send has told.
    fn sized(&mut self, rank: u32, request: u32, bytes: u64) {}

    /// A call that never returned, up to its rank's last sign of life.
    fn open_call(&mut self, call: &Span) {}

    /// Records were lost here, and with them the ends of the rank's active requests.
    fn gap(&mut self, rank: u32, thread: u32) {}

    /// A region begins, in order with its thread's calls. Regions nest, and each one ends. One that outlives
    /// the region around it ends there too, and then `is_resumed`, which is not another call of it.
    fn region_begin(&mut self, place: Place, name: NameId, is_resumed: bool) {}

    /// The thread's innermost region ends.
    fn region_end(&mut self, place: Place) {}

    /// A region, range, moment, OpenMP state or file operation has ended. None is a summary.
    fn bar(&mut self, rank: u32, thread: u32, bar: &Bar) {}

    /// A matched message, at its receiver.
    fn message(&mut self, message: &Message) {}

    /// `call` could not return before `cause`, whether or not it had to wait: a send for its receive or
    /// probe, the last giver of a collective, or a receive that was posted while its send still ran.
    fn dependency(&mut self, cause: Place, call: &Span, kind: WaitKind) {}

    /// A member entered a collective that has a wait state.
    fn arrival(&mut self, collective: CollectiveId, member: Place, role: Role) {}

    /// `call` completed such a collective for a member that takes.
    fn departure(&mut self, collective: CollectiveId, call: &Span) {}

    /// A sample that stands for `weight_ns` of CPU time. Samples come after all calls, rank by rank, and
    /// number their threads in their own way. [`crate::Fold::stacks`] names the stack.
    fn sample(&mut self, place: Place, weight_ns: u64, stack: crate::timeline::StackId) {}

    /// A wait that the profile counts: the largest of its call's dependencies.
    fn wait(&mut self, wait: &Wait) {}
}
