//! Calls that are given requests: one record for each request that is started, ended, cancelled or freed.

use std::hash::Hasher;
use std::sync::atomic::Ordering;

use rankfold_mpi_api::abi::{SUCCESS, StatusPrivate};
use rankfold_mpi_api::{Kind, Position, Role};
use rankfold_rank_file::{Mode, Op, Shape};
use rustc_hash::FxHasher;

use super::Call;
use crate::sources::mpi::arguments::{Arguments, NULL_REQUEST};
use crate::sources::mpi::library::{Library, Status};
use crate::sources::mpi::requests::{HAS_CANCELLED, starts_so_far};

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
            && (0..self.arguments.request_count()).any(has_failed)
            && library.title.starts_with("Open MPI v4.")
    }

    /// `class` is that of the call's error, if any.
    #[inline(always)]
    pub(super) fn end_with_requests(&mut self, class: i32) {
        let (library, arguments) = (self.library, self.arguments);
        let (abi, row, count) = (&library.abi, arguments.row(), arguments.request_count());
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
        let is_test = class == SUCCESS && (row.has(Role::Flag) || row.has(Role::DoneCount));
        // A test leaves a persistent request in place, as asking for a status leaves any. It then succeeds
        // each time, so a loop that waits for another request finds it again and again.
        let requests =
            (0..listed).map(|position| told_index(&arguments, position)).filter(|&index| index < count);
        let thread = self.thread.get();
        let is_in_place =
            |index| thread.requests.handles.get(index) == Some(&arguments.request(library, index));
        let is_repeatable = is_test && requests.clone().all(is_in_place);
        if is_repeatable {
            let mut handles = requests.map(|index| arguments.request(library, index));
            let is_all_null = handles.clone().all(|handle| handle == NULL_REQUEST);
            let key = || {
                let mut hasher = FxHasher::with_seed(starts_so_far() as usize);
                handles.by_ref().for_each(|handle| hasher.write_u64(handle));
                hasher.finish()
            };
            if is_all_null || thread.buffer.has_found_before(self.enter, key) {
                return self.commit_poll();
            }
        }

        let mut last = None;
        for position in 0..listed {
            let index = if is_told { told_index(&arguments, position) } else { position };
            let mut shape = self.intent.shape;
            shape.handle = self.thread.get().requests.handles.get(index).copied().unwrap_or(NULL_REQUEST);
            if shape.handle == NULL_REQUEST {
                continue;
            }
            if !is_told {
                if row.kind != Kind::Complete || arguments.request(library, index) != NULL_REQUEST {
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
                shape.bytes =
                    Some(arguments.request(library, index)).filter(|&now| now != shape.handle).unwrap_or(0);
            }
            if let Some(earlier) = last.replace(shape) {
                self.thread.get().buffer.push_part(earlier);
            }
        }
        self.commit(last.unwrap_or(self.blank));
        if is_repeatable {
            self.thread.get().buffer.go_on_polling(self.leave);
        }
    }
}

/// Which of its requests a call says that it ended, at `position` in its list. Past them all, if none.
#[inline(always)]
fn told_index<const F: u16>(arguments: &Arguments<F>, position: usize) -> usize {
    let told = arguments.int_at(Role::Index, 0).or(arguments.int_at(Role::Indices, position));
    told.map_or(position, |index| index as usize)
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
