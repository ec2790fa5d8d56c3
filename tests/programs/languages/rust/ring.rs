//! `ring.c` in Rust.

use mpi::collective::SystemOperation;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());
    let next = world.process_at_rank((rank + 1) % size);
    let previous = world.process_at_rank((rank + size - 1) % size);
    let _ring = rankfold_regions::region("ring");
    let mut total = 0;
    for round in 0..10 {
        let (mut incoming, mut sum) = ([0i32; 8], 0);
        mpi::request::scope(|scope| {
            let request = previous.immediate_receive_into_with_tag(scope, &mut incoming[..], 7);
            next.send_with_tag(&[rank, round, 1][..], 7);
            request.wait_without_status();
        });
        world.all_reduce_into(&incoming[2], &mut sum, SystemOperation::sum());
        total += sum;
    }
    world.barrier();
    if rank == 0 {
        println!("total {total}");
    }
}
