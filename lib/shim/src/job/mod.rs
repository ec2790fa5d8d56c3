//! This process as a rank of its job: the calls that start, pause and end its recording.

mod clock_sync;
mod conclude;
mod headroom;
mod process;
mod start;
mod team;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rankfold_mpi_api::abi::SUCCESS;
use rankfold_mpi_api::{Kind, Role};
use rankfold_rank_file::Op;

use crate::fault::shielded;
use crate::guard::Local;
use crate::sources::mpi::call::{Arguments, Call};
use crate::sources::mpi::library::Library;
use crate::{locked, message, recorder};
use process::Stage;
use start::Rank;

/// `None` before MPI is initialised and after the recording is complete.
static RANK: Mutex<Option<Rank>> = Mutex::new(None);
/// The sessions that are open, and one more between `MPI_Init` and `MPI_Finalize`.
static INITIALISATIONS: AtomicUsize = AtomicUsize::new(0);

#[cold]
pub fn turn(next: usize, arguments: Arguments, mut call: Option<Call>) -> i32 {
    let kind = arguments.row().kind;
    let Some(library) = Library::get().filter(|_| Stage::get() != Stage::Forked) else {
        return arguments.forward(next);
    };
    let is_last = INITIALISATIONS.load(Ordering::Relaxed) == 1;
    let code = match kind {
        Kind::Finalize if INITIALISATIONS.load(Ordering::Relaxed) > 0 => {
            conclude::around_finalize(&mut call, || {
                Local::get().admit_callbacks();
                arguments.forward(next)
            })
        }
        _ => arguments.forward(next),
    };
    shielded(|| {
        let op = match kind {
            Kind::Control => {
                recorder::set_paused(arguments.int(Role::Level) == Some(0));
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
            conclude::alone();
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

fn take_rank() -> Option<Rank> {
    locked(&RANK).take()
}
