//! How far this process has come, and what it knows as a rank of an MPI job.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rankfold_launch::agreement::Verdict;
use rankfold_launch::{RunDirectory, Settings};

use super::closing::Obstacle;
use super::team::Team;
use crate::settings::settings;
use crate::sources::mpi::objects::World;

/// `None` before MPI is initialised and after the recording is complete.
pub static RANK: Mutex<Option<Rank>> = Mutex::new(None);
/// The sessions that are open, and one more between `MPI_Init` and `MPI_Finalize`.
pub static INITIALISATIONS: AtomicUsize = AtomicUsize::new(0);

pub struct Rank {
    pub world: World,
    pub settings: &'static Settings,
    /// `None` if it could not be joined.
    pub run: Option<Arc<RunDirectory>>,
    pub verdict: Verdict,
    /// `None` unless every rank is traced, and again after their last meeting.
    pub team: Option<Team>,
    /// Why the job does not fold, as far as is known.
    pub obstacle: Obstacle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    BeforeMpi,
    /// It records as a rank without MPI, and may yet start MPI.
    WithoutMpi,
    Running,
    Over,
    /// A copy of a rank, which shares its files and must not touch them.
    Forked,
}

static STAGE: AtomicU8 = AtomicU8::new(Stage::BeforeMpi as u8);

impl Stage {
    pub fn get() -> Self {
        [Self::BeforeMpi, Self::WithoutMpi, Self::Running, Self::Over, Self::Forked]
            [usize::from(STAGE.load(Ordering::Acquire))]
    }

    pub fn set(self) {
        STAGE.store(self as u8, Ordering::Release);
    }
}

/// Whether this is the process that `rankfold-run` became.
pub fn is_launched_process() -> bool {
    settings().is_some_and(|settings| settings.launched_pid == std::process::id())
}

/// Whether it is, and has no child that has ended. No other process can then have made a run for it.
pub fn is_only_process() -> bool {
    // SAFETY: all zeros is a valid `rusage`, and a valid place to write one.
    let had_children = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) == 0 && usage.ru_minflt > 0
    };
    is_launched_process() && !had_children
}
