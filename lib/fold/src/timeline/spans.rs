//! The spans of a track, and how short ones merge into summaries.

use crate::model::{Span, SpanKind, SubjectId};

/// The spans of the categories that share a row.
pub struct Row {
    /// That of any of its spans. Rows go in the order of these.
    pub kind: SpanKind,
    /// In order of their ends.
    pub slices: Vec<SpanSlice>,
}

/// A span, or a summary of several short ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanSlice {
    pub enter_ns: u64,
    pub leave_ns: u64,
    /// Of the first, in a summary.
    pub subject: SubjectId,
    /// Larger than that of the slices around it.
    pub depth: u32,
    /// More than one in a summary.
    pub count: u64,
    /// It is a summary of several subjects.
    pub is_mixed: bool,
    pub inside_ns: u64,
    pub bytes: u64,
    /// That of its first span.
    pub launch: Option<rankfold_rank_file::LaunchId>,
}

impl SpanSlice {
    #[inline]
    pub(super) fn of(
        &Span { enter_ns, leave_ns, subject, depth, bytes_read, bytes_written, launch, .. }: &Span,
    ) -> Self {
        let (inside_ns, bytes) = (leave_ns - enter_ns, bytes_read.max(bytes_written));
        Self { enter_ns, leave_ns, subject, depth, count: 1, is_mixed: false, inside_ns, bytes, launch }
    }

    fn is_short(&self, grain_ns: u64) -> bool {
        self.count > 1 || self.leave_ns - self.enter_ns < grain_ns
    }

    /// Adds this to the `slices` of a row. A short one hides those within it, and merges with a short one
    /// just before it.
    #[inline]
    pub(super) fn join(self, slices: &mut Vec<Self>, grain_ns: u64) {
        if self.is_short(grain_ns) {
            while slices.pop_if(|inner| inner.depth > self.depth && inner.enter_ns >= self.enter_ns).is_some()
            {
            }
            if let Some(last) = slices.last_mut()
                && last.depth == self.depth
                && last.is_short(grain_ns)
                && share_a_cell(last.enter_ns, self.enter_ns, grain_ns)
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
        slices.push(self);
    }
}

/// A summary holds the short things that begin in one cell of time, which is four grains wide. The grain is a
/// power of two, so two times are in one cell if they differ only in the bits below its width.
#[inline(always)]
pub(super) fn share_a_cell(one_ns: u64, other_ns: u64, grain_ns: u64) -> bool {
    const GRAINS_IN_CELL: u64 = 4;
    (one_ns ^ other_ns) / GRAINS_IN_CELL < grain_ns
}
