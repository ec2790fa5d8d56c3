//! One pass over all calls, in rounds: read up to a horizon, swap notes, act on them.
//!
//! Horizons only bound the memory. No result depends on where they fall, or on who has which rank.

use std::ops::Range;

use rankfold_profile::WaitKind;
use rankfold_profile::text::duration;
use rankfold_rank_file::{Call, Decompressor, Members, RankFile};
use serde::{Deserialize, Serialize};

use crate::clock::Clocks;
use crate::collectives::Home;
use crate::context::Context;
use crate::note::{Note, Outbox};
use crate::rank::Rank;
use crate::reader::{Listener, Reader};
use crate::roster::Roster;
use crate::timeline::{Canvas, Cost};
use crate::{Error, Observer, Team, TimelineOptions};

/// A worker aims to read this many records of each rank in a round, so that its state is worth fetching,
const RECORDS_PER_RANK: usize = 128;
/// but no fewer than this in all, so that a swap is worth its wait,
const FEWEST_RECORDS: usize = 1 << 14;
/// and no more than its part of this.
const MOST_RECORDS_OF_JOB: usize = 1 << 19;
const RANKS_IN_CACHE: usize = 128;
/// A round's load at which a worker has read what it aimed to.
const FULL_LOAD: u64 = 1 << 10;

/// What all workers must agree on after a round.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Status {
    /// The entry of the earliest call not yet read. `u64::MAX` at the end.
    next_ns: u64,
    /// The largest of any worker.
    load: u64,
    calls_read: u64,
    cost: Cost,
}

impl Status {
    fn merge(&mut self, other: Self) {
        self.next_ns = self.next_ns.min(other.next_ns);
        self.load = self.load.max(other.load);
        self.calls_read += other.calls_read;
        self.cost.add(other.cost);
    }
}

pub struct Pass<'a, 'o> {
    pub ranks: Vec<Rank<'a>>,
    readers: Vec<Reader>,
    pub cx: Context<'a, 'o>,
    home: Home,
    decompressor: Decompressor,
    /// From the first call's entry to the last sign of life.
    pub wall: Range<u64>,
    /// The earliest end of `MPI_Init`.
    pub start_ns: u64,
    calls_read: u64,
    /// One sentence for each file that turned out damaged.
    pub damage: Vec<String>,
}

impl<'a, 'o> Pass<'a, 'o> {
    /// Reads `files`, which are in order of rank, to their ends.
    pub fn run(
        team: &mut Team<'_>,
        world: &'a Members,
        files: &'a [RankFile],
        clocks: &Clocks,
        timeline: &TimelineOptions,
        observer: Option<&'o mut dyn Observer>,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Self, Error> {
        let mut pass = Self::new(team, world, files, clocks, timeline, observer)?;
        let own_calls = files.iter().flat_map(|file| &file.threads).map(|stream| stream.calls);
        let add = |sum: &mut u64, calls| *sum = sum.saturating_add(calls);
        let all_calls = team.all_reduce(own_calls.fold(0, u64::saturating_add), add)?;
        let own_part = MOST_RECORDS_OF_JOB * files.len() / pass.cx.roster.ranks() as usize;
        let aim = (RECORDS_PER_RANK * files.len()).min(own_part).max(FEWEST_RECORDS);

        let (mut next_ns, mut width_ns) = (pass.wall.start, 1_000_000);
        while next_ns != u64::MAX {
            let mut quota = 2 * aim;
            pass.read(next_ns + width_ns, &mut quota);
            let status = pass.exchange(team, (2 * aim - quota) as u64 * FULL_LOAD / aim as u64)?;
            // A worker that used up its quota cannot say by how much the horizon was too far.
            let load =
                if status.load >= 2 * FULL_LOAD { 8 * FULL_LOAD } else { status.load.max(FULL_LOAD / 4) };
            width_ns =
                (u128::from(width_ns) * u128::from(FULL_LOAD) / u128::from(load)).clamp(16, 1 << 60) as u64;
            next_ns = status.next_ns.max(pass.wall.start);
            progress(status.calls_read, all_calls);
            pass.cx.observer.as_mut().map_or(Ok(()), |observer| observer.check())?;
        }
        pass.finish(team)?;
        Ok(pass)
    }

