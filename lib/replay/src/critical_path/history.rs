//! What a thread did lately, and from that, why it was later than another.
//!
//! Two threads were level when they last met. Since then the late one has spent more on computing,
//! on MPI calls or on waiting, and the wait is shared out by those excesses. A wait is remembered
//! as the blame that it gave, which is how blame is passed along a chain.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::time_sums::TimeSums;
use super::work::{RankWork, Work};

/// Meetings remembered of each sort: by message, and in a collective.
const MEETINGS: usize = 16;
/// Entries are not summed across the latest few of those, so that the time since each of them stays exact.
const EXACT_MEETINGS: usize = 3;
const RECENT_ENTRIES: usize = 48;
/// Where entries are summed, this many of the largest kinds are kept apart, and the rest become one.
const NAMED_KINDS: usize = 64;
/// A wait is remembered as this many of its causes.
const PASSED_CAUSES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Computing,
    Calling,
    Waiting,
}

/// A thread's own work has no rank here, so that two threads' work compares. `None` is the unnamed rest.
type Kind = (Class, Option<RankWork>);

/// `ns` of time, somewhere from `from_ns` to `to_ns`.
#[derive(Clone, Copy)]
struct Entry {
    from_ns: u64,
    to_ns: u64,
    ns: u64,
    kind: Kind,
}

/// A wait ended at `at_ns`, when thread `cause` arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Meeting {
    pub at_ns: u64,
    pub cause: usize,
}

#[derive(Clone, Default)]
pub struct History {
    /// By `to_ns`.
    entries: Vec<Entry>,
    condensed_length: usize,
    /// Newest first. Collectives are kept apart, or a burst of messages would push them out.
    meetings: [VecDeque<Meeting>; 2],
}

impl History {
    pub fn worked(&mut self, work: Work, from_ns: u64, to_ns: u64) {
        let class = if work.after().is_some() { Class::Computing } else { Class::Calling };
        self.add(Entry {
            from_ns,
            to_ns,
            ns: to_ns - from_ns,
            kind: (class, Some(RankWork { work, rank: 0 })),
        });
    }

    /// `blame` is largest first.
    pub fn waited(&mut self, blame: &[(RankWork, u64)], wait_ns: u64, to_ns: u64) {
        let (from_ns, mut rest_ns) = (to_ns.saturating_sub(wait_ns), wait_ns);
        for &(spent, ns) in blame.iter().take(PASSED_CAUSES) {
            self.add(Entry { from_ns, to_ns, ns, kind: (Class::Waiting, Some(spent)) });
            rest_ns -= ns;
        }
        self.add(Entry { from_ns, to_ns, ns: rest_ns, kind: (Class::Waiting, None) });
    }

    pub fn met(&mut self, meeting: Meeting, in_collective: bool) {
        let meetings = &mut self.meetings[usize::from(in_collective)];
        if meetings.front() != Some(&meeting) {
            meetings.truncate(MEETINGS - 1);
            meetings.push_front(meeting);
        }
    }

    fn add(&mut self, entry: Entry) {
        if entry.ns > 0 {
            self.entries.push(entry);
        }
        if self.entries.len() > 2 * self.condensed_length.max(RECENT_ENTRIES) {
            self.condense();
        }
    }

    /// Sums the older entries by kind, but not across a recent meeting.
    fn condense(&mut self) {
        let recent = self.entries.split_off(self.entries.len() - RECENT_ENTRIES);
        let exact = || self.meetings.iter().flat_map(|meetings| meetings.iter().take(EXACT_MEETINGS));
        let old = std::mem::take(&mut self.entries);
        let mut tally = TimeSums::default();
        for block in old.chunk_by(|a, b| !exact().any(|meeting| (a.to_ns..b.to_ns).contains(&meeting.at_ns)))
        {
            tally.clear();
            block.iter().for_each(|entry| tally.add(entry.kind, entry.ns));
            if tally.sums().len() > NAMED_KINDS {
                let mut kinds = tally.sums().to_vec();
                kinds.sort_unstable_by_key(|&(kind, ns)| (Reverse(ns), kind));
                tally.clear();
                for (at, ((class, spent), ns)) in kinds.into_iter().enumerate() {
                    tally.add((class, spent.filter(|_| at < NAMED_KINDS)), ns);
                }
            }
            let (from_ns, to_ns) = (block[0].from_ns, block[block.len() - 1].to_ns);
            self.entries.extend(tally.sums().iter().map(|&(kind, ns)| Entry { from_ns, to_ns, ns, kind }));
        }
        self.entries.extend(recent);
        self.condensed_length = self.entries.len();
    }

