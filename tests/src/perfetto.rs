//! Questions to Perfetto's own trace processor.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use rankfold_profile::Profile;
use serde_json::Value;

use crate::{Launch, ProfileExt, checkout, python};

/// The rows of each query, as JSON objects.
#[track_caller]
pub fn queries<const N: usize>(trace: &Path, sql: [&str; N]) -> [Vec<Value>; N] {
    let mut command = Command::new("node");
    // Optimising the WebAssembly takes far longer than the queries of a test do.
    command
        .args(["--liftoff-only", "--wasm-lazy-compilation"])
        .arg(checkout().join("scripts/perfetto-query"));
    let output = command.env("PYTHON", python()).arg(trace).args(sql).finish().succeeded();
    let answers: Vec<_> = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    answers.try_into().unwrap()
}

#[track_caller]
pub fn query(trace: &Path, sql: &str) -> Vec<Value> {
    let [rows] = queries(trace, [sql]);
    rows
}

/// Checks a trace in full detail against its profile: it loads without errors, and has a slice for
/// each call and an arrow, forward in time from sender to receiver, for each message.
/// Runs of fruitless polls share a slice, so polling functions only need to be there.
#[track_caller]
pub fn check_trace(trace: &Path, profile: &Profile) {
    const ON_RANKS: &str = "with placed as (
        select s.*, cast(substr(thread.name, 6) as int) rank from slice s
        join thread_track t on s.track_id = t.id join thread using (utid))";
    let [errors, backward, slices, arrows] = queries(
        trace,
        [
            "select name, value from stats where value > 0 and (severity != 'info' or name in
             ('track_event_tokenizer_errors', 'track_event_parser_errors', 'interned_data_tokenizer_errors',
              'tokenizer_skipped_packets'))",
            "select name, dur from slice where dur < 0",
            "select name, count(*) n from slice where name glob 'MPI_*' group by name",
            &format!(
                "{ON_RANKS} select a.rank sender, b.rank receiver, count(*) n from flow
                 join placed a on a.id = slice_out join placed b on b.id = slice_in
                 where a.ts <= b.ts group by 1, 2 order by 1, 2"
            ),
        ],
    );
    assert!(errors.is_empty(), "Perfetto counted errors: {errors:?}");
    assert!(backward.is_empty(), "slices never end: {backward:?}");

    let number = |row: &Value, column: &str| row[column].as_u64().unwrap();
    let at_most_one_if_polling = |(name, count): (&str, u64)| {
        let polls = ["test", "iprobe", "improbe", "parrived", "request_get_status"];
        let polls = polls.iter().any(|word| name.to_lowercase().contains(word));
        (name.to_owned(), if polls { count.min(1) } else { count })
    };
    let drawn = slices.iter().map(|row| (row["name"].as_str().unwrap(), number(row, "n")));
    let mut called = profile.call_counts();
    for open in profile.ranks.iter().flat_map(|rank| &rank.open_calls) {
        *called.entry(&open.function).or_default() += 1;
    }
    assert_eq!(
        drawn.map(at_most_one_if_polling).collect::<BTreeMap<_, _>>(),
        called.into_iter().map(at_most_one_if_polling).collect()
    );

    let arrows = arrows.iter().map(|row| ["sender", "receiver", "n"].map(|column| number(row, column)));
    let pairs = profile.messages.pairs.iter().map(|pair| [pair.from.into(), pair.to.into(), pair.count]);
    assert_eq!(arrows.collect::<Vec<_>>(), pairs.collect::<Vec<_>>(), "arrows, and messages");
}
