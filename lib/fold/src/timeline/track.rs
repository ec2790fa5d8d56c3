//! One thread's slices, and how short ones merge into summaries.

use bytemuck::{Pod, Zeroable};
use rankfold_mpi_api::Function;
use rankfold_profile::WaitKind;
use rankfold_rank_file::{Op, Shape};

use super::{Band, Bar};
use crate::SiteId;
use crate::comms::Comm;
use crate::rank::Playing;
use crate::sites::SiteTable;

/// A summary holds the short calls that begin in one cell of time, which is this many grains wide.
pub(super) const CELL_SHIFT: u32 = 2;

#[derive(Clone, Copy)]
pub struct Slice {
    pub enter_ns: u64,
    pub leave_ns: u64,
    pub content: Content,
}

#[derive(Clone, Copy)]
pub enum Content {
    /// A negative peer or tag is a wildcard or none. `u16::MAX` is no communicator.
    Call { site: SiteId, communicator: u16, peer: i32, tag: i32, bytes_sent: u64, bytes_received: u64 },
    /// A run of fruitless polls.
    Polls { site: SiteId, calls: u64, inside_ns: u64 },
    /// A call that never returned.
    Open { site: SiteId },
    /// Several short calls: see [`Track::shares`].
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

impl Content {
    pub(crate) fn of_call(call: &Playing, shapes: &[Shape], comm: &Comm) -> Self {
        let (peer, tag) = match shapes {
            // A completion says nothing of a send, and a receive always says its size.
            [status] if status.op() == Op::Done && call.moved.bytes_received == 0 => (None, -1),
            [first] => (comm.group.world_rank(first.peer), first.tag),
            [send, _] if send.op() == Op::Send => (comm.group.world_rank(send.peer), send.tag),
            _ => (None, -1),
        };
        Self::Call {
            site: call.span.site,
            communicator: comm.label.and_then(|label| label.try_into().ok()).unwrap_or(u16::MAX),
            peer: peer.map_or(-1, |peer| peer as i32),
            tag,
            bytes_sent: call.moved.bytes_sent,
            bytes_received: call.moved.bytes_received,
        }
    }
}

/// A stretch of waiting, within the slice in which it starts.
pub struct WaitMark {
    pub from_ns: u64,
    pub to_ns: u64,
    /// How long that slice is.
    pub(crate) slice_ns: u64,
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
    pub(crate) longest_ns: u64,
    /// The arrow's number, above two bits for the part.
    pub(crate) tagged_id: u64,
}

impl ArrowEnd {
    /// Unique in the job.
    pub fn id(&self) -> u64 {
        self.tagged_id >> 2
    }

    pub fn part(&self) -> ArrowPart {
        [ArrowPart::Start, ArrowPart::End, ArrowPart::LateEnd][self.tagged_id as usize % 4]
    }

    /// Whether it may need an instant of its own, having no slice's start to hold on to.
    pub(crate) fn needs_instant(&self, grain_ns: u64) -> bool {
        self.part() == ArrowPart::LateEnd || self.leave_ns - self.enter_ns < grain_ns.max(1)
    }
}

#[derive(Default)]
pub struct Track {
    /// In order, and never overlapping.
    pub slices: Vec<Slice>,
    /// Of all summaries, in order.
    shares: Vec<FunctionShare>,
    /// In no order.
    pub waits: Vec<WaitMark>,
    pub arrows: Vec<ArrowEnd>,
    /// For each band, in order of their ends.
    pub bars: [Vec<Bar>; Band::ALL.len()],
}

impl Slice {
    /// What it adds to a summary, if it is one call or run of polls and shorter than the grain.
    #[inline]
    fn share(&self, grain_ns: u64, sites: &SiteTable) -> Option<FunctionShare> {
        let length_ns = self.leave_ns - self.enter_ns;
        let (site, calls, inside_ns) = match self.content {
            _ if length_ns >= grain_ns => return None,
            Content::Call { site, .. } => (site, 1, length_ns),
            Content::Polls { site, calls, inside_ns } => (site, calls, inside_ns),
            _ => return None,
        };
        Some(FunctionShare { function: sites.function(site), calls, inside_ns })
    }

    /// Makes this slice a summary that also holds `more`, if it can be. It must be the last slice
    /// of those that `all` has shares of.
    #[inline(always)]
    fn absorb(
        &mut self,
        (enter_ns, leave_ns): (u64, u64),
        more: &[FunctionShare],
        all: &mut Vec<FunctionShare>,
        grain_ns: u64,
        sites: &SiteTable,
    ) -> bool {
        if (self.enter_ns ^ enter_ns) >> CELL_SHIFT >= grain_ns {
            return false;
        }
        let first = if let Content::Summary { first, .. } = self.content {
            first
        } else if let Some(own) = self.share(grain_ns, sites) {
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
        (self.leave_ns, self.content) = (leave_ns, Content::Summary { first, end: all.len() });
        true
    }
}

impl Track {
    pub fn is_empty(&self) -> bool {
        self.slices.is_empty() && self.arrows.is_empty() && self.bars.iter().all(Vec::is_empty)
    }

    /// What the calls of the [`Content::Summary`] with these bounds add up to, by function.
    pub fn shares(&self, first: usize, end: usize) -> &[FunctionShare] {
        &self.shares[first..end]
    }

    pub(crate) fn summarised_calls(&self) -> u64 {
        self.shares.iter().map(|share| share.calls).sum()
    }

    /// Has the last slice take in the short call that follows it, if both fit in one summary.
    #[inline(always)]
    pub(crate) fn absorb(
        &mut self,
        time: (u64, u64),
        share: FunctionShare,
        grain_ns: u64,
        sites: &SiteTable,
    ) -> bool {
        self.slices
            .last_mut()
            .is_some_and(|last| last.absorb(time, &[share], &mut self.shares, grain_ns, sites))
    }

    /// Brings the track to a coarser grain, which must be a power of two.
    pub(crate) fn coarsen(&mut self, grain_ns: u64, sites: &SiteTable) {
        let room = Vec::with_capacity(self.shares.len());
        let old_shares = std::mem::replace(&mut self.shares, room);
        let mut kept: usize = 0;
        for index in 0..self.slices.len() {
            let mut slice = self.slices[index];
            let own = slice.share(grain_ns, sites);
            let shares = match slice.content {
                Content::Summary { first, end } => &old_shares[first..end],
                _ => own.as_slice(),
            };
            let (time, last) = ((slice.enter_ns, slice.leave_ns), self.slices[..kept].last_mut());
            if shares.is_empty()
                || !last.is_some_and(|last| last.absorb(time, shares, &mut self.shares, grain_ns, sites))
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
        for bars in &mut self.bars {
            std::mem::take(bars).into_iter().for_each(|bar| bar.join(bars, grain_ns));
        }
        // What one track gives up, another may need.
        self.slices.shrink_to(self.slices.len() * 2);
        self.waits.shrink_to(self.waits.len() * 2);
        self.arrows.shrink_to(self.arrows.len() * 2);
    }
}
