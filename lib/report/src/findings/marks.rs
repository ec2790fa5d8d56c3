//! What regions, OpenMP and file I/O add to the findings.

use rankfold_profile::text::{bytes, counted, duration};
use rankfold_profile::{OpenMp, ParallelRegion, Profile, RankSet, ThreadTime};

use crate::figures::{percent, ratio};
use crate::finding::{Finding, FindingKind, LEAST_ORDINARY_SHARE};
use crate::places::{at, short_path};
use crate::queries::leading;
use crate::report::Report;

/// A file system moves less than this in the time that it takes to answer at all.
const SMALL_OPERATION_BYTES: u64 = 16 << 10;

/// Names the region that holds much of the `extra_ns` for which each of the `slow` ranks computes.
pub fn slow_region(profile: &Profile, slow: &RankSet, extra_ns: u64) -> Option<String> {
    let (region, work) =
        leading(profile, slow, extra_ns, profile.regions.iter().map(|region| (region, region.own_work_ns)))?;
    Some(format!(
        "In region \"{}\", rank {} computes for {}, against a mean of {}.",
        region.name,
        work.max_rank,
        duration(work.max),
        duration(work.mean)
    ))
}

pub fn idle_threads(report: &Report) -> Vec<Finding> {
    let Some(OpenMp { thread_time: time, regions, .. }) = &report.profile.openmp else { return Vec::new() };
    let finding = |kind, idle_ns, what: &str, next_step: &str| {
        let share = ratio(idle_ns, time.total_ns());
        (share >= LEAST_ORDINARY_SHARE).then(|| Finding {
            stake_ns: Some((share * report.whole_ns() as f64) as u64),
            ..Finding::new(
                kind,
                format!("OpenMP threads {what} for {} of their time.", percent(share)),
                next_step,
            )
        })
    };
    let in_regions = |kind, part: fn(&ThreadTime) -> u64, what, next_step| {
        let found = finding(kind, part(time), what, next_step)?;
        let ParallelRegion { location, thread_time, .. } =
            regions.iter().max_by_key(|region| part(&region.thread_time))?;
        let share = percent(ratio(part(thread_time), thread_time.total_ns()));
        let evidence = format!(
            "They lose the most in the parallel region {}: {share} of their time there.",
            at(location)
        );
        Some(Finding { location: Some(location.clone()), evidence: vec![evidence], ..found })
    };
    let serial = finding(
        FindingKind::OpenmpSerial,
        time.serial_ns,
        "are idle outside parallel regions",
        "Put more of the work in parallel regions, or run more ranks with fewer threads.",
    );
    let barriers = in_regions(
        FindingKind::OpenmpBarrier,
        |time| time.barrier_ns,
        "wait at barriers",
        "Even out the threads' work, as with schedule(dynamic), and check that each thread has a core.",
    );
    let locks = in_regions(
        FindingKind::OpenmpLock,
        |time| time.lock_ns,
        "wait for locks",
        "Shorten the critical sections, or replace them with a reduction.",
    );
    [serial, barriers, locks].into_iter().flatten().collect()
}

pub fn files(report: &Report) -> Vec<Finding> {
    let Some(io) = &report.profile.io else { return Vec::new() };
    let (time, Some(file)) = (io.measured_ns, io.files.first()) else { return Vec::new() };
    let stake_ns = time.total.min(report.whole_ns());
    if report.share(stake_ns) < LEAST_ORDINARY_SHARE {
        return Vec::new();
    }
    let used = file.used;
    let (operations, moved) =
        (used.reads.saturating_add(used.writes), used.bytes_read.saturating_add(used.bytes_written));
    let mut evidence = vec![format!(
        "The most goes to {}: {} over all ranks, for {} in {} and {}.",
        short_path(&file.path),
        duration(file.time_ns.total),
        bytes(moved),
        counted(used.reads, "read"),
        counted(used.writes, "write")
    )];
    let is_one_rank = report.recorded_ranks > 1 && time.max > time.total / 4 * 3;
    evidence.extend(is_one_rank.then(|| format!("Rank {} does nearly all of it.", time.max_rank)));
    let next_step = match () {
        () if used.other_ns > file.time_ns.total / 2 => "Open, close and sync the file less often.",
        () if moved / operations.max(1) < SMALL_OPERATION_BYTES => {
            "Read and write in larger pieces, or give the stream a larger buffer."
        }
        () if is_one_rank => "Share the work among the ranks, as with MPI-IO.",
        () => "Move less data, move it less often, or use a faster file system.",
    };
    vec![Finding {
        kind: FindingKind::FileIo,
        stake_ns: Some(stake_ns),
        ranks: is_one_rank.then_some(time.max_rank).into_iter().collect(),
        location: None,
        headline: format!("File I/O takes {} of the run.", percent(report.share(stake_ns))),
        evidence,
        next_step: next_step.to_owned(),
    }]
}
