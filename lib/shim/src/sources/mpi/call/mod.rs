//! Turns one MPI call into records: noted as open on entry, and committed with its outcome on return.
//!
//! All of it is inlined into the wrappers, where a constant row leaves only the branches that apply.
//! Catching panics would prevent that, so nothing here may panic, and each slow path catches its own.

mod completion;
mod intent;
mod volume;

use crate::sources::mpi::arguments::Arguments;
use std::hash::BuildHasher;

use intent::{Intent, sends_and_receives};
use rankfold_mpi_api::abi::SUCCESS;
use rankfold_mpi_api::{Kind, Role};
use rankfold_rank_file::{Mode, Op, Peer, Shape, Tick};
use rustc_hash::FxBuildHasher;

use crate::arch::Caller;
use crate::fault::catch_panic;
use crate::recorder::clock;
use crate::sources::mpi::exports::{ANY_FUNCTION, Export};
use crate::sources::mpi::library::{Library, Status, StatusSpace, out};
use crate::sources::mpi::objects::{self, Asking};
use crate::sources::mpi::thread::Recording;

/// These act even when recording has stopped, since other ranks count on this one at the end.
#[inline(always)]
pub fn is_turning_point(kind: Kind) -> bool {
    matches!(kind, Kind::Init | Kind::SessionInit | Kind::Finalize | Kind::SessionFinalize | Kind::Control)
}

#[derive(Clone, Copy)]
pub struct Call<const F: u16 = ANY_FUNCTION> {
    library: &'static Library,
    thread: Recording,
    arguments: Arguments<F>,
    intent: Intent,
    /// Only the function and the site.
    blank: Shape,
    enter: Tick,
    leave: Tick,
}

impl<const F: u16> Call<F> {
    /// `None` if this call is not to be recorded.
    #[inline(always)]
    pub fn begin(mut arguments: Arguments<F>, caller: Caller, export: &Export) -> Option<Self> {
        let (library, row) = (Library::get()?, arguments.row());
        let mut recording = Recording::current(matches!(row.kind, Kind::Init | Kind::SessionInit))?;
        let thread = recording.get();
        let site = thread.sites.find(caller, export)?;
        let is_hidden = thread.is_paused && !is_turning_point(row.kind);
        let blank = Shape::new(row.function.0, site).hidden_if(is_hidden);

        let mut intent = Intent::of(library, &arguments, &mut thread.caches, Asking::Forbidden, blank);
        if row.frees() {
            thread.freed = catch_panic(|| objects::release(&arguments.erased())).flatten();
            intent.shape.comm = thread.freed.as_ref().map_or(intent.shape.comm, |(_, comm)| comm.id);
        }
        if arguments.has_requests() {
            thread.requests.remember(library, &mut arguments, &mut thread.buffer)?;
        }

        let enter = clock::now();
        if sends_and_receives(row) {
            thread.buffer.open_pair(intent.send, intent.shape, enter);
        } else {
            thread.buffer.open(intent.shape, enter);
        }
        Some(Self { library, thread: recording, arguments, intent, blank, enter, leave: enter })
    }

    /// Makes the real call. A status that the program ignores goes to `spare`, which must outlive `self`.
    #[inline(always)]
    pub fn forward(&mut self, next: usize, spare: &mut StatusSpace) -> i32 {
        if self.arguments.word(Role::Status) == Some(self.library.abi.status_ignore) {
            self.arguments.replace(Role::Status, out(spare));
        }
        let unreturned = Unreturned(self.thread);
        let code = self.arguments.forward(next);
        self.leave = clock::now();
        std::mem::forget(unreturned);
        if code == SUCCESS && self.has_swallowed_error() { self.library.abi.err_in_status } else { code }
    }

