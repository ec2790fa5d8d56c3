//! The library that `rankfold-run` preloads. It is built without `mpi.h` and linked to no MPI.
//!
//! A call enters through [`exports`], passes the guard in [`intercept`], is put into records by [`call`]
//! and stored by [`recorder`]. [`job`] starts the recording in `MPI_Init` and folds it in `MPI_Finalize`.
//! Nothing here may harm the program: on any fault, recording stops and calls pass through.

mod arch;
mod call;
mod exports;
mod fault;
mod guard;
mod intercept;
mod job;
mod kept_file;
mod library;
mod marks;
mod message;
mod modules;
mod objects;
mod recorder;
mod site;
mod sources;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The program's own allocator may be the very thing that is calling.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// A panic stops recording, after which the state is only read to end in good order.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
