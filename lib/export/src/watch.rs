//! Runs the fold, and turns what it shows into events.

use std::ops::Range;

use anyhow::ensure;
use rankfold_fold::timeline::{Bar, StackId, Stacks, Subject};
use rankfold_fold::{
    Alone, Error, Fold, Interner, Message, NameId, Observer, Place, Share, SiteId, Span, Team,
    TimelineOptions, Wait,
};
use rankfold_mpi_api::Function;
use rankfold_profile::text::duration;
use rankfold_profile::{Location, Profile};
use rankfold_rank_file::{ANY_TAG, Call, CommId, Mark, Mode, Op, Peer, RankFile, Shape};
use rustc_hash::FxHashMap;

use crate::comms::Comms;
use crate::event::{Act, Action, Event, Lane, Sink, Stage, What};
use crate::{Selection, Task};

/// What is known once the whole run has been read.
pub struct Job {
    pub profile: Profile,
    pub sites: Vec<(Function, Location)>,
    pub comms: Comms,
    pub subjects: Vec<Named>,
    stacks: Stacks,
}

/// What a region, range, moment, OpenMP state or file operation is of.
pub struct Named {
    /// As the formats' users see it.
    pub kind: &'static str,
    pub name: String,
    /// The file of an operation on one.
    pub path: Option<String>,
}

impl Job {
    /// The functions of a sample, outermost first.
    pub fn stack(&self, stack: u32) -> Vec<&str> {
        self.stacks.names(StackId(stack))
    }
}

impl Named {
    fn of(subject: Subject, fold: &Fold) -> Self {
        let (kind, path) = match subject {
            Subject::Region(_) => ("region", None),
            Subject::Range(_) => ("range", None),
            Subject::Moment(_) => ("moment", None),
            Subject::Parallel(_) | Subject::BarrierWait | Subject::LockWait => ("openmp", None),
            Subject::File(_, path) => ("io", Some(fold.name(path).to_owned())),
        };
        Self { kind, name: subject.name(fold).into_owned(), path }
    }
}

/// Shows the whole run to `sink`, as the first `share` of the task's work.
pub fn watch(task: &Task<'_>, share: f64, sink: &mut impl Sink) -> anyhow::Result<Job> {
    let mut watcher = Watcher {
        sink,
        selection: &task.selection,
        wall: 0..0,
        comms: Comms::of_world(task.run.ranks),
        ranks: (0..task.run.ranks).map(|_| Rank::default()).collect(),
        subjects: Interner::default(),
        regions: FxHashMap::default(),
        requested: Vec::new(),
        acts: Vec::new(),
    };
    let no_timeline = TimelineOptions { ranks: Some(Default::default()), ..TimelineOptions::default() };
    let progress = |done, all: u64| (task.progress)(share * done as f64 / all.max(1) as f64);
    let fold = Team::run(&mut Alone, |team| {
        rankfold_fold::fold(team, Share::of(task.run, 0, 1), &no_timeline, Some(&mut watcher), &progress)
    })?;
    watcher.sink.check()?;
    Ok(Job {
        subjects: watcher.subjects.values.iter().map(|&subject| Named::of(subject, &fold)).collect(),
        stacks: fold.stacks,
        profile: fold.profile.expect("the only worker has it"),
        sites: fold.sites,
        comms: watcher.comms,
    })
}

#[derive(Default)]
struct Rank {
    sides: FxHashMap<CommId, u32>,
    /// With the size of its buffer, for a receive whose status is not to be trusted.
    active: FxHashMap<u32, (Act, Option<u64>)>,
    /// Such receives that have ended, and freed ones, until their sends are found.
    capacities: FxHashMap<u32, u64>,
    /// What matched probes took, by the message's handle.
    probed: FxHashMap<u64, Shape>,
}