    fn new(
        team: &mut Team<'_>,
        world: &'a Members,
        files: &'a [RankFile],
        clocks: &Clocks,
        timeline: &TimelineOptions,
        observer: Option<&'o mut dyn Observer>,
    ) -> Result<Self, Error> {
        let readers: Vec<_> = files.iter().map(|file| Reader::new(file, clocks.of(file.rank))).collect();
        let mut wall = (u64::MAX, 0);
        for (file, reader) in files.iter().zip(&readers) {
            let spans = file.threads.iter().filter_map(|stream| Some(stream.span_ns.as_ref()?.start));
            let opens = file.threads.iter().filter_map(|stream| Some(stream.open_call.as_ref()?.enter_ns));
            if let Some(first_ns) = spans.chain(opens).min() {
                wall = (wall.0.min(reader.common(first_ns)), wall.1.max(reader.common(file.alive_ns)));
            }
        }
        let (first_ns, last_ns) =
            team.all_reduce(wall, |all, own| *all = (all.0.min(own.0), all.1.max(own.1)))?;
        let wall = first_ns.min(last_ns)..last_ns;

        if timeline.from_ns > wall.end - wall.start {
            let (from, length) = (duration(timeline.from_ns), duration(wall.end - wall.start));
            return Err(Error::failed(format!(
                "--from ({from}) is past the end of the run, which lasted {length}"
            )));
        }

        let roster = Roster::agree(team, world.len() as u32, files)?;
        let canvas = Canvas::new(timeline, roster.ranks(), &wall, team.worker(), team.workers());
        let mut cx = Context::new(roster, Outbox::new(team), canvas, clocks.evidence(), observer);
        let ranks = files.iter().map(|file| Rank::new(file, world, &mut cx)).collect();
        let (home, decompressor) = (Home::default(), Decompressor::default());
        let mut pass = Self {
            ranks,
            readers,
            cx,
            home,
            decompressor,
            wall,
            start_ns: 0,
            calls_read: 0,
            damage: Vec::new(),
        };
        pass.find_start(team)?;
        Ok(pass)
    }

