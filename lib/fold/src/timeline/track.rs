//! One track's slices, and how short ones merge into summaries.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rankfold_mpi_api::Function;
use rankfold_profile::WaitKind;

use super::spans::{Row, SpanSlice, share_a_cell};
use crate::model::{Call, CallKind, CommunicatorId, Operation, RankDefinitions, SiteId, SpanKind};

/// Runs of polls that are further apart were not one loop.
const LONGEST_CUT_NS: u64 = 10_000;

#[derive(Clone, Copy)]
pub struct Slice {
    pub enter_ns: u64,
    pub leave_ns: u64,
    pub content: Content,
}

#[derive(Clone, Copy)]
pub enum Content {
    Call {
        site: SiteId,
        function: Function,
        communicator: CommunicatorId,
        /// A world rank. A negative peer or tag is a wildcard or none.
        peer: i32,
        tag: i32,
        bytes_sent: u64,
        bytes_received: u64,
    },
    /// A run of fruitless polls.
    Polls { site: SiteId, share: FunctionShare },
    /// A call that never returned.
    Open { site: SiteId },
    /// Several short calls: see [`TrackSlices::shares`].
    Summary { first: usize, end: usize },
    /// Records were lost from here on.
    Gap,
}

#[derive(Clone, Copy)]
pub struct FunctionShare {
    pub function: Function,
    pub calls: u64,
    pub inside_ns: u64,
}

