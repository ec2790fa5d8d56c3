//! The run again, on a network that costs nothing: calls end as soon as what they need is posted.
//!
//! A rank has one clock, which stands still while any of its threads is inside MPI. That matches how
//! useful time is measured, so the replay is never shorter than the busiest rank's useful time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use rankfold_fold::{CollectiveId, Side};
use rustc_hash::FxHashMap;

use crate::log::{DependencyLog, Edge, Event, Member};

#[derive(Clone, Default)]
struct Clock {
    /// The replayed time that has passed by the real time `busy_until_ns`.
    replayed_ns: u64,
    /// None before the rank's first call, which initialises MPI.
    busy_until_ns: Option<u64>,
    /// For each edge that leads here, the real end of the call that needs it, and its replayed start.
    edges: BinaryHeap<Reverse<(u64, u64)>>,
}

impl Clock {
    /// Runs on through the computing before a call, from where the edges into earlier calls let it start.
    fn call(&mut self, enter_ns: u64, leave_ns: u64) {
        while let Some(&Reverse((due_ns, posted_ns))) = self.edges.peek()
            && due_ns <= enter_ns
        {
            self.replayed_ns = self.replayed_ns.max(posted_ns);
            self.edges.pop();
        }
        let busy_until_ns = self.busy_until_ns.unwrap_or(enter_ns);
        self.replayed_ns += enter_ns.saturating_sub(busy_until_ns);
        self.busy_until_ns = Some(busy_until_ns.max(leave_ns));
    }
}

#[derive(Default)]
struct OpenCollective {
    /// By side, the replayed time at which the latest giver so far arrived.
    given_ns: [u64; Side::ALL.len()],
    arrivals: u32,
    /// Members that have arrived and need the others, less those that have departed.
    takers: i64,
}

/// The length of the replay.
pub fn on_ideal_network(log: &DependencyLog) -> io::Result<u64> {
    let mut clocks = vec![Clock::default(); log.ranks as usize];
    let mut collectives: FxHashMap<CollectiveId, OpenCollective> = FxHashMap::default();
    log.read(|at_ns, event| match event {
        Event::Call(call) => {
            clocks[call.thread.rank as usize].call(log.clamp(at_ns), log.clamp(at_ns + call.length_ns))
        }
        Event::Edge(Edge { from, to, lead_ns, .. }) => {
            let (posted_ns, to) = (clocks[from as usize].replayed_ns, &mut clocks[to as usize]);
            if posted_ns > to.replayed_ns {
                to.edges.push(Reverse((log.clamp(at_ns + lead_ns), posted_ns)));
            }
        }
        Event::Arrival(member) | Event::Departure(member) => {
            let Member { rank, collective, role, members, .. } = member;
            let (own_ns, open) =
                (&mut clocks[rank as usize].replayed_ns, collectives.entry(collective).or_default());
            if matches!(event, Event::Arrival(_)) {
                let given_ns = &mut open.given_ns[role.side as usize];
                *given_ns = (*given_ns).max(if role.gives { *own_ns } else { 0 });
                open.arrivals += 1;
                open.takers += i64::from(role.takes);
            } else {
                *own_ns = open.given_ns[role.side.giver() as usize].max(*own_ns);
                open.takers -= 1;
            }
            if open.arrivals >= members && open.takers == 0 {
                collectives.remove(&collective);
            }
        }
        Event::Wait(_) => {}
    })?;
    Ok(clocks.iter().map(|clock| clock.replayed_ns).max().unwrap_or(0))
}
