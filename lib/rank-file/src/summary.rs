//! What a rank's file holds in place of the calls that came after it reached its bound on disk.

use crate::record::Shape;

/// Most calls that were entered at `from_ns` or later are only in these totals. The few that are still in
/// the threads' streams are not in the totals too: those that end an earlier request or leave one open,
/// those that start or end MPI, and each thread's last. Marks and samples end at `from_ns`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// By the host's clock.
    pub from_ns: u64,
    pub threads: Vec<ThreadSummary>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadSummary {
    pub thread: u32,
    /// The time of the summed calls, with that of spinning between polls.
    pub busy_ns: u64,
    pub totals: Vec<Total>,
}

/// The sum of a thread's calls of one function, from one site, on one communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Total {
    /// Has the function, site and communicator. `bytes` and `received` are the sums of all transfers
    /// that began at this site, whichever call completed them. It is hidden if the calls were.
    pub shape: Shape,
    pub calls: u64,
    /// How many messages were sent.
    pub messages: u64,
    pub inside_ns: u64,
}

impl Total {
    /// The figures come from files, so they saturate.
    pub(crate) fn add(&mut self, other: &Self) {
        let pairs = [
            (&mut self.shape.bytes, other.shape.bytes),
            (&mut self.shape.received, other.shape.received),
            (&mut self.calls, other.calls),
            (&mut self.messages, other.messages),
            (&mut self.inside_ns, other.inside_ns),
        ];
        pairs.into_iter().for_each(|(sum, part)| *sum = sum.saturating_add(part));
    }
}
