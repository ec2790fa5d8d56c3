//! The way of every wrapped call: passed on as it is, or passed on and recorded.

mod stubs;

use std::sync::atomic::Ordering;

use rankfold_mpi_api::abi::SUCCESS;
use rankfold_mpi_api::{Kind, Role};

use crate::arch::{Caller, StubTarget};
use crate::fault::catch_panic;
use crate::guard::Local;
use crate::job;
use crate::sources::mpi::arguments::Arguments;
use crate::sources::mpi::call::{Call, is_turning_point};
use crate::sources::mpi::exports::Export;
use crate::sources::mpi::library::{Library, StatusSpace};
use crate::sources::mpi::site::{self, Origin};
use crate::sources::mpi::{library, objects};

/// Where a stub ends up. With a constant `FUNCTION`, all that follows is compiled for that one row.
struct Wrapper<const FUNCTION: u16>;

impl<const FUNCTION: u16> StubTarget for Wrapper<FUNCTION> {
    #[inline(always)]
    unsafe fn enter(export: usize, registers: &[usize], caller: Caller) -> i32 {
        // SAFETY: stubs point into a static.
        let export = unsafe { &*(export as *const Export) };
        // SAFETY: the stub left the program's arguments in the registers and on its stack.
        let arguments = unsafe { Arguments::<FUNCTION>::gather(export, registers, caller.stack_pointer) };
        let (next, local) = (export.next.load(Ordering::Acquire), Local::get());
        if next == 0 || local.is_nested(caller.stack_pointer) {
            return unusual(export, arguments.erased(), caller);
        }
        // SAFETY: this is that call.
        let _guard = unsafe { local.enter(caller.stack_pointer, false) };
        record(export, next, arguments, caller)
    }
}

/// The first call of all, one that the library lacks, one beneath another, or any under `--counters`.
#[cold]
#[inline(never)]
fn unusual(export: &Export, arguments: Arguments, caller: Caller) -> i32 {
    // A library's constructor may call MPI before ours has run.
    crate::sources::load();
    if export.linked.load(Ordering::Acquire) == 0
        && let Some(stub) = library::private_stub(export, caller)
    {
        return arguments.forward(stub);
    }
    let next = match library::link(export, job::refuse_library) {
        Ok(next) => next,
        Err(code) => return code,
    };
    let local = Local::get();
    let is_from_mpi = export.is_profiling
        || Library::get().is_none_or(|library| library.addresses.contains(&caller.return_address));
    let is_nested = local.is_nested(caller.stack_pointer) && (is_from_mpi || !was_abandoned(local, caller));
    let is_programs = || !export.is_profiling || site::origin(caller.return_address) == Origin::Binding;
    // An error handler may finalise. Beneath `MPI_Finalize`, though, that is the same call on its way.
    if is_nested && !(local.admits_callbacks() != (arguments.row().kind == Kind::Finalize) && is_programs()) {
        let code = pass(next, arguments);
        if code == SUCCESS && arguments.row().has(Role::NewComm) && is_programs() {
            catch_panic(|| objects::register_unrecorded(&arguments));
        }
        return code;
    }
    // SAFETY: this is that call.
    let _guard = unsafe { local.enter(caller.stack_pointer, is_nested) };
    let call = || record(export, next, arguments, caller);
    if is_nested { call() } else { crate::sources::counters::around_call(call) }
}

/// Whether the stack shows that the outer call is gone, although nothing has overwritten its frame.
/// This unwinds, so it is for the rare calls that come from the program while it seems to be inside MPI.
fn was_abandoned(local: &Local, caller: Caller) -> bool {
    local.outer_stack_pointer().and_then(|outer| crate::unwind::has_frame_at(caller, outer)) == Some(false)
}

#[inline(always)]
fn record<const F: u16>(export: &Export, next: usize, arguments: Arguments<F>, caller: Caller) -> i32 {
    let call = Call::begin(arguments, caller, export);
    if call.is_none()
        && let Some(stub) = library::private_stub(export, caller)
    {
        return arguments.erased().forward(stub);
    }
    if is_turning_point(arguments.row().kind) {
        return job::turn(next, arguments.erased(), call.map(Call::erased));
    }
    let Some(mut call) = call else { return pass(next, arguments.erased()) };
    let mut spare_status = StatusSpace::default();
    let code = call.forward(next, &mut spare_status);
    call.end(code);
    code
}

/// Even a call that is not recorded may free a handle that comes back as another object.
#[cold]
#[inline(never)]
fn pass(next: usize, arguments: Arguments) -> i32 {
    catch_panic(|| objects::release(&arguments));
    arguments.forward(next)
}
