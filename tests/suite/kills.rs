//! A job that dies keeps every call that returned, and says where each thread was.

use std::fs;

use rankfold_profile::{Profile, RankState};
use rankfold_tests::{Job, Mpi, ProfileExt, Run, Running, check_trace, wait_until};

/// Checks a run of `victim.c` against the progress that it noted itself.
#[track_caller]
fn check_victim(job: &Job) -> Profile {
    let noted = fs::read(job.directory().join("progress")).unwrap();
    let noted: Vec<_> = noted.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let profile = job.recording().merged();
    for (rank, progress) in profile.ranks.iter().zip(noted.chunks(2)) {
        let (begun, returned, open) = (progress[0], progress[1], rank.open_calls.len() as u64);
        assert!(
            returned <= rank.calls && rank.calls + open <= begun,
            "{begun} begun, {returned} returned: {rank:?}"
        );
    }
    // Each rank sends to itself, and the sizes of its first n messages have a known sum.
    for (from, to, count, bytes) in profile.pairs() {
        assert_eq!((from, bytes), (to, (0..count).map(|round| round % 251).sum()));
    }
    let (sends, messages) = (profile.calls("MPI_Isend"), &profile.messages);
    assert_eq!(messages.matched + messages.unmatched_sends, sends);
    assert!(messages.unmatched_sends <= profile.job.ranks.into());
    profile
}

fn victim(mpi: Mpi, stage: &str, delay_us: u64) -> Job {
    mpi.job("victim.c").args([stage, &delay_us.to_string()])
}

/// The MPIs take turns, so that there are `count` kills in all.
fn turns(count: usize) -> impl Iterator<Item = Mpi> {
    Mpi::all().into_iter().cycle().take(count)
}

/// The program does nothing but call MPI, so that a good part of its time goes to writing chunks.
#[test]
fn kills_at_random_moments_lose_and_double_nothing() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut with_open_call = 0;
    for mpi in turns(160) {
        let job = victim(mpi, "calls", random.u64(0..5000)).alone();
        assert!(job.finish().status.code().is_none());
        let profile = check_victim(&job);
        assert_eq!((profile.states(), profile.job.complete), (vec![RankState::Unfinished], false));
        with_open_call += profile.ranks[0].open_calls.len();
    }
    assert!(with_open_call > 0);
}

#[test]
fn kills_at_any_stage_of_the_final_fold_lose_nothing() {
    let mut random = fastrand::Rng::with_seed(4);
    let mpis = Mpi::all();
    for &mpi in &mpis {
        let mut longest_us: u64 = victim(mpi, "never", 0).run().stdout.trim().parse().unwrap();
        let mut kills = 0;
        while kills < 50 / mpis.len() {
            let delay_us = random.u64(0..=longest_us);
            let job = victim(mpi, "finalize", delay_us);
            if job.finish().status.success() {
                // The first run was slowed by others, so aim earlier.
                longest_us = longest_us * 3 / 4;
            } else {
                kills += 1;
            }
            if job.recording().path.join("profile.json").exists() {
                assert_eq!(job.recording().profile().messages.matched, 40_000);
            }
            assert_eq!(check_victim(&job).messages.matched, 40_000);
        }
    }
}

/// Function, peer and tag.
type Open<'a> = (&'a str, Option<u32>, Option<i32>);

fn open_calls(profile: &Profile) -> Vec<Vec<Open<'_>>> {
    let of_rank = profile.ranks.iter().map(|rank| {
        rank.open_calls.iter().map(|call| (call.function.as_str(), call.peer, call.tag)).collect()
    });
    of_rank.collect()
}

/// Starts a scenario of `stuck.c`, and waits until a merge of the running job finds so many open calls.
fn stuck(mpi: Mpi, scenario: &str, ranks: u32, open: usize) -> (Run, Running) {
    let job = mpi.job("stuck.c").ranks(ranks).args([scenario]);
    let (run, mut running) = (job.recording(), job.start());
    running.wait_for("ready", ranks as usize);
    wait_until("the ranks are stuck", || open_calls(&run.merged()).concat().len() == open);
    (run, running)
}

#[test]
fn a_crash_an_abort_or_sigterm_leaves_each_rank_in_its_call() {
    for mpi in Mpi::all() {
        for scenario in ["segfault", "aborts", "terminated"] {
            let (run, mut running) = stuck(mpi, scenario, 2, 1);
            fs::write(run.path.with_file_name("go"), "").unwrap();
            assert!(!running.finish().status.success());
            let profile = run.merged();
            assert_eq!((profile.calls("MPI_Barrier"), profile.states()), (6, vec![RankState::Unfinished; 2]));
            // In MPICH 5 it returns, unless the launcher's signal comes first.
            let is_inside = scenario == "aborts" && profile.calls("MPI_Abort") == 0;
            let last = if is_inside { vec![("MPI_Abort", None, None)] } else { vec![] };
            assert_eq!(open_calls(&profile), [vec![("MPI_Recv", Some(1), Some(7))], last]);
        }
    }
}

#[test]
fn each_thread_has_its_own_open_call() {
    for mpi in Mpi::all() {
        let (run, mut running) = stuck(mpi, "two_threads", 2, 4);
        running.kill();
        let profile = run.merged();
        let receives = |peer| [7, 8].map(|tag| ("MPI_Recv", Some(peer), Some(tag)));
        assert_eq!(open_calls(&profile), [receives(1), receives(0)]);
        check_trace(&run.trace(), &profile);
    }
}

#[test]
fn a_cycle_of_waits_is_called_a_deadlock_both_live_and_dead() {
    let (run, mut running) = stuck(Mpi::any(), "deadlock", 3, 3);
    assert!(run.profile().job.running);
    wait_until("the waits are too long to be chance", || run.report([]).stdout.contains("eadlock"));
    run.report([]).succeeded().assert_says(&["eadlock", "MPI_Recv", "tag 7", "stuck.c"]);
    running.kill();
    run.report([]).succeeded().assert_says(&["eadlock", "MPI_Recv", "tag 7", "stuck.c"]);
}

#[test]
fn a_rank_that_never_joined_a_collective_is_named() {
    let (run, mut running) = stuck(Mpi::any(), "absent", 4, 3);
    running.kill();
    let profile = run.merged();
    let [stalled] = &profile.stalled_collectives[..] else { panic!("{:?}", profile.stalled_collectives) };
    assert_eq!([stalled.joined.to_string(), stalled.absent.to_string()], ["0-2", "3"]);
    run.report([]).succeeded().assert_says(&["0-2", "MPI_Allreduce", "never"]);
}
