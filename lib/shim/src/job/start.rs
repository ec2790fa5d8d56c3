//! What happens as `MPI_Init` returns: the rank gets its file, and meets the others if all are traced.

use std::io;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rankfold_launch::agreement::{self, Verdict};
use rankfold_launch::{Job, RunDirectory, Settings};
use rankfold_rank_file::{FileHeader, MAX_RANKS, Process};

use super::closing::{self, Obstacle};
use super::state::{RANK, Rank, Stage};
use super::team::Team;
use super::watch::{self, Watch};
use super::{clock_sync, finalize, inherited};
use crate::fault::{Unnoticed, shielded};
use crate::recorder::{self, clock};
use crate::sources::mpi::library::Library;
use crate::sources::mpi::objects::{World, comms};
use crate::{locked, message, sources};

/// Follows each successful initialisation, of the world model or of `session`. True for the first.
pub fn initialised(library: &'static Library, session: Option<usize>) -> bool {
    let _unnoticed = Unnoticed::begin();
    let mut rank = locked(&RANK);
    let is_first = Stage::get() == Stage::BeforeMpi;
    if is_first {
        Stage::Running.set();
        *rank = join(library, session);
    } else if let Some(rank) = &*rank {
        if session.is_none() {
            comms::register_predefined(library, rank.world);
        }
    } else if Stage::get() == Stage::Over && rankfold_launch::is_first_process() {
        message::say("A session began after MPI_Finalize, where the trace ends. Its calls are not recorded.");
    }
    if let Some(rank) = rank.as_mut().filter(|rank| session.is_none() && rank.verdict.all_traced) {
        rank.team = meet(library, rank).inspect_err(|_| rank.obstacle = Obstacle::RankLost).ok();
    }
    is_first
}

fn join(library: &'static Library, session: Option<usize>) -> Option<Rank> {
    let Some((settings, world)) = crate::settings::settings().zip(World::find(library, session).ok()) else {
        recorder::turn_off();
        return None;
    };
    let is_spawned =
        session.is_none() && shielded(|| comms::register_predefined(library, world)) == Some(true);
    let job = Job::new(world.rank, world.ranks, inherited::pass_on_nesting() || is_spawned);
    let run = match shielded(|| attach(library, settings, &job)) {
        Some(Ok(run)) => Some(run),
        failure => {
            recorder::turn_off();
            if let Some(Err(error)) = failure.filter(|_| world.rank == 0) {
                message::say(&format!(
                    "Cannot record into {error}. The program runs untraced; give another directory with -o."
                ));
            }
            None
        }
    };
    let is_promised = settings.options.all_traced;
    let verdict = match run.as_ref().filter(|_| !is_promised).and_then(|run| run.ranks().ok()) {
        Some(directory) => agreement::agree(&directory, world.ranks),
        None => Verdict { all_traced: is_promised, is_leader: world.rank == 0 },
    };
    let obstacle = match verdict.all_traced {
        false => Obstacle::Untraced,
        true if settings.options.no_fold => Obstacle::Declined,
        // Unless `MPI_Init` is called too, the ranks never meet.
        true => Obstacle::Sessions,
    };
    Some(Rank { world, settings, run, verdict, team: None, obstacle })
}

/// Once this rank's file exists, others count on the rank. So no later failure is returned from here.
fn attach(library: &Library, settings: &Settings, job: &Job) -> io::Result<Arc<RunDirectory>> {
    if job.ranks > MAX_RANKS {
        return Err(io::Error::other(format!("a run: it can have at most {MAX_RANKS} ranks")));
    }
    let (run, file) = RunDirectory::join(settings, job)?;
    if let Some(aside) = &run.earlier_run {
        message::say(&format!("The earlier run is now in {}.", closing::shown(aside).display()));
    }
    let run = Arc::new(run);
    shielded(|| {
        let unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64);
        let process = Process {
            epoch_unix_ns: unix_ns - clock::host_ns() as i64,
            host: clock::host_name(),
            clock_domain: clock::domain(),
            pid: std::process::id(),
            program: job.program.clone(),
            mpi_library: library.title.clone(),
            started_ns: None,
            environment: rankfold_launch::kept_environment(),
        };
        let header = FileHeader::new(run.id, job.rank, job.ranks);
        let attached = recorder::attach(run.clone(), file, header, process);
        if let Err(error) = attached.map(|()| sources::start(&run, &header)) {
            recorder::turn_off();
            if job.rank == 0 {
                message::say(&format!(
                    "Cannot write in {}: {error}. The program runs untraced.",
                    run.first_path().display()
                ));
            }
        }
    });
    Ok(run)
}

fn meet(library: &'static Library, rank: &Rank) -> io::Result<Team> {
    let mut team = Team::form(library, rank.world, Watch::new(rank.run.clone()))?;
    let (own_domain, [namespace, pid]) = (clock::domain(), watch::own_process());
    let all = team.gather([own_domain, namespace, pid])?;
    team.watch.add_processes(all.iter().map(|&[_, namespace, pid]| [namespace, pid]));
    let domains: Vec<_> = all.iter().map(|&[domain, ..]| domain).collect();
    team.ranks_on_host = domains.iter().filter(|&&domain| domain == own_domain).count();
    // Every rank has now joined its run and read the verdict.
    if let Some(run) =
        rank.run.as_ref().filter(|_| rank.verdict.is_leader || rank.settings.options.all_traced)
    {
        run.close_entry();
        let _ = run.ranks().map(|directory| agreement::clear(&directory));
    }
    clock_sync::compare(&team, &domains)?;
    finalize::arrange(library)?;
    Ok(team)
}