    #[inline(always)]
    pub fn end(mut self, code: i32) {
        let (library, row) = (self.library, self.arguments.row());
        let class = if code == SUCCESS { SUCCESS } else { library.error_class(code) };
        if self.arguments.has_requests() {
            return self.end_with_requests(class);
        }
        // A message that was too long has been taken all the same.
        let is_receive = matches!(row.kind, Kind::Message | Kind::MatchedReceive) && row.has(Role::Status);
        if class != SUCCESS && !(is_receive && class == library.abi.err_truncate) {
            if row.frees()
                && let Some((handle, comm)) = self.thread.get().freed.take()
            {
                catch_panic(|| objects::comms::remember(handle, comm));
            }
            return self.commit(self.without_effect());
        }
        if !self.intent.is_whole {
            self.intent = complete_intent(library, self.arguments.erased(), self.thread, self.blank);
        }
        // Nothing follows from a partition's arrival, and a loop may ask about it any number of times.
        if self.found_nothing() || (row.kind == Kind::Peek && !row.has(Role::Win)) {
            return self.commit_poll();
        }
        if row.defines() {
            let object = intent::object(library, &self.arguments, Asking::Forbidden);
            let parent = object
                .and_then(|(handle, asking)| self.thread.get().caches.comms.get(handle, asking).cloned());
            catch_panic(|| objects::register(library, &self.arguments.erased(), parent.as_ref()));
        }

        let Intent { mut shape, mut send, .. } = self.intent;
        if let Some(status) = self.arguments.pointer(Role::Status) {
            // SAFETY: the call has just filled it.
            shape = with_status(shape, row.kind, unsafe { Status::at(library, status, 0) });
        }
        let matched = if row.kind == Kind::Probe { Role::Matched } else { Role::Started };
        if let Some(handle) =
            self.arguments.first_handle_behind(library, [matched, Role::Started, Role::Prepared])
        {
            (shape.handle, send.handle) = (handle as u64, handle as u64);
        }
        if sends_and_receives(row) {
            self.thread.get().buffer.push_part(send);
        }
        if row.kind == Kind::Probe && row.has(Role::Flag) && !row.has(Role::Matched) {
            return self.commit_probe(shape);
        }
        self.commit(shape);
    }

    /// The message stays where it is, so a loop that also waits for another finds it again and again.
    #[inline(always)]
    fn commit_probe(&mut self, found: Shape) {
        let key = || FxBuildHasher.hash_one((found.comm, found.peer, found.tag));
        if self.thread.get().buffer.has_found_before(self.enter, key) {
            return self.commit_poll();
        }
        self.commit(found);
        self.thread.get().buffer.go_on_polling(self.leave);
    }

    pub fn erased(self) -> Call {
        let Self { library, thread, arguments, intent, blank, enter, leave } = self;
        Call { library, thread, arguments: arguments.erased(), intent, blank, enter, leave }
    }

    /// Ends a call that initialises or finalises, as having lasted until now.
    pub fn end_as(mut self, op: Op) {
        self.leave = clock::now();
        self.commit(self.blank.doing(op, Mode::Blocking));
    }

    /// Shows this call as the thread's open one again, after calls beneath it.
    pub fn reopen(&mut self) {
        self.thread.get().buffer.open(self.intent.shape, self.enter);
    }

    #[inline(always)]
    fn without_effect(&self) -> Shape {
        let mut shape = self.blank;
        shape.comm = self.intent.shape.comm;
        shape
    }

    #[inline(always)]
    fn found_nothing(&self) -> bool {
        let answer = self.arguments.int_at(Role::Flag, 0).or(self.arguments.int_at(Role::DoneCount, 0));
        answer == Some(0)
    }

    #[inline(always)]
    fn commit(&mut self, shape: Shape) {
        self.thread.get().buffer.commit(shape, self.enter, self.leave);
    }

    #[inline(always)]
    fn commit_poll(&mut self) {
        let shape = self.intent.shape.doing(Op::Polls, Mode::Blocking);
        self.thread.get().buffer.commit_poll(shape, self.enter, self.leave);
    }
}

#[cold]
#[inline(never)]
fn complete_intent(library: &Library, arguments: Arguments, mut thread: Recording, blank: Shape) -> Intent {
    Intent::of(library, &arguments, &mut thread.get().caches, Asking::Allowed, blank)
}

#[inline(always)]
fn with_status(mut shape: Shape, kind: Kind, status: Status) -> Shape {
    match kind {
        // A read may meet the end of the file.
        Kind::Transfer => shape.received = shape.received.min(status.bytes()),
        Kind::Message | Kind::Probe if shape.peer == Peer::NONE => {
            if kind == Kind::Probe {
                shape = shape.doing(Op::Plain, Mode::Blocking);
            }
        }
        Kind::Probe => (shape.peer, shape.tag) = (status.source(), status.tag()),
        _ => (shape.peer, shape.tag, shape.received) = (status.source(), status.tag(), status.bytes()),
    }
    shape
}

/// Dropped only if an error handler throws, which leaves the thread outside a call that never returned.
struct Unreturned(Recording);

impl Drop for Unreturned {
    fn drop(&mut self) {
        self.0.get().buffer.close();
    }
}
