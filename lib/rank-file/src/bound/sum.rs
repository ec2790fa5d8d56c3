//! Sums calls by site.
//!
//! A request's bytes count at the site that started it, but only its end tells what a receive took, or that
//! a send was cancelled. So a start and an end are summed together or not at all. A record whose partner is
//! elsewhere, or yet to come, stays in its call, and the call is summed once none of its records is left.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::persistent::Persistent;
use crate::limits::MAX_TIME_NS;
use crate::polls::{self, BetweenPolls};
use crate::record::{CommId, Domain, Mode, Op, Peer, Record, Shape};
use crate::summary::Total;

/// One thread's calls.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Calls {
    /// Those that are not summed, with times in nanoseconds.
    pub kept: Vec<Record>,
    pub totals: Vec<Total>,
    pub busy_ns: u64,
}

impl Calls {
    pub(super) fn is_valid(&self) -> bool {
        let is_sound = |record: &Record| {
            record.shape.is_valid() && record.enter <= record.leave && record.leave.0 <= MAX_TIME_NS
        };
        self.kept.iter().all(is_sound) && self.totals.iter().all(|total| total.shape.is_valid())
    }

    /// Counts each total under the communicator that `replace` gives for its own.
    pub(super) fn regroup(&mut self, replace: impl Fn(CommId) -> CommId) {
        let mut totals = Totals::default();
        self.totals.iter().for_each(|total| totals.of(&total.shape, replace(total.shape.comm)).add(total));
        self.totals = totals.into_list();
    }
}

/// By site, function, communicator and whether they are hidden.
#[derive(Default)]
struct Totals(FxHashMap<(u64, u16, CommId, bool), Total>);

impl Totals {
    fn of(&mut self, shape: &Shape, comm: CommId) -> &mut Total {
        self.0.entry((shape.site, shape.id, comm, shape.is_hidden())).or_insert_with(|| Total {
            shape: Shape { comm, ..Shape::new(shape.id, shape.site).hidden_if(shape.is_hidden()) },
            calls: 0,
            messages: 0,
            inside_ns: 0,
        })
    }

    fn into_list(self) -> Vec<Total> {
        let mut list: Vec<_> = self.0.into_iter().collect();
        list.sort_unstable_by_key(|(key, _)| *key);
        list.into_iter().map(|(_, total)| total).collect()
    }

    /// Counts what the operation of `shape` moved. `status` is the record that tells what a receive took.
    fn add_operation(&mut self, shape: &Shape, status: Option<&Shape>) {
        let taken = status.map_or(0, |status| status.received);
        let (bytes, received) = match shape.op() {
            Op::Send | Op::Receive | Op::PairedReceive if shape.peer == Peer::NONE => return,
            Op::Send => (shape.bytes, 0),
            Op::Receive | Op::MatchedReceive => (0, taken),
            Op::PairedReceive => (0, shape.received),
            op if op == Op::Transfer || op.is_collective() => (shape.bytes, shape.received),
            _ => return,
        };
        let messages = (shape.op() == Op::Send).into();
        let moved = Total { shape: Shape { bytes, received, ..*shape }, calls: 0, messages, inside_ns: 0 };
        self.of(shape, shape.comm).add(&moved);
    }
}

/// What is known of one thread.
pub(super) struct Input<'a> {
    pub calls: &'a mut Calls,
    pub unsealed: Vec<Record>,
    /// Its first call has records in the head too.
    pub continues: bool,
}

/// One thread's records while they are summed.
struct Thread {
    continues: bool,
    records: Vec<Record>,
    /// The records from here on are still in the thread's buffer, and are only looked at.
    sealed: usize,
    is_summed: Vec<bool>,
    totals: Totals,
}

#[derive(Clone)]
struct Call {
    thread: usize,
    records: Range<usize>,
    /// As in the fold, a call that makes a request takes its turn as it returns, and any other as it is
    /// entered. Then a request is made before it is ended, and ended before its handle comes again.
    turn_ns: u64,
    /// It is not yet sealed, or the reader must see it, so none of its records may be summed.
    stays_whole: bool,
    /// It was entered before the tail began, or its first records are in the head.
    is_early: bool,
    comm: CommId,
}

/// The record that started a request.
#[derive(Clone, Copy)]
struct Start {
    thread: usize,
    record: usize,
    stays: bool,
}

struct Summer<'a> {
    threads: Vec<Thread>,
    from_ns: u64,
    persistent: &'a mut Persistent,
    unsealed_starts: BTreeSet<(u64, u64)>,
    /// The open requests of each handle that has been seen, oldest first.
    open: FxHashMap<u64, Vec<Start>>,
}

