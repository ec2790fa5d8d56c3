//! The less common ways to send and receive.

use rankfold_profile::NoteKind;
use rankfold_profile::WaitKind::LateSender;
use rankfold_rank_file::{Mode, Op, Peer};

use crate::script::*;

#[test]
fn the_null_process_gets_no_message() {
    let mut script = Script::new(1);
    script.call(0, 0, 1, &[isend(Peer::NONE.0, 0, 0, 5)]).call(0, 1, 2, &[irecv(Peer::NONE.0, 0, 5)]);
    script.call(0, 2, 3, &[done(5), done(5)]).call(0, 3, 4, &[recv(Peer::NONE.0, -1, 0)]);
    assert_eq!(matches(&script.profile()), [0, 0, 0]);
}

#[test]
fn freed_requests_still_move_their_messages() {
    let mut script = Script::new(2);
    let free = |handle| on_request("Request_free", Op::Free, handle);
    script.call(0, 0, 1, &[isend(1, 0, 8, 5)]).call(0, 1, 2, &[free(5)]).call(0, 50, 51, &[send(1, 0, 16)]);
    script.call(1, 0, 1, &[irecv(0, 0, 5)]).call(1, 1, 2, &[free(5)]).call(1, 10, 60, &[recv(0, 0, 16)]);
    let profile = script.profile();
    assert_eq!((matches(&profile), waits(&profile)), ([2, 0, 0], vec![(LateSender, 0, 40)]));
    assert_eq!(function(&profile, "MPI_Irecv").bytes_received, 8);
}

#[test]
fn partitioned_requests_pair_by_the_order_of_their_making() {
    let mut script = Script::new(2);
    let start = |handle| on_request("Start", Op::Start, handle);
    for (handle, bytes) in [(1, 100), (2, 7)] {
        let psend = shape("Psend_init", Op::Send, Mode::Partitioned).peer(1, 0).handle(handle);
        let precv = shape("Precv_init", Op::Receive, Mode::Partitioned).peer(0, 0).handle(handle);
        script.call(0, 0, 0, &[psend.with(|shape| shape.bytes = bytes)]);
        script.call(1, 0, 0, &[precv.with(|shape| shape.received = bytes)]);
    }
    script.call(0, 5, 6, &[start(2)]).call(0, 30, 31, &[start(1)]).call(0, 31, 32, &[done(1), done(2)]);
    script.call(1, 1, 2, &[start(1)]).call(1, 10, 40, &[done(1)]).call(1, 40, 41, &[start(2)]).call(
        1,
        41,
        42,
        &[done(2)],
    );
    let profile = script.profile();
    assert_eq!((matches(&profile), waits(&profile)), ([2, 0, 0], vec![(LateSender, 0, 20)]));
    assert_eq!(function(&profile, "MPI_Start").bytes_received, 107);
}

#[test]
fn a_persistent_request_may_change_its_handle_as_it_starts() {
    let mut script = Script::new(2);
    let start = |handle, new| on_request("Start", Op::Start, handle).with(|shape| shape.bytes = new);
    script.call(0, 0, 1, &[send(1, 0, 8).doing(Op::Send, Mode::Prepared).handle(1)]);
    script.call(0, 1, 2, &[start(1, 2)]).call(0, 2, 3, &[done(2)]).call(0, 3, 4, &[start(2, 0)]);
    script.call(1, 5, 6, &[recv(0, 0, 8)]).call(1, 6, 7, &[recv(0, 0, 8)]);
    assert_eq!(matches(&script.profile()), [2, 0, 0]);
}

#[test]
fn isendrecv_receives_what_was_sent_and_not_its_buffer() {
    let mut script = Script::new(2);
    for rank in 0..2 {
        let half = |op| shape("Isendrecv", op, Mode::Started).peer(1 - rank as i32, 0).handle(9);
        let halves = [
            half(Op::Send).with(|shape| shape.bytes = 8),
            half(Op::PairedReceive).with(|shape| shape.received = 99),
        ];
        script.call(rank, 0, 1, &halves).call(rank, 1, 2, &[done(9)]);
    }
    let profile = script.profile();
    assert_eq!((matches(&profile), function(&profile, "MPI_Isendrecv").bytes_received), ([2, 0, 0], 16));
}

