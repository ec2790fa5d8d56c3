//! Records a program that never starts MPI, as a rank of its launcher's job or as the only one.
//!
//! Nothing tells beforehand whether a program will start MPI, since it may load the library late. So as a
//! rule its events wait in memory, and it gets its file as it exits. If samples or meters are asked for,
//! it gets one at once. Should it start MPI after all, its recording moves to the run of the MPI job.
//!
//! The fold falls to the processes that `rankfold-run` became, which may be wrapper scripts. They end
//! after the ranks, and the last of them starts one worker for the whole run.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rankfold_launch::agreement::is_last_to_end;
use rankfold_launch::{Job, Place, Role, RunDirectory, Settings, Subject, is_first_process};
use rankfold_text::shell_argument;

use super::attach::{Start, attach};
use super::closing::{self, Obstacle, Outcome};
use super::inherited;
use super::state::{Stage, is_launched_process, is_only_process};
use super::worker::Worker;
use crate::fault::{SideEffectGuard, catch_panic};
use crate::guard::Local;
use crate::recorder::clock;
use crate::settings::settings;
use crate::symbols::{NextDefinition, Scope, next_definitions};
use crate::unwind::is_in_signal_handler;
use crate::{message, sources};

/// A process that is a rank unless it starts MPI, or turns out to help a program that matters more.
struct Candidate {
    /// A forked child has a copy of this, and is no candidate.
    pid: u32,
    place: Option<Place>,
    subject: Subject,
    started_ns: u64,
}

static CANDIDATE: OnceLock<Candidate> = OnceLock::new();
/// Holds `None` if the run could not be joined.
static RUN: OnceLock<Option<Arc<RunDirectory>>> = OnceLock::new();

next_definitions! {
    unsafe AT_THREAD_EXIT = "__cxa_thread_atexit_impl" =>
        extern "C" fn(extern "C" fn(usize), usize, *const Candidate) -> c_int;
}

/// `exit` runs its thread's destructors first of all. In an exit handler we would keep the program's other
/// threads running for the length of the fold with their static data already destroyed.
fn end_with_this_thread(candidate: &'static Candidate) {
    extern "C" fn destructor(_: usize) {
        end();
    }
    // The last argument is any address in the library that has the destructor.
    AT_THREAD_EXIT.get().inspect(|register| _ = register(destructor, 0, candidate));
}

/// As the library is loaded.
pub fn begin() {
    let (_guard, _side_effects) = (Local::get().enter_own_work(), SideEffectGuard::begin());
    let Some(settings) = settings().filter(|_| Stage::get() == Stage::BeforeMpi) else { return };
    let Some(candidate) = candidate(settings) else { return };
    let candidate = CANDIDATE.get_or_init(|| candidate);
    // SAFETY: the call has no arguments. Another thread would run the destructor as it ends.
    if unsafe { libc::syscall(libc::SYS_gettid) } == i64::from(candidate.pid) {
        end_with_this_thread(candidate);
    }
    // torchrun ends a job with signals, which leave no time to write at exit.
    let is_wanted_now =
        settings.options.measures_from_start() || candidate.place.is_some_and(|place| place.is_torch);
    if is_wanted_now && Scope::AFTER_US.find(c"MPI_Init").is_none() {
        become_rank(settings, candidate);
    }
}

fn candidate(settings: &Settings) -> Option<Candidate> {
    let place = Place::from_environment();
    let subject = match Role::of(&std::env::current_exe().ok()?) {
        _ if inherited::is_nested() || inherited::is_helper(place) => return None,
        Role::Wrapper => return None,
        Role::Command => is_launched_process().then_some(Subject::Command)?,
        Role::Program => {
            inherited::pass_on_program(place);
            if place.is_none() || place == settings.place { Subject::Program } else { Subject::InnerJob }
        }
    };
    let place = if subject == Subject::InnerJob { place } else { settings.place };
    Some(Candidate { pid: std::process::id(), place, subject, started_ns: clock::host_ns() })
}

/// The runs that other processes have made under this `rankfold-run`.
fn runs_of_launch(settings: &Settings) -> Vec<RunDirectory> {
    // A child that was never waited for is not seen, and its run must not be moved aside for ours.
    if is_only_process() && settings.output().is_none() {
        Vec::new()
    } else {
        RunDirectory::all_of_launch(settings)
    }
}

