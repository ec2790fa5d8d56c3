//! The made-up programs. Steps have a fixed length, so a rank can tell when any other sends.

use std::io;

use rankfold_profile::WaitKind;
use rankfold_rank_file::{CommId, Mode, Op, Peer, Shape};

use crate::job::{Job, Pattern};
use crate::rank::{CALL_NS, GRID_NS, Rank, START_NS, Site};

impl Pattern {
    pub const ALL: [Self; 3] = [Self::Halo, Self::AllToAll, Self::MasterWorkers];

    pub(crate) fn calls_per_step(self, ranks: u32) -> u64 {
        match self {
            Self::Halo => 6 * u64::from(ranks),
            Self::AllToAll => 4 * u64::from(ranks),
            Self::MasterWorkers => 4 * u64::from(ranks - 1),
        }
    }

    /// Makes one rank's calls, and returns when the last step ends.
    pub(crate) fn play(self, job: &Job, rank: &mut Rank) -> io::Result<u64> {
        match self {
            Self::Halo => halo(job, rank),
            Self::AllToAll => all_to_all(job, rank),
            Self::MasterWorkers if rank.number == 0 => master(job, rank),
            Self::MasterWorkers => worker(job, rank),
        }
    }
}

impl Job {
    /// How long `rank` computes in `step`. None computes longer than the late rank.
    #[inline]
    fn work_ns(&self, rank: u32, step: u64) -> u64 {
        let is_late = rank == self.late_rank;
        let extra =
            if is_late { self.jitter_ns + self.late_ns } else { self.draw((rank, step), self.jitter_ns) };
        (self.compute_ns + extra) / GRID_NS * GRID_NS
    }

    fn flight_ns(&self) -> u64 {
        self.latency_ns / GRID_NS * GRID_NS
    }

    /// A step in which the longest chain has the late rank's work, two flights and `calls` calls.
    fn step_ns(&self, calls: u64) -> u64 {
        self.work_ns(self.late_rank, 0) + 2 * self.flight_ns() + calls * CALL_NS
    }

    fn send(&self, site: Site, mode: Mode, to: u32, tag: i32) -> Shape {
        let mut shape = site.doing(Op::Send, mode);
        (shape.comm, shape.peer, shape.tag, shape.bytes) = (CommId::WORLD, Peer(to as i32), tag, self.bytes);
        shape
    }

    fn receive(&self, site: Site, mode: Mode, from: u32, tag: i32) -> Shape {
        let mut shape = self.send(site, mode, from, tag).doing(Op::Receive, mode);
        (shape.bytes, shape.received) = (0, self.bytes);
        shape
    }
}

fn as_request(mut shape: Shape, slot: u64) -> Shape {
    shape.handle = 0x7f00_0000_1000 + 0x200 * slot;
    shape
}

/// The completion, at `site`, of the request that `started`.
fn done(site: Site, started: Shape) -> Shape {
    let mut shape = site.doing(Op::Done, Mode::Blocking);
    shape.handle = started.handle;
    if started.op() == Op::Receive {
        (shape.peer, shape.tag, shape.received) = (started.peer, started.tag, started.received);
    }
    shape
}

/// Joins a collective whose last member enters at `last_ns`.
fn meet(job: &Job, rank: &mut Rank, site: Site, bytes: u64, last_ns: u64) -> io::Result<()> {
    let mut shape = site.doing(Op::AllToAll, Mode::Blocking);
    (shape.comm, shape.bytes, shape.received) = (CommId::WORLD, bytes, bytes);
    rank.waits(WaitKind::WaitAtAllToAll, last_ns);
    rank.call(site, &[shape], last_ns + job.flight_ns())
}

