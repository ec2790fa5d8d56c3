//! What the dependency log holds. Each event is logged with its time, and its sites are [`super::DependencyLog::sites`].

use rankfold_files::Sortable;
use rankfold_fold::{CollectiveId, Role};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thread {
    pub rank: u32,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Call {
    pub thread: Thread,
    pub site: u32,
    pub length_ns: u64,
    pub is_fruitless_poll: bool,
}

/// Rank `from` posts a send or a receive, without which a call of rank `to` cannot end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    /// How much later that call did end.
    pub lead_ns: u64,
    pub bytes: u64,
    pub crosses_hosts: bool,
}

/// One rank's part in a collective.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Member {
    pub rank: u32,
    pub collective: CollectiveId,
    pub role: Role,
    /// How many members left a file, this one among them.
    pub members: u32,
    /// What it sends, at its arrival, and what it has received, at its departure.
    pub bytes: u64,
    pub crosses_hosts: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub cause: Thread,
    pub waiter: Thread,
    pub site: u32,
    pub wait_ns: u64,
    pub in_collective: bool,
    /// The waiter was doing nothing else when its cause arrived, so the critical path crosses here.
    pub was_held: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Event {
    /// A collective ends for a member that needed the others.
    Departure(Member),
    /// A call begins.
    Call(Call),
    Edge(Edge),
    /// A collective begins for a member.
    Arrival(Member),
    /// The cause of a wait arrives.
    Wait(Wait),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timed {
    pub at_ns: u64,
    pub event: Event,
}

impl Sortable for Timed {
    type Key = (u64, u8);

    /// Within one nanosecond, a call ends before the next begins, and begins before it has effects.
    #[inline]
    fn key(&self) -> Self::Key {
        let precedence = match self.event {
            Event::Departure(_) => 0,
            Event::Call(_) => 1,
            Event::Edge(_) => 2,
            Event::Arrival(_) => 3,
            Event::Wait(_) => 4,
        };
        (self.at_ns, precedence)
    }
}
