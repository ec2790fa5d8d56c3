//! One rank's calls, written by its host's clock and tallied by the true one.

use std::io;
use std::path::Path;

use rankfold_mpi_api::Function;
use rankfold_profile::WaitKind;
use rankfold_rank_file::{
    CommId, Communicator, Definition, FileHeader, Members, Mode, Op, Process, RankWriter, RunId, Shape,
};

use crate::answers::{Answers, FunctionAnswers};
use crate::clocks::HostClock;
use crate::job::{Job, host_name};

/// Calls begin on multiples of this and end between them, so that no entry ties with an exit.
pub(crate) const GRID_NS: u64 = 20;
/// From the entry of a call that waits for nothing to the entry of the next.
pub(crate) const CALL_NS: u64 = 200;
/// When the first step begins.
pub(crate) const START_NS: u64 = 1_000_000;

/// A line of the made-up program.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    index: usize,
    shape: Shape,
}

impl Site {
    pub fn doing(self, op: Op, mode: Mode) -> Shape {
        self.shape.doing(op, mode)
    }
}

pub(crate) struct Rank<'a> {
    pub number: u32,
    /// When the next call begins, counted from the start of the job.
    pub now_ns: u64,
    job: &'a Job,
    clock: HostClock,
    writer: RankWriter,
    sites: Vec<(&'static str, FunctionAnswers)>,
    wait_ns: [u64; WaitKind::ALL.len()],
    messages: u64,
}

impl<'a> Rank<'a> {
    pub fn start(job: &'a Job, id: RunId, number: u32, run: &Path) -> io::Result<Self> {
        let host = number / job.ranks_per_host;
        let clock = HostClock::of(job, host);
        let (header, bound) = (FileHeader::new(id, number, job.ranks), job.max_disk.unwrap_or(u64::MAX));
        let mut writer = RankWriter::with_bound(&job.directory(run, host), header, bound)?;
        writer.define(&Definition::Process(Process {
            host: host_name(host),
            clock_domain: u64::from(host) + 1,
            program: "synth".into(),
            mpi_library: "none".into(),
            // The time of day is as far out as the clock, so it tells nothing of the offset.
            epoch_unix_ns: 1_750_000_000_000_000_000,
            ..Process::default()
        }))?;
        let world =
            Communicator { id: CommId::WORLD, identity: 1, members: Members::all(job.ranks), remote: None };
        writer.define(&Definition::Communicator(world))?;
        let wait_ns = [0; WaitKind::ALL.len()];
        let mut rank =
            Self { number, now_ns: 0, job, clock, writer, sites: Vec::new(), wait_ns, messages: 0 };
        rank.sync()?;
        let init = rank.site("MPI_Init");
        rank.call(init, &[init.doing(Op::Init, Mode::Blocking)], START_NS - CALL_NS)?;
        Ok(rank)
    }

    pub fn site(&mut self, name: &'static str) -> Site {
        let function = Function::named(name).expect("a function of MPI");
        let index = self.sites.len();
        self.sites.push((name, FunctionAnswers::default()));
        let address = 0x40_0000 + 0x100 * u64::from(function.0) + index as u64;
        Site { index, shape: Shape::new(function.0, address) }
    }

    /// Makes a call now, which cannot end before `ready_ns`.
    #[inline]
    pub fn call(&mut self, site: Site, shapes: &[Shape], ready_ns: u64) -> io::Result<()> {
        let enter_ns = self.now_ns;
        self.now_ns = enter_ns.max(ready_ns) + CALL_NS;
        let leave_ns = self.now_ns - GRID_NS / 2;
        let tally = &mut self.sites[site.index].1;
        tally.calls += 1;
        tally.time_ns += leave_ns - enter_ns;
        tally.bytes_sent += shapes[0].bytes;
        // A started receive has its bytes, and its completion none.
        tally.bytes_received += if shapes[0].op() == Op::Done { 0 } else { shapes[0].received };
        self.messages += u64::from(shapes[0].op() == Op::Send);
        self.writer.call(0, shapes, self.clock.reading(enter_ns), self.clock.reading(leave_ns))
    }

    /// Notes that the next call waits until `until_ns`, if that is yet to come.
    #[inline]
    pub fn waits(&mut self, kind: WaitKind, until_ns: u64) {
        self.waited(kind, until_ns.saturating_sub(self.now_ns));
    }

    #[inline]
    pub fn waited(&mut self, kind: WaitKind, ns: u64) {
        self.wait_ns[kind as usize] += ns;
    }

    /// Finalises MPI at `end_ns`.
    pub fn finish(mut self, end_ns: u64) -> io::Result<Answers> {
        self.now_ns = end_ns;
        let finalize = self.site("MPI_Finalize");
        self.call(finalize, &[finalize.doing(Op::Finalize, Mode::Blocking)], 0)?;
        self.sync()?;
        self.writer.finish()?;
        let rank = Answers {
            messages: self.messages,
            message_bytes: self.messages * self.job.bytes,
            wait_ns: WaitKind::ALL.into_iter().zip(self.wait_ns).collect(),
            wall_ns: self.now_ns - GRID_NS / 2,
            ..Answers::default()
        };
        let sites = self.sites.into_iter().filter(|(_, tally)| tally.calls > 0);
        Ok(sites.fold(rank, |sum, (name, tally)| {
            sum.plus(Answers { calls: tally.calls, functions: [(name, tally)].into(), ..Answers::default() })
        }))
    }

    fn sync(&mut self) -> io::Result<()> {
        let sync = self.clock.sync(self.job, self.now_ns);
        sync.map_or(Ok(()), |sync| self.writer.define(&Definition::ClockSync(sync)))
    }
}
