//! The end of a recording: the rank file is completed and, where every rank is traced, the job folds it.
//!
//! That happens as `MPI_Finalize` deletes an attribute of ours on `MPI_COMM_SELF`. Set first, it is
//! deleted last: after the program's own callbacks, and while MPI still works.

use std::cell::Cell;
use std::io;
use std::sync::atomic::Ordering;

use memmap2::MmapOptions;
use rankfold_launch::worker::Part;
use rankfold_mpi_api::abi::SUCCESS;
use rankfold_rank_file::Op;

use super::clock_sync;
use super::closing::{Obstacle, Outcome, say_unfolded};
use super::relay::relay;
use super::state::{INITIALISATIONS, RANK, Rank, Stage};
use super::team::Team;
use super::worker::Worker;
use crate::fault::{SideEffectGuard, catch_panic};
use crate::guard::Local;
use crate::recorder::{self, clock};
use crate::sources::mpi::call::Call;
use crate::sources::mpi::library::{Library, Own, out};
use crate::unwind::is_in_signal_handler;
use crate::{locked, sources};

/// Room for a rank to complete its file and relay for its worker, and for MPI, which aborts if it lacks
/// memory for a message.
const RELAY_BYTES: usize = 16 << 20;
const RELAY_BYTES_PER_RANK: usize = 64;

thread_local! {
    /// The `MPI_Finalize` that this thread is inside.
    static FINALIZE: Cell<*mut Option<Call>> = const { Cell::new(std::ptr::null_mut()) };
}

/// Has `MPI_Finalize` call [`meet_and_fold`].
pub fn arrange(library: &Library) -> io::Result<()> {
    extern "C" fn decline_copy(_: usize, _: i32, _: usize, _: usize, _: usize, is_copied: &mut i32) -> i32 {
        *is_copied = 0;
        SUCCESS
    }
    extern "C" fn on_delete() -> i32 {
        // SAFETY: set only while the call that owns it waits beneath this frame.
        let call = unsafe { FINALIZE.get().as_mut() };
        // Even if `MPI_Finalize` was not seen, the other ranks are waiting.
        catch_panic(|| meet_and_fold(call));
        SUCCESS
    }
    let mut key = 0i32;
    let callbacks = (decline_copy as *const () as usize, on_delete as *const () as usize);
    // SAFETY: callbacks that suit every ABI, and a predefined communicator. A freed key lives on in use.
    unsafe {
        library.call(Own::Comm_create_keyval, &[callbacks.0, callbacks.1, out(&mut key), 0])?;
        library.call(Own::Comm_set_attr, &[library.handles.comm_self, key as usize, 0])?;
        library.call(Own::Comm_free_keyval, &[out(&mut key)])
    }
}

/// Runs the real `MPI_Finalize`. `call` is taken if it is recorded on the way.
pub fn around_finalize(call: &mut Option<Call>, finalize: impl FnOnce() -> i32) -> i32 {
    FINALIZE.set(call);
    let code = finalize();
    FINALIZE.set(std::ptr::null_mut());
    if has_sessions() {
        // A library may then have put off all of its work, deleting attributes too.
        catch_panic(|| meet_and_fold(Some(call)));
    }
    code
}

fn has_sessions() -> bool {
    INITIALISATIONS.load(Ordering::Relaxed) > 1
}

/// The ranks' last meeting: they compare clocks once more, and fold unless one of them knows an obstacle.
fn meet_and_fold(mut call: Option<&mut Option<Call>>) {
    let (_guard, _side_effects) = (Local::get().enter_own_work(), SideEffectGuard::begin());
    let take_team = |rank: &mut Rank| Some((rank.team.take()?, own_obstacle(rank)));
    let Some((team, own)) = locked(&RANK).as_mut().and_then(take_team) else { return };
    if let Some(Some(call)) = &mut call {
        call.reopen();
    }
    let obstacle = if is_in_signal_handler() {
        // The signal may have come inside MPI, which then delivers nothing, or inside `malloc`.
        drop(team);
        Obstacle::SignalHandler
    } else {
        match meet(&team, if call.is_some() { own } else { Some(Obstacle::Declined) }) {
            Ok(None) => return fold(team, call.and_then(Option::take)),
            Ok(Some(obstacle)) => {
                team.disband();
                obstacle
            }
            Err(_) => Obstacle::RankLost,
        }
    };
    if let Some(rank) = &mut *locked(&RANK) {
        rank.obstacle = obstacle;
    }
}

fn own_obstacle(rank: &Rank) -> Option<Obstacle> {
    if rank.run.is_none() || rank.settings.options.no_fold {
        return Some(Obstacle::Declined);
    }
    if has_sessions() {
        return Some(Obstacle::Sessions);
    }
    // A trial meets the limits of this process alone, such as `ulimit -v`.
    let need = RELAY_BYTES + RELAY_BYTES_PER_RANK * rank.world.ranks as usize;
    MmapOptions::new().len(need).map_anon().err().map(|_| Obstacle::Memory)
}

fn meet(team: &Team, own: Option<Obstacle>) -> io::Result<Option<Obstacle>> {
    team.barrier()?;
    let all = team.gather([clock::domain(), own.map_or(0, Obstacle::to_word)])?;
    clock_sync::compare(team, &all.iter().map(|&[domain, _]| domain).collect::<Vec<_>>())?;
    Ok(all.iter().filter_map(|&[_, word]| Obstacle::from_word(word)).max())
}

fn fold(team: Team, finalize: Option<Call>) {
    let Some(Rank { world, settings, run: Some(run), .. }) = locked(&RANK).take() else { return };
    catch_panic(|| finalize.map(|call| call.end_as(Op::Finalize)));
    Stage::Over.set();
    catch_panic(sources::finish);
    let part = Part { rank: world.rank, ranks: world.ranks, live_threads: recorder::threads() };
    let outcome = match relay(&team, Worker::start(settings, &run, Some(part), team.ranks_on_host)) {
        Ok(outcome) => {
            team.disband();
            outcome
        }
        Err(_) => Outcome::Stopped(Obstacle::RankLost),
    };
    if world.rank == 0 {
        outcome.tell(&run);
    }
}

/// Completes the rank file of a finalised rank, if the job has not tried to fold it.
pub fn finish_unfolded() {
    let Some(rank) = locked(&RANK).take() else { return };
    Stage::Over.set();
    sources::finish();
    if let Some(run) = rank.run.filter(|_| rank.verdict.is_leader) {
        run.close_entry();
        Outcome::Stopped(rank.obstacle).tell(&run);
    }
}

/// For a process that exits with MPI still initialised. Dropping its team releases ranks that wait for it.
pub fn leave_unfinished() {
    let Some(rank) = RANK.try_lock().ok().and_then(|mut rank| rank.take()) else { return };
    sources::leave_unfinished();
    if let Some(run) = rank.run.filter(|_| rank.verdict.is_leader) {
        run.close_entry();
        say_unfolded(&run, "The program ended without MPI_Finalize. Its calls are recorded.");
    }
}
