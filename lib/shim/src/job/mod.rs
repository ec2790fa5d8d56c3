//! This process as a rank of its job: the calls that start, pause and end its recording.
//!
//! `start` joins the run as `MPI_Init` returns. In `MPI_Finalize`, `finalize` meets the other ranks, starts
//! a `worker` process for the fold, and has `relay` carry that worker's bytes. `process` sees to loading,
//! forking and exiting, and `without_mpi` to programs that never start MPI.

mod attach;
mod child;
mod clock_sync;
mod closing;
mod exec;
mod finalize;
mod headroom;
mod inherited;
mod process;
mod relay;
mod start;
mod state;
mod team;
mod watch;
mod without_mpi;
mod worker;

use std::sync::atomic::Ordering;

use rankfold_mpi_api::abi::SUCCESS;
use rankfold_mpi_api::{Kind, Role};
use rankfold_rank_file::Op;

use crate::fault::catch_panic;
use crate::guard::Local;
use crate::sources::mpi::arguments::Arguments;
use crate::sources::mpi::call::Call;
use crate::sources::mpi::library::Library;
use crate::{message, recorder};
use state::{INITIALISATIONS, Stage};

/// The level at which, by the standard, `MPI_Pcontrol` flushes a tool's buffers and changes nothing else.
const FLUSH_LEVEL: i32 = 2;

#[cold]
pub fn turn(next: usize, arguments: Arguments, mut call: Option<Call>) -> i32 {
    let kind = arguments.row().kind;
    let Some(library) = Library::get().filter(|_| Stage::get() != Stage::Forked) else {
        if kind == Kind::Init && Stage::get() == Stage::Forked {
            message::say(
                "This process runs untraced: it was forked from one that was already being recorded.",
            );
        }
        return arguments.forward(next);
    };
    let is_last = INITIALISATIONS.load(Ordering::Relaxed) == 1;
    let code = match kind {
        Kind::Finalize if INITIALISATIONS.load(Ordering::Relaxed) > 0 => {
            finalize::around_finalize(&mut call, || {
                Local::get().admit_callbacks();
                arguments.forward(next)
            })
        }
        _ => arguments.forward(next),
    };
    catch_panic(|| {
        let op = match kind {
            Kind::Control => {
                match arguments.int(Role::Level) {
                    Some(FLUSH_LEVEL) => recorder::flush(),
                    level => recorder::set_paused(level == Some(0)),
                }
                Op::Plain
            }
            _ if code != SUCCESS => Op::Plain,
            Kind::Init | Kind::SessionInit => {
                INITIALISATIONS.fetch_add(1, Ordering::Relaxed);
                let is_first =
                    start::initialised(library, arguments.handle_behind(library, Role::NewSession));
                if is_first { Op::Init } else { Op::Plain }
            }
            _ => {
                let _ = INITIALISATIONS
                    .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |open| open.checked_sub(1));
                if is_last { Op::Finalize } else { Op::Plain }
            }
        };
        if let Some(call) = call {
            call.end_as(op);
        }
        if op == Op::Finalize && kind == Kind::Finalize {
            finalize::finish_unfolded();
        }
    });
    code
}

/// For an MPI library whose ABI is unknown.
pub fn refuse_library(title: &str) {
    recorder::turn_off();
    Stage::Over.set();
    if rankfold_launch::is_first_process() {
        message::say(&format!(
            "This MPI library is not one that Rankfold knows ({title}), so the program runs untraced. \
             Libraries with the ABI of Open MPI, MPICH or MPI-5 are traced."
        ));
    }
}