impl Rank {
    fn act(&mut self, shape: &Shape, stage: Stage, request: u32) -> Option<Act> {
        let mut shape = *shape;
        let action = match shape.op() {
            Op::Send | Op::Receive | Op::PairedReceive | Op::MatchedProbe if shape.peer == Peer::NONE => {
                return None;
            }
            Op::Send => Action::Send,
            Op::Receive | Op::PairedReceive => Action::Receive,
            Op::Probe => Action::Probe,
            Op::MatchedProbe => {
                self.probed.insert(shape.handle, shape);
                Action::Probe
            }
            Op::MatchedReceive => {
                if let Some(probe) = self.probed.remove(&shape.bytes) {
                    (shape.comm, shape.peer, shape.tag) = (probe.comm, probe.peer, probe.tag);
                }
                Action::Receive
            }
            Op::Transfer => Action::Transfer,
            op if op.is_collective() => Action::Collective,
            Op::Plain if shape.comm != CommId::NONE => Action::Other,
            _ => return None,
        };
        let (sent, received) = match (action, stage) {
            (Action::Send, _) => (shape.bytes, 0),
            (Action::Receive, Stage::Whole) => (0, shape.received),
            (Action::Collective | Action::Transfer, _) => (shape.bytes, shape.received),
            _ => (0, 0),
        };
        let Shape { id: function, peer: Peer(peer), tag, .. } = shape;
        let comm = self.sides.get(&shape.comm).copied();
        Some(Act { action, stage, request, function, comm, peer, tag, sent, received, is_unsized: false })
    }

    fn start(&mut self, request: u32, shape: &Shape) -> Option<Act> {
        let act = self.act(shape, Stage::Started, request)?;
        let is_untrusted = shape.op() == Op::PairedReceive || shape.mode() == Mode::Partitioned;
        self.active.insert(request, (act, is_untrusted.then_some(shape.received)));
        Some(act)
    }

    fn end(&mut self, request: u32, record: &Shape) -> Option<Act> {
        let (mut act, capacity) = self.active.remove(&request)?;
        act.stage = match record.op() {
            Op::Done => Stage::Done,
            Op::Aborted => Stage::Aborted,
            _ => Stage::Freed,
        };
        if (act.action, act.stage) == (Action::Receive, Stage::Done) {
            if act.peer() == Peer::ANY || act.tag == ANY_TAG {
                (act.peer, act.tag, act.received) = (record.peer.0, record.tag, record.received);
            } else {
                (act.received, act.is_unsized) = (capacity.unwrap_or(record.received), capacity.is_some());
                self.capacities.extend(capacity.map(|capacity| (request, capacity)));
            }
        }
        if (act.action, act.stage) == (Action::Receive, Stage::Freed) {
            act.is_unsized = true;
            self.capacities.insert(request, 0);
        }
        Some(act)
    }
}

struct Watcher<'a, S> {
    sink: &'a mut S,
    selection: &'a Selection,
    wall: Range<u64>,
    comms: Comms,
    ranks: Vec<Rank>,
    subjects: Interner<Subject>,
    /// Each lane's open regions: when each began, and its end.
    regions: FxHashMap<Lane, Vec<(u64, What)>>,
    /// The requests that the coming call starts or ends.
    requested: Vec<(u32, Stage, Shape)>,
    acts: Vec<Act>,
}

impl<S: Sink> Watcher<'_, S> {
    #[inline]
    fn emit(&mut self, rank: u32, thread: u32, time: Range<u64>, what: What) {
        let (start_ns, duration_ns) =
            (time.start.saturating_sub(self.wall.start), time.end.saturating_sub(time.start));
        self.sink.take(Lane { rank, thread }, &Event { start_ns, duration_ns, what }, &self.acts);
    }

    fn check_window(&self) -> anyhow::Result<()> {
        let (from_ns, wall_ns) = (self.selection.window_ns.start, self.wall.end - self.wall.start);
        ensure!(
            from_ns <= wall_ns,
            "--from ({}) is past the end of the run, which lasted {}",
            duration(from_ns),
            duration(wall_ns)
        );
        Ok(())
    }
}

