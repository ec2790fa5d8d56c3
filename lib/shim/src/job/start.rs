//! What happens as `MPI_Init` returns: the rank gets its file, and meets the others if all are traced.

use std::io;

use rankfold_launch::Job;
use rankfold_launch::agreement::{self, Verdict};

use super::attach::{Start, attach};
use super::closing::Obstacle;
use super::state::{RANK, Rank, Stage, is_only_process};
use super::team::Team;
use super::watch::{self, Watch};
use super::{clock_sync, finalize, inherited};
use crate::fault::{SideEffectGuard, catch_panic};
use crate::recorder::{self, clock};
use crate::sources::mpi::library::Library;
use crate::sources::mpi::objects::{World, comms};
use crate::{locked, message};

/// Follows each successful initialisation, of the world model or of `session`. True for the first.
pub fn initialised(library: &'static Library, session: Option<usize>) -> bool {
    let _side_effects = SideEffectGuard::begin();
    let mut rank = locked(&RANK);
    let is_first = matches!(Stage::get(), Stage::BeforeMpi | Stage::WithoutMpi);
    let may_have_helpers = is_first && (Stage::get() == Stage::WithoutMpi || !is_only_process());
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
    if let Some(Rank { run: Some(run), settings, verdict, .. }) = &*rank
        && verdict.is_leader
        && may_have_helpers
    {
        run.remove_helpers(settings);
    }
    is_first
}

fn join(library: &'static Library, session: Option<usize>) -> Option<Rank> {
    let Some((settings, world)) = crate::settings::settings().zip(World::find(library, session).ok()) else {
        recorder::turn_off();
        return None;
    };
    let is_spawned =
        session.is_none() && catch_panic(|| comms::register_predefined(library, world)) == Some(true);
    let job = Job::of_mpi(world.rank, world.ranks, inherited::pass_on_nesting() || is_spawned);
    let run = attach(settings, &job, Start::Mpi(&library.title));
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
