//! Each host's clock, and what its ranks recorded about it.

use rankfold_rank_file::{ClockSync, RESOLUTION_NS};

use crate::job::{Job, Syncs};

/// What rank 0's clock reads when the job starts, less the greatest offset.
const UPTIME_NS: u64 = 1_000_000_000_000;
const WRONG_BY_NS: u64 = 10_000_000;

pub(crate) struct HostClock {
    host: u32,
    /// What it reads when the job starts.
    start_ns: u64,
    /// Nanoseconds gained a nanosecond.
    drift: f64,
}

impl HostClock {
    pub fn of(job: &Job, host: u32) -> Self {
        let offset_ns = spread(job, host, 0, job.offset_ns);
        let start_ns = (UPTIME_NS + job.offset_ns).saturating_add_signed(offset_ns);
        let drift = spread(job, host, 1, u64::from(job.drift_ppm) * 1000) as f64 / 1e9;
        Self { host, start_ns: start_ns - start_ns % RESOLUTION_NS, drift }
    }

    /// What it reads `ns` into the job.
    #[inline]
    pub fn reading(&self, ns: u64) -> u64 {
        (self.start_ns + ns).saturating_add_signed((ns as f64 * self.drift) as i64)
    }

    /// The comparison made `ns` into the job, at its start if that is zero.
    pub fn sync(&self, job: &Job, ns: u64) -> Option<ClockSync> {
        let error_ns = match job.syncs {
            _ if self.host == 0 => return None,
            Syncs::Missing => return None,
            Syncs::StartOnly if ns > 0 => return None,
            Syncs::Right | Syncs::StartOnly => 0,
            Syncs::Wrong => spread(job, self.host, 2 + ns, WRONG_BY_NS),
        };
        let at_ns = self.reading(ns);
        let offset_ns = Self::of(job, 0).reading(ns) as i64 - at_ns as i64 + error_ns;
        Some(ClockSync { at_ns, offset_ns, uncertainty_ns: job.latency_ns })
    }
}

/// Zero for rank 0's host. For others, from half of `most` to all of it, with either sign.
fn spread(job: &Job, host: u32, purpose: u64, most: u64) -> i64 {
    let size = (most - job.draw((host, !purpose), most / 2)) as i64;
    match host {
        0 => 0,
        _ if job.draw((!host, !purpose), 1) == 0 => size,
        _ => -size,
    }
}
