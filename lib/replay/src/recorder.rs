//! Turns what one worker of the fold sees into events.

use std::cmp::Ordering;
use std::path::Path;

use rankfold_fold::{CollectiveId, Observer, Place, Role, SiteId, Span};
use rankfold_profile::WaitKind;
use rankfold_rank_file::Op;
use rustc_hash::FxHashMap;

use crate::event::{Call, Event, Instance, Packed, Thread, Wait};
use crate::sorter::Sorter;

/// Give one to each worker of a fold, and then all of them to [`crate::analyse`].
pub struct Recorder {
    pub(crate) events: Sorter,
    pub(crate) census: Census,
}

/// What the sweep must know ahead of time.
#[derive(Default)]
pub(crate) struct Census {
    /// By communicator: its first collective, and how many members came to that.
    first_collectives: FxHashMap<u64, (u64, u32)>,
    /// When the last call began, for each thread but the first of its rank.
    pub last_calls_ns: FxHashMap<Thread, u64>,
}

impl Census {
    fn count(&mut self, context: u64, (sequence, members): (u64, u32)) {
        let first = self.first_collectives.entry(context).or_insert((sequence, 0));
        match sequence.cmp(&first.0) {
            Ordering::Less => *first = (sequence, members),
            Ordering::Equal => first.1 += members,
            Ordering::Greater => {}
        }
    }

    pub fn absorb(&mut self, other: Self) {
        other.first_collectives.into_iter().for_each(|(context, first)| self.count(context, first));
        self.last_calls_ns.extend(other.last_calls_ns);
    }

    pub fn members(&self, context: u64) -> u32 {
        self.first_collectives.get(&context).map_or(0, |&(_, members)| members)
    }
}

impl Recorder {
    /// A large run spills into a nameless file in `directory`, or in the temporary directory.
    pub fn new(directory: &Path) -> Self {
        Self { events: Sorter::new(directory.to_owned()), census: Census::default() }
    }

    fn push(&mut self, at_ns: u64, event: Event) {
        self.events.push(Packed::new(at_ns, event));
    }
}

fn thread_of(rank: u32, thread: u32) -> Thread {
    Thread { rank, number: thread as u16 }
}

fn instance_of(collective: CollectiveId) -> Instance {
    Instance { context: collective.context, sequence: collective.sequence as u32 }
}

fn is_collective(kind: WaitKind) -> bool {
    !matches!(kind, WaitKind::LateSender | WaitKind::LateReceiver)
}

impl Observer for Recorder {
    fn call(
        &mut self,
        rank: u32,
        thread: u32,
        site: SiteId,
        call: &rankfold_rank_file::Call<'_>,
        busy_from_ns: Option<u64>,
    ) {
        let Some(shape) = call.shapes.last().filter(|shape| shape.is_mpi()) else { return };
        // Polls with work between them count as all the work, then all the polls.
        let enter_ns = busy_from_ns.unwrap_or(call.leave_ns - call.inside_ns);
        let (thread, length_ns) = (thread_of(rank, thread), call.leave_ns - enter_ns);
        if thread.number > 0 {
            self.census.last_calls_ns.insert(thread, enter_ns);
        }
        let is_fruitless_poll = shape.op() == Op::Polls;
        self.push(enter_ns, Event::Call(Call { thread, site: site.0, length_ns, is_fruitless_poll }));
    }

    fn dependency(&mut self, cause: Place, call: &Span, kind: WaitKind) {
        // The last to reach a collective need not be the last in the replay, so those go by their arrivals.
        if let Some(lead_ns) = call.leave_ns.checked_sub(cause.ns).filter(|_| !is_collective(kind)) {
            self.push(cause.ns, Event::Offer { from: cause.rank, to: call.rank, lead_ns });
        }
    }

    fn arrival(&mut self, collective: CollectiveId, member: Place, Role { gives, takes, .. }: Role) {
        self.census.count(collective.context, (collective.sequence, 1));
        self.push(
            member.ns,
            Event::Arrival { rank: member.rank, instance: instance_of(collective), gives, takes },
        );
    }

    fn departure(&mut self, collective: CollectiveId, call: &Span) {
        self.push(call.leave_ns, Event::Departure { rank: call.rank, instance: instance_of(collective) });
    }

    fn wait(&mut self, &rankfold_fold::Wait { call, kind, wait_ns, cause }: &rankfold_fold::Wait) {
        // A poll now and then, amid other work, holds nothing up.
        let was_idle = cause.ns > call.enter_ns || 2 * wait_ns >= cause.ns.saturating_sub(call.begin_ns);
        let wait = Wait {
            cause: thread_of(cause.rank, cause.thread),
            waiter: thread_of(call.rank, call.thread),
            site: call.site.0,
            wait_ns,
            in_collective: is_collective(kind),
            was_held: was_idle && cause.ns <= call.leave_ns,
        };
        self.push(cause.ns, Event::Wait(wait));
    }
}
