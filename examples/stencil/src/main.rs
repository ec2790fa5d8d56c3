//! Heat spreads through a plate whose top quarter is burning.
//!
//! Each rank gets the same number of rows, but a burning cell costs far more than a cold one, so
//! the others wait for the rank at the top. `stencil --balanced` deals out the burning rows evenly.

use std::process::ExitCode;

use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

const ROWS: usize = 512;
const COLUMNS: usize = 512;
const BURNING_ROWS: usize = ROWS / 4;
const STEPS: usize = 300;
const REACTION_STEPS: usize = 60;
/// A burning row takes about as long as this many cold ones.
const BURNING_COST: usize = 30;

type Row = [f64; COLUMNS];

/// The first row of `rank`, when rows are dealt out so that each rank gets the same cost.
fn first_row(rank: usize, ranks: usize, burning_cost: usize) -> usize {
    let cost_above = |row: usize| row + row.min(BURNING_ROWS) * (burning_cost - 1);
    (0..ROWS).find(|&row| cost_above(row) * ranks >= cost_above(ROWS) * rank).unwrap_or(ROWS)
}

/// Fills the first and last row with the neighbours' edges. The plate wraps round.
fn exchange_halos(world: &SimpleCommunicator, plate: &mut [Row]) {
    let above = world.process_at_rank((world.rank() + world.size() - 1) % world.size());
    let below = world.process_at_rank((world.rank() + 1) % world.size());
    let [top, own @ .., bottom] = plate else { unreachable!("a plate has two halos") };
    for (edge, to, halo, from) in
        [(&own[0], &above, bottom, &below), (&own[own.len() - 1], &below, top, &above)]
    {
        send_receive_into(&edge[..], to, &mut halo[..], from);
    }
}

fn diffuse(plate: &[Row], next: &mut [Row]) {
    for (near, row) in plate.windows(3).zip(&mut next[1..]) {
        for x in 1..COLUMNS - 1 {
            row[x] = (near[0][x] + near[2][x] + near[1][x - 1] + near[1][x + 1]) / 4.0;
        }
    }
}

fn burn(row: &mut Row) {
    for _ in 0..REACTION_STEPS {
        row.iter_mut().for_each(|heat| *heat += 1e-4 * (1.0 - *heat) / (1.0 + *heat));
    }
}

fn total_heat(world: &SimpleCommunicator, rows: &[Row]) -> f64 {
    let (own, mut total) = (rows.as_flattened().iter().sum::<f64>(), 0.0);
    world.all_reduce_into(&own, &mut total, SystemOperation::sum());
    total
}

fn main() -> ExitCode {
    let burning_cost = match std::env::args().nth(1).as_deref() {
        None => 1,
        Some("--balanced") => BURNING_COST,
        Some(_) => {
            eprintln!("usage: mpiexec -n 4 stencil [--balanced]");
            return ExitCode::from(2);
        }
    };
    let universe = mpi::initialize().expect("nothing else starts MPI");
    let world = universe.world();
    let (rank, ranks) = (world.rank() as usize, world.size() as usize);
    if ranks > BURNING_ROWS {
        eprintln!("stencil: the plate is too small to share. Use at most {BURNING_ROWS} ranks.");
        return ExitCode::from(2);
    }
    let rows = first_row(rank, ranks, burning_cost)..first_row(rank + 1, ranks, burning_cost);
    let burning = BURNING_ROWS.saturating_sub(rows.start).min(rows.len());

    let mut plate = vec![[0.0; COLUMNS]; rows.len() + 2];
    let mut next = plate.clone();
    let mut heat = 0.0;
    for _ in 0..STEPS {
        exchange_halos(&world, &mut plate);
        diffuse(&plate, &mut next);
        next[1..=burning].iter_mut().for_each(burn);
        std::mem::swap(&mut plate, &mut next);
        heat = total_heat(&world, &plate[1..=rows.len()]);
    }
    if rank == 0 {
        println!("Mean temperature after {STEPS} steps: {:.6}", heat / (ROWS * COLUMNS) as f64);
    }
    ExitCode::SUCCESS
}