/// A stretch of waiting, within the slice in which it starts.
pub struct WaitMark {
    pub from_ns: u64,
    pub to_ns: u64,
    /// How long that slice is.
    pub(super) slice_ns: u64,
    pub kind: WaitKind,
    pub cause: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ArrowPart {
    Start,
    /// The end, at a call that began after the send.
    End,
    /// The end, at a call that began first: the arrow must land on the call's return to run forward.
    LateEnd,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ArrowEnd {
    /// The call at this end.
    pub enter_ns: u64,
    pub leave_ns: u64,
    /// The longer of the calls at both ends, so that both ends stay or go together.
    pub(super) longest_ns: u64,
    /// The arrow's number, above two bits for the part.
    tagged_id: u64,
}

impl ArrowEnd {
    const PART_BITS: u32 = 2;

    pub(super) fn new(id: u64, part: ArrowPart, call: Range<u64>, longest_ns: u64) -> Self {
        Self {
            enter_ns: call.start,
            leave_ns: call.end,
            longest_ns,
            tagged_id: id << Self::PART_BITS | part as u64,
        }
    }

    /// Unique in the job.
    pub fn id(&self) -> u64 {
        self.tagged_id >> Self::PART_BITS
    }

    pub fn part(&self) -> ArrowPart {
        [ArrowPart::Start, ArrowPart::End, ArrowPart::LateEnd]
            [self.tagged_id as usize % (1 << Self::PART_BITS)]
    }

    /// Whether it may need an instant of its own, having no slice's start to hold on to.
    pub(super) fn needs_instant(&self, grain_ns: u64) -> bool {
        self.part() == ArrowPart::LateEnd || self.leave_ns - self.enter_ns < grain_ns.max(1)
    }
}

#[derive(Default)]
pub struct TrackSlices {
    /// In order, and never overlapping.
    pub slices: Vec<Slice>,
    /// Of all summaries, in order.
    shares: Vec<FunctionShare>,
    /// In no order.
    pub waits: Vec<WaitMark>,
    pub arrows: Vec<ArrowEnd>,
    pub rows: Vec<Row>,
}

impl Slice {
    /// What it adds to a summary, if it is one call or run of polls and shorter than the grain.
    #[inline]
    fn share(&self, grain_ns: u64) -> Option<FunctionShare> {
        let length_ns = self.leave_ns - self.enter_ns;
        match self.content {
            _ if length_ns >= grain_ns => None,
            Content::Call { function, .. } => {
                Some(FunctionShare { function, calls: 1, inside_ns: length_ns })
            }
            Content::Polls { share, .. } => Some(share),
            _ => None,
        }
    }

    /// Makes this slice a summary that also holds `more`, if it can be. It must be the last slice
    /// of those that `all` has shares of.
    #[inline(always)]
    fn absorb(
        &mut self,
        time: Range<u64>,
        more: &[FunctionShare],
        all: &mut Vec<FunctionShare>,
        grain_ns: u64,
    ) -> bool {
        if !share_a_cell(self.enter_ns, time.start, grain_ns) {
            return false;
        }
        let first = if let Content::Summary { first, .. } = self.content {
            first
        } else if let Some(own) = self.share(grain_ns) {
            all.push(own);
            all.len() - 1
        } else {
            return false;
        };
        for share in more {
            if let Some(known) = all[first..].iter_mut().find(|known| known.function == share.function) {
                known.calls += share.calls;
                known.inside_ns += share.inside_ns;
            } else {
                all.push(*share);
            }
        }
        (self.leave_ns, self.content) = (time.end, Content::Summary { first, end: all.len() });
        true
    }
}

impl TrackSlices {
    pub fn is_empty(&self) -> bool {
        self.slices.is_empty() && self.arrows.is_empty() && self.rows.is_empty()
    }

    /// What the calls of the [`Content::Summary`] with these bounds add up to, by function.
    pub fn shares(&self, first: usize, end: usize) -> &[FunctionShare] {
        &self.shares[first..end]
    }

    pub(super) fn summarised_calls(&self) -> u64 {
        self.shares.iter().map(|share| share.calls).sum()
    }

    /// The slices of the row that spans of `kind` go in.
    pub(super) fn row(&mut self, kind: SpanKind) -> &mut Vec<SpanSlice> {
        let known = self
            .rows
            .iter()
            .position(|row| row.kind == kind || row.kind.category().row == kind.category().row);
        let at = known.unwrap_or_else(|| {
            self.rows.push(Row { kind, slices: Vec::new() });
            self.rows.len() - 1
        });
        &mut self.rows[at].slices
    }

    /// Returns whether the call got a slice of its own.
    pub(super) fn add_call(&mut self, rank: &RankDefinitions, call: &Call, operations: &[Operation]) -> bool {
        let (Call { function, enter_ns, leave_ns, calls, inside_ns, communicator, tag, .. }, site) =
            (*call, call.origin.site);
        let content = match call.kind {
            CallKind::Open => Content::Open { site },
            CallKind::Polls => {
                // The recorder may cut one loop of polls into several runs.
                if let Some(last) =
                    self.slices.last_mut().filter(|last| enter_ns <= last.leave_ns + LONGEST_CUT_NS)
                    && let Content::Polls { site: last_site, share } = &mut last.content
                    && *last_site == site
                {
                    (share.calls, share.inside_ns, last.leave_ns) =
                        (share.calls + calls, share.inside_ns + inside_ns, leave_ns);
                    return false;
                }
                Content::Polls { site, share: FunctionShare { function, calls, inside_ns } }
            }
            CallKind::Returned => {
                let moved =
                    operations.iter().filter(|operation| !operation.origin.is_paused).map(Operation::moved);
                let (bytes_sent, bytes_received) = moved.fold((0_u64, 0_u64), |sum, more| {
                    (sum.0.saturating_add(more.0), sum.1.saturating_add(more.1))
                });
                let peer = rank[communicator].group.find(call.peer).rank().map_or(-1, |peer| peer as i32);
                Content::Call { site, function, communicator, peer, tag, bytes_sent, bytes_received }
            }
        };
        self.slices.push(Slice { enter_ns, leave_ns, content });
        true
    }

    /// Has the last slice take in the short call that follows it, if both fit in one summary.
    #[inline(always)]
    pub(super) fn absorb(&mut self, time: Range<u64>, share: FunctionShare, grain_ns: u64) -> bool {
        self.slices.last_mut().is_some_and(|last| last.absorb(time, &[share], &mut self.shares, grain_ns))
    }

    /// Brings the track to a coarser grain, which must be a power of two.
    pub(super) fn coarsen(&mut self, grain_ns: u64) {
        let room = Vec::with_capacity(self.shares.len());
        let old_shares = std::mem::replace(&mut self.shares, room);
        let mut kept: usize = 0;
        for index in 0..self.slices.len() {
            let mut slice = self.slices[index];
            let own = slice.share(grain_ns);
            let shares = match slice.content {
                Content::Summary { first, end } => &old_shares[first..end],
                _ => own.as_slice(),
            };
            let (time, last) = (slice.enter_ns..slice.leave_ns, self.slices[..kept].last_mut());
            if shares.is_empty()
                || !last.is_some_and(|last| last.absorb(time, shares, &mut self.shares, grain_ns))
            {
                if let Content::Summary { first, end } = &mut slice.content {
                    (*first, *end) = (self.shares.len(), self.shares.len() + shares.len());
                    self.shares.extend_from_slice(shares);
                }
                self.slices[kept] = slice;
                kept += 1;
            }
        }
        self.slices.truncate(kept);
        self.waits.retain(|wait| wait.slice_ns >= grain_ns);
        self.arrows.retain(|end| end.longest_ns >= grain_ns);
        for Row { slices, .. } in &mut self.rows {
            std::mem::take(slices).into_iter().for_each(|slice| slice.join(slices, grain_ns));
        }
        // What one track gives up, another may need.
        self.slices.shrink_to(self.slices.len() * 2);
        self.waits.shrink_to(self.waits.len() * 2);
        self.arrows.shrink_to(self.arrows.len() * 2);
    }
}
