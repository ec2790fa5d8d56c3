//! Turns marks, the records of every source but MPI, into spans. A rank without any has none of this state.

use rankfold_rank_file::{Call, Label, Mark};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::devices::Devices;
use super::openmp::Teams;
use super::regions::{Edge, Regions};
use crate::model::{Event, NodeId, RankDefinitions, Sink, SiteId, Span, SpanKind, SubjectId, Within};

#[derive(Serialize, Deserialize)]
pub struct Marks {
    subjects: FxHashMap<(SpanKind, Label), SubjectId>,
    regions: Regions,
    teams: Teams,
    pub devices: Devices,
}

impl Marks {
    pub fn new(threads: usize) -> Self {
        Self {
            subjects: FxHashMap::default(),
            regions: Regions::new(threads),
            teams: Teams::new(threads),
            devices: Devices::default(),
        }
    }

    #[inline]
    fn subject(&mut self, kind: SpanKind, label: Label, rank: &mut RankDefinitions) -> SubjectId {
        *self.subjects.entry((kind, label)).or_insert_with(|| {
            let text = rank.file.labels.get(&label).filter(|text| !text.is_empty());
            rank.subject(kind, Some(text.map_or("(unnamed)", String::as_str).into()), None)
        })
    }

    /// Counts an MPI call toward what the thread has open, and returns its path of regions.
    #[inline]
    pub fn count_mpi(&mut self, thread: u32, mpi_calls: u64, mpi_ns: u64, is_measured: bool) -> NodeId {
        if is_measured {
            self.teams.count_mpi(thread, mpi_ns);
        }
        self.regions.count(thread, &Within { mpi_calls, mpi_ns, io_ns: 0 })
    }

    /// `site` numbers the mark's place in the source, for those that have one.
    #[inline]
    pub fn take(
        &mut self,
        thread: u32,
        call: &Call<'_>,
        site: impl FnOnce(&mut RankDefinitions) -> SiteId,
        rank: &mut RankDefinitions,
        sink: &mut impl Sink,
    ) {
        let shape = &call.shapes[0];
        let Some((mark, label)) = Mark::of(shape) else { return };
        let (time, ns, handle) = (call.enter_ns..call.leave_ns, call.enter_ns, shape.handle);
        let edge = Edge { thread, handle, ns, is_paused: shape.is_hidden() };
        rank.outcome.marks += 1;
        let mut file_operation = |kind| {
            let subject = self.subject(kind, label, rank);
            let outer = self.regions.count(thread, &Within { io_ns: call.inside_ns, ..Within::default() });
            let (bytes_read, bytes_written) = (shape.received, shape.bytes);
            let span =
                Span { outer, bytes_read, bytes_written, ..rank.span(thread, subject, time.clone(), 0) };
            sink.event(rank, Event::Span(&span));
        };
        match mark {
            Mark::Open => file_operation(SpanKind::FileOpen),
            Mark::Close => file_operation(SpanKind::FileClose),
            Mark::Read => file_operation(SpanKind::FileRead),
            Mark::Write => file_operation(SpanKind::FileWrite),
            Mark::Sync => file_operation(SpanKind::FileSync),
            Mark::Begin => {
                let subject = self.subject(SpanKind::Region, label, rank);
                self.regions.begin(edge, subject, rank, sink);
            }
            Mark::End | Mark::EndIfOpen => {
                let subject = (label != Label::NONE).then(|| self.subject(SpanKind::Region, label, rank));
                self.regions.end(edge, subject, mark == Mark::End, rank, sink);
            }
            Mark::RangeBegin => {
                let subject = self.subject(SpanKind::Range, label, rank);
                self.regions.begin_range(edge, subject, rank, sink);
            }
            Mark::RangeEnd => self.regions.end_range(edge, rank, sink),
            Mark::Moment if edge.is_paused => {}
            Mark::Moment => {
                let subject = self.subject(SpanKind::Moment, label, rank);
                let (outer, depth) = self.regions.innermost(thread);
                sink.event(rank, Event::Span(&Span { outer, ..rank.span(thread, subject, time, depth) }));
            }
            Mark::Fork => self.teams.fork(handle, site(rank), edge.is_paused, ns, rank),
            Mark::Join => self.teams.join(handle, ns, rank, sink),
            Mark::Work => self.teams.work(thread, handle, ns, rank),
            Mark::Wait => self.teams.wait(thread, ns),
            Mark::Resume => self.teams.resume(thread, ns, rank, sink),
            Mark::LockWait => self.teams.wait_for_lock(thread, time, rank, sink),
            // All the rest are of the device domain.
            _ => {
                self.devices.take((thread, self.regions.innermost(thread).0), (mark, label), call, rank, sink)
            }
        }
    }

    /// Ends what `thread` had open where its records were lost.
    pub fn cut(&mut self, thread: u32, last_call_ns: u64, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        self.regions.cut(thread, last_call_ns, rank, sink);
        self.teams.cut(thread, last_call_ns, rank, sink);
    }

    /// Ends what is open when the recording ends.
    pub fn finish(&mut self, end_ns: u64, rank: &mut RankDefinitions, sink: &mut impl Sink) {
        self.regions.finish(end_ns, rank, sink);
        self.teams.finish(end_ns, rank, sink);
    }
}
