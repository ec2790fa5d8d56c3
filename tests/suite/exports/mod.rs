//! Each export is read by the other side's own reader, and must agree with the profile.

mod annotated;
mod awkward;
mod otf2;
mod paths;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rankfold_profile::Profile;
use rankfold_synth::Pattern;
use rankfold_tests::{Launch, Mpi, ProfileExt, Run, checkout, python, queries, source, wait_until};
use serde_json::{Value, json};

struct Case {
    run: Run,
    profile: Profile,
}

impl Case {
    fn of(run: Run) -> Self {
        Self { profile: run.merged(), run }
    }

    fn generated(job: rankfold_synth::Job) -> Self {
        let run = Run::empty();
        job.write(&run.path).unwrap();
        Self::of(run)
    }

    fn halo() -> Self {
        Self::generated(rankfold_synth::Job::new(Pattern::Halo, 4, 50))
    }

    #[track_caller]
    fn export(&self, format: &str) -> PathBuf {
        let path = self.run.path.join(format!("as {format}"));
        self.run.report(["--export", format, "-o", path.to_str().unwrap()]).succeeded();
        path
    }

    /// With those that never returned.
    fn visits(&self) -> BTreeMap<&str, u64> {
        let mut visits = self.profile.call_counts();
        for open in self.profile.ranks.iter().flat_map(|rank| &rank.open_calls) {
            *visits.entry(&open.function).or_default() += 1;
        }
        visits
    }
}

/// Every kind of call, several threads, a dead job, and hosts whose clocks differ.
static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let mpi = Mpi::Mpich4;
    let programs =
        [("point_to_point", 2), ("collectives", 3), ("objects", 3), ("one_sided", 2), ("files", 2)];
    let jobs = programs.map(|(name, ranks)| mpi.job(&format!("interface/{name}.c")).ranks(ranks));
    let more = [
        Mpi::any().job("mixture.c").ranks(3).args(["1"]),
        Mpi::any().job("messages.c").args(["odd_requests"]),
        Mpi::any().job("threads.c").args(["at_once"]),
    ];
    let mut cases: Vec<_> = jobs.into_iter().chain(more).map(|job| Case::of(job.run())).collect();

    let job = mpi.job("stuck.c").args(["deadlock"]);
    let mut running = job.start();
    running.wait_for("ready", 2);
    let is_stuck =
        |rank: &rankfold_profile::RankProfile| rank.open_calls.iter().any(|call| call.elapsed_ns > 0);
    wait_until("both ranks wait", || job.recording().merged().ranks.iter().all(is_stuck));
    running.kill();
    cases.push(Case::of(job.recording()));

    let job = rankfold_synth::Job::new(Pattern::MasterWorkers, 5, 20);
    cases.push(Case::generated(rankfold_synth::Job { ranks_per_host: 2, offset_ns: 1 << 30, ..job }));
    cases
});

/// What Python's readers find in each of `paths`.
#[track_caller]
fn read(reader: &str, paths: impl IntoIterator<Item = PathBuf>) -> Vec<Value> {
    let read = Command::new(python()).arg(source("read_exports.py")).arg(reader).args(paths).finish();
    read.succeeded().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Those of [`CASES`] with few call sites, for the slow readers.
fn small_cases() -> &'static [Case] {
    &CASES[5..]
}

fn read_cases<'a>(format: &str, cases: &'a [Case]) -> impl Iterator<Item = (&'a Case, Value)> {
    let found = read(format, cases.iter().map(|case| case.export(format)));
    assert_eq!(found.len(), cases.len());
    cases.iter().zip(found)
}

/// Compares the first `sums` of each function's calls, time, bytes sent and bytes received.
#[track_caller]
fn check_functions(found: &Value, profile: &Profile, sums: usize) {
    let is_function = |name: &str| name.starts_with("MPI_") && !name.contains(' ');
    let found = found["names"].as_object().unwrap().iter().filter(|(name, _)| is_function(name));
    let found: BTreeMap<_, _> =
        found.map(|(name, all)| (name, json!(all.as_array().unwrap()[..sums]))).collect();
    let known = profile.functions.iter().map(|function| {
        let all = [function.calls, function.time_ns.total, function.bytes_sent, function.bytes_received];
        (&function.name, json!(all[..sums]))
    });
    assert_eq!(found, known.collect(), "of {}", profile.job.program);
}