fn halo(job: &Job, rank: &mut Rank) -> io::Result<u64> {
    const LEFTWARD: i32 = 1;
    const RIGHTWARD: i32 = 2;
    let [irecv, isend, waitall, allreduce] =
        ["MPI_Irecv", "MPI_Isend", "MPI_Waitall", "MPI_Allreduce"].map(|name| rank.site(name));
    let (left, right) = ((rank.number + job.ranks - 1) % job.ranks, (rank.number + 1) % job.ranks);
    let requests = [
        as_request(job.receive(irecv, Mode::Started, left, RIGHTWARD), 0),
        as_request(job.receive(irecv, Mode::Started, right, LEFTWARD), 1),
        as_request(job.send(isend, Mode::Started, left, LEFTWARD), 2),
        as_request(job.send(isend, Mode::Started, right, RIGHTWARD), 3),
    ];
    let completions = requests.map(|request| done(waitall, request));
    for step in 0..job.steps {
        rank.call(irecv, &requests[0..1], 0)?;
        rank.call(irecv, &requests[1..2], 0)?;
        let posted_ns = rank.now_ns;
        let first_send_ns = |sender| posted_ns + job.work_ns(sender, step);
        rank.now_ns = first_send_ns(rank.number);
        rank.call(isend, &requests[2..3], 0)?;
        rank.call(isend, &requests[3..4], 0)?;
        let last_send_ns = (first_send_ns(left) + CALL_NS).max(first_send_ns(right));
        rank.waits(WaitKind::LateSender, last_send_ns);
        rank.call(waitall, &completions, last_send_ns + job.flight_ns())?;
        // Last to arrive is the late rank, or the neighbour that waits for its second message.
        let last_ns = first_send_ns(job.late_rank) + 2 * CALL_NS + job.flight_ns().max(CALL_NS);
        meet(job, rank, allreduce, 8, last_ns)?;
    }
    Ok(rank.now_ns)
}

fn all_to_all(job: &Job, rank: &mut Rank) -> io::Result<u64> {
    let [irecv, send, wait, alltoall] =
        ["MPI_Irecv", "MPI_Send", "MPI_Wait", "MPI_Alltoall"].map(|name| rank.site(name));
    for step in 0..job.steps {
        let distance = 1 + (step % u64::from(job.ranks - 1)) as u32;
        let (to, from) =
            ((rank.number + distance) % job.ranks, (rank.number + job.ranks - distance) % job.ranks);
        let request = as_request(job.receive(irecv, Mode::Started, from, 0), 0);
        rank.call(irecv, &[request], 0)?;
        let posted_ns = rank.now_ns;
        let send_ns = |sender| posted_ns + job.work_ns(sender, step);
        rank.now_ns = send_ns(rank.number);
        rank.call(send, &[job.send(send, Mode::Blocking, to, 0)], 0)?;
        rank.waits(WaitKind::LateSender, send_ns(from));
        rank.call(wait, &[done(wait, request)], send_ns(from) + job.flight_ns())?;
        let last_ns = send_ns(job.late_rank) + CALL_NS + job.flight_ns().max(CALL_NS);
        meet(job, rank, alltoall, job.bytes * u64::from(job.ranks), last_ns)?;
    }
    Ok(rank.now_ns)
}

const TASK: i32 = 1;
const RESULT: i32 = 2;

/// When the master sends `worker` its task. Worker 1's task begins the step.
fn task_ns(job: &Job, worker: u32, step: u64) -> u64 {
    START_NS + step * job.step_ns(2 * u64::from(job.ranks)) + u64::from(worker - 1) * CALL_NS
}

fn result_ns(job: &Job, worker: u32, step: u64) -> u64 {
    task_ns(job, worker, step) + job.flight_ns() + CALL_NS + job.work_ns(worker, step)
}

fn master(job: &Job, rank: &mut Rank) -> io::Result<u64> {
    let [send, recv] = ["MPI_Send", "MPI_Recv"].map(|name| rank.site(name));
    for step in 0..job.steps {
        rank.now_ns = task_ns(job, 1, step);
        for worker in 1..job.ranks {
            rank.call(send, &[job.send(send, Mode::Blocking, worker, TASK)], 0)?;
        }
        for worker in 1..job.ranks {
            let sent_ns = result_ns(job, worker, step);
            // Only the master knows whether the worker's send still runs, so the wait is tallied here.
            if (sent_ns..sent_ns + CALL_NS).contains(&rank.now_ns) {
                rank.waited(WaitKind::LateReceiver, rank.now_ns - sent_ns);
            }
            rank.waits(WaitKind::LateSender, sent_ns);
            rank.call(recv, &[job.receive(recv, Mode::Blocking, worker, RESULT)], sent_ns + job.flight_ns())?;
        }
    }
    Ok(task_ns(job, 1, job.steps))
}

fn worker(job: &Job, rank: &mut Rank) -> io::Result<u64> {
    let [send, recv] = ["MPI_Send", "MPI_Recv"].map(|name| rank.site(name));
    for step in 0..job.steps {
        let sent_ns = task_ns(job, rank.number, step);
        rank.waits(WaitKind::LateSender, sent_ns);
        rank.call(recv, &[job.receive(recv, Mode::Blocking, 0, TASK)], sent_ns + job.flight_ns())?;
        rank.now_ns = result_ns(job, rank.number, step);
        rank.call(send, &[job.send(send, Mode::Blocking, 0, RESULT)], 0)?;
    }
    Ok(task_ns(job, 1, job.steps))
}
