//! Writes one worker's part of the dependency log.

use std::path::Path;
use std::sync::Arc;

use rankfold_files::Sorter;
use rankfold_fold::{
    self as fold, CallKind, Dependency, Error, Job, Operation, RankDefinitions, Roster, Sink, Stage, Team,
};
use rankfold_profile::WaitKind;
use rustc_hash::FxHashMap;

use super::event::{Call, Edge, Event, Member, Thread, Timed, Wait};

/// Give one to each worker of a fold, and then all of them to [`super::DependencyLog::new`].
pub struct DependencySink {
    pub(super) events: Sorter<Timed>,
    pub(super) last_calls_ns: FxHashMap<Thread, u64>,
    roster: Option<Roster>,
    /// By the address of a group, which lives as long as the fold: how many of its members left a file, and
    /// whether they are on several hosts.
    groups: FxHashMap<usize, (u32, bool)>,
}

fn is_collective(kind: WaitKind) -> bool {
    !matches!(kind, WaitKind::LateSender | WaitKind::LateReceiver)
}

impl DependencySink {
    /// A large run spills into a nameless file in `directory`, or in the temporary directory.
    pub fn new(directory: &Path) -> Self {
        Self {
            events: Sorter::new(directory),
            last_calls_ns: FxHashMap::default(),
            roster: None,
            groups: FxHashMap::default(),
        }
    }

    fn call(&mut self, rank: &RankDefinitions, call: &fold::Call) {
        // Polls with work between them count as all the work, then all the polls.
        let enter_ns = (call.busy_from_ns + call.work_ns).min(call.leave_ns);
        let thread = Thread { rank: rank.number, number: call.origin.track };
        if thread.number > 0 {
            self.last_calls_ns.insert(thread, enter_ns);
        }
        let (site, is_fruitless_poll) = (rank[call.origin.site].shared, call.kind == CallKind::Polls);
        self.events.push(Timed {
            at_ns: enter_ns,
            event: Event::Call(Call { thread, site, length_ns: call.leave_ns - enter_ns, is_fruitless_poll }),
        });
    }

    /// The last to reach a collective need not be the last in a replay, so every member's arrival is logged.
    fn collective(&mut self, rank: &RankDefinitions, call: &fold::Call, operation: &Operation) {
        let (Some((collective, role)), Some(roster)) = (operation.collective(), &self.roster) else { return };
        let group = &rank[operation.communicator].group;
        let (members, crosses_hosts) = *self.groups.entry(Arc::as_ptr(group) as usize).or_insert_with(|| {
            let recorded = || group.members.iter().filter(|&member| !roster.is_missing(member));
            (recorded().count() as u32, recorded().any(|member| !roster.share_a_host(member, rank.number)))
        });
        let member = |bytes| Member { rank: rank.number, collective, role, members, bytes, crosses_hosts };
        if matches!(operation.stage, Stage::Whole | Stage::Started) {
            self.events.push(Timed { at_ns: call.enter_ns, event: Event::Arrival(member(operation.sent)) });
        }
        if role.takes && matches!(operation.stage, Stage::Whole | Stage::Done) {
            self.events
                .push(Timed { at_ns: call.leave_ns, event: Event::Departure(member(operation.received)) });
        }
    }

    fn edge(&mut self, to: u32, &Dependency { cause, call, bytes, .. }: &Dependency) {
        if let (Some(lead_ns), Some(roster)) = (call.leave_ns.checked_sub(cause.ns), &self.roster) {
            let crosses_hosts = !roster.share_a_host(cause.rank, to);
            self.events.push(Timed {
                at_ns: cause.ns,
                event: Event::Edge(Edge { from: cause.rank, to, lead_ns, bytes, crosses_hosts }),
            });
        }
    }

    fn wait(&mut self, rank: &RankDefinitions, &fold::Wait { call, kind, wait_ns, cause, .. }: &fold::Wait) {
        // A poll now and then, amid other work, holds nothing up.
        let was_idle = cause.ns > call.enter_ns || 2 * wait_ns >= cause.ns.saturating_sub(call.begin_ns);
        let wait = Wait {
            cause: Thread { rank: cause.rank, number: cause.track },
            waiter: Thread { rank: rank.number, number: call.origin.track },
            site: rank[call.origin.site].shared,
            wait_ns,
            in_collective: is_collective(kind),
            was_held: was_idle && cause.ns <= call.leave_ns,
        };
        self.events.push(Timed { at_ns: cause.ns, event: Event::Wait(wait) });
    }
}

impl Sink for DependencySink {
    fn begin(&mut self, job: &Job) {
        self.roster = Some(job.roster.clone());
    }

    fn event(&mut self, rank: &RankDefinitions, event: fold::Event<'_>) {
        match event {
            fold::Event::Call(call, operations) => {
                if call.kind != CallKind::Open {
                    self.call(rank, call);
                }
                operations.iter().for_each(|operation| self.collective(rank, call, operation));
            }
            fold::Event::Dependency(dependency) if !is_collective(dependency.kind) => {
                self.edge(rank.number, dependency)
            }
            fold::Event::Wait(wait) => self.wait(rank, wait),
            _ => {}
        }
    }

    fn end_round(&mut self, _: &mut Team<'_>, _: &Job) -> Result<(), Error> {
        self.events.check().map_err(|error| {
            Error::failed(format!("cannot sort the run's events on disk: {error}. Free some space in the run's directory or in TMPDIR"))
        })
    }
}