#[test]
fn hatchet_reads_both_kinds_of_tree() {
    for (format, cases, sums) in [("hatchet", &CASES[..], 4), ("tau", small_cases(), 2)] {
        for (case, found) in read_cases(format, cases) {
            check_functions(&found, &case.profile, sums);
            let parts_over_whole = found["parts_over_whole"].as_f64().unwrap();
            assert!((parts_over_whole - 1.0).abs() < 1e-2, "own times add up to {parts_over_whole}");
        }
    }
}

#[test]
fn pandas_polars_and_duckdb_find_every_call_message_and_wait() {
    for (case, found) in read_cases("parquet", &CASES) {
        let profile = &case.profile;
        check_functions(&found, profile, 2);
        let received = found["names"].as_object().unwrap().values().map(|sums| sums[3].as_u64().unwrap());
        assert_eq!(
            received.sum::<u64>(),
            profile.functions.iter().map(|all| all.bytes_received).sum::<u64>()
        );
        assert_eq!(found["pairs"], json!(profile.pairs()));
        let waits = profile.waits.iter().filter(|wait| wait.total_ns > 0);
        assert_eq!(
            found["waits"],
            json!(waits.map(|wait| (wait.kind, wait.total_ns)).collect::<BTreeMap<_, _>>())
        );
        let open = profile
            .ranks
            .iter()
            .flat_map(|rank| rank.open_calls.iter().map(|call| (rank.rank, &call.function)));
        assert_eq!(found["open"], json!(open.collect::<Vec<_>>()));
    }
}

#[test]
fn a_table_of_several_row_groups_is_whole_and_a_selection_is_kept_to() {
    let case = Case::generated(rankfold_synth::Job::new(Pattern::Halo, 4, 1).with_calls(200_000));
    case.run.report(["--export", "parquet", "--ranks", "1,3", "--from", "2ms", "--to", "3ms"]).succeeded();
    let found = read("parquet", [case.export("parquet"), case.run.path.join("events.parquet")]);
    check_functions(&found[0], &case.profile, 3);
    assert_eq!(found[1]["ranks"], json!([1, 3]));
    assert!((2_900_000..3_000_000).contains(&found[1]["latest_start_ns"].as_u64().unwrap()));
    assert!((2_000_000..2_100_000).contains(&found[1]["earliest_end_ns"].as_u64().unwrap()));
}

#[test]
fn the_manuals_examples_run() {
    let case = Case::halo();
    let manual = fs::read_to_string(checkout().join("docs/formats.md")).unwrap();
    let examples: Vec<_> =
        manual.split("```python\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    for format in ["parquet", "hatchet"] {
        case.run.report(["--export", format]).succeeded();
    }
    std::os::unix::fs::symlink(".", case.run.path.join("run")).unwrap();
    let ran = Command::new(python()).args(["-c", &examples.concat()]).current_dir(&case.run.path).finish();
    ran.succeeded().assert_says(&["MPI_Waitall", "late_sender"]);
}

/// Nanoseconds by innermost frame.
fn leaves(folded: &str) -> BTreeMap<&str, u64> {
    let mut leaves = BTreeMap::new();
    for (stack, ns) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *leaves.entry(stack.rsplit(';').next().unwrap()).or_default() += ns.parse::<u64>().unwrap();
    }
    leaves
}

#[test]
fn folded_stacks_hold_each_functions_time() {
    for case in CASES.iter() {
        let folded = case.run.report(["--export", "folded", "-o", "-"]).succeeded().stdout;
        let leaves = leaves(&folded);
        for function in &case.profile.functions {
            assert_eq!(
                leaves.get(&*function.name).unwrap_or(&0),
                &function.time_ns.total,
                "{}",
                function.name
            );
        }
        let has_open_calls = case.profile.ranks.iter().any(|rank| !rank.open_calls.is_empty());
        assert_eq!(
            folded.contains(";receive (stuck.c:8);MPI_Recv (never returned) "),
            has_open_calls,
            "{folded}"
        );
    }
}