    fn sum_since(&self, since_ns: u64, tally: &mut TimeSums<Kind>) {
        tally.clear();
        for entry in self.entries.iter().rev().take_while(|entry| entry.to_ns > since_ns) {
            let ns = match entry.from_ns < since_ns {
                true => part(entry.ns, entry.to_ns - since_ns, entry.to_ns - entry.from_ns),
                false => entry.ns,
            };
            tally.add(entry.kind, ns);
        }
    }
}

/// `whole` times `numerator` over `denominator`, rounded down.
fn part(whole: u64, numerator: u64, denominator: u64) -> u64 {
    match whole.checked_mul(numerator) {
        Some(product) => product / denominator.max(1),
        None => (u128::from(whole) * u128::from(numerator) / u128::from(denominator.max(1))) as u64,
    }
}

/// A thread's history, after the number by which meetings name the thread.
type NumberedHistory<'a> = (usize, &'a History);

/// When one last waited for the other, or both for the same arrival. The start counts as a meeting.
fn last_meeting_ns((waiter, waiters): NumberedHistory, (cause, causes): NumberedHistory) -> u64 {
    let mut last_ns = 0;
    for (ours, theirs) in waiters.meetings.iter().zip(&causes.meetings) {
        let mut others = theirs.iter().peekable();
        let mut is_shared = |meeting: &&Meeting| {
            while others.next_if(|other| other.at_ns > meeting.at_ns).is_some() {}
            meeting.cause == cause || others.peek() == Some(meeting)
        };
        let found = [ours.iter().find(&mut is_shared), theirs.iter().find(|meeting| meeting.cause == waiter)];
        last_ns = found.into_iter().flatten().map(|meeting| meeting.at_ns).fold(last_ns, u64::max);
    }
    last_ns
}

/// Works out blame, in buffers that it keeps from one wait to the next.
#[derive(Default)]
pub struct Blamer {
    early: TimeSums<Kind>,
    late: TimeSums<Kind>,
    /// Each named kind of time that the late thread had more of, and by how much.
    excess: Vec<(Class, RankWork, u64)>,
    blame: Vec<(RankWork, u64)>,
}

/// How much more time of one class the late thread spent than the early one.
#[derive(Clone, Copy, Default)]
struct ClassExcess {
    net_ns: u64,
    /// The sum of its entries in [`Blamer::excess`]. Less time of one kind does not offset more of another here.
    named_ns: u64,
}

impl Blamer {
    /// Shares out all of `wait_ns`, largest part first. `last` is what the cause did just before it arrived.
    pub fn blame(
        &mut self,
        wait_ns: u64,
        waiter: NumberedHistory,
        cause: NumberedHistory,
        last: RankWork,
    ) -> &[(RankWork, u64)] {
        let since_ns = last_meeting_ns(waiter, cause);
        waiter.1.sum_since(since_ns, &mut self.early);
        cause.1.sum_since(since_ns, &mut self.late);
        let classes = self.find_excess(last.rank);

        // The wait is shared among the classes first, since ranks often do equal work under different call sites.
        let all_ns: u64 = classes.iter().filter(|class| class.named_ns > 0).map(|class| class.net_ns).sum();
        self.blame.clear();
        for &(class, spent, ns) in &self.excess {
            let ClassExcess { net_ns, named_ns } = classes[class as usize];
            self.blame.push((spent, part(part(wait_ns, net_ns, all_ns), ns, named_ns)));
        }
        self.blame.retain(|(_, ns)| *ns > 0);
        self.blame.sort_unstable_by_key(|&(spent, ns)| (Reverse(ns), spent));
        let rest_ns = wait_ns - self.blame.iter().map(|(_, ns)| ns).sum::<u64>();
        match self.blame.first_mut() {
            Some((_, largest_ns)) => *largest_ns += rest_ns,
            None => self.blame.push((last, wait_ns)),
        }
        &self.blame
    }

    /// Fills `excess`, and returns the same by class.
    fn find_excess(&mut self, late_rank: u32) -> [ClassExcess; 3] {
        let (early, mut classes) = (self.early.sums(), [ClassExcess::default(); 3]);
        self.excess.clear();
        for &(kind @ (class, spent), ns) in self.late.sums() {
            classes[class as usize].net_ns += ns;
            let matched_ns = early.binary_search_by_key(&kind, |(kind, _)| *kind).map_or(0, |at| early[at].1);
            if let Some(spent) = spent.filter(|_| ns > matched_ns) {
                let rank = if class == Class::Waiting { spent.rank } else { late_rank };
                self.excess.push((class, RankWork { rank, ..spent }, ns - matched_ns));
                classes[class as usize].named_ns += ns - matched_ns;
            }
        }
        for &((class, _), ns) in early {
            classes[class as usize].net_ns = classes[class as usize].net_ns.saturating_sub(ns);
        }
        classes
    }
}
