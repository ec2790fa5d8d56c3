//! Wait states and efficiency, on cases small enough to work out by hand.

use rankfold_profile::WaitKind::*;
use rankfold_rank_file::{Mode, Op, Peer};

use crate::script::*;

#[test]
fn a_loop_of_polls_waits_like_a_blocking_call() {
    let mut script = Script::new(2);
    script.call(0, 90, 91, &[send(1, 0, 8)]);
    script.call(1, 0, 1, &[irecv(0, 0, 5)]).call(1, 10, 100, &[polls(1000, 40)]);
    let profile = script.call(1, 100, 101, &[received(5, 0, 0, 8)]).profile();
    assert_eq!(waits(&profile), [(LateSender, 0, 80)]);
    assert_eq!((function(&profile, "MPI_Test").calls, profile.ranks[1].mpi_ns), (1000, 92_000));
}

#[test]
fn work_between_polls_is_no_wait() {
    let mut script = Script::new(2);
    script.call(0, 60, 61, &[send(1, 0, 8)]);
    script.call(1, 0, 1, &[irecv(0, 0, 5)]).call(1, 10, 110, &[polls(10, 10)]);
    let profile = script.call(1, 120, 121, &[received(5, 0, 0, 8)]).profile();
    assert_eq!((waits(&profile), profile.ranks[1].mpi_ns), (vec![(LateSender, 0, 5)], 12_000));
}

#[test]
fn each_side_of_an_inter_communicator_waits_for_the_other() {
    let mut script = Script::new(3);
    script.communicator(2, &[0, 1], &[2]);
    let bcast = |root: Peer| collective("Bcast", Op::OneToAll).on(2).peer(root.0, -1);
    for (rank, barrier_us, root, bcast_us) in
        [(0, 10, Peer::NONE, 190), (1, 40, Peer::ROOT, 150), (2, 30, Peer(1), 100)]
    {
        script.call(rank, barrier_us, 50, &[collective("Barrier", Op::Barrier).on(2)]);
        script.call(rank, bcast_us, 200, &[bcast(root)]);
    }
    assert_eq!(
        waits(&script.profile()),
        [(WaitAtBarrier, 1, 10), (WaitAtBarrier, 2, 20), (LateBroadcast, 1, 50)]
    );
}

#[test]
fn persistent_collectives_may_start_in_any_order() {
    let mut script = Script::new(2);
    let start = |handle| on_request("Start", Op::Start, handle);
    for rank in 0..2 {
        script.call(rank, 0, 1, &[shape("Barrier_init", Op::Barrier, Mode::Prepared).handle(1)]);
        script.call(rank, 1, 2, &[shape("Allreduce_init", Op::AllToAll, Mode::Prepared).handle(2)]);
    }
    script.call(0, 3, 4, &[start(1), start(2)]).call(0, 10, 60, &[done(1)]).call(0, 60, 61, &[done(2)]);
    script.call(1, 20, 21, &[start(2)]).call(1, 50, 51, &[start(1)]).call(1, 51, 60, &[done(1), done(2)]);
    assert_eq!(waits(&script.profile()), [(WaitAtBarrier, 1, 40)]);
}

#[test]
fn uneven_work_shows_in_the_load_balance_and_its_stretch() {
    let mut script = Script::new(2);
    let barrier = [collective("Barrier", Op::Barrier)];
    let profile = script.call(0, 1000, 3000, &barrier).call(1, 3000, 3000, &barrier).profile();
    let efficiency = profile.efficiency;
    assert_eq!(
        (efficiency.load_balance, efficiency.communication, efficiency.parallel),
        (2.0 / 3.0, 1.0, 2.0 / 3.0)
    );
    let stretch = &profile.computation[0];
    assert_eq!((&*stretch.after.function, &*stretch.before.function), ("MPI_Init", "MPI_Barrier"));
    assert_eq!((stretch.slow_ranks.to_string(), stretch.slow_mean_ns), ("1".to_owned(), 3_000_000));
    assert_eq!((profile.ranks[1].caused_ns, profile.ranks[0].waited_for[0].rank), (2_000_000, 1));
    let row = &profile.activity.mpi_percent[0];
    assert_eq!((row[0], row[row.len() - 1], row.len() > 64), (0, 100, true));
}
