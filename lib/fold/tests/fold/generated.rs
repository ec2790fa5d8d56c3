//! Runs long enough to take many rounds.

use rankfold_fold::TimelineOptions;
use rankfold_synth::{Job, Pattern};

use crate::script::{fold_on, profile_of};

#[test]
fn each_pattern_has_its_known_figures_on_any_number_of_workers() {
    for pattern in [Pattern::Halo, Pattern::AllToAll, Pattern::MasterWorkers] {
        let run = tempfile::tempdir().unwrap();
        let job = Job { ranks_per_host: 4, ..Job::new(pattern, 11, 0) }.with_calls(200_000);
        let answers = job.write(run.path()).unwrap();
        let profile = profile_of(run.path());
        answers.assert_in(&profile, 0);
        assert_eq!(fold_on(run.path(), 11, &TimelineOptions::default())[0].profile.as_ref(), Some(&profile));

        let in_matrix: u64 = profile.messages.matrix.count.iter().flatten().sum();
        assert_eq!(in_matrix, answers.messages);
        assert_eq!(profile.hosts.len(), 3);
        assert!(profile.ranks.iter().all(|rank| rank.mpi_ns + rank.useful_ns == profile.job.measured_ns));
    }
}

#[test]
fn a_cut_list_of_pairs_says_so_and_keeps_the_totals() {
    let run = tempfile::tempdir().unwrap();
    let answers = Job::new(Pattern::AllToAll, 230, 229).write(run.path()).unwrap();
    let profile = profile_of(run.path());
    answers.assert_in(&profile, 0);
    assert_eq!(
        (profile.messages.pairs.len(), profile.messages.pairs_cut.count),
        (50_000, 230 * 229 - 50_000)
    );
    assert!(profile.notes[0].text.contains("50,000 of 52,670"), "{:?}", profile.notes);
}

#[test]
fn a_run_past_its_bound_on_disk_keeps_its_totals_and_says_what_is_missing() {
    let run = tempfile::tempdir().unwrap();
    let job = Job { max_disk: Some(640 << 10), ..Job::new(Pattern::Halo, 2, 0) }.with_calls(600_000);
    let (answers, profile) = (job.write(run.path()).unwrap(), profile_of(run.path()));
    assert_eq!(profile.job.calls, answers.calls);
    assert!(profile.messages.matched < answers.messages);
    assert_eq!(profile.call_sites.iter().map(|site| site.messages_sent).sum::<u64>(), answers.messages);
    assert_eq!((profile.messages.unmatched_sends, profile.messages.unmatched_receives), (0, 0));
    assert!(profile.notes[0].text.contains("bound on disk"), "{:?}", profile.notes);
    let in_calls: u64 = profile.functions.iter().map(|function| function.time_ns.total).sum();
    let in_mpi: u64 = profile.ranks.iter().map(|rank| rank.mpi_ns).sum();
    assert!(in_mpi.abs_diff(in_calls) < in_calls / 10, "{in_mpi} in MPI, {in_calls} in calls");
}
