//! CUDA and NCCL. A stand-in plays tapes of what they tell a profiler, through NVIDIA's own libcupti.

use std::path::{Path, PathBuf};
use std::process::Command;

use rankfold_profile::Profile;
use rankfold_tests::{Job, Launch, Mpi, Scratch, tool_cache};

use super::{arrows, copies, first_finding, gpu, kernel_calls};

const MS: u64 = 1_000_000;

/// NVIDIA's headers and library for one version of CUDA, as `scripts/setup` installs them.
struct Cuda {
    includes: Vec<String>,
    cupti: PathBuf,
}

impl Cuda {
    fn version(version: u32) -> Self {
        let package = |version, name| tool_cache().join(format!("cuda-{version}/nvidia/{name}"));
        let newest = package(13, "cu13");
        let cupti = match version {
            11 => package(11, "cuda_cupti/lib/libcupti.so.11.8"),
            12 => package(12, "cuda_cupti/lib/libcupti.so.12"),
            _ => newest.join("lib/libcupti.so.13"),
        };
        assert!(cupti.exists(), "{} is missing: run `scripts/setup test`", cupti.display());
        let packages = [package(version, "cuda_cupti"), package(version, "cuda_runtime"), newest];
        Self { includes: packages.map(|package| format!("-I{}/include", package.display())).into(), cupti }
    }

    fn compile(&self, name: &str, flags: &[&str]) -> PathBuf {
        let flags: Vec<_> = self.includes.iter().map(String::as_str).chain(flags.iter().copied()).collect();
        Mpi::any().compile(name, &flags)
    }

    /// A job that plays `TAPE.RANK`, with the stand-in under the name of the real library.
    fn player(&self, tape: &Path, ranks: u32) -> Job {
        let stand_in = self.compile("gpu/cupti.c", &["-shared", "-fPIC", "-Wl,-soname,libcupti.so.13"]);
        _ = std::os::unix::fs::symlink(&stand_in, stand_in.with_file_name("libcupti.so.13"));
        let rpath = format!("-Wl,-rpath,{}", stand_in.parent().unwrap().display());
        let player = self.compile("gpu/play.c", &[stand_in.to_str().unwrap(), &rpath]);
        let job = Job::new(Mpi::any(), player).args([tape]).options(["--gpu"]).env("REAL_CUPTI", &self.cupti);
        if ranks == 1 { job.alone() } else { job.ranks(ranks) }
    }

    /// A job that plays one of the cases of `write_tape.c`.
    fn job(&self, case: &str, ranks: u32) -> Job {
        let (job, writer) = (self.player(Path::new("tape"), ranks), self.compile("gpu/write_tape.c", &[]));
        for rank in 0..ranks {
            let tape = Command::new(&writer).args([case, &rank.to_string()]).finish().succeeded().stdout;
            std::fs::write(job.directory().join(format!("tape.{rank}")), tape).unwrap();
        }
        job
    }
}

/// CUPTI's clock is fitted to ours, which may stretch a time by a thousandth.
#[track_caller]
fn assert_near(ns: u64, expected_ns: u64) {
    assert!(ns.abs_diff(expected_ns) <= expected_ns / 500, "{ns} ns against {expected_ns}");
}

#[track_caller]
fn assert_notes(profile: &Profile, words: &str) {
    assert!(profile.notes.iter().any(|note| note.text.contains(words)), "{:?}", profile.notes);
}

#[test]
fn every_kind_of_record_is_read_as_each_versions_headers_lay_it_out() {
    for version in [11, 12, 13] {
        let run = Cuda::version(version).job("every-kind", 1).run();
        let profile = run.profile();
        assert_eq!(kernel_calls(&profile), [("relax", 2), ("sweep<double>", 1)].into());
        assert_near(gpu(&profile).kernels[0].time_ns.total, 8 * MS);
        assert_near(gpu(&profile).kernels[1].time_ns.total, 4 * MS);
        let expected = [
            ("copy to device", (2, 2 + 8)),
            ("copy to host", (2, 4 + 16)),
            ("copy within device", (4, 32 + 64 + 128 + 256)),
            ("other copy", (1, 512)),
            ("copy between devices", (1, 5_000_000_000)),
            ("fill", (1, 77)),
        ];
        assert_eq!(copies(&profile), expected.into());
        assert_eq!(gpu(&profile).ranks[0].devices, ["Paper <GPU>"]);
        assert!(arrows(&run).contains(&"launch relax > relax, 2".to_owned()), "CUDA {version}");
        assert!(!run.report([]).succeeded().stdout.contains("healthy"));
    }
}

#[test]
fn dropped_and_untimed_records_are_counted() {
    let profile = Cuda::version(13).job("losses", 1).run().profile();
    assert_eq!((kernel_calls(&profile)["relax"], gpu(&profile).ranks[0].lost_operations), (1, 6));
    assert_notes(&profile, "leave out 6 operations of rank 0");
}

