//! What the screen says of a job that could not go on.

use super::script::Step::*;
use super::script::{Scripted, play, play_threads};
use super::{assert_reads, table};

fn screen(run: &Scripted) -> String {
    run.report([]).succeeded().stdout
}

fn kinds(run: &Scripted) -> Vec<String> {
    table(run, "findings").iter().map(|row| format!("{} {}", row.text("kind"), row.text("ranks"))).collect()
}

#[test]
fn like_ranks_share_a_line_and_the_absent_one_is_named() {
    let run = play(64, |rank| vec![if rank == 63 { Recv(3) } else { Allreduce }]);
    let phrases = [
        "The job did not finish",
        "ranks 0-62 in MPI_Allreduce for 94.0 s",
        "rank 63 in MPI_Recv from 3, tag 7 for 94.0 s",
        "Deadlock: rank 3 waits for rank 63, which waits for rank 3.",
        "Rank 63 never joined the MPI_Allreduce",
    ];
    assert_reads(&screen(&run), &phrases);
    assert_eq!(kinds(&run), ["deadlock 3,63", "never_joined 63"]);
}

#[test]
fn a_ring_of_sends_is_one_cycle_and_one_line() {
    let run = play(20, |rank| vec![Ssend((rank + 1) % 20), Recv((rank + 19) % 20)]);
    let phrases = ["a cycle of 20 ranks", "ranks 0-19 in MPI_Ssend to own rank + 1, tag 7", "MPI_Sendrecv"];
    assert_reads(&screen(&run), &phrases);
}

#[test]
fn a_chain_that_ends_outside_mpi_is_no_deadlock() {
    let run = play(4, |rank| if rank == 0 { vec![Barrier, Hang] } else { vec![Barrier, Recv(rank - 1)] });
    assert_eq!(kinds(&run), ["outside_mpi 0"]);
    assert_reads(&screen(&run), &["Rank 0 is outside MPI since MPI_Barrier"]);
}

#[test]
fn a_wait_for_a_rank_that_has_finalised() {
    assert_eq!(kinds(&play(2, |rank| if rank == 0 { vec![] } else { vec![Recv(0)] })), ["partner_left 0"]);
}

#[test]
fn a_thread_outside_mpi_leaves_room_for_doubt() {
    let run = play_threads(3, |rank| match rank {
        0 => vec![vec![Recv(1)], vec![Send(2), Hang]],
        1 => vec![vec![Recv(0)]],
        _ => vec![vec![Recv(0)]],
    });
    assert_reads(&screen(&run), &["Likely deadlock", "could still break the cycle"]);
}

#[test]
fn a_partial_record_is_never_called_healthy() {
    let run = play(4, |_| vec![Work(100), Barrier]);
    std::fs::remove_file(run.rank_file(3)).unwrap();
    let screen = run.report([]).stdout;
    assert_reads(&screen, &["Part of the record is missing", "Note:"]);
    assert!(!screen.contains("healthy"), "{screen}");
}

#[test]
fn a_rank_whose_record_is_cut_short_is_not_said_to_be_outside_mpi() {
    let run = play(2, |rank| vec![Barrier, Recv(1 - rank)]);
    std::fs::write(run.path.join("ranks/0.0.live"), "").unwrap();
    let screen = run.report([]).exited(1).stdout;
    assert_reads(&screen, &["rank 0 past the end of a record that was cut short"]);
    assert!(!screen.contains("outside MPI"), "{screen}");
}
