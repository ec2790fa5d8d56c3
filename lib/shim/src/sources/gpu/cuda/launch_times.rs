//! When the latest launches began. CUPTI only estimates where the device's clock lies on the host's, and these
//! tell by how much that estimate is too early.

use std::sync::atomic::{AtomicU64, Ordering};

use rankfold_rank_file::{LaunchId, Tick};

/// Far more than a buffer of activity records holds.
const REMEMBERED: usize = 1 << 14;

struct Launch {
    id: AtomicU64,
    enter: AtomicU64,
}

static LAUNCHES: [Launch; REMEMBERED] =
    [const { Launch { id: AtomicU64::new(0), enter: AtomicU64::new(0) } }; REMEMBERED];

pub fn note(id: LaunchId, enter: Tick) {
    let launch = &LAUNCHES[id.0.get() as usize % REMEMBERED];
    launch.id.store(id.0.get(), Ordering::Relaxed);
    launch.enter.store(enter.0, Ordering::Release);
}

/// The launch came before its operation was delivered, so only a later one can be changing the entry. Its id
/// is stored before its time, and read after.
pub fn of(id: LaunchId) -> Option<Tick> {
    let launch = &LAUNCHES[id.0.get() as usize % REMEMBERED];
    let enter = launch.enter.load(Ordering::Acquire);
    (launch.id.load(Ordering::Relaxed) == id.0.get()).then_some(Tick(enter))
}
