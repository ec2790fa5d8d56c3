//! Launches small MPI programs under the real commands, and reads what they wrote.
//!
//! A topic is a module in `suite/`; its programs are in `programs/`. A typical test:
//!
//! ```ignore
//! for mpi in Mpi::all() {
//!     let run = mpi.job("ring.c").ranks(2).args(["10"]).options(["--no-fold"]).run();
//!     run.merge([]).succeeded();
//!     assert_eq!(run.profile().calls("MPI_Send"), 20);
//!     assert!(run.report([]).succeeded().stdout.contains("MPI_Send"));
//!     assert_eq!(run.query("select count(*) n from flow")[0]["n"], 20);
//! }
//! ```
//!
//! | variable | effect |
//! | --- | --- |
//! | `RANKFOLD_TEST_MPIS` | The MPIs that `Mpi::all` gives; by default `openmpi4,mpich4`. |
//! | `RANKFOLD_TEST_BINARIES` | A directory of built commands to test, in place of building them. |
//!
//! A failed test prints the commands that it ran, and keeps its scratch directories.

mod job;
mod ledger;
mod mpi;
mod paths;
mod perfetto;
mod process;
mod profile;
mod run;

pub use job::Job;
pub use ledger::Ledger;
pub use mpi::{Family, Mpi};
pub use paths::{Scratch, binary, built, cargo, checkout, names_in, python, source, tool_cache};
pub use perfetto::{check_trace, queries, query};
pub use process::{Finished, Launch, Running, is_dead, signal, wait_until};
pub use profile::{ProfileExt, check_schema, read_profile};
pub use run::{Run, tool};
