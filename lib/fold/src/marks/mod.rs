//! Plays the marks of regions, OpenMP and file I/O. A rank without any has none of this state.

pub mod openmp;
pub mod regions;

use std::ops::Range;

use rankfold_profile::FileUse;
use rankfold_rank_file::{Call, Label, Mark, RankFile};
use rustc_hash::FxHashMap;

use self::openmp::Teams;
use self::regions::Regions;
use crate::Place;
use crate::context::Context;
use crate::rank::{Lane, Life, Rank};
use crate::timeline::{Bar, Subject};

/// The name of a region or the path of a file. Each worker numbers those of its own ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NameId(pub u32);

pub struct Marks {
    names: FxHashMap<Label, NameId>,
    pub regions: Regions,
    pub teams: Teams,
    pub files: FxHashMap<NameId, FileUse>,
    /// The time of file operations from `MPI_Init` to `MPI_Finalize`.
    pub measured_io_ns: u64,
    pub count: u64,
}

/// The rest of a rank, as marks need it.
pub struct Scene<'s, 'a, 'o> {
    file: &'s RankFile,
    life: &'s Life,
    /// `None` for a rank that is not on the timeline.
    lanes: Option<&'s mut [Lane]>,
    cx: &'s mut Context<'a, 'o>,
}

impl Scene<'_, '_, '_> {
    /// The part of `time` between `MPI_Init` and `MPI_Finalize`.
    #[inline]
    fn measured_ns(&self, time: Range<u64>) -> u64 {
        time.end
            .min(self.life.finalize_ns.unwrap_or(u64::MAX))
            .saturating_sub(time.start.max(self.life.start_ns))
    }

    fn place(&self, thread: u32, ns: u64) -> Place {
        Place { ns, rank: self.file.rank, thread }
    }

    #[inline]
    fn draw(&mut self, thread: u32, bar: Bar) {
        if let Some(observer) = &mut self.cx.observer {
            observer.bar(self.file.rank, thread, &bar);
        }
        if let Some(lanes) = &mut self.lanes {
            self.cx.canvas.draw_bar(&mut lanes[thread as usize].track, bar);
        }
    }
}

impl Marks {
    fn new(threads: usize) -> Self {
        let (names, files) = Default::default();
        Self {
            names,
            regions: Regions::new(threads),
            teams: Teams::new(threads),
            files,
            measured_io_ns: 0,
            count: 0,
        }
    }

    #[inline]
    fn name(&mut self, label: Label, scene: &mut Scene<'_, '_, '_>) -> NameId {
        *self.names.entry(label).or_insert_with(|| {
            let text = scene.file.labels.get(&label).filter(|text| !text.is_empty());
            NameId(scene.cx.names.number(text.map_or("(unnamed)", String::as_str).to_owned()))
        })
    }

    /// Counts an MPI call toward the thread's regions, and returns the innermost.
    #[inline]
    pub fn spend_in_mpi(&mut self, thread: u32, calls: u64, ns: u64, is_measured: bool) -> u32 {
        if is_measured {
            self.teams.spend_in_mpi(thread, ns);
        }
        self.regions.spend_in_mpi(thread, calls, ns)
    }

    #[inline]
    fn play(
        &mut self,
        mark: Mark,
        label: Label,
        thread: u32,
        call: &Call<'_>,
        scene: &mut Scene<'_, '_, '_>,
    ) {
        let (shape, time) = (&call.shapes[0], call.enter_ns..call.leave_ns);
        let (handle, is_hidden, now_ns) = (shape.handle, shape.is_hidden(), call.enter_ns);
        self.count += 1;
        match mark {
            Mark::ProcessStart | Mark::ProcessEnd => {}
            Mark::Begin => {
                let name = self.name(label, scene);
                self.regions.begin(thread, handle, name, is_hidden, now_ns, scene);
            }
            Mark::End | Mark::EndIfOpen => {
                let name = (label != Label::NONE).then(|| self.name(label, scene));
                self.regions.end(thread, handle, name, mark == Mark::End, now_ns, scene);
            }
            Mark::RangeBegin => {
                let name = self.name(label, scene);
                self.regions.begin_range(thread, handle, name, is_hidden, now_ns, scene);
            }
            Mark::RangeEnd => self.regions.end_range(handle, now_ns, scene),
            Mark::Moment if is_hidden => {}
            Mark::Moment => {
                let subject = Subject::Moment(self.name(label, scene));
                scene.draw(thread, Bar::new(subject, time, self.regions.depth(thread)));
            }
            Mark::Fork => self.teams.fork(shape, now_ns, scene),
            Mark::Join => self.teams.join(handle, now_ns, scene),
            Mark::Work => self.teams.work(thread, handle, now_ns),
            Mark::Wait => self.teams.wait(thread, now_ns),
            Mark::Resume => self.teams.resume(thread, now_ns, scene),
            Mark::LockWait => self.teams.wait_for_lock(thread, time, scene),
            Mark::Open | Mark::Close | Mark::Read | Mark::Write | Mark::Sync => {
                let (file, ns) = (self.name(label, scene), call.inside_ns);
                let none = FileUse::default();
                self.files.entry(file).or_default().add(&match mark {
                    Mark::Read => FileUse { reads: 1, bytes_read: shape.received, read_ns: ns, ..none },
                    Mark::Write => FileUse { writes: 1, bytes_written: shape.bytes, write_ns: ns, ..none },
                    _ => FileUse { opens: (mark == Mark::Open).into(), other_ns: ns, ..none },
                });
                self.measured_io_ns = self.measured_io_ns.saturating_add(scene.measured_ns(time.clone()));
                self.regions.spend_in_io(thread, ns);
                let bytes = shape.bytes.max(shape.received);
                scene.draw(thread, Bar { bytes, ..Bar::new(Subject::File(mark, file), time, 0) });
            }
        }
    }
}

impl Rank<'_> {
    #[inline]
    fn with_marks(
        &mut self,
        cx: &mut Context<'_, '_>,
        work: impl FnOnce(&mut Marks, &mut Scene<'_, '_, '_>),
    ) {
        if let Some(marks) = &mut self.marks {
            let lanes = self.is_shown.then_some(&mut self.lanes[..]);
            work(marks, &mut Scene { file: self.file, life: &self.life, lanes, cx });
        }
    }

    /// Events of other sources than MPI take no part in matching or in the time in MPI.
    #[inline(never)]
    pub fn play_mark(&mut self, thread: u32, call: &Call<'_>, cx: &mut Context<'_, '_>) {
        if let Some((mark, label)) = Mark::of(&call.shapes[0]) {
            self.marks.get_or_insert_with(|| Box::new(Marks::new(self.lanes.len())));
            self.with_marks(cx, |marks, scene| marks.play(mark, label, thread, call, scene));
        }
    }

    /// Ends what `thread` had open where its records were lost, since the ends may be among them.
    pub fn cut_marks(&mut self, thread: u32, cx: &mut Context<'_, '_>) {
        let last_call_ns = self.lanes[thread as usize].last_leave_ns;
        self.with_marks(cx, |marks, scene| {
            marks.regions.cut(thread, last_call_ns, scene);
            marks.teams.cut(thread, last_call_ns, scene);
        });
    }

    /// Ends what is open when the recording ends.
    pub fn end_marks(&mut self, end_ns: u64, cx: &mut Context<'_, '_>) {
        self.with_marks(cx, |marks, scene| {
            marks.regions.finish(end_ns, scene);
            marks.teams.finish(end_ns, scene);
        });
    }
}
