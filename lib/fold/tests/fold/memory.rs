//! Memory must not grow with the length of a run, whatever the program does, nor faster than its ranks.

use std::path::Path;

use rankfold_fold::{Alone, Share, Team, TimelineOptions, fold};
use rankfold_profile::Profile;
use rankfold_profile::WaitKind::LateSender;
use rankfold_rank_file::{ANY_TAG, Op, Run};

use crate::script::*;

/// The most bytes that a fold without a timeline holds at once, and its profile.
fn peak(run: &Path) -> (u64, Profile) {
    let (run, mut profile) = (Run::discover(&[run]).unwrap(), None);
    let options = TimelineOptions::without_tracks(0..u64::MAX);
    let used = allocation_counter::measure(|| {
        let folded =
            Team::run(&mut Alone, |team| fold(team, Share::of(&run, 0, 1), &options, None, &|_, _| ()));
        profile = folded.unwrap().profile;
    });
    (used.bytes_max, profile.unwrap())
}

/// `write` makes a run of so many steps, and `check` is given its profile.
fn assert_flat(write: impl Fn(&mut Script, u64), check: impl Fn(&Profile, u64)) {
    let [short, long] = [30_000, 120_000].map(|steps| {
        let mut script = Script::new(2);
        write(&mut script, steps);
        let (bytes, profile) = peak(script.finish());
        check(&profile, steps);
        bytes
    });
    assert!(long < short + short / 4, "{short} bytes grew to {long}");
}

/// After a first message at time 1, rank 1 waits 2 us in each step for one from rank 0. Returns when that ends.
fn steps_of_messages(script: &mut Script, steps: u64, tag: impl Fn(u64) -> i32) -> u64 {
    script.call(0, 1, 2, &[send(1, 0, 99)]);
    for step in 1..=steps {
        let (at, tag) = (10 * step, tag(step));
        script.call(0, at + 2, at + 3, &[send(1, tag, 8)]).call(1, at, at + 4, &[recv(0, tag, 8)]);
    }
    10 * steps + 10
}

fn assert_all_matched(profile: &Profile, steps: u64) {
    assert_eq!((matches(profile), waits(profile)), ([steps + 1, 0, 0], vec![(LateSender, 0, 2 * steps)]));
    assert_eq!((function(profile, "MPI_Irecv").bytes_received, &profile.notes), (99, &vec![]));
}

#[test]
fn a_receive_that_is_waited_for_at_the_end() {
    for (source, tag) in [(0, 0), (ANY, 0), (ANY, ANY_TAG)] {
        let write = |script: &mut Script, steps| {
            script.call(1, 0, 1, &[irecv(source, tag, 1)]);
            let end = steps_of_messages(script, steps, |step| if tag == ANY_TAG { step as i32 } else { 0 });
            script.call(1, end, end + 1, &[received(1, 0, 0, 99)]);
        };
        assert_flat(write, assert_all_matched);
    }
}

#[test]
fn a_wildcard_receive_that_is_freed_at_once_or_late_or_never() {
    for freed in ["at once", "late", "never"] {
        let write = |script: &mut Script, steps| {
            let free = [on_request("Request_free", Op::Free, 1)];
            script.call(1, 0, 1, &[irecv(ANY, 0, 1)]);
            (freed == "at once").then(|| script.call(1, 1, 2, &free));
            let end = steps_of_messages(script, steps, |_| 0);
            (freed == "late").then(|| script.call(1, end, end + 1, &free));
        };
        assert_flat(write, assert_all_matched);
    }
}

#[test]
fn a_receive_whose_cancelling_is_waited_for_at_the_end() {
    let write = |script: &mut Script, steps| {
        script.call(1, 0, 0, &[irecv(ANY, 0, 1)]).call(1, 0, 0, &[on_request("Cancel", Op::Cancel, 1)]);
        script.call(1, 0, 1, &[irecv(0, 0, 2)]).call(1, 3, 4, &[received(2, 0, 0, 99)]);
        let end = steps_of_messages(script, steps, |_| 0);
        script.call(1, end, end + 1, &[on_request("Wait", Op::Aborted, 1)]);
    };
    assert_flat(write, assert_all_matched);
}

#[test]
fn wildcard_receives_that_are_all_freed() {
    let write = |script: &mut Script, steps| {
        for step in 0..steps {
            let (at, free) = (10 * step, on_request("Request_free", Op::Free, 1));
            script.call(0, at + 2, at + 3, &[send(1, step as i32, 8)]);
            script.call(1, at, at + 1, &[irecv(ANY, ANY_TAG, 1)]).call(1, at + 5, at + 6, &[free]);
        }
    };
    assert_flat(write, |profile, steps| {
        assert_eq!(
            (matches(profile), function(profile, "MPI_Irecv").bytes_received),
            ([steps, 0, 0], 8 * steps)
        );
    });
}

#[test]
fn communicators_that_come_and_go() {
    let write = |script: &mut Script, steps| {
        for step in 0..steps / 2 {
            let (at, id) = (10 * step, step as u32 + 2);
            script.communicator(id, &[0, 1], &[]);
            for rank in 0..2 {
                script.call(
                    rank,
                    at + u64::from(rank),
                    at + 3,
                    &[collective("Allreduce", Op::AllToAll).on(id)],
                );
                script.call(rank, at + 4, at + 5, &[collective("Comm_free", Op::OtherCollective).on(id)]);
            }
        }
    };
    assert_flat(write, |profile, steps| {
        assert_eq!((profile.ranks[0].wait_ns, profile.communicators[0].calls), (1000 * steps / 2, 2 * steps));
    });
}

#[test]
fn half_of_the_ranks_hung_in_a_barrier() {
    let [few, many] = [200, 800].map(|ranks| {
        let mut script = Script::new(ranks);
        for rank in 0..ranks {
            let barrier = [collective("Barrier", Op::Barrier)];
            script.kill(rank, 10, 100, if rank % 2 == 0 { &barrier } else { &[] }, &[]);
        }
        let (_, profile) = peak(script.finish());
        let absent = profile.waiting_for(&profile.ranks[0].open_calls[0]);
        assert_eq!(Vec::from_iter(absent.iter()), Vec::from_iter((1..ranks).step_by(2)));
        rmp_serde::to_vec(&profile.ranks).unwrap().len()
    });
    assert!(many < 5 * few, "{few} bytes grew to {many}");
}
