//! `--counters`, resources and `--system`. Only software events are counted, which every machine has.

use rankfold_profile::{HostMeasure, Part, Profile};
use rankfold_tests::{Job, Launch, Mpi, Run, check_schema, check_trace, tool};

fn job(scenario: &str) -> Job {
    Mpi::any().job("sampled/shares.c").args([scenario])
}

fn count(profile: &Profile, region: Option<&str>, part: Part, event: &str) -> u64 {
    let scope = profile.counters.iter().find(|scope| (scope.region.as_deref(), scope.part) == (region, part));
    scope.unwrap().events[event].count.total
}

#[test]
fn events_are_told_apart_in_computation_and_mpi() {
    let names = " Page_Faults, task-clock,faults,perf::PERF_COUNT_SW_PAGE_FAULTS_MIN,no-such-event";
    let run = job("faults").alone().options(["--counters", names]).run();
    let profile = run.profile();
    for event in ["page-faults", "perf::PERF_COUNT_SW_PAGE_FAULTS_MIN"] {
        let [outside, inside] = [Part::Computation, Part::Mpi].map(|part| count(&profile, None, part, event));
        assert!((20_000..20_300).contains(&outside) && (5000..5500).contains(&inside), "{outside}, {inside}");
    }
    assert_eq!(profile.counters[0].events.len(), 3);
    assert!(run.stderr.contains("no-such-event is not counted: no counter has that name"));
    run.report([]).succeeded().assert_says(&["page-faults", "no-such-event"]);

    let resources = &profile.resources[0];
    assert!((100 << 20..400 << 20).contains(&resources.peak_resident_bytes.unwrap()));
    let clock_ns = [Part::Computation, Part::Mpi].map(|part| count(&profile, None, part, "task-clock"));
    assert!(resources.cpu_ns.unwrap().abs_diff(clock_ns.iter().sum()) < resources.cpu_ns.unwrap() / 3);
    check_schema(&run.path.join("profile.json"));
    check_trace(&run.trace(), &profile);
    let rows = run.query(
        "select max(value) most from counter c join track t on t.id = c.track_id
         join track quantity on quantity.id = t.parent_id where quantity.name = 'Resident memory, MB'",
    );
    assert!(rows[0]["most"].as_f64().unwrap() > 100.0);
}

#[test]
fn threads_may_enter_a_new_region_together() {
    let job = Mpi::any().job("marks/first_entries.c").alone().options(["--counters", "page-faults"]);
    let profile = job.run().profile();
    assert!(count(&profile, None, Part::Computation, "page-faults") >= 4000);
    for name in (0..200).map(|number| format!("region {number}")) {
        let faults = count(&profile, Some(&name), Part::Computation, "page-faults");
        assert!(faults < 1000, "{name} stayed open, and has {faults} faults");
    }
}

#[test]
fn the_list_has_every_event_once() {
    let listed = tool("rankfold-run").arg("--list-counters").finish().succeeded().stdout;
    assert!(listed.lines().any(|line| line.contains("task-clock") && line.contains("nanoseconds")));
    assert!(listed.lines().all(|line| line.len() <= 100));
    assert_eq!(listed.split_whitespace().filter(|word| *word == "PAPI_TOT_CYC").count(), 1);
}

#[test]
fn descriptors_that_the_program_takes_over_are_left_alone() {
    let job = Mpi::any().job("sampled/hazards.c").args(["reuses_descriptors"]).alone();
    let profile = job.options(["--sample", "--system", "--counters", "task-clock"]).run().profile();
    assert!(profile.notes.iter().any(|note| note.text.contains("Counts miss some threads")));
}

#[test]
fn a_killed_job_keeps_its_counts() {
    let job = job("killed").alone().options(["--counters", "task-clock"]);
    let mut running = job.start();
    running.wait_for("worked", 1);
    std::thread::sleep(std::time::Duration::from_millis(600));
    running.kill();
    let counted_ns = count(&job.recording().merged(), None, Part::Computation, "task-clock");
    assert!((380_000_000..800_000_000).contains(&counted_ns), "{counted_ns}");
}

fn findings(run: &Run) -> String {
    run.report(["--csv", "findings"]).succeeded().stdout
}

#[test]
fn shared_cores_are_a_finding() {
    for (scenario, ranks, threads, who) in
        [("crowded_ranks", 2, 1, "ranks 0-1 share"), ("crowded_threads", 1, 3, "the threads of rank 0 share")]
    {
        let run = job(scenario).ranks(ranks).run();
        for rank in run.profile().resources {
            assert!(rank.busy_threads == threads && run.stdout.contains(&format!("cpu {}\n", rank.cpus)));
        }
        let found = findings(&run);
        assert!(found.lines().any(|line| line.starts_with("shared_cores") && line.contains(who)), "{found}");
    }
    assert!(!findings(&job("crowded_ranks").alone().run()).contains("shared_cores"));
}

#[test]
fn resources_can_be_left_out() {
    assert_eq!(job("asleep").alone().options(["--no-resources"]).run().profile().resources, []);
}

#[test]
fn a_host_is_metered_once_from_what_sys_offers() {
    let job = job("killed").options(["--system"]);
    let write = |path: &str, text: &str| {
        let path = job.directory().join("class").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        // In place and in one write, as the kernel's files change.
        let mut file = std::fs::File::options().write(true).create(true).truncate(false).open(path).unwrap();
        std::io::Write::write_all(&mut file, format!("{text:<12}\n").as_bytes()).unwrap();
    };
    let meters = [
        ("net/eth7/statistics/rx_bytes", "100", "1100"),
        ("infiniband/mlx5_0/ports/1/counters/port_xmit_data", "5", "505"),
        ("hwmon/hwmon0/temp1_input", "40000", "71000"),
        ("powercap/intel-rapl:0/energy_uj", "9000", "500"),
    ];
    meters.iter().for_each(|(path, before, _)| write(path, before));
    write("hwmon/hwmon0/name", "coretemp");
    write("powercap/intel-rapl:0/name", "package-0");
    write("powercap/intel-rapl:0/max_energy_range_uj", "10000");

    let (launcher, script) = (job.command(), r#"mount --bind class /sys/class && exec "$@""#);
    let mut inside = job.beside(["unshare", "-rm", "sh", "-c", script, "sh"]);
    let mut running = inside.arg(launcher.get_program()).args(launcher.get_args()).start();
    running.wait_for("worked", 2);
    meters.iter().for_each(|(path, _, after)| write(path, after));
    std::thread::sleep(std::time::Duration::from_millis(800));
    running.kill();

    let profile = job.recording().merged();
    let found: Vec<_> =
        profile.system.iter().map(|meter| (&*meter.device, meter.measure, meter.value)).collect();
    let expected = [
        ("eth7", HostMeasure::ReceivedBytes, 1000),
        ("mlx5_0 port 1", HostMeasure::SentBytes, 2000),
        ("coretemp 0", HostMeasure::PeakMillicelsius, 71_000),
        ("package-0 (zone 0)", HostMeasure::Microjoules, 1500),
    ];
    assert_eq!(found, expected);
}
