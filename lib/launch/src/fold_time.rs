//! How long a job may take to fold its trace before it leaves that to `rankfold-merge`.

use std::time::{Duration, SystemTime};

use crate::Settings;

/// Any job may take this long, and a longer one a fiftieth of its own length.
const LEAST: Duration = Duration::from_secs(10);
const RUN_PER_FOLD: u32 = 50;
/// Slurm looks for overdue jobs every 30 s, and by default kills them 30 s later. A job that lives well
/// beyond that has had its limit raised, which its environment does not show.
const OVERDUE: Duration = Duration::from_secs(120);

/// When the scheduler will end this job. Slurm says so from version 23.02; PBS and LSF do not.
pub fn scheduled_end() -> Option<SystemTime> {
    let seconds = std::env::var("SLURM_JOB_END_TIME").ok()?.trim().parse().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

pub fn allowed(settings: &Settings, now: SystemTime) -> Duration {
    let run = now.duration_since(settings.launched_at).unwrap_or_default();
    let wanted = settings.options.fold_seconds.unwrap_or(LEAST.max(run / RUN_PER_FOLD));
    let left = settings.scheduled_end.and_then(|end| match end.duration_since(now) {
        Ok(left) => Some(left),
        Err(past) => (past.duration() < OVERDUE).then_some(Duration::ZERO),
    });
    // The other half is for what the program and its script have still to do.
    left.map_or(wanted, |left| wanted.min(left / 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_run_and_the_scheduler() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let seconds_allowed = |now, end: Option<u64>| {
            let settings = Settings { scheduled_end: end.map(at), ..Settings::for_tests() };
            allowed(&settings, at(now)).as_secs()
        };
        assert_eq!([1, 500, 5000].map(|now| seconds_allowed(now, None)), [10, 10, 100]);
        assert_eq!([9000, 5060, 4990, 4000].map(|end| seconds_allowed(5000, Some(end))), [100, 30, 0, 100]);
    }
}
