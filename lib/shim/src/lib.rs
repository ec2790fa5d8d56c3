//! The library that `rankfold-run` preloads. It is built without `mpi.h` and linked to no MPI.
//!
//! Each of the [`sources`] turns what the program does into records, which
//! [`recorder`] stores. [`job`] starts the recording in `MPI_Init` and folds it in `MPI_Finalize`.
//! Nothing here may harm the program: on any fault, recording stops and calls pass through.

mod allocator;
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
mod state;
mod symbols;
mod threads;
mod unwind;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic stops recording, after which the state is only read to end in good order.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
