//! The library that `rankfold-run` preloads. It is built without `mpi.h` and linked to no MPI.
//!
//! Each of the [`sources`] turns what the program does into records, which
//! [`recorder`] stores. [`job`] starts the recording in `MPI_Init` and folds it in `MPI_Finalize`.
//! Nothing here may harm the program: on any fault, recording stops and calls pass through.

mod arch;
mod fault;
mod guard;
mod intercept;
mod job;
mod kept_file;
mod message;
mod modules;
mod recorder;
mod settings;
mod sources;
mod symbols;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The program's own allocator may be the very thing that is calling.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// A panic stops recording, after which the state is only read to end in good order.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
