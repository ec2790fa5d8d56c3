//! Each API that a program may annotate with.

use std::process::Command;

use rankfold_profile::RegionMistakes;
use rankfold_tests::{Job, Launch, Mpi, built, checkout, python};

use super::{paths, region, slices};

#[test]
fn fortran_and_python_name_regions_and_run_untraced() {
    let mpi = Mpi::any();
    let python = |api| mpi.job("marks/regions.py").args([api]).env("PYTHONPATH", checkout().join("python"));
    for job in [mpi.job("marks/regions.F90"), python("rankfold"), python("nvtx")] {
        let job = job.alone().env("PYTHONDONTWRITEBYTECODE", "1");
        let profile = job.run().profile();
        assert_eq!(paths(&profile), ["outer 1", "outer/inner 3"]);
        assert_eq!(region(&profile, "inner").mpi_calls, 3);
        job.untraced().finish().succeeded();
    }
}

#[test]
fn rust_names_regions() {
    assert_eq!(paths(&Job::new(Mpi::SYSTEM, built("ring", "ring")).run().profile()), ["ring 2"]);
}

fn nvtx_job() -> Job {
    let find = "import nvidia.nvtx as n; print('-I' + n.__path__[0] + '/include', end='')";
    let include = Command::new(python()).args(["-c", find]).finish().succeeded().stdout;
    Job::new(Mpi::any(), Mpi::any().compile("marks/nvtx.c", &[&include, "-ldl"])).alone()
}

#[test]
fn nvtx_domains_and_ranges_may_overlap() {
    let run = nvtx_job().run();
    let profile = run.profile();
    assert_eq!(paths(&profile), ["first 1", "registered 0", "second 1", "wide λ 1", "wide λ/registered 1"]);
    let calls = |name| (region(&profile, name).calls, region(&profile, name).mpi_calls);
    assert_eq!(["wide λ", "registered", "second"].map(calls), [(1, 0), (1, 1), (1, 1)]);
    assert_eq!(profile.region_mistakes, RegionMistakes::default());
    assert_eq!(slices(&run, "ranges"), ["first 1", "second 1"]);
}

#[test]
fn counters_follow_regions_whose_ends_have_no_name() {
    let profile = nvtx_job().options(["--counters", "page-faults"]).run().profile();
    let thousands = |name| {
        let scopes = profile.counters.iter().filter(|scope| scope.region.as_deref() == Some(name));
        scopes.map(|scope| scope.events["page-faults"].count.total).sum::<u64>() / 1000
    };
    assert_eq!(["wide λ", "registered"].map(thousands), [1, 3]);
}

#[test]
fn another_tool_keeps_nvtx() {
    assert_eq!(nvtx_job().env("NVTX_INJECTION64_PATH", "libother.so").run().profile().regions, []);
}

#[test]
fn kokkos_regions_kernels_and_sections_appear() {
    let flags = ["-I/usr/include/trilinos", "-ltrilinos_kokkoscore", "-O0", "-g0"];
    let job = Job::new(Mpi::any(), Mpi::any().compile("marks/kokkos.cpp", &flags)).alone();
    assert_eq!(paths(&job.run().profile()), ["section 3", "step 3", "step/region 3", "step/region/kernel 3"]);
    assert_eq!(paths(&job.env("KOKKOS_PROFILE_LIBRARY", "libother.so").run().profile()), ["step 3"]);
}

#[test]
fn roctx_caliper_and_tau_are_recorded_and_still_reach_their_libraries() {
    let mpi = Mpi::any();
    let library = mpi.compile("marks/interposed.c", &["-DLIBRARY", "-shared", "-fPIC"]);
    let user = mpi.compile("marks/interposed.c", &["-DUSER", "-shared", "-fPIC", library.to_str().unwrap()]);
    let local = mpi.job("marks/interposed.c").alone().args([user]);
    for job in [local.clone(), local.args(["global"])] {
        let profile = job.run().profile();
        let nested =
            ["range 1", "roctx 1", "roctx/caliper 1", "roctx/caliper/loop 1", "roctx/caliper/loop/tau 1"];
        assert_eq!(paths(&profile), nested);
        assert_eq!(profile.region_mistakes, RegionMistakes::default());
    }
}
