//! OpenMP, through the tool interface (OMPT) of its runtime.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_int, c_uint};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rankfold_rank_file::{Label, Mark, Tick};
use rustc_hash::FxHashSet;

use super::events::{as_own_work, record};
use super::source::{Ending, Hooks, Source, Start, Switch, notice};
use crate::modules;
use crate::recorder::clock;
use crate::symbols::{NextDefinition, Scope};
use crate::threads::PerThread;

static SWITCH: Switch = Switch::new(|options| options.openmp);
pub static SOURCE: Source = Source { switch: &SWITCH, hooks: Hooks { start, finish, ..Hooks::NONE } };

const BEGIN: c_int = 1;
const END: c_int = 2;
const ALWAYS: c_int = 5;
/// In a task's word: it is at a barrier, where it may give way to other tasks.
const IS_WAITING: u64 = 1;
/// A lock that is had this quickly was free.
const SHORTEST_LOCK_WAIT_NS: u64 = 400;

/// The word that the runtime keeps for a tool with each team and each task.
type Word<'a> = Option<&'a Cell<u64>>;

static IS_ATTACHED: AtomicBool = AtomicBool::new(false);
static SHORTEST_LOCK_WAIT_TICKS: AtomicU64 = AtomicU64::new(u64::MAX);
static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
/// The places at which a thread has started teams. Their modules are in the rank file.
static SITES: PerThread<RefCell<FxHashSet<usize>>> = PerThread::new();

thread_local! {
    /// How many teams this thread has started and not joined.
    static TEAMS: Cell<u64> = const { Cell::new(0) };
    static ASKED_FOR_LOCK: Cell<Tick> = const { Cell::new(Tick(0)) };
}

/// Names the innermost team that this thread started. It repeats, which makes it cost no space.
fn own_team() -> u64 {
    TEAMS.with(|teams| ((teams.as_ptr() as u64) << 8) + teams.get())
}

fn mark(mark: Mark, team: u64) {
    record(&SWITCH, |writer| writer.commit_now(mark.shape(Label::NONE, team)));
}

extern "C" fn parallel_begin(_: usize, _: usize, team: Word, _: c_uint, _: c_int, return_address: usize) {
    TEAMS.set(TEAMS.get() + 1);
    team.inspect(|team| team.set(own_team()));
    record(&SWITCH, |writer| {
        let mut shape = Mark::Fork.shape(Label::NONE, own_team());
        shape.site = return_address as u64;
        SITES.with_or_default(|known| {
            if known.borrow_mut().insert(return_address) {
                modules::containing(return_address).inspect(|module| module.define());
            }
        });
        writer.commit_now(shape);
    });
}

extern "C" fn parallel_end() {
    mark(Mark::Join, own_team());
    TEAMS.set(TEAMS.get().saturating_sub(1));
}

/// A worker hears that its task has ended only when it is next woken, so the join stands for that.
extern "C" fn implicit_task(endpoint: c_int, team: Word, task: Word) {
    if let Some((team, task)) = team.zip(task).filter(|(team, _)| endpoint == BEGIN && team.get() != 0) {
        task.set(0);
        mark(Mark::Work, team.get());
    }
}

extern "C" fn wait(_kind: c_int, endpoint: c_int, _: usize, task: Word) {
    if let BEGIN | END = endpoint {
        task.inspect(|task| task.set(if endpoint == BEGIN { IS_WAITING } else { 0 }));
        mark(if endpoint == BEGIN { Mark::Wait } else { Mark::Resume }, 0);
    }
}

extern "C" fn task_schedule(prior: Word, _status: c_int, next: Word) {
    match [prior, next].map(|task| task.map(|task| task.get() == IS_WAITING)) {
        [Some(true), Some(false)] => mark(Mark::Resume, 0),
        [Some(false), Some(true)] => mark(Mark::Wait, 0),
        _ => {}
    }
}

/// Not recorded by itself, since a test of a lock may never be followed by having it.
extern "C" fn mutex_acquire() {
    ASKED_FOR_LOCK.set(clock::now());
}