/// Sums each thread's calls that were entered from `from_ns` on. Returns the communicators that the summed
/// calls freed.
pub(super) fn sum(
    mut threads: Vec<Input<'_>>,
    from_ns: u64,
    persistent: &mut Persistent,
) -> BTreeSet<CommId> {
    let begin = |Input { calls, unsealed, continues }: &mut Input<'_>| {
        let mut records = std::mem::take(&mut calls.kept);
        merge_last_polls(&mut records, from_ns);
        let sealed = records.len();
        records.append(unsealed);
        let mut totals = Totals::default();
        calls.totals.iter().for_each(|total| totals.of(&total.shape, total.shape.comm).add(total));
        Thread { continues: *continues, is_summed: vec![false; records.len()], records, sealed, totals }
    };
    let (unsealed_starts, open) = Default::default();
    let mut summer = Summer {
        threads: threads.iter_mut().map(begin).collect(),
        from_ns,
        persistent,
        unsealed_starts,
        open,
    };
    let mut calls: Vec<_> = (0..threads.len()).flat_map(|thread| summer.calls_of(thread)).collect();
    calls.sort_by_key(|call| call.turn_ns);
    calls.iter_mut().for_each(|call| summer.apply(call));
    summer.persistent.forget_replaced(&summer.unsealed_starts);

    let mut freed = BTreeSet::new();
    for call in &calls {
        let (thread, left) = (&mut summer.threads[call.thread], &mut *threads[call.thread].calls);
        let last = thread.records[call.records.end - 1];
        if call.stays_whole {
            left.kept.extend(
                &thread.records[call.records.start.min(thread.sealed)..call.records.end.min(thread.sealed)],
            );
            continue;
        }
        let mut unsummed = call.records.clone().filter(|&at| !thread.is_summed[at]);
        if let Some(new_last) = unsummed.next_back() {
            left.kept.extend(unsummed.map(|at| thread.records[at]));
            left.kept.push(Record { shape: thread.records[new_last].shape.without_more(), ..last });
        } else if let Some(function) = last.shape.function() {
            let (total, busy_ns) = total_of(&last);
            thread.totals.of(&last.shape, call.comm).add(&total);
            left.busy_ns = left.busy_ns.saturating_add(busy_ns);
            freed.extend(function.row().is_some_and(|row| row.frees()).then_some(call.comm));
        }
    }
    for (thread, Input { calls: left, .. }) in summer.threads.into_iter().zip(threads) {
        // The rest of a call with many records may be yet to come.
        let complete =
            thread.records.iter().rposition(|record| !record.shape.has_more()).map_or(0, |at| at + 1);
        left.kept.extend(&thread.records[complete.min(thread.sealed)..thread.sealed]);
        left.totals = thread.totals.into_list();
    }
    freed
}

/// The count and time of the call that `last` ends, and how long it kept its thread from other work.
fn total_of(last: &Record) -> (Total, u64) {
    let length_ns = last.leave.0 - last.enter.0;
    let mut total = Total { shape: Shape::new(0, 0), calls: 1, messages: 0, inside_ns: length_ns };
    if last.shape.op() != Op::Polls {
        return (total, length_ns);
    }
    (total.calls, total.inside_ns) = (last.shape.bytes, last.shape.received.min(length_ns));
    let apart_ns = BetweenPolls::unpacked(last.shape.handle).apart_ns;
    (total, length_ns - polls::work_ns(length_ns - total.inside_ns, apart_ns, total.inside_ns, total.calls))
}

/// Where the runs of polls begin that `records` end with.
fn last_polls(records: &[Record], from_ns: u64) -> usize {
    let is_run = |record: &Record| record.shape.op() == Op::Polls && record.enter.0 >= from_ns;
    records.iter().rposition(|record| !is_run(record)).map_or(0, |at| at + 1)
}

/// A thread that hangs in a loop of polls must still show since when, so those runs are not summed. They
/// are merged into one for each site.
fn merge_last_polls(records: &mut Vec<Record>, from_ns: u64) {
    /// Merging blurs when each poll was made, so a short loop is left as it is.
    const MOST_UNMERGED: usize = 64;
    let start = last_polls(records, from_ns);
    if records.len() - start > MOST_UNMERGED {
        let runs = records.split_off(start);
        records.extend(polls::merged(&runs));
    }
}

