//! Jobs that hung, were killed, or whose files came to harm.

use std::fs;

use rankfold_profile::WaitKind::{LateSender, WaitAtBarrier};
use rankfold_profile::{Direction, NoteKind, Profile, RankState};
use rankfold_rank_file::{Op, Peer};

use crate::script::*;

/// Each rank's open call: its function, whom it waits for, and whether any one of them will do.
fn holdups(profile: &Profile) -> Vec<String> {
    let calls = profile.ranks.iter().flat_map(|rank| &rank.open_calls);
    calls
        .map(|call| {
            format!("{} {}{}", call.function, call.waiting_for, if call.any_will_do { "?" } else { "" })
        })
        .collect()
}

#[test]
fn open_calls_name_only_those_who_have_yet_to_act() {
    let mut script = Script::new(4);
    script.call(0, 0, 1, &[irecv(1, 7, 1)]).call(0, 1, 2, &[irecv(2, 7, 2)]).call(
        0,
        2,
        3,
        &[isend(3, 0, 8, 3)],
    );
    script.kill(0, 10, 110, &[done(0)], &[1, 2, 3]);
    script.call(1, 0, 1, &[send(0, 7, 8)]).kill(1, 10, 110, &[recv(ANY, 5, 0)], &[]);
    script.kill(2, 10, 110, &[send(3, 9, 0)], &[]);
    let profile = script.call(3, 0, 1, &[send(Peer::NONE.0, 0, 0)]).kill(3, 0, 110, &[], &[]).profile();
    assert_eq!(holdups(&profile), ["MPI_Waitall 2", "MPI_Recv 0,2-3?", "MPI_Send 3"]);
    let wait = &profile.ranks[0].open_calls[0];
    assert_eq!((wait.peer, wait.tag, wait.direction), (Some(2), Some(7), Some(Direction::Both)));
    assert_eq!((wait.elapsed_ns, profile.ranks[3].last_call.as_ref().unwrap().since_ns), (100_000, 109_000));
    assert!(!profile.job.complete && profile.notes.is_empty());
}

#[test]
fn the_delivered_half_of_a_hung_sendrecv_is_matched() {
    let mut script = Script::new(2);
    script.kill(0, 10, 100, &[send(1, 0, 0), recv(1, 0, 0)], &[]);
    let profile = script.call(1, 0, 20, &[recv(0, 0, 8)]).kill(1, 0, 100, &[], &[]).profile();
    assert_eq!((matches(&profile), profile.messages.pairs[0].bytes), ([1, 0, 0], 8));
    assert_eq!(profile.ranks[0].open_calls[0].direction, Some(Direction::Receive));
}

#[test]
fn a_stalled_collective_names_who_never_joined() {
    let mut script = Script::new(4);
    let [barrier, allreduce] = [collective("Barrier", Op::Barrier), collective("Allreduce", Op::AllToAll)];
    for rank in 0..4 {
        script.call(rank, 0, 5, &[barrier]);
    }
    script.kill(0, 10, 100, &[allreduce], &[]).kill(1, 10, 100, &[allreduce], &[]).kill(
        2,
        10,
        100,
        &[barrier],
        &[],
    );
    let profile = script.kill(3, 10, 100, &[collective("Finalize", Op::Finalize).on(0)], &[]).profile();
    assert_eq!(
        holdups(&profile),
        ["MPI_Allreduce 2-3", "MPI_Allreduce 2-3", "MPI_Barrier 0-1,3", "MPI_Finalize 0-2"]
    );
    let stalled = &profile.stalled_collectives[profile.ranks[0].open_calls[0].collective.unwrap() as usize];
    assert_eq!((&*stalled.communicator, stalled.joined.to_string()), ("MPI_COMM_WORLD", "0-1".to_owned()));
}

#[test]
fn a_rank_killed_between_polls_is_still_polling() {
    let mut script = Script::new(2);
    script.call(0, 0, 1, &[irecv(1, 7, 1)]).call(0, 10, 99, &[polls(1000, 80)]).kill(0, 0, 100, &[], &[]);
    let profile = script.kill(1, 0, 100, &[], &[]).profile();
    assert_eq!(holdups(&profile), ["MPI_Test 1"]);
    let call = &profile.ranks[0].open_calls[0];
    assert_eq!((call.polling, call.elapsed_ns), (true, 90_000));
}

#[test]
fn receives_behind_a_wildcard_that_never_completed_get_no_wait() {
    let mut script = Script::new(2);
    script.call(0, 20, 21, &[send(1, 0, 8)]).call(0, 50, 51, &[send(1, 0, 8)]);
    script.call(1, 0, 1, &[irecv(ANY, 0, 1)]).call(1, 10, 60, &[recv(0, 0, 8)]).kill(1, 0, 100, &[], &[]);
    let profile = script.profile();
    assert_eq!((matches(&profile), waits(&profile)), ([1, 1, 0], vec![]));
}

#[test]
fn a_missing_rank_leaves_the_waits_among_the_others() {
    let mut script = Script::new(3);
    for rank in 0..3 {
        script.call(rank, 10 * u64::from(rank), 50, &[collective("Barrier", Op::Barrier)]);
    }
    script.call(0, 50, 51, &[send(2, 0, 8)]).call(1, 50, 60, &[recv(2, 0, 8)]);
    fs::remove_file(script.finish().join("ranks/2.rkf")).unwrap();
    let profile = script.profile();
    assert_eq!((matches(&profile), waits(&profile)), ([0, 1, 1], vec![(WaitAtBarrier, 1, 10)]));
    assert_eq!((profile.ranks[2].state, profile.notes[0].kind), (RankState::Missing, NoteKind::Missing));
}

#[test]
fn messages_past_a_damaged_chunk_are_unmatched_and_never_mispaired() {
    const MESSAGES: u64 = 5 * 4096;
    for damaged in 0..2 {
        let mut script = Script::new(2);
        for message in 0..MESSAGES {
            let at = 10 * message;
            script.call(0, at + 3, at + 4, &[send(1, 0, message)]).call(
                1,
                at,
                at + 5,
                &[recv(0, 0, message)],
            );
        }
        let file = script.finish().join(format!("ranks/{damaged}.rkf"));
        let mut bytes = fs::read(&file).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(&file, bytes).unwrap();

        let profile = script.profile();
        let paired = 2 * 4096 - 1;
        let mut expected = [paired, MESSAGES - paired, MESSAGES - paired];
        expected[1 + damaged] -= 4096;
        assert_eq!((matches(&profile), waits(&profile)), (expected, vec![(LateSender, 0, 3 * paired)]));
        assert!(
            profile.notes[0].kind == NoteKind::Damaged
                && profile.notes[0].text.contains(&format!("{damaged}.rkf"))
        );
        assert!(!profile.job.complete);
    }
}
