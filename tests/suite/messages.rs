//! Messages that are easy to pair or size wrongly. `programs/messages.c` states the answers.

use rankfold_tests::{Family, Job, Ledger, Mpi, ProfileExt, Run, check_trace};

fn jobs(scenario: &str, ranks: u32) -> impl Iterator<Item = Job> {
    Mpi::all().into_iter().map(move |mpi| mpi.job("messages.c").ranks(ranks).args([scenario]))
}

fn runs(scenario: &str, ranks: u32) -> Vec<Run> {
    jobs(scenario, ranks).map(|job| job.run_ledger()).collect()
}

#[test]
fn the_edges_of_a_halo_have_no_messages() {
    for run in runs("halo_edges", 3) {
        assert_eq!(run.profile().pairs(), [(0, 1, 4, 32), (1, 2, 4, 32)]);
    }
}

#[test]
fn wildcards_without_a_status_get_their_true_source_and_size() {
    for run in runs("wildcards", 3) {
        assert_eq!(run.profile().pairs(), [(1, 0, 6, 615), (2, 0, 6, 1215)]);
    }
}

#[test]
fn sends_that_share_a_handle_are_all_matched() {
    for run in runs("shared_handles", 2) {
        assert_eq!(run.profile().messages.matched, 10_000);
    }
}

#[test]
fn receives_are_paired_in_posting_order() {
    for run in runs("posting_order", 2) {
        let arrows = run.query(
            "select b.ts arrived from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
             order by a.ts",
        );
        let [first, second] = &arrows[..] else { panic!("{arrows:?}") };
        assert!(first["arrived"].as_u64() > second["arrived"].as_u64(), "{arrows:?}");
    }
}

#[test]
fn the_arrow_of_a_late_sender_starts_at_the_sender() {
    for run in runs("late_sender", 2) {
        assert_eq!(run.profile().pairs(), [(1, 0, 1, 16)]);
        check_trace(&run.trace(), &run.profile());
    }
}

#[test]
fn cancelled_freed_inactive_and_null_requests_leave_one_arrow_for_each_real_message() {
    for run in runs("odd_requests", 2) {
        check_trace(&run.trace(), &run.profile());
    }
}

#[test]
fn handles_that_are_freed_in_use_and_come_back_keep_sizes_and_peers() {
    for run in runs("freed_in_use", 2) {
        assert_eq!(run.profile().pairs(), [(0, 1, 2, 40), (1, 0, 2, 40)]);
    }
}

#[test]
fn a_message_of_over_4_gib_has_its_true_size() {
    for run in runs("huge", 1) {
        assert_eq!(run.profile().pairs(), [(0, 0, 1, 257 << 24)]);
    }
}

#[test]
fn random_mixtures_of_requests_are_counted_and_paired_exactly() {
    for (seed, mpi) in Mpi::all().into_iter().cycle().take(6).enumerate() {
        let ranks = if mpi.family() == Family::OpenMpi { 4 } else { 2 };
        let run = mpi.job("mixture.c").ranks(ranks).args([seed.to_string()]).run_ledger();
        assert_eq!(run.copy_of_ranks().merged(), run.profile());
        if seed == 0 {
            check_trace(&run.trace(), &run.profile());
        }
    }
}

#[test]
fn failed_calls_return_their_own_codes_and_make_no_message() {
    for job in jobs("errors_return", 2) {
        let traced = job.run_ledger();
        assert_eq!(traced.stdout, job.untraced().run().stdout);
    }
}

#[test]
fn a_truncated_receive_still_takes_its_message() {
    for job in jobs("truncated", 2) {
        let profile = job.run().profile();
        profile.assert_whole();
        assert_eq!((profile.messages.matched, profile.bytes("MPI_Send")), (2, (11, 0)));
    }
}

#[test]
fn recording_goes_on_after_an_error_handler_jumps_or_throws() {
    let throwing = Mpi::all().into_iter().map(|mpi| mpi.job("handler_throws.cpp"));
    for job in jobs("handler_jumps", 2).chain(throwing) {
        job.run_ledger();
    }
}

#[test]
fn messages_cut_by_a_pause_are_never_paired_wrongly() {
    for job in jobs("paused", 2) {
        let profile = job.run().profile();
        Ledger::of(&job).check(&profile);
        let messages = &profile.messages;
        assert_eq!((messages.cut_by_pause, messages.unmatched_sends, messages.unmatched_receives), (3, 0, 0));
        assert!(profile.has_note(rankfold_profile::NoteKind::Paused));
    }
}
