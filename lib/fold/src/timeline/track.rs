//! One thread's slices, and how short ones merge into summaries.

use bytemuck::{Pod, Zeroable};
use rankfold_format::{Op, Shape};
use rankfold_mpi_api::Function;
use rankfold_profile::WaitKind;

use super::{Band, Bar};
use crate::SiteId;
use crate::comms::Comm;
use crate::rank::Playing;
use crate::sites::SiteTable;

/// A summary holds the short calls that begin in one cell of time, which is this many grains wide.
pub(super) const CELL_SHIFT: u32 = 2;
const USUAL_FUNCTIONS: usize = 4;

pub struct Slice {
    pub enter_ns: u64,
    pub leave_ns: u64,
    pub content: Content,
}

pub enum Content {
    /// A negative peer or tag is a wildcard or none. `u16::MAX` is no communicator.
    Call { site: SiteId, communicator: u16, peer: i32, tag: i32, bytes_sent: u64, bytes_received: u64 },
    /// A run of fruitless polls.
    Polls { site: SiteId, calls: u64, inside_ns: u64 },
    /// A call that never returned.
    Open { site: SiteId },
    /// Several short calls.
    Summary(Vec<FunctionShare>),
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
    /// In no order.
    pub waits: Vec<WaitMark>,
    pub arrows: Vec<ArrowEnd>,
    /// For each band, in order of their ends.
    pub bars: [Vec<Bar>; Band::ALL.len()],
}

#[inline]
fn add_share(shares: &mut Vec<FunctionShare>, share: FunctionShare) {
    if let Some(known) = shares.iter_mut().find(|known| known.function == share.function) {
        known.calls += share.calls;
        known.inside_ns += share.inside_ns;
    } else {
        shares.reserve_exact(1);
        shares.push(share);
    }
}

impl Slice {
    /// What it adds to a summary, if it is one call or run of polls and shorter than the grain.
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

    /// Makes this slice a summary that reaches over a short one from `enter_ns` to `leave_ns`, if it can be.
    #[inline]
    fn summary_over(
        &mut self,
        (enter_ns, leave_ns): (u64, u64),
        grain_ns: u64,
        sites: &SiteTable,
    ) -> Option<&mut Vec<FunctionShare>> {
        if (self.enter_ns ^ enter_ns) >> CELL_SHIFT >= grain_ns {
            return None;
        }
        if !matches!(self.content, Content::Summary(_)) {
            let (own, mut shares) = (self.share(grain_ns, sites)?, Vec::with_capacity(USUAL_FUNCTIONS));
            shares.push(own);
            self.content = Content::Summary(shares);
        }
        self.leave_ns = leave_ns;
        if let Content::Summary(shares) = &mut self.content { Some(shares) } else { None }
    }

    /// Takes in the short call that follows this slice, if both fit in one summary.
    #[inline]
    pub(crate) fn absorb(
        &mut self,
        time: (u64, u64),
        share: FunctionShare,
        grain_ns: u64,
        sites: &SiteTable,
    ) -> bool {
        self.summary_over(time, grain_ns, sites).map(|shares| add_share(shares, share)).is_some()
    }
}

impl Track {
    pub fn is_empty(&self) -> bool {
        self.slices.is_empty() && self.arrows.is_empty() && self.bars.iter().all(Vec::is_empty)
    }
    /// Brings the track to a coarser grain, which must be a power of two.
    pub(crate) fn coarsen(&mut self, grain_ns: u64, sites: &SiteTable) {
        self.slices.dedup_by(|next, kept| {
            let time = (next.enter_ns, next.leave_ns);
            match &next.content {
                Content::Summary(more) => {
                    let shares = kept.summary_over(time, grain_ns, sites);
                    shares.map(|shares| more.iter().for_each(|share| add_share(shares, *share))).is_some()
                }
                _ => {
                    next.share(grain_ns, sites).is_some_and(|share| kept.absorb(time, share, grain_ns, sites))
                }
            }
        });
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