extern "C" fn mutex_acquired() {
    let (asked, had) = (ASKED_FOR_LOCK.replace(Tick(u64::MAX)), clock::now());
    if asked != Tick(0) && had.0.saturating_sub(asked.0) >= SHORTEST_LOCK_WAIT_TICKS.load(Ordering::Relaxed) {
        record(&SWITCH, |writer| {
            writer.buffer.commit(
                Mark::LockWait.shape(Label::NONE, 0).hidden_if(writer.is_paused),
                asked,
                had,
            );
        });
    }
}

/// Each with its number in `ompt_callbacks_t`.
const CALLBACKS: [(c_int, *const ()); 7] = [
    (3, parallel_begin as _),
    (4, parallel_end as _),
    (6, task_schedule as _),
    (7, implicit_task as _),
    (16, wait as _),
    (26, mutex_acquire as _),
    (27, mutex_acquired as _),
];

type SetCallback = unsafe extern "C" fn(c_int, *const ()) -> c_int;

unsafe extern "C" fn initialize(lookup: unsafe extern "C" fn(*const c_char) -> Option<SetCallback>) -> c_int {
    let ticks = as_own_work(|| Some(clock::ticks_in(SHORTEST_LOCK_WAIT_NS)));
    SHORTEST_LOCK_WAIT_TICKS.store(ticks.unwrap_or(u64::MAX), Ordering::Relaxed);
    // SAFETY: each callback takes the first of the arguments that the standard gives it.
    let is_whole = unsafe {
        lookup(c"ompt_set_callback".as_ptr())
            .is_some_and(|set| CALLBACKS.into_iter().all(|(event, callback)| set(event, callback) == ALWAYS))
    };
    // Without every event, idle time would pass for work.
    IS_ATTACHED.store(is_whole, Ordering::Release);
    is_whole.into()
}

extern "C" fn finalize() {}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *mut [usize; 3] {
    if SWITCH.is_on() {
        let tool = [initialize as *const () as usize, finalize as *const () as usize, 0];
        return as_own_work(|| Some(Box::into_raw(Box::new(tool)))).unwrap_or_default();
    }
    type StartTool = unsafe extern "C" fn(c_uint, *const c_char) -> *mut [usize; 3];
    // SAFETY: the standard gives every tool's function of this name that type.
    static NEXT: NextDefinition<StartTool> = unsafe { NextDefinition::new("ompt_start_tool\0") };
    // SAFETY: these are the runtime's own arguments.
    NEXT.get().map(|other_tool| unsafe { other_tool(version, runtime) }).unwrap_or_default()
}

/// Under GCC's runtime it is already certain that nothing will be recorded. Any other may yet start.
fn start(start: &Start) {
    if is_gnu_runtime() && needs_explaining() {
        start.warn(NO_INTERFACE.into());
    }
}

fn finish(ending: Ending) {
    if ending == Ending::Orderly && needs_explaining() {
        notice(if is_gnu_runtime() { NO_INTERFACE } else { NO_RUNTIME });
    }
}

const NO_INTERFACE: &str = "--openmp records nothing under GCC's libgomp, which has no tool interface. Each thread's \
    MPI calls and regions are still recorded. For parallel regions and idle time, run the same program on LLVM's \
    runtime: mpirun env LD_PRELOAD=libomp.so.5 rankfold-run --openmp PROGRAM";
const NO_RUNTIME: &str = "--openmp recorded nothing: no OpenMP runtime with a full tool interface started. Check that \
    the program was built with -fopenmp, and that OMP_TOOL is not disabled.";

fn is_gnu_runtime() -> bool {
    modules::find_map(|module| module.is_named(&["libgomp"]).then_some(())).is_some()
        && Scope::providing(c"__kmpc_fork_call").is_none()
}

/// True at most once.
fn needs_explaining() -> bool {
    !IS_ATTACHED.load(Ordering::Acquire) && !IS_EXPLAINED.swap(true, Ordering::Relaxed)
}
