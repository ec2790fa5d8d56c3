//! Where each thread of an unfinished rank was, and whom it was waiting for.

use rankfold_profile::{Direction, OpenCall, RankSet};
use rankfold_rank_file::{ANY_TAG, Call, Mode, Op, Peer, Shape};
use serde::{Deserialize, Serialize};

use crate::SiteId;
use crate::comms::RankComms;
use crate::context::Context;
use crate::mailbox::ANY_SOURCE;
use crate::rank::Rank;
use crate::reader::Reader;
use crate::requests::{Operation, Request};
use crate::sites::NO_SITE;
use crate::timeline::{Content, Slice};

/// A thread that polled this shortly before its rank's last sign of life is taken to poll still.
const STILL_POLLING_NS: u64 = 500_000_000;

/// Names one collective on all its members, counting those without a wait state too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Meeting {
    Collective { context: u64, ordinal: u64 },
    Finalize,
}

pub struct Stuck {
    pub thread: u32,
    pub site: SiteId,
    shapes: Vec<Shape>,
    elapsed_ns: u64,
    is_polling: bool,
    requests: Vec<Request>,
}

/// The collective that a thread is in.
pub struct Stall {
    pub meeting: Meeting,
    /// The function that entered it: for a non-blocking one, not the wait.
    pub function: u16,
    pub comm: u32,
}

