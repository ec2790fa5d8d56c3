//! From each worker's tallies to the profile. Workers sum their own ranks; only sums travel.

mod atlas;
mod calls;
mod counts;
mod gauge;
mod job;
mod marks;
mod messages;
mod meters;
mod notes;
mod ranks;
mod samples;
mod stalls;

use rankfold_mpi_api::Function;
use rankfold_profile::{FORMAT_VERSION, Profile};

use self::atlas::Atlas;
use crate::bins::{TimeBins, add_areas};
use crate::clock::Clocks;
use crate::pass::Pass;
use crate::rank::Rank;
use crate::store::Store;
use crate::timeline::{Counter, Plot, RankTracks, ShownSample, Timeline};
use crate::{Error, Fold, Team};

pub fn summarise(
    team: &mut Team<'_>,
    mut pass: Pass<'_, '_>,
    clocks: &Clocks,
    store: Option<&Store>,
) -> Result<Fold, Error> {
    let own_end_ns = pass.ranks.iter().map(|rank| rank.life.end_ns).max().unwrap_or(0);
    let end_ns = team.all_reduce(own_end_ns, |all, own| *all = own.max(*all))?;
    let measured = pass.start_ns..end_ns.max(pass.start_ns);
    for rank in &pass.ranks {
        rank.show_in_mpi(measured.start..rank.life.start_ns, Rank::WHOLE, &mut pass.cx);
        rank.show_in_mpi(
            rank.life.finalize_ns.unwrap_or(measured.end)..measured.end,
            Rank::WHOLE,
            &mut pass.cx,
        );
    }

    let atlas = Atlas::agree(team, store, &pass.cx.sites)?;
    // Every worker takes each step; only worker 0's profile gets filled.
    let mut profile = Profile { format_version: FORMAT_VERSION, ..Profile::default() };
    ranks::fill(team, &pass, &atlas, &measured, &mut profile)?;
    calls::fill(team, &pass, &atlas, &mut profile)?;
    messages::fill(team, &pass, &mut profile)?;
    marks::fill(team, &pass, &atlas, &mut profile)?;
    job::fill(team, &pass, &measured, &mut profile)?;
    clocks.describe(&mut profile);
    let (stacks, samples) = samples::fill(team, store, &mut pass, &mut profile)?;
    let plots = meters::fill(team, &mut pass, &mut profile)?;
    notes::fill(team, &pass, &atlas, &mut profile)?;

    let sites = atlas.keys.iter().map(|&key| (Function(key.1), atlas.end(key).location)).collect();
    let (wall, profile) = (pass.wall.clone(), (team.worker() == 0).then_some(profile));
    let names = std::mem::take(&mut pass.cx.names.values);
    Ok(Fold {
        profile,
        timeline: timeline(team, pass, samples, plots)?,
        sites,
        stacks,
        wall,
        measured,
        names,
    })
}

fn timeline(
    team: &mut Team<'_>,
    pass: Pass<'_, '_>,
    mut samples: Vec<Vec<ShownSample>>,
    plots: Vec<Plot>,
) -> Result<Timeline, Error> {
    let canvas = pass.cx.canvas;
    let mut counter = |name, is_bytes, bins: &TimeBins, unit: u64| -> Result<_, Error> {
        let (start_ns, end_ns, step_ns) = (bins.start_ns(), canvas.window.end, bins.width_ns());
        let mean = |(at, area): (u64, u128)| {
            let width_ns = step_ns.min(end_ns.checked_sub(start_ns + at * step_ns).filter(|&rest| rest > 0)?);
            Some(area as f64 / (width_ns as f64 * unit as f64))
        };
        Ok(team.reduce(bins.areas(), add_areas)?.map(|areas| {
            let means = (0..).zip(areas).map_while(mean).collect();
            Counter { name, is_bytes, start_ns, end_ns, step_ns, means }
        }))
    };
    let counters = [
        counter("Ranks in MPI", false, &canvas.ranks_in_mpi, Rank::WHOLE)?,
        counter("Bytes in flight", true, &canvas.bytes_in_flight, 1)?,
    ];
    samples.resize(pass.ranks.len(), Vec::new());
    let tracks = |(rank, samples): (Rank<'_>, _)| RankTracks {
        samples,
        rank: rank.number,

        threads: rank.lanes.into_iter().map(|lane| lane.track).collect(),
    };
    Ok(Timeline {
        ranks: pass.ranks.into_iter().zip(samples).filter(|(rank, _)| rank.is_shown).map(tracks).collect(),
        communicators: pass.cx.groups.labels.values,
        grain_ns: canvas.grain_ns,
        window: canvas.window.clone(),
        counters: counters.into_iter().flatten().collect(),
        plots,
        shown: canvas.shown,
    })
}
