//! The end of a recording: the rank file is completed and, where every rank is traced, the job folds it.
//!
//! That happens as `MPI_Finalize` deletes an attribute of ours on `MPI_COMM_SELF`. Set first, it is
//! deleted last: after the program's own callbacks, and while MPI still works.

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering;

use rankfold_launch::RunDirectory;
use rankfold_merge::{Share, TimelineOptions, fold_to_files};
use rankfold_mpi_api::abi::SUCCESS;
use rankfold_profile::text::shell_argument;
use rankfold_rank_file::run::{RANKS_DIRECTORY, rank_file_name};
use rankfold_rank_file::{Op, RankPaths};

use super::process::Stage;
use super::start::Rank;
use super::team::Team;
use super::{INITIALISATIONS, RANK, clock_sync, headroom, take_rank};
use crate::fault::{Unnoticed, is_planted, shielded};
use crate::guard::Local;
use crate::recorder::{self, clock};
use crate::sources::mpi::call::Call;
use crate::sources::mpi::library::{Library, Own, out};
use crate::{locked, message, sources};

thread_local! {
    /// The `MPI_Finalize` that this thread is inside.
    static FINALIZE: Cell<*mut Option<Call>> = const { Cell::new(std::ptr::null_mut()) };
}

/// What a rank brings to the last meeting, as bits.
const DECLINES: u64 = 1;
const HAS_SESSIONS: u64 = 2;
const LACKS_MEMORY: u64 = 4;

pub fn arrange(library: &Library) -> io::Result<()> {
    extern "C" fn decline_copy(_: usize, _: i32, _: usize, _: usize, _: usize, is_copied: &mut i32) -> i32 {
        *is_copied = 0;
        SUCCESS
    }
    extern "C" fn on_delete() -> i32 {
        // SAFETY: set only while the call that owns it waits beneath this frame.
        let call = unsafe { FINALIZE.get().as_mut() };
        // Even if `MPI_Finalize` was not seen, the other ranks are waiting.
        shielded(|| together(call));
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
        shielded(|| together(Some(call)));
    }
    code
}

fn has_sessions() -> bool {
    INITIALISATIONS.load(Ordering::Relaxed) > 1
}

fn together(mut call: Option<&mut Option<Call>>) {
    let (_guard, _unnoticed) = (Local::get().enter_own_work(), Unnoticed::begin());
    let taken =
        locked(&RANK).as_mut().and_then(|rank| rank.team.take().map(|team| (rank.obstacle(&team), team)));
    let Some((own, mut team)) = taken else { return };
    if let Some(Some(call)) = &mut call {
        call.reopen();
    }
    let own = if call.is_some() { own } else { DECLINES };
    let met = team.gather([clock::domain(), own]).and_then(|all| {
        clock_sync::compare(&team, &all.iter().map(|[domain, _]| *domain).collect::<Vec<_>>())?;
        Ok(all.iter().fold(0, |all, [_, own]| all | own))
    });
    let obstacles = met.unwrap_or(DECLINES);
    if let Some(rank) = &mut *locked(&RANK) {
        rank.obstacles = obstacles;
    }
    if obstacles == 0
        && let Some(rank) = take_rank()
    {
        shielded(|| call.and_then(Option::take).map(|call| call.end_as(Op::Finalize)));
        Stage::Over.set();
        shielded(sources::finish);
        fold(&mut team, &rank);
    }
    team.disband();
}

impl Rank {
    fn obstacle(&self, team: &Team) -> u64 {
        let file =
            |run: &RunDirectory| run.path().join(RANKS_DIRECTORY).join(rank_file_name(self.world.rank));
        match self.run.as_ref().filter(|_| !self.settings.options.no_fold) {
            None => DECLINES,
            Some(_) if has_sessions() => HAS_SESSIONS,
            Some(run) if !headroom::suffices(&file(run), team.ranks_on_host) => LACKS_MEMORY,
            Some(_) => 0,
        }
    }
}

fn fold(team: &mut Team, rank: &Rank) {
    let Some(run) = &rank.run else { return };
    let (directory, number) = (run.path(), rank.world.rank);
    let files = vec![RankPaths {
        version: rankfold_rank_file::FORMAT_VERSION,
        run: run.id,
        rank: number,
        ranks: rank.world.ranks,
        directory: directory.join(RANKS_DIRECTORY).into(),
        live_threads: recorder::threads(),
    }];
    let share = Share { ranks: rank.world.ranks, files, damage: Vec::new() };
    let is_faulty = is_planted("fold", number);
    let progress = |_, _| assert!(!is_faulty, "a planted fault");
    // Each rank holds its own slices, and may add only 64 MiB.
    const SLICES_PER_RANK: u64 = 300_000;
    let max_slices = TimelineOptions::DEFAULT_MAX_SLICES.min(SLICES_PER_RANK * u64::from(share.ranks));
    let timeline = TimelineOptions { max_slices, ..TimelineOptions::default() };
    match fold_to_files(team, share, &shown(&directory), &timeline, &progress) {
        Ok(None) => {}
        Ok(Some(folded)) => {
            rankfold_launch::epilog::forget(&directory);
            message::print(&folded.closing_lines());
        }
        Err(error) if number == 0 => {
            message::say(&format!("The job could not fold its trace: {error}."));
            say_next(&directory);
        }
        Err(_) => {}
    }
}

/// Relative if the program is still where the user started it.
pub fn shown(directory: &Path) -> std::path::PathBuf {
    let start = crate::settings::settings().map(|settings| Path::new(&settings.directory));
    let start = start.filter(|start| std::env::current_dir().is_ok_and(|now| now == *start));
    let relative = start.and_then(|start| directory.strip_prefix(start).ok());
    relative.filter(|path| !path.as_os_str().is_empty()).unwrap_or(directory).to_owned()
}

fn say_next(directory: &Path) {
    message::say(&format!("Next: rankfold-merge {}", shell_argument(&shown(directory))));
}

/// Completes the rank file of a finalised rank, if the job has not folded it.
pub fn alone() {
    let Some(rank) = take_rank() else { return };
    Stage::Over.set();
    sources::finish();
    let explanation = if !rank.verdict.all_traced {
        "Some ranks were not traced, or wrote to another directory, so the job did not fold its trace."
    } else if rank.settings.options.no_fold || rank.obstacles & DECLINES != 0 {
        "The run is recorded."
    } else if rank.obstacles & LACKS_MEMORY != 0 {
        "The run is recorded. The job has too little memory left to fold it."
    } else {
        "The run is recorded. A job cannot fold it while MPI sessions are open."
    };
    part(&rank, explanation);
}

/// For a process that exits with MPI still initialised.
pub fn unfinished() {
    let Some(rank) = RANK.try_lock().ok().and_then(|mut rank| rank.take()) else { return };
    sources::leave_unfinished();
    part(&rank, "The program ended without MPI_Finalize. Its calls are recorded.");
}

fn part(rank: &Rank, explanation: &str) {
    if let Some(run) = rank.run.as_ref().filter(|_| rank.verdict.is_spokesman) {
        run.close_entry();
        message::say(explanation);
        say_next(&run.path());
    }
}