#[test]
fn launches_that_were_captured_or_failed_are_not_taken_for_the_hung_one() {
    let job = Cuda::version(12).job("graph", 1);
    job.finish();
    let run = job.recording();
    let profile = run.merged();
    assert_eq!(kernel_calls(&profile), [("in_graph", 6)].into());
    assert_eq!(arrows(&run), ["cuGraphLaunch > in_graph, 3"]);
    assert_eq!(first_finding(&run), ["unfinished_kernel", "0"]);
    run.report([]).succeeded().assert_says(&["ends: stuck.", "in the GPU call cuStreamSynchronize"]);
}

#[test]
fn the_straggler_of_nccls_collectives_is_named_under_both_interfaces() {
    for interface in ["nccl4", "nccl5"] {
        let run = Cuda::version(13).job("straggler", 2).args([interface]).run();
        let profile = run.profile();
        let collectives = &gpu(&profile).collectives;
        let rows = collectives
            .iter()
            .map(|row| (&*row.function, row.calls, row.untimed_calls, row.bytes, row.wait_ns.is_some()));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable();
        let expected = [
            ("AllReduce", 10, 2, 40_000, true),
            ("Broadcast", 2, 0, 8000, false),
            ("Recv", 2, 2, 8000, false),
            ("Send", 2, 0, 8000, false),
        ];
        assert_eq!(rows, expected);
        assert_eq!(collectives[0].waited_for[0].rank, 1);
        assert_near(collectives[0].waited_for[0].total_ns, 200 * MS);
        assert_eq!(first_finding(&run), ["gpu_straggler", "1"]);
        run.merge(["--jobs", "1"]).succeeded();
        assert_eq!(run.profile().gpu, profile.gpu);
    }
}

#[test]
fn a_hung_job_names_the_rank_that_never_enqueued_the_collective() {
    let job = Cuda::version(13).job("desert", 2);
    job.finish();
    let run = job.recording();
    assert_eq!(first_finding(&run), ["never_joined", "1"]);
    run.report([]).succeeded().assert_says(&["never enqueued NCCL's AllReduce number 3"]);
}

#[test]
fn a_rank_that_waits_in_an_earlier_collective_is_not_blamed_for_the_next() {
    let job = Cuda::version(13).job("run-ahead", 2);
    job.finish();
    let run = job.recording();
    assert_eq!(gpu(&run.merged()).stalled_collectives, []);
    run.report([]).succeeded().assert_says(&["Rank 1 has not seen GPU work finish", "stuck,"]);
}

#[test]
fn another_profiler_gets_cupti_whenever_it_asks() {
    let run = Cuda::version(13).job("every-kind", 1).args(["profiler-first"]).run();
    assert!(run.stdout.contains("the profiler got 0"), "{}", run.stdout);
    assert_notes(&run.profile(), "another profiler is using CUPTI");

    let run = Cuda::version(13).job("every-kind", 1).args(["profiler-later"]).run();
    assert!(run.stdout.contains("the profiler got 0"), "{}", run.stdout);
    assert_notes(&run.profile(), "only until the program started a profiler");
    assert_eq!(kernel_calls(&run.profile())["relax"], 2);
}

#[test]
fn a_context_whose_work_was_not_recorded_gets_a_note() {
    let directory = Scratch::new();
    let driver = directory.join("libcuda.so.1");
    std::fs::copy(Mpi::any().compile("gpu/libcuda.c", &["-shared", "-fPIC"]), &driver).unwrap();
    let job = Mpi::any().job("ring.c").alone().env("LD_PRELOAD", &driver);
    assert_notes(&job.run().profile(), "The program used CUDA");
    let job = job.options(["--gpu"]).env("CUDA_INJECTION64_PATH", "/another/tool.so");
    assert_notes(&job.run().profile(), "CUDA_INJECTION64_PATH names another tool");
}

#[test]
fn with_no_driver_no_library_or_an_unknown_one_the_program_runs_and_a_note_says_why() {
    let unknown = Cuda::version(13).job("every-kind", 1).env("CUPTI_VERSION", "140000");
    assert_notes(&unknown.run().profile(), "libcupti has version 140000");

    let bare = || Mpi::any().job("gpu/start_driver.c").alone().options(["--gpu"]);
    assert_notes(&bare().run().profile(), "libcupti was not found");
    for version in [11, 12, 13] {
        let toolkit = Scratch::new();
        std::os::unix::fs::symlink(Cuda::version(version).cupti.parent().unwrap(), toolkit.join("lib64"))
            .unwrap();
        assert_notes(
            &bare().env("CUDA_HOME", &*toolkit).run().profile(),
            "CUDA work is not recorded: CUPTI answered",
        );
    }
}
