//! What happened on a thread, as all formats see it. Times count from the job's first call.

use std::ops::Range;

use rankfold_format::Peer;
use rankfold_profile::WaitKind;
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

/// A `site` is an index into the fold's sites.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum What {
    /// The only event that has [`Act`]s.
    Call { site: u32 },
    /// A run of tests or probes that found nothing.
    Polls { site: u32, calls: u64, inside_ns: u64 },
    /// A call that never returned. It lasts to its rank's last sign of life.
    Open { site: u32 },
    /// On the sender's lane, from the entry of the send to the exit of the call that completed the receive.
    /// That call took `landing_ns`; where there is none, the message ends once both ends are posted.
    Message { to: Lane, tag: i32, bytes: u64, landing_ns: Option<u64> },
    /// It may begin with `polled_ns` of polls before its call, and so be longer than `wait_ns`.
    Wait { site: u32, kind: WaitKind, cause: u32, wait_ns: u64, polled_ns: u64 },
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
}

impl Act {
    pub fn peer(&self) -> Peer {
        Peer(self.peer)
    }

    /// The bytes sent and received that this act is the first to know of.
    pub fn moved(&self) -> (u64, u64) {
        match (self.stage, self.action) {
            (Stage::Whole | Stage::Started, _) | (Stage::Done, Action::Receive) => (self.sent, self.received),
            _ => (0, 0),
        }
    }
}

/// Takes each lane's calls in order. Messages and waits come later, in no order.
pub trait Sink {
    fn take(&mut self, lane: Lane, event: &Event, acts: &[Act]);

    /// An error ends the export.
    fn check(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}
