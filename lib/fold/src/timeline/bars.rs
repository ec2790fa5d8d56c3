//! What a thread shows beside its MPI calls: regions, OpenMP and file operations.

use std::borrow::Cow;
use std::ops::Range;

use rankfold_rank_file::Mark;

use super::track::CELL_SHIFT;
use crate::{Fold, NameId, SiteId};

/// A row of bars.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Band {
    Regions,
    /// Its bars may overlap. Those of the others nest.
    Ranges,
    OpenMp,
    Files,
}

impl Band {
    pub const ALL: [Self; 4] = [Self::Regions, Self::Ranges, Self::OpenMp, Self::Files];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Region(NameId),
    Moment(NameId),
    Range(NameId),
    /// A thread's part in a parallel region. Only the site's location has a meaning.
    Parallel(SiteId),
    BarrierWait,
    LockWait,
    /// An operation on the file of that path.
    File(Mark, NameId),
}

impl Subject {
    pub fn name(self, fold: &Fold) -> Cow<'_, str> {
        match self {
            Self::Region(name) | Self::Moment(name) | Self::Range(name) => fold.name(name).into(),
            Self::Parallel(site) => format!("parallel {}", fold.sites[site.0 as usize].1.short()).into(),
            Self::BarrierWait => "barrier wait".into(),
            Self::LockWait => "lock wait".into(),
            Self::File(Mark::Open, _) => "open".into(),
            Self::File(Mark::Close, _) => "close".into(),
            Self::File(Mark::Read, _) => "read".into(),
            Self::File(Mark::Write, _) => "write".into(),
            Self::File(..) => "sync".into(),
        }
    }

    pub fn band(self) -> Band {
        match self {
            Self::Region(_) | Self::Moment(_) => Band::Regions,
            Self::Range(_) => Band::Ranges,
            Self::Parallel(_) | Self::BarrierWait | Self::LockWait => Band::OpenMp,
            Self::File(..) => Band::Files,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bar {
    pub enter_ns: u64,
    pub leave_ns: u64,
    /// Of the first, in a summary.
    pub subject: Subject,
    /// Larger than that of the bars around it.
    pub depth: u32,
    /// More than one in a summary of short bars.
    pub count: u64,
    /// It is a summary of several subjects.
    pub is_mixed: bool,
    pub inside_ns: u64,
    pub bytes: u64,
}

impl Bar {
    pub(crate) fn new(subject: Subject, time: Range<u64>, depth: usize) -> Self {
        let (enter_ns, leave_ns, depth) = (time.start, time.end.max(time.start), depth as u32);
        let inside_ns = leave_ns - enter_ns;
        Self { enter_ns, leave_ns, subject, depth, count: 1, is_mixed: false, inside_ns, bytes: 0 }
    }

    fn is_short(&self, grain_ns: u64) -> bool {
        self.count > 1 || self.leave_ns - self.enter_ns < grain_ns
    }

    /// Adds this to `bars`, which are in order of their ends. A short bar hides those within it, and
    /// merges with a short one just before it.
    #[inline]
    pub(super) fn join(self, bars: &mut Vec<Self>, grain_ns: u64) {
        if self.is_short(grain_ns) {
            while bars.pop_if(|inner| inner.depth > self.depth && inner.enter_ns >= self.enter_ns).is_some() {
            }
            if let Some(last) = bars.last_mut()
                && last.depth == self.depth
                && last.is_short(grain_ns)
                && (last.enter_ns ^ self.enter_ns) >> CELL_SHIFT < grain_ns
            {
                last.enter_ns = last.enter_ns.min(self.enter_ns);
                last.leave_ns = last.leave_ns.max(self.leave_ns);
                last.count += self.count;
                last.is_mixed |= self.is_mixed || self.subject != last.subject;
                last.inside_ns = last.inside_ns.saturating_add(self.inside_ns);
                last.bytes = last.bytes.saturating_add(self.bytes);
                return;
            }
        }
        bars.push(self);
    }
}