#[test]
fn the_stacks_of_a_window_add_up_to_it() {
    let options = ["--export", "folded", "-o", "-", "--ranks", "0-2", "--from", "1.5ms", "--to", "2.5ms"];
    let folded = Case::halo().run.report(options).succeeded().stdout;
    assert_eq!(leaves(&folded).values().sum::<u64>(), 3_000_000);
}

#[test]
fn a_window_of_a_long_folded_run_adds_up_even_where_it_holds_no_call() {
    let case = Case::generated(rankfold_synth::Job::new(Pattern::Halo, 2, 1).with_calls(300_000));
    let middle_us = case.profile.job.wall_ns / 2000;
    for (from_us, length_us) in [(middle_us, 1000), (middle_us, 1), (middle_us + 3, 1), (middle_us + 7, 1)] {
        let [from, to] = [from_us, from_us + length_us].map(|us| format!("{us}us"));
        let folded =
            case.run.report(["--export", "folded", "-o", "-", "--from", &from, "--to", &to]).succeeded();
        assert_eq!(leaves(&folded.stdout).values().sum::<u64>(), 2 * 1000 * length_us);
    }
}

#[test]
fn past_the_bound_on_disk_trees_stay_whole_and_the_critical_path_says_where_it_ends() {
    let job = rankfold_synth::Job::new(Pattern::Halo, 2, 1).with_calls(600_000);
    let case = Case::generated(rankfold_synth::Job { max_disk: Some(640 << 10), ..job });
    check_functions(&read("hatchet", [case.export("hatchet")])[0], &case.profile, 4);
    let screen = case.run.report(["--critical-path"]).succeeded().stdout.replace('\n', " ");
    assert!(screen.contains("root causes end where") && !screen.contains("would take"), "{screen}");
}

const CHROME_QUERIES: [&str; 4] = [
    "select name from stats where value > 0 and severity != 'info' union select name from slice where dur < 0",
    "select name, sum(ifnull(extract_arg(arg_set_id, 'args.calls'), 1)) n from slice where category = 'mpi' group by 1",
    "with placed as (select s.id, cast(substr(p.name, 6) as int) rank from slice s
       join thread_track t on s.track_id = t.id join thread using (utid) join process p using (upid))
     select a.rank sender, b.rank receiver, count(*) n from flow
     join placed a on a.id = slice_out join placed b on b.id = slice_in group by 1, 2 order by 1, 2",
    "select max(ts) latest, min(ts + dur) earliest, max(depth) depth from slice",
];

#[test]
fn perfetto_finds_every_call_and_message_in_chromes_json() {
    for case in small_cases() {
        let [errors, slices, flows, _] = queries(&case.export("chrome"), CHROME_QUERIES);
        assert!(errors.is_empty(), "{errors:?}");
        let slices = slices.iter().map(|row| (row["name"].as_str().unwrap(), row["n"].as_u64().unwrap()));
        assert_eq!(slices.collect::<BTreeMap<_, _>>(), case.visits());
        let pairs = case.profile.pairs().into_iter();
        let pairs =
            pairs.map(|(sender, receiver, n, _)| json!({"sender": sender, "receiver": receiver, "n": n}));
        assert_eq!(flows, pairs.collect::<Vec<_>>());
    }
}

#[test]
fn a_window_in_chromes_json_has_no_loose_arrows() {
    let case = Case::halo();
    case.run.report(["--export", "Chrome", "--ranks", "1-2", "--from", "1.5ms", "--to", "2.5ms"]).succeeded();
    let path = case.run.path.join("chrome.json");
    let [errors, _, flows, extent] = queries(&path, CHROME_QUERIES);
    assert!(errors.is_empty(), "{errors:?}");
    assert!((2_400_000..2_600_000).contains(&extent[0]["latest"].as_u64().unwrap()), "{extent:?}");
    assert!((1_400_000..1_600_000).contains(&extent[0]["earliest"].as_u64().unwrap()), "{extent:?}");
    assert!(flows.iter().map(|row| &row["sender"]).eq(&[json!(1), json!(2)]), "{flows:?}");
    let starts = fs::read_to_string(path).unwrap().matches("flow_out").count() as u64;
    assert_eq!(flows.iter().map(|row| row["n"].as_u64().unwrap()).sum::<u64>(), starts);
}