    /// Looks at each rank's first call, to learn when measured time starts.
    fn find_start(&mut self, team: &mut Team<'_>) -> Result<(), Error> {
        if let Some(observer) = &mut self.cx.observer {
            observer.begin(&self.wall);
        }
        for (rank, reader) in self.ranks.iter_mut().zip(&mut self.readers) {
            if let Some(observer) = &mut self.cx.observer {
                observer.rank(rank.file);
            }
            rank.life.start_ns = reader.start_ns(&mut self.decompressor).unwrap_or(self.wall.end);
        }
        let own_start_ns = self.ranks.iter().map(|rank| rank.life.start_ns).min().unwrap_or(u64::MAX);
        self.start_ns = team.all_reduce(own_start_ns, |all, own| *all = own.min(*all))?.min(self.wall.end);
        self.cx.start_activity(self.start_ns..self.wall.end);
        for (rank, reader) in self.ranks.iter_mut().zip(&self.readers) {
            if reader.next_ns().is_none() {
                end(rank, reader, &mut self.cx);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn read(&mut self, horizon_ns: u64, quota: &mut usize) {
        let Self { cx, damage, calls_read, .. } = self;
        for (rank, reader) in self.ranks.iter_mut().zip(&mut self.readers) {
            if reader.next_ns().is_some_and(|next_ns| next_ns < horizon_ns) {
                reader.read(
                    horizon_ns,
                    quota,
                    &mut self.decompressor,
                    &mut Player { rank, cx, damage, calls_read },
                );
                if reader.next_ns().is_none() {
                    end(rank, reader, cx);
                }
            }
        }
    }

    /// Swaps notes, agrees on the job's status and the timeline's grain, and acts on the notes.
    fn exchange(&mut self, team: &mut Team<'_>, load: u64) -> Result<Status, Error> {
        let next_ns = self.readers.iter().filter_map(Reader::next_ns).min().unwrap_or(u64::MAX);

        let own = Status { next_ns, load, calls_read: self.calls_read, cost: self.cx.canvas.cost };
        let incoming = self.cx.outbox.swap(team)?;
        // Both meetings come together, so that workers wait for each other once a round.
        let status = team.all_reduce(own, Status::merge)?;
        self.fit_budget(team, status.cost)?;

        self.cx.read_to_ns = status.next_ns;
        self.take_notes(&incoming);
        self.cx.outbox.recycle(incoming);
        Ok(status)
    }

    fn fit_budget(&mut self, team: &mut Team<'_>, mut total: Cost) -> Result<(), Error> {
        while self.cx.canvas.is_over_budget(total) {
            let lanes = self.ranks.iter_mut().flat_map(|rank| &mut rank.lanes);
            self.cx.canvas.coarsen(lanes.map(|lane| &mut lane.track), &self.cx.sites);
            total = team.all_reduce(self.cx.canvas.cost, Cost::add)?;
        }
        Ok(())
    }

    fn take_notes(&mut self, incoming: &[Vec<u8>]) {
        let Self { ranks, cx, home, .. } = self;
        let (mut broken, mut put_off) = (Vec::new(), Vec::new());
        for part in incoming {
            let mut bytes = part.as_slice();
            while let Some(note) = Note::take(&mut bytes) {
                match note {
                    Note::Sent(send) => ranks[cx.roster.index_of(send.to)].take_send(&send),
                    // A collective's answers go round all ranks. Taken rank by rank, they miss the cache less.
                    Note::Answer(answer)
                        if ranks.len() > RANKS_IN_CACHE && answer.kind != WaitKind::LateReceiver as u64 =>
                    {
                        put_off.push(answer)
                    }
                    Note::Answer(answer) => ranks[cx.roster.index_of(answer.to)].take_answer(&answer, cx),
                    Note::Arrived(arrival) => home.take(&arrival, cx),
                    Note::Cancelling(step) => ranks[cx.roster.index_of(step.to)].take_cancelling(&step, cx),
                    Note::Drawn(start) => {
                        let lane = &mut ranks[cx.roster.index_of(start.rank)].lanes[start.thread as usize];
                        cx.canvas.draw_arrow_end(&mut lane.track, start.end);
                    }
                    Note::BrokeOff(note) => broken.push(note.rank),
                }
            }
        }
        put_off.sort_by_key(|answer| answer.to);
        for answer in &put_off {
            ranks[cx.roster.index_of(answer.to)].take_answer(answer, cx);
        }
        if !broken.is_empty() {
            broken.into_iter().for_each(|rank| cx.roster.break_off(rank));
            ranks.iter_mut().for_each(|rank| rank.mailbox.list_all());
        }
        ranks.iter_mut().for_each(|rank| rank.pair_listed(cx));
    }

    /// Settles what is left when every send and arrival has been delivered.
    fn finish(&mut self, team: &mut Team<'_>) -> Result<(), Error> {
        for rank in &mut self.ranks {
            rank.has_all_sends = true;
            rank.mailbox.list_all();
            rank.pair_listed(&mut self.cx);
        }
        self.home.dismiss_all(&mut self.cx);
        self.exchange(team, 0)?;
        let total = team.all_reduce(self.cx.canvas.cost, Cost::add)?;
        self.fit_budget(team, total)
    }

    /// A time of the host of the rank at `index`, on the job's clock.
    pub fn common_ns(&self, index: usize, host_ns: u64) -> u64 {
        self.readers[index].common(host_ns)
    }

    /// Each rank's last sign of life.
    pub fn alive_ns(&self, index: usize) -> u64 {
        self.readers[index].common(self.ranks[index].file.alive_ns)
    }
}

struct Player<'p, 'a, 'o> {
    rank: &'p mut Rank<'a>,
    cx: &'p mut Context<'a, 'o>,
    damage: &'p mut Vec<String>,
    calls_read: &'p mut u64,
}

impl Listener for Player<'_, '_, '_> {
    #[inline(always)]
    fn call(&mut self, thread: u32, call: &Call<'_>) {
        *self.calls_read += call.calls;
        self.rank.play(thread, call, self.cx);
    }

    #[cold]
    fn gap(&mut self, thread: u32) {
        // One sentence for a file is enough.
        if !self.rank.has_gap && self.rank.file.damage.is_empty() {
            self.damage.extend(self.rank.file.threads.first().map(|stream| stream.gap_note()));
        }
        self.rank.meet_gap(thread, self.cx);
    }
}

fn end(rank: &mut Rank<'_>, reader: &Reader, cx: &mut Context<'_, '_>) {
    let alive_ns = reader.common(rank.file.alive_ns);
    rank.play_open_calls(reader, alive_ns, cx);
    rank.end(alive_ns, cx);
}
