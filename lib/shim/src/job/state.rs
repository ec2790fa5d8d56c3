//! How far this process has come, and what it knows as a rank of an MPI job.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rankfold_launch::agreement::Verdict;
use rankfold_launch::{RunDirectory, Settings};

use super::closing::Obstacle;
use super::team::Team;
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
    Running,
    Over,
    /// A copy of a rank, which shares its files and must not touch them.
    Forked,
}

static STAGE: AtomicU8 = AtomicU8::new(Stage::BeforeMpi as u8);

impl Stage {
    pub fn get() -> Self {
        [Self::BeforeMpi, Self::Running, Self::Over, Self::Forked][usize::from(STAGE.load(Ordering::Acquire))]
    }

    pub fn set(self) {
        STAGE.store(self as u8, Ordering::Release);
    }
}
