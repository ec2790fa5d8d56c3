//! Calls that are given requests: one record for each request that is started, ended, cancelled or freed.

use std::sync::atomic::{AtomicBool, Ordering};

use rankfold_mpi_api::abi::{SUCCESS, StatusPrivate};
use rankfold_mpi_api::{Kind, Position, Role};
use rankfold_rank_file::{Mode, Op, Shape};

use super::{Arguments, Call};
use crate::fault::shielded;
use crate::recorder::Buffer;
use crate::sources::mpi::library::{Library, Status, StatusSpace, out};

/// Stands for the null request, whose value differs between libraries.
const NULL: u64 = 0;
/// A test is over in a moment, so a dead job's report needs few of its requests.
const SHOWN_OF_A_TEST: usize = 8;

/// Until a program cancels something, no status needs a look.
static HAS_CANCELLED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Requests {
    /// As they were on entry: completion overwrites them.
    handles: Vec<u64>,
    /// For the statuses that the program ignores.
    statuses: Vec<StatusSpace>,
}

/// `None` if there is no memory for them, and recording has stopped.
#[inline(always)]
fn at_least<T: Clone + Default>(items: &mut Vec<T>, count: usize) -> Option<&mut [T]> {
    #[cold]
    #[inline(never)]
    fn grow<T: Clone + Default>(items: &mut Vec<T>, count: usize) {
        shielded(|| {
            let mut larger = Vec::new();
            larger.try_reserve_exact(count.next_power_of_two()).expect("no memory for a call's requests");
            larger.resize(larger.capacity(), T::default());
            // A suspended user-level thread may have lent the old ones to MPI.
            std::mem::forget(std::mem::replace(items, larger));
        });
    }
    if items.len() < count {
        grow(items, count);
    }
    items.get_mut(..count)
}

#[inline(always)]
fn handle_now<const F: u16>(library: &Library, arguments: &Arguments<F>, index: usize) -> u64 {
    let handle = arguments.handle_at(library, Role::Requests, index);
    handle.filter(|&handle| handle != library.handles.request_null).map_or(NULL, |handle| handle as u64)
}

#[inline(always)]
fn request_count<const F: u16>(arguments: &Arguments<F>) -> usize {
    arguments.int(Role::RequestCount).unwrap_or(1).max(0) as usize
}

impl Requests {
    #[inline(always)]
    pub fn remember<const F: u16>(
        &mut self,
        library: &Library,
        arguments: &mut Arguments<F>,
        buffer: &mut Buffer,
    ) -> Option<()> {
        let row = arguments.row();
        let count = request_count(arguments);
        let handles = at_least(&mut self.handles, count)?;
        for (index, handle) in handles.iter_mut().enumerate() {
            *handle = handle_now(library, arguments, index);
        }
        match row.kind {
            Kind::Complete if row.has(Role::Flag) => buffer.set_awaited(handles, SHOWN_OF_A_TEST),
            Kind::Complete => buffer.set_awaited(handles, usize::MAX),
            Kind::Cancel => HAS_CANCELLED.store(true, Ordering::Relaxed),
            _ => {}
        }
        if arguments.word(Role::Statuses) == Some(library.abi.status_ignore) {
            arguments.replace(Role::Statuses, out(at_least(&mut self.statuses, count)?));
        }
        Some(())
    }
}

impl<const F: u16> Call<F> {
    /// Given statuses, Open MPI 4's `MPI_Waitall` reports a persistent request's error only there. The
    /// program gave none, and would have had it as the result.
    #[inline(always)]
    pub(super) fn has_swallowed_error(&mut self) -> bool {
        let (library, own) = (self.library, self.thread.get().requests.statuses.as_ptr() as usize);
        // SAFETY: asked only if the call has filled one of our statuses for each request.
        let has_failed = |at| unsafe { Status::at(library, own, at) }.error() != SUCCESS;
        self.arguments.row().function.0 == Position::Waitall as u16
            && library.abi.status_private == StatusPrivate::OpenMpi
            && self.arguments.word(Role::Statuses) == Some(own)
            && (0..request_count(&self.arguments)).any(has_failed)
            && library.title.starts_with("Open MPI v4.")
    }

    /// `class` is that of the call's error, if any.
    #[inline(always)]
    pub(super) fn end_with_requests(&mut self, class: i32) {
        let (library, arguments) = (self.library, self.arguments);
        let (abi, row, count) = (&library.abi, arguments.row(), request_count(&arguments));
        // Only these errors say which requests completed.
        let is_told = class == SUCCESS
            || (row.kind == Kind::Complete && (class == abi.err_truncate || class == abi.err_in_status));
        if class == SUCCESS && self.found_nothing() {
            return self.commit_poll();
        }

        let listed = match arguments.int_at(Role::DoneCount, 0) {
            Some(done) if is_told => (done.max(0) as usize).min(count),
            _ if is_told && row.has(Role::Index) => 1,
            _ => count,
        };
        let mut last = None;
        for position in 0..listed {
            let told = if is_told {
                arguments.int_at(Role::Index, 0).or(arguments.int_at(Role::Indices, position))
            } else {
                None
            };
            let index = told.map_or(position, |index| index as usize);
            let mut shape = self.intent.shape;
            shape.handle = self.thread.get().requests.handles.get(index).copied().unwrap_or(NULL);
            if shape.handle == NULL {
                continue;
            }
            if !is_told {
                if row.kind != Kind::Complete || handle_now(library, &arguments, index) != NULL {
                    continue;
                }
                shape = shape.doing(Op::Aborted, Mode::Blocking);
            } else if let Some(statuses) =
                arguments.pointer(Role::Status).or(arguments.pointer(Role::Statuses))
            {
                // SAFETY: the call has one status for each request that it lists.
                let Some(ended) =
                    completion(library, shape, unsafe { Status::at(library, statuses, position) }, class)
                else {
                    continue;
                };
                shape = ended;
            } else if row.kind == Kind::Start {
                // Open MPI swaps a buffered send's request if the last message has not left yet.
                shape.bytes = Some(handle_now(library, &arguments, index))
                    .filter(|&now| now != shape.handle)
                    .unwrap_or(0);
            }
            if let Some(earlier) = last.replace(shape) {
                self.thread.get().buffer.push_part(earlier);
            }
        }
        self.commit(last.unwrap_or(self.blank));
    }
}

/// `None` for a request that is still pending after another failed.
#[inline(always)]
fn completion(library: &Library, mut shape: Shape, status: Status, call_class: i32) -> Option<Shape> {
    let abi = &library.abi;
    let mut has_failed = false;
    if call_class == abi.err_in_status && status.error() != SUCCESS {
        let class = library.error_class(status.error());
        has_failed = Some(class).filter(|&class| class != abi.err_pending)? != abi.err_truncate;
    }
    if has_failed || (HAS_CANCELLED.load(Ordering::Relaxed) && status.is_cancelled()) {
        return Some(shape.doing(Op::Aborted, Mode::Blocking));
    }
    (shape.peer, shape.tag, shape.received) = (status.source(), status.tag(), status.bytes());
    Some(shape)
}
