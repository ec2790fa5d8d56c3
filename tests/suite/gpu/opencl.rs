//! OpenCL on PoCL, which runs kernels on threads of its own.

use rankfold_profile::NoteKind;
use rankfold_tests::{Job, Mpi};

use super::{arrows, copies, first_finding, gpu, kernel_calls};

fn on_pocl(job: Job) -> Job {
    // With hwloc's OpenCL back, Open MPI loads the system's loader beside the one that pyopencl brings.
    job.options(["--gpu"]).env("POCL_MAX_PTHREAD_COUNT", "1").env("HWLOC_COMPONENTS", "")
}

fn python(mode: &str) -> Job {
    on_pocl(Mpi::any().job("gpu/opencl.py").args([mode]))
}

#[test]
fn counts_and_times_equal_those_of_opencls_own_events() {
    let job = python("work");
    let run = job.run();
    let profile = run.profile();
    assert_eq!(kernel_calls(&profile), [("relax", 10), ("scale", 6)].into());
    let bytes = 2 * (4 << 16);
    let expected = [("copy to device", (2, bytes)), ("copy to host", (2, bytes)), ("fill", (2, 8))];
    assert_eq!(copies(&profile), expected.into());

    let answer = |rank| std::fs::read_to_string(job.directory().join(format!("answers.{rank}"))).unwrap();
    let own_ns: u64 = (0..2).flat_map(|rank| serde_json::from_str::<Vec<u64>>(&answer(rank)).unwrap()).sum();
    let relax_ns = gpu(&profile).kernels.iter().find(|kernel| kernel.name == "relax").unwrap().time_ns.total;
    assert!(relax_ns.abs_diff(own_ns) <= own_ns / 10_000, "{relax_ns} ns against {own_ns}");
    let ranks = &gpu(&profile).ranks;
    assert!(ranks.iter().all(|rank| rank.lost_operations == 0 && rank.devices.len() == 1), "{ranks:?}");
    assert!(ranks.iter().map(|rank| rank.busy_ns).sum::<u64>() >= relax_ns);

    let expected = [
        "clEnqueueFillBuffer > fill, 2",
        "clEnqueueReadBuffer > copy to host, 2",
        "clEnqueueWriteBuffer > copy to device, 2",
        "launch relax > relax, 10",
        "launch scale > scale, 6",
    ];
    assert_eq!(arrows(&run), expected);
    run.report(["--csv", "kernels"]).succeeded().assert_says(&["name,calls,total_ns", "scale,6,"]);
    rankfold_tests::check_schema(&run.path.join("profile.json"));
}

#[test]
fn a_kill_keeps_all_finished_work() {
    let job = python("kill");
    assert!(!job.finish().status.success());
    assert_eq!(kernel_calls(&job.recording().merged()), [("relax", 10), ("scale", 6)].into());
}

#[test]
fn a_hung_job_names_the_kernel_and_the_wait() {
    let job = python("hang");
    job.finish();
    let run = job.recording();
    let profile = run.merged();
    let stuck = &gpu(&profile).ranks[1];
    let names: Vec<_> = stuck.unfinished_launches.iter().map(|launch| launch.name.as_str()).collect();
    assert_eq!(names, ["stuck", "scale"]);
    assert_eq!(first_finding(&run), ["unfinished_kernel", "1"]);
    run.report([]).succeeded().assert_says(&["in the GPU call clFinish"]);
}

#[test]
fn without_the_option_a_program_that_used_a_gpu_gets_a_note() {
    let run = Mpi::any().job("gpu/opencl.py").args(["work"]).alone().run();
    let profile = run.profile();
    assert_eq!(profile.gpu, None);
    assert!(profile.notes.iter().any(|note| note.kind == NoteKind::Gpu), "{:?}", profile.notes);
    let report = run.report([]).succeeded();
    report.assert_says(&["--gpu"]);
    assert!(!report.stdout.contains("healthy"), "{}", report.stdout);
}

#[test]
fn clpeak_has_all_its_launches() {
    let run = on_pocl(Job::new(Mpi::SYSTEM, "clpeak").args(["--kernel-latency"]).alone()).run();
    assert_eq!(kernel_calls(&run.merged()).into_values().sum::<u64>(), 20_002);
}

#[test]
fn starpus_stencil_has_all_its_kernels_and_copies() {
    let stencil = format!("/usr/lib/{}-linux-gnu/starpu/examples/stencil/stencil", std::env::consts::ARCH);
    let mut job =
        Job::new(Mpi::SYSTEM, stencil).args("-nbz 4 -sizex 16 -sizey 16 -sizez 64 -niter 8".split(' '));
    for (name, value) in [("OPENCL_ON_CPUS", "1"), ("NCPU", "0"), ("NOPENCL", "1"), ("WORKERS_NOBIND", "1")] {
        job = job.env(format!("STARPU_{name}"), value);
    }
    let profile = on_pocl(job).run().profile();
    assert_eq!(kernel_calls(&profile).into_values().sum::<u64>(), 2 * 32);
    assert!(copies(&profile).len() >= 2 && gpu(&profile).ranks.iter().all(|rank| rank.lost_operations == 0));
}