impl Summer<'_> {
    fn calls_of(&self, thread: usize) -> Vec<Call> {
        let Thread { records, sealed, continues, .. } = &self.threads[thread];
        let last_call =
            records[..*sealed].iter().rposition(|last| last.shape.is_mpi() && !last.shape.has_more());
        let last_polls = last_polls(&records[..*sealed], self.from_ns);
        let (mut calls, mut start, mut turn_ns) = (Vec::new(), 0, 0);
        for (at, Record { shape, enter, leave }) in records.iter().enumerate() {
            if shape.has_more() {
                continue;
            }
            turn_ns = turn_ns.max(if shape.mode() == Mode::Blocking { enter.0 } else { leave.0 });
            let is_early = enter.0 < self.from_ns || (start == 0 && *continues);
            let stays_whole = is_early
                || at >= last_polls
                || Some(at) == last_call
                || matches!(shape.op(), Op::Init | Op::Finalize)
                || shape.domain() == Domain::Process;
            calls.push(Call {
                thread,
                records: start..at + 1,
                turn_ns,
                stays_whole,
                is_early,
                comm: shape.comm,
            });
            start = at + 1;
        }
        calls
    }

    fn apply(&mut self, call: &mut Call) {
        for record in call.records.clone() {
            let thread = &mut self.threads[call.thread];
            let shape = &mut thread.records[record].shape;
            let recorded = *shape;
            if recorded.op() == Op::Start {
                if record >= thread.sealed {
                    self.unsealed_starts.insert((recorded.handle, call.turn_ns));
                }
                // The fold may never see the call that prepared it, which can have been summed.
                if !call.is_early {
                    *shape = self.persistent.as_started(&recorded, call.turn_ns).unwrap_or(recorded);
                    call.comm = shape.comm;
                }
            }
            let shape = *shape;
            self.persistent.note(&recorded, call.turn_ns);
            let is_summed = match (shape.op(), shape.mode()) {
                _ if !shape.is_mpi() => true,
                // The records around it may be in the head, so it says nothing of which requests are open.
                _ if call.turn_ns < self.from_ns => false,
                (Op::Done | Op::Aborted | Op::Free, _) => self.end_request(&shape, call),
                (_, Mode::Started) => {
                    self.start_request(
                        &shape,
                        Start { thread: call.thread, record, stays: call.stays_whole },
                    );
                    false
                }
                (_, Mode::Blocking) if !call.stays_whole => {
                    thread.totals.add_operation(&shape, Some(&shape));
                    true
                }
                _ => true,
            };
            self.threads[call.thread].is_summed[record] = is_summed;
        }
    }

    fn shape_of(&self, start: Start) -> Shape {
        self.threads[start.thread].records[start.record].shape
    }

    fn start_request(&mut self, shape: &Shape, start: Start) {
        let newest = self.open.get(&shape.handle).and_then(|starts| starts.last().copied());
        // Libraries give one handle to all sends that ended at once, and programs may never wait for those.
        if let Some(newest) = newest.filter(|_| shape.op() != Op::PairedReceive)
            && let earlier = self.shape_of(newest)
            && (earlier.op() == Op::Send || (earlier.op() == Op::Receive && earlier.peer == Peer::NONE))
        {
            self.open.entry(shape.handle).or_default().pop();
            if !newest.stays {
                self.sum_request(newest, None);
            }
        }
        self.open.entry(shape.handle).or_default().push(start);
    }

    /// Whether `end` is summed.
    fn end_request(&mut self, end: &Shape, call: &mut Call) -> bool {
        // The first record of a handle may end a request of the head, which only the fold knows.
        let Some(starts) = self.open.get_mut(&end.handle) else {
            self.open.insert(end.handle, Vec::new());
            return false;
        };
        // An older one has been ended by a call that another thread is still in.
        let Some(start) = starts.pop() else { return true };
        let is_other_half = |other: &Start| (other.thread, other.record + 1) == (start.thread, start.record);
        let is_paired = self.threads[start.thread].records[start.record].shape.op() == Op::PairedReceive;
        let other_half = starts.pop_if(|other| is_paired && is_other_half(other));
        if start.stays || call.stays_whole {
            return false;
        }
        call.comm = self.shape_of(start).comm;
        for start in other_half.into_iter().chain([start]) {
            match end.op() {
                Op::Aborted => self.threads[start.thread].is_summed[start.record] = true,
                op => self.sum_request(start, (op == Op::Done).then_some(end)),
            }
        }
        true
    }

    fn sum_request(&mut self, start: Start, status: Option<&Shape>) {
        let shape = self.shape_of(start);
        let thread = &mut self.threads[start.thread];
        thread.totals.add_operation(&shape, status);
        thread.is_summed[start.record] = true;
    }
}
