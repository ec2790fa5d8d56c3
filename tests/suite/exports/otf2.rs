//! The OTF2 export, as `otf2-print` reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use rankfold_synth::Pattern;
use rankfold_tests::{Launch, ProfileExt, binary, names_in, tool};

use super::{CASES, Case};

pub struct Record {
    pub kind: String,
    rank: u32,
    ns: u64,
    fields: String,
}

impl Record {
    fn between(&self, before: &str, after: char) -> &str {
        let (_, rest) = self.fields.split_once(before).unwrap_or_else(|| panic!("{}", self.fields));
        rest.split(after).next().unwrap()
    }

    fn number(&self, name: &str) -> u64 {
        self.between(&format!("{name}: "), ',').trim().parse().unwrap()
    }

    /// The number of its communicator.
    pub fn comm(&self) -> u32 {
        self.between("Communicator: ", ',').rsplit(['<', '>']).nth(1).unwrap().parse().unwrap()
    }

    /// The reader has looked it up through the communicator's groups.
    fn peer(&self) -> u32 {
        self.between("<", '>').parse().unwrap()
    }
}

pub fn print(case: &Case) -> Vec<Record> {
    let anchor = case.export("otf2").join("traces.otf2");
    let printed = Command::new("otf2-print").args(["-Werror", "-A"]).arg(anchor).finish().succeeded();
    assert_eq!(printed.stderr, "");
    assert!(!printed.stdout.contains("INVALID"), "{}", printed.stdout);
    let (_, events) = printed.stdout.split_once("=== Events").unwrap();
    let records = events.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        let (kind, location) = (words.next()?.to_owned(), words.next()?.parse::<u64>().ok()?);
        let (ns, fields) = (words.next()?.parse().ok()?, words.collect::<Vec<_>>().join(" "));
        Some(Record { kind, rank: location as u32, ns, fields })
    });
    records.collect()
}

/// The number of visits and their nanoseconds, by region.
pub fn visits(records: &[Record]) -> BTreeMap<&str, (u64, u64)> {
    let mut found: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
    for record in records.iter().filter(|record| matches!(&*record.kind, "ENTER" | "LEAVE")) {
        let (visits, ns) = found.entry(record.between("\"", '"')).or_default();
        *visits += u64::from(record.kind == "ENTER");
        *ns = if record.kind == "ENTER" { ns.wrapping_sub(record.ns) } else { ns.wrapping_add(record.ns) };
    }
    found
}

/// Pairs messages by their envelopes and follows requests, as Scalasca would.
fn check_messages(records: &[Record], case: &Case) {
    let mut requests = BTreeMap::new();
    let (mut sent, mut received) = (BTreeMap::new(), BTreeMap::new());
    let count = |all: &mut BTreeMap<_, (i64, i64)>, record: &Record, ends: (u32, u32), sign: i64| {
        let envelope = (ends, record.between("Communicator: ", '>').to_owned(), record.number("Tag"));
        let sums = all.entry(envelope).or_default();
        *sums = (sums.0 + sign, sums.1 + sign * record.number("Length") as i64);
    };
    for record in records {
        let request = || (record.rank, record.number("Request"));
        match &*record.kind {
            "MPI_ISEND" | "MPI_IRECV_REQUEST" | "NON_BLOCKING_COLLECTIVE_REQUEST" => {
                assert!(requests.insert(request(), record).is_none());
            }
            "MPI_ISEND_COMPLETE"
            | "MPI_IRECV"
            | "NON_BLOCKING_COLLECTIVE_COMPLETE"
            | "MPI_REQUEST_CANCELLED" => {
                let start = requests.remove(&request()).expect("a request ends only once it has started");
                if (&*start.kind, &*record.kind) == ("MPI_ISEND", "MPI_REQUEST_CANCELLED") {
                    count(&mut sent, start, (start.rank, start.peer()), -1);
                }
            }
            _ => {}
        }
        match &*record.kind {
            "MPI_SEND" | "MPI_ISEND" => count(&mut sent, record, (record.rank, record.peer()), 1),
            "MPI_RECV" | "MPI_IRECV" => count(&mut received, record, (record.peer(), record.rank), 1),
            _ => {}
        }
    }
    sent.retain(|_, sums| sums.0 > 0);
    // Only a receive that the program freed has no end.
    assert!(requests.values().all(|start| start.kind == "MPI_IRECV_REQUEST"));
    if requests.is_empty() {
        assert_eq!(sent, received);
    }
    let mut pairs: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for ((ends, ..), (messages, bytes)) in sent {
        let sums = pairs.entry(ends).or_default();
        *sums = (sums.0 + messages as u64, sums.1 + bytes as u64);
    }
    let pairs = pairs.into_iter().map(|((from, to), (messages, bytes))| (from, to, messages, bytes));
    assert_eq!(pairs.collect::<Vec<_>>(), case.profile.pairs());
}