fn become_rank(settings: &Settings, candidate: &Candidate) {
    if runs_of_launch(settings).iter().any(|run| run.subject() > candidate.subject) {
        return;
    }
    Stage::WithoutMpi.set();
    let job = Job::without_mpi(settings, candidate.place, candidate.subject);
    let run = RUN.get_or_init(|| attach(settings, &job, Start::Process(candidate.started_ns)));
    if let Some(run) = run.as_ref().filter(|_| job.rank == 0 && !is_launched_process()) {
        run.remove_helpers(settings);
    }
}

/// As the process exits, in any way. Only the first call does anything.
pub fn end() {
    static HAS_ENDED: AtomicBool = AtomicBool::new(false);
    // A child of `vfork` may come here, and must change nothing of its parent's.
    let candidate = CANDIDATE.get().filter(|candidate| candidate.pid == std::process::id());
    let Some(settings) = settings().filter(|_| candidate.is_some() || is_launched_process()) else { return };
    if !matches!(Stage::get(), Stage::BeforeMpi | Stage::WithoutMpi) || HAS_ENDED.swap(true, Ordering::AcqRel)
    {
        return;
    }
    let (_guard, _side_effects) = (Local::get().enter_own_work(), SideEffectGuard::begin());
    catch_panic(|| {
        // The signal may have come inside `malloc`, without which no thread or worker can be started.
        let is_interrupted = is_in_signal_handler();
        if let Some(candidate) = candidate.filter(|_| Stage::get() == Stage::BeforeMpi && !is_interrupted) {
            crate::state::set_attached_at_exit();
            become_rank(settings, candidate);
        }
        if Stage::get() == Stage::WithoutMpi {
            Stage::Over.set();
            if is_interrupted { sources::leave_unfinished() } else { sources::finish() }
        }
        if is_launched_process() && !inherited::is_nested() {
            conclude_launch(settings, is_interrupted);
        }
    });
}

fn conclude_launch(settings: &Settings, is_interrupted: bool) {
    // Listing a directory needs `malloc`.
    let others = if is_interrupted { Vec::new() } else { runs_of_launch(settings) };
    let own = RUN.get().and_then(Option::as_deref);
    let others = others.iter().filter(|other| own.is_none_or(|own| own.id != other.id));
    let runs: Vec<&RunDirectory> = others.chain(own).collect();
    match runs.iter().map(|run| run.subject()).max() {
        // Its own ranks have spoken for it.
        Some(Subject::Mpi) => {}
        Some(subject) => {
            let meant = runs.iter().filter(|run| run.subject() == subject);
            meant.for_each(|run| fold_if_last(settings, run, is_interrupted));
        }
        None if is_interrupted && !is_only_process() => {}
        None if RUN.get().is_none() && is_first_process() => message::say(&format!(
            "Nothing was recorded: {} made no call to MPI_Init, and ran no program of yours that could be seen. \
             It may start its ranks without this environment. Put rankfold-run right in front of the program.",
            settings.launched_program
        )),
        None => {}
    }
}

fn fold_if_last(settings: &Settings, run: &RunDirectory, is_interrupted: bool) {
    let (rank, ranks) = settings.place.map_or((0, 1), |place| (place.rank, place.ranks));
    if ranks > 1 && !run.ranks().is_ok_and(|directory| is_last_to_end(&directory, rank, ranks)) {
        // The last may never end in good order, and the user must still learn where the run is.
        if let Some(path) = run.path().ok().filter(|_| rank == 0) {
            let path = shell_argument(&closing::shown(&path));
            message::say(&format!("Rank 0 has ended without a call to MPI, and is recorded in {path}."));
        }
        return;
    }
    run.close_entry();
    let worker = if settings.options.no_fold {
        Err(Obstacle::Declined)
    } else if is_interrupted {
        Err(Obstacle::SignalHandler)
    } else {
        Worker::start(settings, run, None, 1)
    };
    // The only worker has nobody to swap with.
    let outcome = Outcome::of(worker.and_then(|mut worker| worker.next_message()));
    outcome.unwrap_or(Outcome::Stopped(Obstacle::FoldFailed)).tell(run);
}
