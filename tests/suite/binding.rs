//! However a program finds MPI's functions, its calls are traced, and it finds none that it would lack.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rankfold_tests::{Family, Job, Launch, Mpi, ProfileExt, Scratch, source};

/// Builds a file of `programs/binding` with no MPI at all.
fn gcc(scratch: &Scratch, name: &str, output: &str, flags: &[&str]) -> PathBuf {
    let mut gcc = Command::new("gcc");
    gcc.current_dir(&**scratch).arg(source(&format!("binding/{name}"))).args(["-o", output]).args(flags);
    gcc.finish().succeeded();
    scratch.join(output)
}

#[test]
fn a_process_without_mpi_finds_none_of_its_names() {
    let scratch = Scratch::new();
    let plugin = gcc(&scratch, "plugin.c", "plugin.so", &["-DOPTIONAL", "-shared", "-fPIC"]);
    let job = Job::new(Mpi::SYSTEM, gcc(&scratch, "loader.c", "loader", &[])).alone();
    let job = job.args(["look"]).args([plugin]);
    let expected =
        format!("weak 0\n{}next is first 1\nweak in a plug-in 0\n", "found 0, error 1\n".repeat(3));
    assert_eq!(job.clone().untraced().finish().succeeded().stdout, expected);
    assert_eq!(job.finish().succeeded().stdout, expected);
}

#[test]
fn a_look_up_in_a_constructor_leaves_the_order_of_constructors_alone() {
    let scratch = Scratch::new();
    let first = gcc(&scratch, "constructors.c", "first.so", &["-DFIRST", "-shared", "-fPIC"]);
    let second = gcc(&scratch, "constructors.c", "second.so", &["-shared", "-fPIC", first.to_str().unwrap()]);
    let flags = ["-DOPTIONAL", "-shared", "-fPIC", "-Wl,--no-as-needed", second.to_str().unwrap()];
    let plugin = gcc(&scratch, "plugin.c", "plugin.so", &flags);
    let job = Job::new(Mpi::SYSTEM, gcc(&scratch, "loader.c", "loader", &[])).alone();
    job.args(["look"]).args([plugin]).finish().succeeded().assert_says(&["first is ready 1"]);
}

#[test]
fn a_plugin_that_is_bound_deeply_is_traced() {
    let scratch = Scratch::new();
    let loader = gcc(&scratch, "loader.c", "loader", &[]);
    for mpi in Mpi::all() {
        let plugin = mpi.compile("binding/plugin.c", &["-shared", "-fPIC", "-Wl,-z,lazy"]);
        for how in ["lazily", "now"] {
            Job::new(mpi, &loader).args([how]).args([&plugin]).run_ledger();
        }
    }
}

#[test]
fn calls_through_the_handle_of_the_library_are_traced() {
    // mpi4py has no wheel for the standard ABI.
    for mpi in Mpi::all().into_iter().filter(|mpi| mpi.family() != Family::Standard) {
        for how in ["only", "beside_mpi4py"] {
            let profile = mpi.job("binding/handle.py").args([how]).run().profile();
            profile.assert_whole();
            assert_eq!(profile.calls("MPI_Barrier"), 20, "{how}");
        }
    }
}

#[test]
fn a_layer_with_its_own_abi_is_not_taken_for_the_library_beneath() {
    for mpi in Mpi::all() {
        let scratch = Scratch::new();
        let layer = mpi.compile("binding/layer.c", &["-DLAYER", "-shared", "-fPIC", "-Wl,--no-as-needed"]);
        let flags = [layer.to_str().unwrap(), "-Wl,--allow-shlib-undefined"];
        let finished =
            Job::new(mpi, gcc(&scratch, "layer.c", "program", &flags)).alone().finish().succeeded();
        assert_eq!(finished.stdout, "unharmed\n");
        let [line] = finished.our_lines()[..] else { panic!("not one message:\n{}", finished.stderr) };
        assert!(line.contains("(Layer 1.0, wrapping: ") && line.contains("untraced"), "{line}");
    }
}

#[test]
fn sites_lie_beyond_the_fortran_library_of_spectrum_mpi() {
    // Any MPI with Fortran's handles can stand in for Spectrum, and the standard ABI has none.
    const FILE: &str = "binding/fortran_layer.c";
    let (mpi, scratch) = (Mpi::SYSTEM, Scratch::new());
    let layer = scratch.join("libmpi_ibm_mpifh.so.3");
    fs::copy(mpi.compile(FILE, &["-DLAYER", "-shared", "-fPIC"]), &layer).unwrap();
    let profile = Job::new(mpi, mpi.compile(FILE, &[layer.to_str().unwrap()])).alone().run().profile();
    let barrier = profile.call_sites.iter().find(|site| site.function == "MPI_Barrier").unwrap();
    assert_eq!(barrier.location.caller, "main");
}
