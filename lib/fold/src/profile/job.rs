//! The job as a whole: what ran, how efficiently, and when its ranks were in MPI.

use std::collections::BTreeMap;
use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use rankfold_profile::{Activity, Efficiency, Job, Note, NoteKind, Profile, RankState};
use rankfold_rank_file::{Process, RankFile};
use serde::{Deserialize, Serialize};

use super::tallies::{RankTallies, Tallies};
use crate::bins::add_areas;
use crate::error::Error;
use crate::model::{Definitions, InMpi, RankDefinitions};
use crate::workers::{Roster, Team, merge_maps};

const MOST_COLUMNS: usize = 256;
/// A running rank renews its sign of life four times a second. The rest is for shared file systems.
const SILENCE_OF_THE_DEAD_NS: i128 = 5_000_000_000;

#[derive(Serialize, Deserialize)]
struct JobSums {
    /// The lowest rank, and when by its host's clock it made its first call.
    first: Option<(u32, Process, u64)>,
    is_running: bool,
    tracer_cost_ns: u64,
    /// The areas of each row that has any.
    activity: BTreeMap<u32, Vec<u128>>,
}

impl JobSums {
    fn merge(&mut self, other: Self) {
        self.first = self.first.take().into_iter().chain(other.first).min_by_key(|first| first.0);
        self.is_running |= other.is_running;
        self.tracer_cost_ns = self.tracer_cost_ns.saturating_add(other.tracer_cost_ns);
        merge_maps(&mut self.activity, other.activity, add_areas);
    }
}

fn is_running(file: &RankFile) -> bool {
    let now_ns = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i128);
    let silence_ns = now_ns - i128::from(file.process.epoch_unix_ns) - i128::from(file.alive_ns);
    if file.end.is_some() || silence_ns.abs() > SILENCE_OF_THE_DEAD_NS {
        return false;
    }
    // On this host there is no need to guess.
    let is_here =
        fs::read_to_string("/proc/sys/kernel/hostname").is_ok_and(|name| name.trim() == file.process.host);
    let is_alive = |status: String| status.lines().any(|line| line.starts_with("VmSize:"));
    !is_here || fs::read_to_string(format!("/proc/{}/status", file.process.pid)).is_ok_and(is_alive)
}

pub fn fill(
    team: &mut Team<'_>,
    definitions: &Definitions,
    tallies: &Tallies,
    profile: &mut Profile,
) -> Result<(), Error> {
    let cost = |(rank, own): (&RankDefinitions, &RankTallies)| {
        ((own.total().calls + own.paused_calls + rank.outcome.marks) as f64 * rank.file.cost_ns_per_call)
            as u64
    };
    let Definitions { job, ranks, .. } = definitions;
    let first_call_ns = |file: &RankFile| file.threads.first()?.span_ns.as_ref().map(|span| span.start);
    let rows = (0..).zip(&tallies.activity).map(|(row, bins)| (row, bins.areas()));
    let own = JobSums {
        first: ranks.first().map(|RankDefinitions { file, .. }| {
            (
                file.rank,
                file.process.clone(),
                file.process.started_ns.or(first_call_ns(file)).unwrap_or(file.alive_ns),
            )
        }),
        is_running: ranks.iter().any(|rank| is_running(&rank.file)),
        tracer_cost_ns: ranks.iter().zip(&tallies.ranks).map(cost).fold(0, u64::saturating_add),
        activity: rows.filter(|(_, areas)| !areas.is_empty()).collect(),
    };
    let Some(sums) = team.reduce(own, JobSums::merge)? else { return Ok(()) };

    let (_, process, first_call_ns) = sums.first.unwrap_or_default();
    let measured_ns = job.measured.end - job.measured.start;
    if !process.has_mpi() {
        let text = "No MPI call was seen. The program uses no MPI, has it linked in statically, or ended before \
                    MPI_Init.";
        profile.notes.push(Note { kind: NoteKind::NoMpi, text: text.to_owned() });
    }
    profile.job = Job {
        program: process.program,
        mpi_library: process.mpi_library,
        ranks: job.roster.ranks(),
        complete: profile.ranks.iter().all(|rank| rank.state == RankState::Finished),
        running: sums.is_running,
        started_unix_s: first_call_ns.saturating_add_signed(process.epoch_unix_ns) / 1_000_000_000,
        wall_ns: job.wall.end - job.wall.start,
        measured_ns,
        // The notes come last, and set it.
        detailed_ns: None,
        calls: profile.ranks.iter().map(|rank| rank.calls).sum(),
        tracer_cost_ns: sums.tracer_cost_ns,
        environment: process.environment,
    };

    let useful = || profile.ranks.iter().map(|rank| rank.useful_ns as f64);
    let (mean, most) =
        (useful().sum::<f64>() / f64::from(job.roster.recorded().max(1)), useful().fold(0.0, f64::max));
    let share = |part: f64, whole: f64| if whole > 0.0 { (part / whole).min(1.0) } else { 1.0 };
    profile.efficiency = Efficiency {
        parallel: share(mean, measured_ns as f64),
        load_balance: share(mean, most),
        communication: share(most, measured_ns as f64),
    };
    profile.activity = activity(&job.roster, tallies, &sums.activity, measured_ns);
    Ok(())
}

fn activity(
    roster: &Roster,
    tallies: &Tallies,
    rows: &BTreeMap<u32, Vec<u128>>,
    measured_ns: u64,
) -> Activity {
    let ranks_per_row = tallies.ranks_per_row;
    let bin_ns = tallies.activity[0].width_ns();
    let bins_per_column = (measured_ns.div_ceil(bin_ns) as usize).div_ceil(MOST_COLUMNS).max(1);
    let ns_per_column = bin_ns * bins_per_column as u64;
    let row = |row: u32| {
        let ranks = row * ranks_per_row..((row + 1) * ranks_per_row).min(roster.ranks());
        let recorded = ranks.filter(|&rank| !roster.is_missing(rank)).count().max(1);
        let mut columns = rows.get(&row).map_or(&[][..], Vec::as_slice).chunks(bins_per_column);
        let percent = |column: u64| {
            let area: f64 = columns.next().into_iter().flatten().map(|&area| area as f64).sum();
            let width_ns = ns_per_column.min(measured_ns - column * ns_per_column);
            (100.0 * area / (InMpi::WHOLE as f64 * recorded as f64 * width_ns as f64)).round().min(100.0)
                as u8
        };
        (0..measured_ns.div_ceil(ns_per_column)).map(percent).collect()
    };
    Activity {
        ranks_per_row,
        ns_per_column,
        mpi_percent: (0..tallies.activity.len() as u32).map(row).collect(),
    }
}