#[test]
fn a_handle_passes_between_threads() {
    let mut script = Script::new(2);
    script.call_on(1, 0, 0, 1, &[irecv(0, 1, 5)]).call_on(1, 1, 2, 30, &[received(5, 0, 1, 8)]);
    // The library gives the handle out again before the other thread's wait has returned.
    script.call_on(1, 0, 25, 26, &[irecv(0, 2, 5)]).call_on(1, 0, 27, 60, &[received(5, 0, 2, 8)]);
    script.call(0, 20, 21, &[send(1, 1, 8)]).call(0, 50, 51, &[send(1, 2, 8)]);
    let profile = script.profile();
    assert_eq!((matches(&profile), waits(&profile)), ([2, 0, 0], vec![(LateSender, 0, 18 + 23)]));
    assert_eq!((profile.ranks[1].threads, profile.ranks[1].mpi_ns), (2, 59_000));
}

#[test]
fn a_pause_cuts_messages_and_shifts_none() {
    let mut script = Script::new(2);
    script.call(0, 0, 1, &[send(1, 0, 8).hidden_if(true)]).call(0, 30, 31, &[send(1, 0, 16)]);
    script.call(1, 5, 6, &[recv(0, 0, 8)]).call(1, 10, 40, &[recv(0, 0, 16)]);
    let profile = script.profile();
    assert_eq!((matches(&profile), profile.messages.cut_by_pause), ([1, 0, 0], 1));
    assert_eq!((profile.messages.pairs[0].bytes, waits(&profile)), (16, vec![(LateSender, 0, 20)]));
    assert_eq!((function(&profile, "MPI_Send").calls, profile.notes[0].kind), (1, NoteKind::Paused));
}

#[test]
fn sizes_fall_into_classes_by_powers_of_two() {
    let mut script = Script::new(1);
    for (at, bytes) in (0..).zip([0, 1, 4, 7, 8]) {
        script.call(0, at, at + 1, &[send(0, 0, bytes), recv(0, 0, bytes)]);
    }
    let classes = script
        .profile()
        .messages
        .sizes
        .into_iter()
        .map(|class| (class.min_bytes, class.max_bytes, class.count));
    assert_eq!(classes.collect::<Vec<_>>(), [(0, 0, 1), (1, 1, 1), (4, 7, 2), (8, 15, 1)]);
}

#[test]
fn a_handle_may_be_used_and_given_back_while_another_thread_is_getting_it() {
    let mut script = Script::new(2);
    script.call_on(1, 1, 0, 40, &[irecv(0, 2, 5)]).call_on(1, 1, 41, 60, &[received(5, 0, 2, 8)]);
    script.call_on(1, 0, 1, 2, &[irecv(0, 1, 5)]).call_on(1, 0, 3, 30, &[received(5, 0, 1, 8)]);
    script.call(0, 20, 21, &[send(1, 1, 8)]).call(0, 50, 51, &[send(1, 2, 8)]);
    assert_eq!(waits(&script.profile()), [(LateSender, 0, 17 + 9)]);
}

#[test]
fn a_freed_wildcard_takes_the_first_message_that_fits_and_a_note_says_so() {
    let mut script = Script::new(3);
    script.call(0, 0, 1, &[irecv(ANY, 0, 1)]).call(0, 1, 2, &[on_request("Request_free", Op::Free, 1)]);
    script.call(2, 5, 6, &[send(0, 0, 99)]).call(1, 20, 21, &[send(0, 0, 8)]).call(
        2,
        50,
        51,
        &[send(0, 0, 8)],
    );
    let profile = script.call(0, 10, 22, &[recv(1, 0, 8)]).call(0, 30, 52, &[recv(2, 0, 8)]).profile();
    assert_eq!(
        (matches(&profile), waits(&profile)),
        ([3, 0, 0], vec![(LateSender, 1, 10), (LateSender, 2, 20)])
    );
    assert_eq!(function(&profile, "MPI_Irecv").bytes_received, 99);
    assert!(profile.notes[0].text.contains("1 receive from MPI_ANY_SOURCE"), "{:?}", profile.notes);
}

#[test]
fn a_long_isend_is_time_in_mpi_although_another_thread_calls_meanwhile() {
    let mut script = Script::new(1);
    script.call_on(0, 0, 0, 10_000, &[isend(Peer::NONE.0, 0, 0, 1)]);
    script.call_on(0, 1, 9000, 9100, &[send(Peer::NONE.0, 0, 0)]);
    let rank = &script.profile().ranks[0];
    assert_eq!((rank.mpi_ns, rank.useful_ns), (10_000_000, 0));
}
