//! What `rankfold-merge` puts on the timeline, as Perfetto reads it.

use rankfold_synth::{Answers, Job, Pattern};
use rankfold_tests::{Run, check_schema, check_trace, queries};
use serde_json::{Value, json};

const PLACED: &str = "with placed as (select s.*, thread.name rank from slice s
    join thread_track t on s.track_id = t.id join thread using (utid))";
const ERRORS: &str = "select name from stats where value > 0 and severity != 'info'";

fn made_up(pattern: Pattern, ranks: u32, calls: u64) -> (Run, Answers) {
    let run = Run::empty();
    let answers = Job::new(pattern, ranks, 0).with_calls(calls).write(&run.path).unwrap();
    (run, answers)
}

fn number(rows: &[Value]) -> u64 {
    rows[0]["n"].as_u64().unwrap()
}

#[test]
fn full_detail_has_each_call_arrow_and_wait_with_ranks_in_order() {
    let (run, answers) = made_up(Pattern::MasterWorkers, 12, 3000);
    let profile = run.merged();
    check_trace(&run.trace(), &profile);
    check_schema(&run.path.join("profile.json"));
    let [ranks, waited, bytes, most_in_mpi] = queries(
        &run.trace(),
        [
            "select name from thread where name glob 'Rank *' order by tid",
            "select sum(s.dur) n from slice s join slice call on s.parent_id = call.id where s.name = 'late sender'",
            "select sum(extract_arg(arg_set_id, 'debug.bytes_sent')) n from slice",
            "select cast(max(value) as int) n from counter c join track t on c.track_id = t.id
             where t.name = 'Ranks in MPI'",
        ],
    );
    assert_eq!(ranks, (0..12).map(|rank| json!({ "name": format!("Rank {rank}") })).collect::<Vec<_>>());
    // Waits under a microsecond get no slice.
    let all_ns = profile.waits[0].total_ns;
    assert!((all_ns - 1000 * answers.messages..=all_ns).contains(&number(&waited)));
    assert_eq!(number(&bytes), answers.message_bytes);
    assert!((11..=12).contains(&number(&most_in_mpi)));
}

#[test]
fn past_the_budget_summaries_hold_the_other_calls_and_arrows_still_run_forward() {
    let (run, answers) = made_up(Pattern::Halo, 4, 20_000);
    run.merge(["--max-slices", "24k"]).succeeded().assert_says(&["as summaries", "--from"]);
    let [errors, slices, calls, arrows, backward, notes] = queries(
        &run.trace(),
        [
            ERRORS,
            "select count(*) n from slice",
            "select sum(iif(name glob 'MPI_*', 1, extract_arg(arg_set_id, 'debug.calls'))) n from slice",
            "select count(*) n from flow",
            "select count(*) n from flow join slice s on s.id = slice_out
             where s.name not in ('MPI_Isend', 'message sent')",
            "select count(*) n from slice where name glob 'Note: Calls under *'",
        ],
    );
    assert!(errors.is_empty(), "{errors:?}");
    assert!(number(&slices) <= 24_000 && number(&arrows) > 0, "{slices:?} {arrows:?}");
    assert_eq!([&calls, &backward, &notes].map(|rows| number(rows)), [answers.calls, 0, 1]);
}

#[test]
fn a_zoom_shows_only_its_part_and_leaves_the_profile_as_it_is() {
    let (run, _) = made_up(Pattern::Halo, 6, 20_000);
    let whole = run.merged();
    run.merge(["--ranks", "4, 1-2", "--from", "10 ms", "--to", "0.012s", "--max-slices", "2000"]).succeeded();
    assert_eq!(run.profile(), whole);
    let [errors, ranks, outside, summaries] = queries(
        &run.trace(),
        [
            ERRORS,
            &format!(
                "{PLACED} select group_concat(distinct rank) n from (select rank from placed order by 1)"
            ),
            "select count(*) n from slice where depth = 0 and (ts + dur < 10e6 or ts > 12e6)",
            "select count(*) n from slice where name glob '* calls, *'",
        ],
    );
    assert!(errors.is_empty(), "{errors:?}");
    assert_eq!(ranks[0]["n"], "Rank 1,Rank 2,Rank 4");
    assert_eq!([number(&outside), number(&summaries)], [0, 0]);
}

#[test]
fn a_zoom_that_shows_nothing_is_refused_and_overwrites_nothing() {
    let (run, _) = made_up(Pattern::Halo, 4, 100);
    run.merged();
    let trace = std::fs::read(run.trace()).unwrap();
    run.merge(["--ranks", "2-4"]).exited(2).assert_says(&["4 ranks, 0-3"]);
    run.merge(["--from", "2s", "--to", "1s"]).exited(2).assert_says(&["is not before"]);
    run.merge(["--from", "1h"]).exited(2).assert_says(&["past the end of the run"]);
    run.merge(["--to", "1,5s"]).exited(2).assert_says(&["with a point"]);
    run.merge(["-o", run.trace().to_str().unwrap()]).exited(2).assert_says(&["cannot write"]);
    assert_eq!(std::fs::read(run.trace()).unwrap(), trace);
}
