//! What happened on a thread, as all formats see it. Times count from the job's first call.

use std::ops::Range;

use rankfold_profile::WaitKind;
use rankfold_rank_file::Peer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane {
    pub rank: u32,
    pub thread: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Event {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub what: What,
}

impl Event {
    pub fn end_ns(&self) -> u64 {
        self.start_ns + self.duration_ns
    }

    pub fn time(&self) -> Range<u64> {
        self.start_ns..self.end_ns()
    }
}

/// A `site` or `subject` is an index into those of [`crate::watch::Job`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum What {
    /// The only event that has [`Act`]s.
    Call { site: u32 },
    /// A run of tests or probes that found nothing.
    Polls { site: u32, calls: u64, inside_ns: u64 },
    /// A call that never returned. It lasts to its rank's last sign of life.
    Open { site: u32 },
    /// On the sender's lane, from the entry of the send to the exit of the call that completed the receive.
    /// Unless `is_completed`, there is no such call, and the message ends once both ends are posted.
    Message { to: Lane, tag: i32, bytes: u64, is_completed: bool },
    /// It may begin with `polled_ns` of polls before its call, and so be longer than `wait_ns`.
    Wait { site: u32, kind: WaitKind, cause: u32, wait_ns: u64, polled_ns: u64 },
    /// The moment at which a region begins. One that `is_resumed` was cut by the end of the region around it.
    Begin { subject: u32, is_resumed: bool },
    /// The whole of the innermost region, once it has ended.
    End { subject: u32, is_resumed: bool },
    /// An operation on a file.
    Io { subject: u32, bytes_read: u64, bytes_written: u64 },
    /// A range, moment or OpenMP state. These need not nest with the rest.
    Aside { subject: u32 },
    /// On its rank's first lane, since the sampler numbers threads in its own way.
    Sample { stack: u32, weight_ns: u64 },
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// From start to end within the call.
    Whole,
    Started,
    Done,
    /// Cancelled or failed.
    Aborted,
    Freed,
}

/// What a call did to one operation. The act that ends a request repeats the one that started it,
/// but for what a receive turned out to take.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Act {
    pub action: Action,
    pub stage: Stage,
    /// Unique among the rank's active requests.
    pub request: u32,
    /// The function that described the operation, such as `MPI_Send_init` where the call is `MPI_Start`.
    pub function: u16,
    /// A side of one of [`crate::comms::Comms`].
    pub comm: Option<u32>,
    /// A [`Peer`]: the other end, target or root, by its rank in `comm`.
    pub peer: i32,
    /// Negative for none or any.
    pub tag: i32,
    pub sent: u64,
    pub received: u64,
    /// `received` is only a guess, until [`Sink::size`] says what came.
    pub is_unsized: bool,
}

impl Act {
    pub fn peer(&self) -> Peer {
        Peer(self.peer)
    }

    /// The bytes sent and received that this act is the first to know of.
    pub fn moved(&self) -> (u64, u64) {
        match (self.stage, self.action) {
            (Stage::Whole | Stage::Started, _) | (_, Action::Receive) => (self.sent, self.received),
            _ => (0, 0),
        }
    }
}

/// Takes each lane's calls, regions and file operations in order. The rest comes later, in no order.
pub trait Sink {
    fn take(&mut self, lane: Lane, event: &Event, acts: &[Act]);

    /// What came to a receive that ended as unsized, or never ended. `capacity` was the guess.
    fn size(&mut self, rank: u32, request: u32, capacity: u64, bytes: u64);

    /// An error ends the export.
    fn check(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}