#[test]
fn otf2_print_finds_the_profiles_calls_times_and_messages() {
    let mut seen = BTreeSet::new();
    for case in CASES.iter().filter(|case| case.profile.job.complete) {
        let records = print(case);
        let known = case.profile.functions.iter().map(|all| (&*all.name, (all.calls, all.time_ns.total)));
        assert_eq!(visits(&records), known.collect());
        check_messages(&records, case);
        let reductions = records.iter().filter(|record| record.fields.starts_with("Operation: ALLREDUCE,"));
        let blocking: Vec<_> = reductions.filter(|record| record.kind == "MPI_COLLECTIVE_END").collect();
        assert_eq!(blocking.len() as u64, case.profile.calls("MPI_Allreduce"));
        assert_eq!(
            blocking.iter().map(|end| end.number("Sent")).sum::<u64>(),
            case.profile.bytes("MPI_Allreduce").0
        );
        seen.extend(records.into_iter().map(|record| record.kind));
    }
    for kind in
        ["MPI_REQUEST_CANCELLED", "NON_BLOCKING_COLLECTIVE_COMPLETE", "RMA_PUT", "RMA_GET", "RMA_ATOMIC"]
    {
        assert!(seen.contains(kind), "no case has {kind}");
    }
}

#[test]
fn a_dead_jobs_calls_end_with_its_recording() {
    let case = CASES.iter().find(|case| !case.profile.job.complete).unwrap();
    let records = print(case);
    let receives = records.iter().filter(|record| record.fields.contains("\"MPI_Recv\""));
    assert_eq!(receives.map(|record| &record.kind).filter(|kind| *kind == "LEAVE").count(), 2);
}

#[test]
fn a_missing_rank_is_an_empty_location_and_is_told_of() {
    let case = Case::halo();
    std::fs::remove_file(case.run.rank_file(2)).unwrap();
    case.run.report(["--export", "otf2"]).succeeded().assert_says(&["ank 2", "otf2/traces.otf2"]);
    let ranks: BTreeSet<_> = print(&case).iter().map(|record| record.rank).collect();
    assert_eq!(ranks, BTreeSet::from([0, 1, 3]));
    assert_eq!(names_in(&case.export("tau")).len(), 4);
}

#[test]
fn many_ranks_need_few_open_files() {
    let case = Case::generated(rankfold_synth::Job::new(Pattern::Halo, 200, 2));
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 32 && exec "$@""#, "sh"]).arg(binary("rankfold-report"));
    limited.arg(&case.run.path).args(["--export", "otf2"]).finish().succeeded();
    check_messages(&print(&case), &case);
}

#[test]
fn only_this_export_needs_the_library() {
    let needed = Command::new("ldd").arg(binary("rankfold-report")).finish().succeeded().stdout;
    assert!(
        needed.contains("libc") && !needed.contains("otf2") && !needed.contains("trace-format"),
        "{needed}"
    );
    let run = Case::halo().run;
    let before = names_in(&run.path);
    let mut report = tool("rankfold-report");
    report.arg(&run.path).args(["--export", "otf2"]).env("RANKFOLD_OTF2_LIBRARY", "libm.so.6");
    report.finish().exited(2).assert_says(&["RANKFOLD_OTF2_LIBRARY", "OTF2 3.0"]);
    assert_eq!(names_in(&run.path), before);
}