impl Rank<'_> {
    /// Plays the calls that never returned, up to `alive_ns`, since others may have seen their effect.
    pub fn play_open_calls(&mut self, reader: &Reader, alive_ns: u64, cx: &mut Context<'_, '_>) {
        let file = self.file;
        let mut streams: Vec<_> =
            file.threads.iter().filter(|_| file.end.as_ref().is_none_or(|end| !end.finalized)).collect();
        streams.sort_by_key(|stream| stream.open_call.as_ref().map(|open| open.enter_ns));
        for stream in streams {
            let (thread, lane) = (stream.thread, &self.lanes[stream.thread as usize]);
            let (last_site, last_leave_ns, polling) = (lane.last_site, lane.last_leave_ns, lane.polling);
            let still_polls = file.end.is_none() && last_leave_ns + STILL_POLLING_NS >= alive_ns;
            let (shapes, enter_ns, awaited) = match (&stream.open_call, polling.filter(|_| still_polls)) {
                (Some(open), _) => (open.shapes.clone(), reader.common(open.enter_ns), &open.awaited[..]),
                (None, Some(polls)) => (vec![polls.shape], last_leave_ns, &[][..]),
                (None, None) => continue,
            };
            let enter_ns = enter_ns.max(last_leave_ns);
            let leave_ns = alive_ns.max(enter_ns);
            let call = Call { shapes: &shapes, enter_ns, leave_ns, calls: 1, inside_ns: leave_ns - enter_ns };
            let (mut playing, _) = self.enter(thread, &shapes[0], &call, cx);
            playing.is_open = true;
            if let Some(observer) = &mut cx.observer {
                observer.open_call(&playing.span);
            }
            self.lanes[thread as usize].last_site = last_site;
            self.lanes[thread as usize].last_leave_ns = last_leave_ns;

            let polling = polling.filter(|polls| polls.shape.site == shapes[0].site);
            let mut requests: Vec<_> =
                awaited.iter().filter_map(|&handle| self.requests.first(handle).copied()).collect();
            for shape in shapes.iter().filter(|shape| shape.mode() == Mode::Blocking) {
                let is_probe = shape.op() == Op::Polls && shape.peer != Peer::NONE;
                let mut shape = if is_probe { shape.doing(Op::Probe, Mode::Blocking) } else { *shape };
                (shape.bytes, shape.received) = (0, 0);
                match shape.op() {
                    // Which requests a finished test asked about is not recorded, so all are suspects.
                    Op::Polls => requests.extend(self.requests.all_active()),
                    Op::Done => {}
                    _ => requests.push(self.post(&shape, None, &mut playing, cx)),
                }
            }
            let site = playing.span.site;
            if self.is_shown && cx.canvas.overlaps(&(enter_ns..leave_ns)) {
                let slice = Slice { enter_ns, leave_ns, content: Content::Open { site } };
                cx.canvas.draw(&mut self.lanes[thread as usize].track, slice);
            }
            let elapsed_ns = leave_ns - polling.map_or(enter_ns, |polls| polls.begin_ns);
            self.stuck.push(Stuck {
                thread,
                site,
                shapes,
                elapsed_ns,
                is_polling: polling.is_some(),
                requests,
            });
        }
        self.stuck.sort_by_key(|stuck| stuck.thread);
    }

    /// The site of the last call that returned, and when it did.
    pub fn last_call(&self) -> Option<(SiteId, u64)> {
        let lane = self
            .lanes
            .iter()
            .filter(|lane| lane.last_site != NO_SITE)
            .max_by_key(|lane| lane.last_leave_ns)?;
        Some((self.sites.sites[lane.last_site as usize].id, lane.last_leave_ns))
    }

    pub fn stall(&self, stuck: &Stuck, cx: &Context<'_, '_>) -> Option<Stall> {
        if stuck.shapes[0].op() == Op::Finalize {
            let (function, comm) = (stuck.shapes[0].id, RankComms::WORLD as u32);
            return Some(Stall { meeting: Meeting::Finalize, function, comm });
        }
        let stalls = stuck.requests.iter().filter_map(|request| {
            let Operation::Collective { ordinal: Some(ordinal), .. } = request.operation else { return None };
            let meeting =
                Meeting::Collective { context: self.comms.all[request.comm as usize].context, ordinal };
            let function = cx.sites.function(self.sites.sites[request.site as usize].id).0;
            Some(Stall { meeting, function, comm: request.comm })
        });
        // Of several, the last one entered is the likeliest to lack members.
        stalls.max_by_key(|stall| stall.meeting)
    }

    /// All of an open call but its function, location and collective. Every message must have been paired.
    pub fn describe(&self, stuck: &Stuck, cx: &Context<'_, '_>) -> OpenCall {
        // Each is a peer or wildcard, a tag and a communicator.
        let (mut receives, mut sends) = (Vec::new(), Vec::new());
        for request in &stuck.requests {
            match request.operation {
                Operation::Receive { order, source, tag, .. } if !self.served.contains(&order) => {
                    receives.push((source, tag, request.comm));
                }
                Operation::Wildcard { pattern, .. } => {
                    receives.push((pattern.source, pattern.tag, request.comm))
                }
                Operation::Send { ticket, to, tag, .. } if !cx.waits.was_met(ticket) => {
                    sends.push((to, tag, request.comm))
                }
                _ => {}
            }
        }
        let direction = match (receives.is_empty(), sends.is_empty()) {
            (true, true) => None,
            (true, false) => Some(Direction::Send),
            (false, true) => Some(Direction::Receive),
            (false, false) => Some(Direction::Both),
        };
        // A small send ends without its receive, so sends are only blamed when nothing else can be.
        let mut needs = if receives.is_empty() { sends } else { receives };
        needs.sort_unstable();
        needs.dedup();

        let group = |comm: u32| &self.comms.all[comm as usize].group;
        let is_alone = self.file.threads.len() == 1;
        let ranges = |&(peer, _, comm): &(u32, i32, u32)| match peer {
            ANY_SOURCE if is_alone => group(comm).peers().without(self.number).ranges().to_vec(),
            ANY_SOURCE => group(comm).peers().ranges().to_vec(),
            _ => vec![peer..=peer],
        };
        let asked = stuck.shapes.last().expect("a call has a shape");
        let name = rankfold_mpi_api::Function(asked.id).name();
        let takes_any = name.ends_with("any") || name.ends_with("some") || asked.op() == Op::Polls;
        let is_named = |need: &(u32, i32, u32)| need.0 != ANY_SOURCE;
        if !takes_any && needs.iter().any(is_named) {
            needs.retain(is_named);
        }
        let (peer, tag, comm) = match needs[..] {
            [(peer, tag, comm)] => (Some(peer).filter(|&peer| peer != ANY_SOURCE), tag, comm),
            _ => {
                let comm = self.comms.position(asked.comm);
                let comm = needs
                    .first()
                    .map(|need| need.2)
                    .or(self.stall(stuck, cx).map(|stall| stall.comm))
                    .unwrap_or(comm);
                (group(comm).world_rank(asked.peer), asked.tag, comm)
            }
        };
        let waiting_for = RankSet::from_ranges(needs.iter().flat_map(ranges));
        OpenCall {
            peer,
            tag: Some(tag).filter(|&tag| tag != ANY_TAG),
            thread: stuck.thread,
            communicator: self.comms.all[comm as usize]
                .label
                .map(|label| cx.groups.labels.values[label as usize].clone()),
            elapsed_ns: stuck.elapsed_ns,
            polling: stuck.is_polling,
            direction,
            any_will_do: !needs.iter().all(is_named) || (takes_any && waiting_for.len() > 1),
            waiting_for,
            ..OpenCall::default()
        }
    }
}