impl<S: Sink> Observer for Watcher<'_, S> {
    fn begin(&mut self, wall: &Range<u64>) {
        self.wall = wall.clone();
    }

    fn check(&mut self) -> Result<(), Error> {
        let checked = self.check_window().and_then(|()| self.sink.check());
        checked.map_err(|error| Error::failed(format!("{error:#}")))
    }

    fn rank(&mut self, file: &RankFile) {
        self.ranks[file.rank as usize].sides = self.comms.add(file);
    }

    fn started(&mut self, request: u32, shape: &Shape) {
        self.requested.push((request, Stage::Started, *shape));
    }

    fn ended(&mut self, request: u32, record: &Shape) {
        self.requested.push((request, Stage::Done, *record));
    }

    fn call(&mut self, rank: u32, thread: u32, SiteId(site): SiteId, call: &Call<'_>, _: Option<u64>) {
        let (state, last) = (&mut self.ranks[rank as usize], &call.shapes[call.shapes.len() - 1]);
        if self.requested.is_empty() {
            let blocking = call.shapes.iter().filter(|shape| shape.mode() == Mode::Blocking);
            self.acts.extend(blocking.filter_map(|shape| state.act(shape, Stage::Whole, 0)));
        }
        for (request, stage, shape) in self.requested.drain(..) {
            self.acts.extend(match stage {
                Stage::Started if last.is_hidden() => None,
                Stage::Started => state.start(request, &shape),
                _ => state.end(request, &shape),
            });
        }
        if !last.is_hidden() {
            let what = match last.op() {
                Op::Polls => What::Polls { site, calls: call.calls, inside_ns: call.inside_ns },
                _ => What::Call { site },
            };
            self.emit(rank, thread, call.enter_ns..call.leave_ns, what);
        }
        self.acts.clear();
    }

    fn sized(&mut self, rank: u32, request: u32, bytes: u64) {
        // One that nobody waited for is still active, and has no bytes yet.
        let capacity = self.ranks[rank as usize].capacities.remove(&request).unwrap_or(0);
        self.sink.size(rank, request, capacity, bytes);
    }

    fn open_call(&mut self, call: &Span) {
        self.emit(call.rank, call.thread, call.enter_ns..call.leave_ns, What::Open { site: call.site.0 });
    }

    fn gap(&mut self, rank: u32, _: u32) {
        self.ranks[rank as usize].active.clear();
    }

    fn region_begin(&mut self, Place { ns, rank, thread }: Place, name: NameId, is_resumed: bool) {
        let subject = self.subjects.number(Subject::Region(name));
        self.regions.entry(Lane { rank, thread }).or_default().push((ns, What::End { subject, is_resumed }));
        self.emit(rank, thread, ns..ns, What::Begin { subject, is_resumed });
    }

    fn region_end(&mut self, Place { ns, rank, thread }: Place) {
        if let Some((since_ns, end)) = self.regions.get_mut(&Lane { rank, thread }).and_then(Vec::pop) {
            self.emit(rank, thread, since_ns..ns, end);
        }
    }

    fn bar(&mut self, rank: u32, thread: u32, bar: &Bar) {
        let subject = self.subjects.number(bar.subject);
        let what = match bar.subject {
            Subject::Region(_) => return,
            Subject::File(Mark::Read, _) => What::Io { subject, bytes_read: bar.bytes, bytes_written: 0 },
            Subject::File(..) => What::Io { subject, bytes_read: 0, bytes_written: bar.bytes },
            _ => What::Aside { subject },
        };
        self.emit(rank, thread, bar.enter_ns..bar.leave_ns, what);
    }

    fn sample(&mut self, place: Place, weight_ns: u64, StackId(stack): StackId) {
        self.emit(place.rank, 0, place.ns..place.ns, What::Sample { stack, weight_ns });
    }

    fn message(&mut self, &Message { sent, posted, completed, tag, bytes }: &Message) {
        let (thread, end_ns) =
            completed.map_or((posted.thread, posted.ns), |call| (call.thread, call.leave_ns));
        let is_completed = completed.is_some();
        let to = Lane { rank: posted.rank, thread };
        self.emit(sent.rank, sent.thread, sent.ns..end_ns, What::Message { to, tag, bytes, is_completed });
    }

    fn wait(&mut self, &Wait { call, kind, wait_ns, cause }: &Wait) {
        let polled_ns = call.enter_ns - call.begin_ns;
        let what = What::Wait { site: call.site.0, kind, cause: cause.rank, wait_ns, polled_ns };
        self.emit(call.rank, call.thread, call.begin_ns..cause.ns.min(call.leave_ns), what);
    }
}
